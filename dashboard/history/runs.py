"""Reading runs back, and exporting them. They are measured as the live one is."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from ...core.eeg.quality import Cause
from ...core.sheets import csv_lines
from ..errors import NotFound
from ..records import Change, Character, DecisionMeasures, Setup
from ..stats import DecisionCounts
from .conditions import Entry, arrange
from .recorder import Recorder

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
    "template_name",
    "condition",
    "recording_id",
)
_ALL_DECISIONS = "FROM decisions JOIN swaps USING (run, swap_id, stint) WHERE run = ?"
_ALL_BAD = "FROM bad_windows JOIN swaps USING (run, swap_id, stint) WHERE run = ?"
_JOINED_S = 2.0  # Bad windows that end nearer together than this belong to one stretch.


class Run(BaseModel):
    id: int
    started: datetime
    updated: datetime = Field(description="When it last had news.")
    current: bool = Field(description="Whether this dashboard is writing it.")
    live: bool = Field(description="Whether it, or another with the same home, still is.")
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
    """All swaps to one template, gain, text, decoder and recording. Each trial counts once.

    A recording is known by its content.
    """

    number: int = Field(description="From 1, as in the exported decisions' `condition`.")
    swaps: list[int]
    stats: DecisionMeasures


class Alarm(BaseModel):
    sample: int = Field(description="The index of the last sample that the detector had seen.")
    kind: Literal["repeating", "locked"]


class BadStretch(BaseModel):
    """Consecutive windows that were left out for one cause."""

    first_sample: int = Field(description="The index of the last sample of its first window.")
    last_sample: int
    cause: Cause


class RunDetail(Run):
    version: str = Field(description="Of neurojam.")
    last_sample: int | None = Field(description="Of the last decision, or window left out.")
    swaps: list[StoredSwap]
    conditions: list[SwapCondition]
    alarms: list[Alarm]
    bad_stretches: list[BadStretch]


def find_run(database: sqlite3.Connection, run: int) -> sqlite3.Row:
    if row := database.execute("SELECT * FROM runs WHERE id = ?", [run]).fetchone():
        return row
    raise NotFound(f"There is no run {run}. GET /api/runs lists them.")


def read_swaps(database: sqlite3.Connection, run: int) -> dict[int, Entry]:
    """In order, by their rows' ids."""
    rows = database.execute("SELECT id, facts FROM swaps WHERE run = ? ORDER BY id", [run])
    return arrange({row["id"]: Change.model_validate_json(row["facts"]) for row in rows})


def _summary(database: sqlite3.Connection, row: sqlite3.Row, recorder: Recorder) -> Run:
    changes = [entry.change for entry in read_swaps(database, row["id"]).values()]
    counted = database.execute("SELECT count(*) FROM decisions WHERE run = ?", [row["id"]])
    return Run(
        **row,
        current=row["id"] == recorder.run,
        live=recorder.is_live(row["id"]),
        recordings=list(dict.fromkeys(each.recording_name for each in changes)),
        decoders=list(dict.fromkeys(each.decoder for each in changes)),
        templates=list(dict.fromkeys(each.template for each in changes if each.template)),
        simulated=any(each.simulated for each in changes),
        n_swaps=len(changes),
        n_decisions=counted.fetchone()[0],
    )


def list_runs(database: sqlite3.Connection, recorder: Recorder) -> list[Run]:
    rows = database.execute("SELECT * FROM runs ORDER BY id DESC LIMIT ?", [MAX_LISTED]).fetchall()
    return [_summary(database, row, recorder) for row in rows]


def _count(
    database: sqlite3.Connection, run: int, entries: dict[int, Entry]
) -> tuple[dict[int, DecisionCounts], dict[int, DecisionCounts]]:
    """The counts of each swap and of each condition, by their numbers."""
    of_swaps = {entry.number: DecisionCounts() for entry in entries.values()}
    of_conditions = {entry.condition: DecisionCounts() for entry in entries.values()}
    both = {
        key: (of_swaps[entry.number], of_conditions[entry.condition])
        for key, entry in entries.items()
    }
    for key, *windows in database.execute(
        f"SELECT swaps.id, clean, jammed, count(*) {_ALL_DECISIONS} AND kind = 'window' "
        "GROUP BY 1, 2, 3",
        [run],
    ):
        for counts in both[key]:
            counts.add_windows(*windows)
    for key, *trial in database.execute(
        f"SELECT swaps.id, recording, cue, label, clean, jammed {_ALL_DECISIONS} "
        "AND kind = 'trial' AND cue IS NOT NULL AND label IS NOT NULL ORDER BY sample",
        [run],
    ):
        for counts in both[key]:
            counts.add_trial(*trial)
    for key, stored in database.execute(
        "SELECT swaps.id, characters.facts FROM characters JOIN swaps USING (run, swap_id, stint) "
        "WHERE run = ? ORDER BY sample",
        [run],
    ):
        for counts in both[key]:
            counts.characters.add(Character.model_validate_json(stored))
    for key, *windows in database.execute(
        f"SELECT swaps.id, cause, count(*) {_ALL_BAD} AND cue IS NULL GROUP BY 1, 2", [run]
    ):
        for counts in both[key]:
            counts.leave_out_windows(*windows)
    for key, *trial in database.execute(
        f"SELECT swaps.id, recording, cue, cause {_ALL_BAD} AND cue IS NOT NULL ORDER BY sample",
        [run],
    ):
        for counts in both[key]:
            counts.leave_out_trial(*trial)
    return of_swaps, of_conditions


def _bad_stretches(
    database: sqlite3.Connection, run: int, entries: dict[int, Entry]
) -> list[BadStretch]:
    found: list[BadStretch] = []
    rows = database.execute(f"SELECT swaps.id, sample, cause {_ALL_BAD} ORDER BY sample", [run])
    for key, sample, cause in rows:
        earliest = sample - _JOINED_S * entries[key].change.sfreq
        if found and found[-1].cause == cause and found[-1].last_sample >= earliest:
            found[-1].last_sample = sample
        else:
            found.append(BadStretch(first_sample=sample, last_sample=sample, cause=cause))
    return found


def read_run(database: sqlite3.Connection, run: int, recorder: Recorder) -> RunDetail:
    row, entries = find_run(database, run), read_swaps(database, run)
    of_swaps, of_conditions = _count(database, run, entries)
    swaps = []
    groups: defaultdict[int, list[StoredSwap]] = defaultdict(list)
    for number, condition, change, _ in entries.values():
        swap = StoredSwap(**dict(change), number=number, stats=of_swaps[number].measures(change))
        swaps.append(swap)
        groups[condition].append(swap)
    conditions = []
    for number, group in groups.items():
        facts = dict(max(group, key=lambda swap: len(swap.made_from_replay)))
        facts |= {"number": number, "stats": of_conditions[number].measures(group[0])}
        conditions.append(SwapCondition(**facts, swaps=[swap.number for swap in group]))
    alarms = database.execute("SELECT sample, kind FROM alarms WHERE run = ? ORDER BY 1", [run])
    last = database.execute("SELECT max(sample) FROM decisions WHERE run = ?", [run]).fetchone()
    stretches = _bad_stretches(database, run, entries)
    ends = [last[0], *(each.last_sample for each in stretches[-1:])]
    return RunDetail(
        **dict(_summary(database, row, recorder)),
        version=row["version"],
        last_sample=max((end for end in ends if end is not None), default=None),
        swaps=swaps,
        conditions=conditions,
        alarms=[Alarm(**alarm) for alarm in alarms],
        bad_stretches=stretches,
    )


def _pages(database: sqlite3.Connection, run: int) -> Iterator[list[dict[str, Any]]]:
    """The decisions a page at a time, so that memory stays flat."""
    shown = {*_OF_SWAP, "made_from_replay", "spell", "template_name"}
    swaps = {
        key: (
            entry.change.model_dump(include=shown)
            | {"swap": entry.number, "condition": entry.condition},
            dict(enumerate(entry.recordings())),
        )
        for key, entry in read_swaps(database, run).items()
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
            **recordings.get(row["recording"], {}),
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


def as_json(database: sqlite3.Connection, run: int, recorder: Recorder) -> Iterator[str]:
    """The run as ``GET /api/runs/{id}`` gives it, and its ``decisions``."""
    yield read_run(database, run, recorder).model_dump_json()[:-1] + ',"decisions":['
    for number, page in enumerate(_pages(database, run)):
        yield ("," if number else "") + json.dumps(page)[1:-1]
    yield "]}"
