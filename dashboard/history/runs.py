"""Reading runs back, and exporting them. They are measured as the live one is."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from ...core.sheets import csv_lines
from ..errors import NotFound
from ..records import Change, Character, DecisionMeasures, Setup
from ..stats import DecisionCounts

MAX_LISTED = 500
_PAGE = 2000  # rows
_OF_SWAP = ("template", "target", "gain", "decoder", "simulated")
_OF_DECISION = ("kind", "sample", "segment", "cue", "label", "clean", "jammed", "latency_ms")
_PROBABILITIES = ("clean_probabilities", "jammed_probabilities")
COLUMNS = (
    "swap",
    *_OF_SWAP,
    "made_from_replay",
    "recording",
    *_OF_DECISION,
    *_PROBABILITIES,
    "spell",
)
_ALL_DECISIONS = "FROM decisions JOIN swaps USING (run, swap_id, stint) WHERE run = ?"


class Run(BaseModel):
    id: int
    started: datetime
    updated: datetime = Field(description="When it last had news.")
    current: bool = Field(description="Whether this dashboard is writing it.")
    recordings: list[str]
    decoders: list[str]
    templates: list[str]
    simulated: bool
    n_swaps: int = Field(description="With the start, and changes of decoder and of recording.")
    n_decisions: int


class StoredSwap(Change):
    number: int = Field(description="From 1, as in the `swap` column of the exported decisions.")
    stats: DecisionMeasures


class SwapCondition(Setup):
    """All swaps to one template, gain, text, decoder and recording. Each trial counts once."""

    swaps: list[int]
    stats: DecisionMeasures


class Alarm(BaseModel):
    sample: int = Field(description="The index of the last sample that the detector had seen.")
    kind: Literal["repeating", "locked"]


class RunDetail(Run):
    version: str = Field(description="Of neurojam.")
    last_sample: int | None = Field(description="Of the last decision.")
    swaps: list[StoredSwap]
    conditions: list[SwapCondition]
    alarms: list[Alarm]


def find_run(database: sqlite3.Connection, run: int) -> sqlite3.Row:
    if row := database.execute("SELECT * FROM runs WHERE id = ?", [run]).fetchone():
        return row
    raise NotFound(f"There is no run {run}. GET /api/runs lists them.")


def read_swaps(database: sqlite3.Connection, run: int) -> dict[int, Change]:
    """In order, by their rows' ids."""
    rows = database.execute("SELECT id, facts FROM swaps WHERE run = ? ORDER BY id", [run])
    return {row["id"]: Change.model_validate_json(row["facts"]) for row in rows}


def _summary(database: sqlite3.Connection, row: sqlite3.Row, current: int) -> Run:
    changes = read_swaps(database, row["id"]).values()
    counted = database.execute("SELECT count(*) FROM decisions WHERE run = ?", [row["id"]])
    return Run(
        **row,
        current=row["id"] == current,
        recordings=list(dict.fromkeys(name for each in changes for name in each.recordings)),
        decoders=list(dict.fromkeys(each.decoder for each in changes)),
        templates=list(dict.fromkeys(each.template for each in changes if each.template)),
        simulated=any(each.simulated for each in changes),
        n_swaps=len(changes),
        n_decisions=counted.fetchone()[0],
    )


def list_runs(database: sqlite3.Connection, current: int) -> list[Run]:
    rows = database.execute("SELECT * FROM runs ORDER BY id DESC LIMIT ?", [MAX_LISTED]).fetchall()
    return [_summary(database, row, current) for row in rows]


def _identity(setup: Setup) -> str:
    return setup.model_dump_json(include=set(Setup.model_fields) - {"made_from_replay"})


def read_run(database: sqlite3.Connection, run: int, current: int) -> RunDetail:
    row, changes = find_run(database, run), read_swaps(database, run)
    identities = {key: _identity(change) for key, change in changes.items()}
    counts = defaultdict[int | str, DecisionCounts](DecisionCounts)  # of swaps and of conditions
    for key, *counted in database.execute(
        f"SELECT swaps.id, clean, jammed, count(*) {_ALL_DECISIONS} AND kind = 'window' "
        "GROUP BY 1, 2, 3",
        [run],
    ):
        counts[key].add_windows(*counted)
        counts[identities[key]].add_windows(*counted)
    for key, *trial in database.execute(
        f"SELECT swaps.id, recording, cue, label, clean, jammed {_ALL_DECISIONS} "
        "AND kind = 'trial' AND cue IS NOT NULL AND label IS NOT NULL ORDER BY sample",
        [run],
    ):
        counts[key].add_trial(*trial)
        counts[identities[key]].add_trial(*trial)
    for key, stored in database.execute(
        "SELECT swaps.id, characters.facts FROM characters JOIN swaps USING (run, swap_id, stint) "
        "WHERE run = ? ORDER BY sample",
        [run],
    ):
        character = Character.model_validate_json(stored)
        counts[key].characters.add(character)
        counts[identities[key]].characters.add(character)

    swaps = [
        StoredSwap(**dict(change), number=number, stats=counts[key].measures(change))
        for number, (key, change) in enumerate(changes.items(), 1)
    ]
    groups: defaultdict[str, list[StoredSwap]] = defaultdict(list)
    for swap in swaps:
        groups[_identity(swap)].append(swap)
    conditions = []
    for identity, group in groups.items():
        facts = dict(max(group, key=lambda swap: len(swap.made_from_replay)))
        facts["stats"] = counts[identity].measures(group[0])
        conditions.append(SwapCondition(**facts, swaps=[swap.number for swap in group]))
    alarms = database.execute("SELECT sample, kind FROM alarms WHERE run = ? ORDER BY 1", [run])
    last = database.execute("SELECT max(sample) FROM decisions WHERE run = ?", [run]).fetchone()
    return RunDetail(
        **dict(_summary(database, row, current)),
        version=row["version"],
        last_sample=last[0],
        swaps=swaps,
        conditions=conditions,
        alarms=[Alarm(**alarm) for alarm in alarms],
    )


def _pages(database: sqlite3.Connection, run: int) -> Iterator[list[dict[str, Any]]]:
    """The decisions a page at a time, so that memory stays flat."""
    swaps = {
        key: (
            {"swap": number, **change.model_dump(include={*_OF_SWAP, "made_from_replay", "spell"})},
            dict(enumerate(change.recordings)),
        )
        for number, (key, change) in enumerate(read_swaps(database, run).items(), 1)
    }
    rows = database.execute(
        "SELECT swaps.id, decisions.* FROM decisions LEFT JOIN swaps USING (run, swap_id, stint) "
        "WHERE run = ? ORDER BY sample, kind",
        [run],
    )

    def record(row: sqlite3.Row) -> dict[str, Any]:
        facts, recordings = swaps.get(row["id"], ({}, {}))
        return {
            **dict.fromkeys(COLUMNS),
            **facts,
            "recording": recordings.get(row["recording"]),
            **{name: row[name] for name in _OF_DECISION},
            **{name: json.loads(row[name]) for name in _PROBABILITIES},
        }

    while page := rows.fetchmany(_PAGE):
        yield list(map(record, page))


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return " ".join(map(str, value))
    return value


def as_csv(database: sqlite3.Connection, run: int) -> Iterator[str]:
    yield ",".join(COLUMNS) + "\r\n"
    for page in _pages(database, run):
        yield csv_lines((map(_cell, record.values()) for record in page), "\r\n")


def as_json(database: sqlite3.Connection, run: int, current: int) -> Iterator[str]:
    """The run as ``GET /api/runs/{id}`` gives it, and its ``decisions``."""
    yield read_run(database, run, current).model_dump_json()[:-1] + ',"decisions":['
    for number, page in enumerate(_pages(database, run)):
        yield ("," if number else "") + json.dumps(page)[1:-1]
    yield "]}"
