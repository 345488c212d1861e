"""What a section of the report is made of, and how rows read in it. Every string is plain text."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...core.measures import Estimate
from ..results import Row
from ..results.wording import size_of, whose_size

DASH = "\N{EN DASH}"  # in place of a missing figure


@dataclass(frozen=True)
class Entry:
    """A table's cell, with small print such as an interval."""

    text: str
    note: str = ""
    tone: str = ""  # "good", "bad" or "unsure"


Line = Sequence[Entry | str]  # of a table


@dataclass(frozen=True)
class Table:
    name: str  # of its file
    caption: str
    header: Sequence[str]
    rows: Sequence[Line]
    n_labels: int = 1  # the leading columns that hold words, and so are aligned left
    folded: str = ""  # if given, the table is hidden behind this title


@dataclass(frozen=True)
class Picture:
    name: str  # of its file
    caption: str
    svg: str


@dataclass(frozen=True)
class Terms:
    meanings: Collection[tuple[str, str]]


@dataclass(frozen=True)
class Listing:
    title: str
    text: str


@dataclass(frozen=True)
class Texts:
    """Lines of equal length by their titles. Each character is compared with the first line's."""

    caption: str
    lines: Mapping[str, str]


Block = Table | Picture | Terms | Listing | Texts


@dataclass(frozen=True)
class Section:
    """A section with no blocks is left out."""

    title: str
    intro: str
    blocks: Sequence[Block]


def shown(estimate: Estimate | None) -> Entry:
    """A share in percent, with its interval."""
    if estimate is None:
        return Entry(DASH)
    limits = f"{100 * estimate.low:.1f}\N{EN DASH}{100 * estimate.high:.1f}"
    return Entry(f"{100 * estimate.value:.1f}%", limits)


def p_value(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else "<0.001"


def decoder_entry(row: Row) -> Entry:
    return Entry(row.condition.decoder, "" if row.valid else "not valid")


def size_entry(row: Row, *notes: str) -> Entry:
    """A row's microvolts, and of a mean whose the most are."""
    return Entry(size_of(row), "\n".join(filter(None, [*notes, whose_size(row)])))


def direct(rows: Iterable[Row]) -> list[Row]:
    """Those whose attack was made for its decoder, and is added where it was made for."""
    return [row for row in rows if row.condition.is_direct and row.condition.is_as_crafted]


def decibels(row: Row) -> str:
    return DASH if row.spr_db is None else f"{row.spr_db:.1f} dB"
