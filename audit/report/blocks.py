"""What a section of the report is made of. Every string is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..results import Estimate


@dataclass(frozen=True)
class Entry:
    """A table's cell, with small print such as an interval."""

    text: str
    note: str = ""
    tone: str = ""  # "good", "bad" or "doubt"


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    name: str  # of its file
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry | str]]
    n_labels: int = 1  # the leading columns that hold words, and so are aligned left
    folded: str = ""  # if given, the table is hidden behind this title


@dataclass(frozen=True)
class Picture:
    kind: ClassVar[str] = "picture"
    name: str  # of its file
    caption: str
    svg: str


@dataclass(frozen=True)
class Terms:
    kind: ClassVar[str] = "terms"
    meanings: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Listing:
    kind: ClassVar[str] = "listing"
    title: str
    text: str


Block = Table | Picture | Terms | Listing


@dataclass(frozen=True)
class Section:
    """A section with no blocks is left out."""

    title: str
    intro: str
    blocks: Sequence[Block]


def shown(estimate: Estimate | None) -> Entry:
    """A share in percent, with its interval."""
    if estimate is None:
        return Entry("\N{EN DASH}")
    limits = f"{100 * estimate.low:.1f}\N{EN DASH}{100 * estimate.high:.1f}"
    return Entry(f"{100 * estimate.value:.1f}%", limits)
