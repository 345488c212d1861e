"""Picking the rows that a figure shows."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from ...cells import Condition
from ...results import Results, Row
from ...results.words import microvolts
from ...study.records import shown_budget
from ..blocks import Entry

K = TypeVar("K", bound=Hashable)


def grouped(rows: Iterable[Row], key: Callable[[Condition], K]) -> dict[K, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row.condition)].append(row)
    return dict(groups)


def at_one_budget(rows: Sequence[Row]) -> list[Row]:
    shown = shown_budget(row.condition.budget for row in rows)
    return [row for row in rows if row.condition.budget == shown]


def setting(results: Results, protocol: str) -> str:
    """Whose trials a figure shows, as a sentence."""
    count = len(results.study.subjects)
    return f"{protocol.capitalize()}-subject" + f", mean of {count} subjects" * (count > 1) + "."


def victim(row: Row) -> Entry:
    return Entry(row.condition.decoder, "" if row.valid else "not valid")


def budget(row: Row) -> Entry:
    given = row.condition.budget
    return Entry(microvolts(row.max_uv), "on every channel" if given.in_uv else str(given))


def decibels(row: Row) -> str:
    return "\N{EN DASH}" if row.spr_db is None else f"{row.spr_db:.1f} dB"
