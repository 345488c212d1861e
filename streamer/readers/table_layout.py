"""How a table is written, from its first lines: separator, decimal mark, titles, header, units."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ...core import InputError

MAX_COLUMNS = 2048
_SEPARATORS = ("\t", ";", ",", "|", " ")  # a comma may be a decimal mark beside the first two
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan", re.I)
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.I)
UNIT = re.compile(r"[(\[]?([munµμ]?v|(milli|micro)?volts?|[munµμ]?s|sec(onds?)?|hz|-)[)\]]?", re.I)


@dataclass(frozen=True)
class TableLayout:
    separator: str
    decimal: str
    width: int  # columns
    title: list[str]  # the lines above the header
    header: list[str] | None
    units: list[str]  # from a row below the header
    n_lines: int  # before the data


def find_layout(head: list[str], path: Path) -> TableLayout:
    separator = _separator(head)
    rows = [split_cells(line, separator) for line in head]
    last = [row for row in rows if any(row)][-20:]
    width = max(map(len, last), default=0)
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path} has {width} columns. Give each sample a row and each channel a column, up to "
            f"{MAX_COLUMNS}."
        )
    counts = Counter(i for row in last for i, cell in enumerate(row) if _is_value(cell))
    numeric = [i for i, count in counts.items() if 2 * count >= max(counts.values())]
    if not numeric:
        raise InputError(f"{path} holds no rows of numbers. Choose another file.")
    header, units, first = _top(rows, numeric)
    title = head[: first if header is None else header]
    names = None if header is None else [_bare(name) for name in rows[header]]
    # Some OpenBCI GUIs leave their last columns unnamed.
    if names and "openbci" not in "".join(title).casefold():
        for line, row in enumerate(rows[first:], first + 1):
            if any(row[len(names) :]):
                raise InputError(
                    f"In {path}, line {line} has more than {len(names)} cells, the number of its "
                    "header's. Name each column. With decimal commas, separate them by semicolons."
                )
    commas = any(_DECIMAL_COMMA.fullmatch(cell) for row in rows[first:] for cell in row)
    return TableLayout(
        separator=separator,
        decimal="," if commas else ".",
        width=max(width, len(names or ())),
        title=title,
        header=names,
        units=[] if units is None else [unit.strip("()[]") for unit in rows[units]],
        n_lines=first,
    )


def _top(rows: list[list[str]], numeric: list[int]) -> tuple[int | None, int | None, int]:
    """The lines of the header and of the units, and the first that holds data."""
    shares = (sum(_is_value(row[i]) for i in numeric if i < len(row)) for row in rows)
    first = next((line for line, n in enumerate(shares) if 2 * n > len(numeric)), len(rows))
    if first < len(rows) and _counts_columns(rows[first]):
        return first, None, first + 1
    units = None
    for line in reversed(range(first)):
        filled = [cell for cell in rows[line] if cell]
        if filled and all(UNIT.fullmatch(cell) for cell in filled) and units is None:
            units = line
        elif _is_header(rows[line], numeric):
            return line, units, max(line, units or 0) + 1
    return None, units, first


def split_cells(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _separator(head: list[str]) -> str:
    """The first that cuts the most lines into the same number of cells, with numbers among them."""

    def score(separator: str) -> int:
        rows = [split_cells(line, separator) for line in head[-60:]]
        widths = Counter(len(row) for row in rows if len(row) > 1 and any(map(_is_value, row)))
        return max(widths.values(), default=0)

    scores = {separator: score(separator) for separator in _SEPARATORS}
    if not max(scores.values()):
        return "\t"
    return next(each for each, count in scores.items() if 2 * count > max(scores.values()))


def _is_value(cell: str) -> bool:
    """A number, or a date or time."""
    return bool(_NUMBER.fullmatch(cell) or re.fullmatch(r"[\d/-]*[ T]?\d+:\d\d[\d:.,+Z-]*", cell))


def _counts_columns(row: list[str]) -> bool:
    """Whether a row is the header 0, 1, 2 and so on, which pandas writes for a bare array."""
    cells = row[1:] if not row[0] else row
    return len(cells) > 2 and cells in (
        [str(number + first) for number in range(len(cells))] for first in (0, 1)
    )


def _is_header(row: list[str], numeric: list[int]) -> bool:
    names = [row[i] for i in numeric if i < len(row) and row[i] and not _is_value(row[i])]
    return 2 * len(names) >= len(numeric) + (len(names) == 1 and bool(row[0]))


def _bare(name: str) -> str:
    return " ".join(name.lstrip("#% ").strip("'").split())
