"""Tables as programs, spreadsheets and people save them: recordings, and lists of events."""

import csv
import gzip
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np
from numpy.typing import NDArray

from ...core import InputError

if TYPE_CHECKING:
    from pandas import DataFrame, Series

MAX_COLUMNS = 2048
_HEAD = 400  # lines that the layout is worked out from
_SEPARATORS = ("\t", ";", ",", "|", " ")  # a comma may be a decimal mark beside the first two
_MISSING = ["", "nan", "NaN", "NAN", "-nan", "NA", "n/a", "N/A", "#N/A", "null", "NULL"]
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan", re.I)
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.I)
_UNIT = re.compile(r"[(\[]?([munµμ]?v|(milli|micro)?volts?|[munµμ]?s|sec(onds?)?|hz|-)[)\]]?", re.I)
_NAME_AND_UNIT = re.compile(r"(.+?)(?:\s*[(\[]([^()\[\]]*)[)\]]|[\s_/]([munµμ]?[vs]|sec))", re.I)


class Table:
    """The rows below a header, which may have titles above it and units below it, or be absent."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with self._open() as file:
                head = [line.rstrip("\n") for line in islice(file, _HEAD)]
            self._separator = _separator(head)
            rows = [_cells(line, self._separator) for line in head]
            self.width = max(map(len, [row for row in rows if any(row)][-20:]), default=0)
            if self.width > MAX_COLUMNS:
                raise InputError(
                    f"{path} has {self.width} columns. Give each sample a row and each channel a "
                    f"column, up to {MAX_COLUMNS}."
                )
            header, units, self._skip = self._layout(rows)
            self.title = head[: self._skip if header is None else header]
            self.header = None if header is None else [_bare(name) for name in rows[header]]
            self.width = max(self.width, len(self.header or ()))
            self._units = [] if units is None else [unit.strip("()[]") for unit in rows[units]]
            commas = (_DECIMAL_COMMA.fullmatch(cell) for row in rows[self._skip :] for cell in row)
            self._decimal = "," if any(commas) else "."
            self._frame = self._read()
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error

    def _open(self) -> TextIO:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        return opener(self.path, "rt", encoding="utf-8-sig")

    def _layout(self, rows: list[list[str]]) -> tuple[int | None, int | None, int]:
        """The lines of the header and of the units, and the first that holds data."""
        last = [row for row in rows if any(row)][-20:]
        counts = Counter(i for row in last for i, cell in enumerate(row) if _is_value(cell))
        numeric = [i for i, count in counts.items() if 2 * count >= max(counts.values())]
        if not numeric:
            raise InputError(f"{self.path} holds no rows of numbers. Choose another file.")
        first = next(
            (
                line
                for line, row in enumerate(rows)
                if 2 * sum(_is_value(row[i]) for i in numeric if i < len(row)) > len(numeric)
            ),
            len(rows),
        )
        if first < len(rows) and _counts_columns(rows[first]):
            return first, None, first + 1
        units = None
        for line in reversed(range(first)):
            filled = [cell for cell in rows[line] if cell]
            if filled and all(_UNIT.fullmatch(cell) for cell in filled) and units is None:
                units = line
            elif _is_header(rows[line], numeric):
                return line, units, max(line, units or 0) + 1
        return None, units, first

    def _read(self) -> "DataFrame":
        import pandas as pd

        with self._open() as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("error", pd.errors.ParserWarning)
            for _ in range(self._skip):
                file.readline()
            try:
                frame = pd.read_csv(
                    file,
                    sep=r"\s+" if self._separator == " " else self._separator,
                    decimal=self._decimal,
                    names=range(self.width),
                    index_col=False,
                    skipinitialspace=self._separator != "\t",
                    keep_default_na=False,
                    na_values=_MISSING,
                )
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                long = (n for n, cells in self._lines() if len(cells) > self.width)
                line = next(long, None)
                cause = (
                    f"line {line} has more than {self.width} cells" if line else "a quote is open"
                )
                raise InputError(f"In {self.path}, {cause}. Correct it.") from error
        filled = frame.notna().any(axis=1).to_numpy()
        rows = np.flatnonzero(filled)
        if not len(rows):
            raise InputError(f"{self.path} has a header and no rows. Export it again.")
        self.empty_rows = (rows[0] + np.flatnonzero(~filled[rows[0] : rows[-1]])).tolist()
        return frame if filled.all() else frame[filled]

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells. Only messages need this."""
        blank = " \n" if self._separator == "\t" else " \t\n"
        with self._open() as file:
            for number, line in islice(enumerate(file, 1), self._skip, None):
                if line.strip(blank):
                    yield number, _cells(line.rstrip("\n"), self._separator)

    def line(self, row: int | np.integer, *, with_empty: bool = False) -> int:
        """Where a row stands in the file, from 1."""
        position = int(row) if with_empty else int(self._frame.index[row])
        return next(islice(self._lines(), position, None), (position, []))[0]

    def __len__(self) -> int:
        return len(self._frame)

    def name(self, column: int) -> tuple[str, str]:
        """A column's name and its unit: ``C3 (uV)`` gives both. Either may be empty."""
        name = self.header[column] if self.header and column < len(self.header) else ""
        unit = self._units[column] if column < len(self._units) else ""
        found = _NAME_AND_UNIT.fullmatch(name)
        if found and _UNIT.fullmatch(found[2] or found[3] or ""):
            return found[1], found[2] or found[3]
        return name, unit

    def texts(self, column: int) -> NDArray[np.object_]:
        """A column as text: empty where a cell is, and whole numbers with no decimals."""
        import pandas as pd

        codes, values = pd.factorize(self._frame[column])
        return np.array([*(_text(value, self._decimal) for value in values), ""], object)[codes]

    def is_numeric(self, column: int) -> bool:
        values = self._frame[column].dropna()
        return 2 * self._convert(values[:_HEAD]).notna().sum() >= len(values[:_HEAD])

    def numbers(self, column: int, *, strict: bool = True) -> NDArray[np.float64]:
        """A column, with NaN for empty cells. ``strict`` refuses any other that is no number."""
        cells = self._frame[column]
        values = self._convert(cells)
        if strict and cells.dtype.kind not in "iuf":
            wrong = values.isna() & cells.notna() & ~cells.astype(str).str.strip().isin(_MISSING)
            if wrong.any():
                row = int(np.argmax(wrong))
                raise InputError(
                    f"Line {self.line(row)} of {self.path} has {cells.iloc[row]!r} in column "
                    f"{self.name(column)[0] or column + 1}. Write a plain number there, such as "
                    f"1234{self._decimal}5, or remove the line."
                )
        return values.to_numpy(float)

    def _convert(self, cells: "Series") -> "Series":
        import pandas as pd

        if cells.dtype.kind in "iuf":
            return cells
        # A long file is parsed in parts, and those with no flaw hold numbers already.
        text = cells.map(lambda cell: _plain(cell, self._decimal), na_action="ignore")
        return pd.to_numeric(text, errors="coerce")

    def seconds(self, column: int) -> NDArray[np.float64] | None:
        """A column of dates or times of day. None if it holds neither."""
        import pandas as pd

        text = pd.Series(self.texts(column)).str.lstrip("'").str.replace(",", ".")
        if text[:_HEAD].str.fullmatch(r"(\d+:\d\d(:\d\d)?(\.\d+)?)?").all():
            full = text.where(text.str.count(":") != 1, "0:" + text)
            times = pd.to_timedelta(full, errors="coerce")
        else:
            dates = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True)
            times = dates - pd.Timestamp(0, tz="UTC")
        return times.dt.total_seconds().to_numpy(float) if times.notna().mean() > 0.5 else None


def _cells(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _separator(head: list[str]) -> str:
    """The first that cuts the most lines into the same number of cells, with numbers among them."""

    def score(separator: str) -> int:
        rows = [_cells(line, separator) for line in head[-60:]]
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
    return 2 * len(names) > len(numeric) or (len(numeric) == 2 and not row[0] and bool(names))


def _bare(name: str) -> str:
    return " ".join(name.lstrip("#% ").strip("'").split())


def _plain(cell: object, decimal: str) -> object:
    """A cell in Python's spelling of numbers. One with the other decimal mark stays unreadable."""
    if not isinstance(cell, str):
        return cell
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    return cell.translate({44: ".", 46: ","}) if decimal == "," else cell


def _text(value: object, decimal: str) -> str:
    if isinstance(value, str):
        value = " ".join(value.replace("\0", "").split())
        if not re.fullmatch(rf"-?\d+[{decimal}]0+", value):
            return "" if value in _MISSING else value
        value = float(value.replace(",", "."))
    return f"{value:.15g}" if isinstance(value, float) else str(value)
