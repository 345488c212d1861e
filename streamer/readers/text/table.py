"""Tables as programs, spreadsheets and people save them: any separator, titles, header, units."""

import csv
import gzip
import re
import reprlib
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ....core import InputError
from ....core.eeg.names import microvolts, seconds
from ...channels.vendors import find_vendor

MAX_CELLS = 2**29  # 64 channels at 1 kHz for over two hours
MAX_COLUMNS = 2048
_HEAD = 400  # lines that the layout is worked out from
_SEPARATORS = ("\t", ";", ",", "|", " ")  # a comma may be a decimal mark beside the first two
_MISSING = ["", "nan", "NaN", "NAN", "-nan", "NA", "n/a", "N/A", "#N/A", "null", "NULL"]
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan", re.I)
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.I)
_NAME_AND_UNIT = re.compile(r"(.+?)(?:\s*[(\[]([^()\[\]]*)[)\]]|(?: in |[\s_/])([^\W_]+))")

Row = list[str]


class TextTable:
    """The rows below a header, which may have titles above it and units below it, or be absent.

    ``is_header`` knows the header by its names, which is surer than going by the numbers.
    """

    def __init__(self, path: Path, is_header: Callable[[Row], bool] | None = None) -> None:
        self.path = path
        self.header: Row = []
        try:
            with self._open() as file:
                head = [line.rstrip("\n") for line in islice(file, _HEAD)]
            known = (
                (line, separator)
                for line, text in enumerate(head)
                for separator in _SEPARATORS[:-1]  # Spaces would cut up a title: "Event times".
                if is_header and is_header(_split(text, separator))
            )
            header_line, self._separator = next(known, None) or (None, _separator(head))
            self._find_layout(head, header_line)
            self._frame = self._read()
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error

    def _open(self) -> TextIO:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        return opener(self.path, "rt", encoding="utf-8-sig")

    def _find_layout(self, head: list[str], header_line: int | None) -> None:
        """Set the title, the header, each column's name and unit, and how the numbers follow."""
        rows = list(map(self._cells, head))
        last = [row for row in rows if any(row)][-20:]
        width = max(map(len, last), default=0)
        if width > MAX_COLUMNS:
            raise InputError(
                f"{self.path} has {width} columns. Give each sample a row and each channel a "
                f"column, up to {MAX_COLUMNS}."
            )
        counts = Counter(i for row in last for i, cell in enumerate(row) if _is_value(cell))
        numeric = [i for i, n in counts.items() if 2 * n >= max(counts.values())]
        if not numeric:
            raise InputError(f"{self.path} holds no rows of numbers. Choose another file.")
        first = _first_numbers(rows, numeric)
        if header_line is None:
            header_line = _header_line(rows, numeric, first)
        self.title = "\n".join(head[: first if header_line is None else header_line])
        units_line = first - 1
        if header_line is not None:
            bare = (name.lstrip("#% ").strip("'") for name in rows[header_line])
            self.header = [" ".join(name.split()) for name in bare]
            first = header_line + 1
            units_line = next((line for line in range(first, len(rows)) if any(rows[line])), -1)
        units = rows[units_line] if units_line >= 0 and _is_units(rows[units_line]) else []
        self._skip = units_line + 1 if units else first
        if self.header:
            self._fit_header(head[self._skip :])
        commas = any(_DECIMAL_COMMA.fullmatch(cell) for row in rows[self._skip :] for cell in row)
        self._decimal = "," if commas else "."
        self.width = max(width, len(self.header))
        named = [split_unit(name) for name in _padded(self.header, self.width)]
        self.names = [name for name, _ in named]
        below = [unit.strip("()[]") for unit in _padded(units, self.width)]
        self.units = [own or unit for (_, own), unit in zip(named, below, strict=True)]

    def _fit_header(self, body: list[str]) -> None:
        """Refuse rows that are longer than the header, unless their writer is known for that."""
        # R's write.table starts each row with its quoted number, which the header has no name for.
        filled = [line for line in body if line.strip()]
        if filled and all(
            re.match(r'"\d+"', line) and len(self._cells(line)) == len(self.header) + 1
            for line in filled
        ):
            self.header.insert(0, "")
        n_unnamed = find_vendor([], self.title).n_unnamed
        for number, line in enumerate(body, self._skip + 1):
            if any(self._cells(line)[len(self.header) + n_unnamed :]):
                raise InputError(
                    f"In {self.path}, line {number} has more than {len(self.header)} cells, the "
                    "number of its header's. Name each column. With decimal commas, separate them "
                    "by semicolons."
                )

    def _read(self) -> pd.DataFrame:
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
                    nrows=MAX_CELLS // self.width + 1,
                    skipinitialspace=self._separator != "\t",
                    keep_default_na=False,
                    na_values=_MISSING,
                )
            except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
                long = (n for n, text in self._lines() if len(self._cells(text)) > self.width)
                line = next(long, None)
                cause = (
                    f"line {line} has more than {self.width} cells" if line else "a quote is open"
                )
                raise InputError(f"In {self.path}, {cause}. Correct it.") from error
        if frame.size > MAX_CELLS:
            raise InputError(f"{self.path} has over {MAX_CELLS:,} cells. Split it into runs.")
        filled = frame.notna().any(axis=1).to_numpy(copy=True)
        if not filled.all():  # A row that says NaN is a missing sample, and not an empty row.
            for row, (_, text) in zip(range(len(filled)), self._lines(), strict=False):
                filled[row] = filled[row] or any(self._cells(text))
        rows = np.flatnonzero(filled)
        if not len(rows):
            raise InputError(f"{self.path} has a header and no rows. Export it again.")
        self.empty_rows = np.flatnonzero(~filled[: rows[-1]]).tolist()
        return frame if filled.all() else frame[filled]

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Each row's line number and text. Only flawed files need this."""
        blank = " \n" if self._separator == "\t" else " \t\n"
        with self._open() as file:
            for number, line in islice(enumerate(file, 1), self._skip, None):
                if line.strip(blank):
                    yield number, line

    def _cells(self, line: str) -> list[str]:
        return _split(line.rstrip("\n"), self._separator)

    def is_cut_off(self) -> bool:
        """Whether the file stops before the end of a row."""
        before, last = self._frame.iloc[[max(len(self) - 2, 0), -1]].notna().sum(axis=1)
        if last >= before:
            return False
        (_, whole), (_, text) = deque(self._lines(), maxlen=2)
        return not text.endswith("\n") and len(self._cells(text)) < len(self._cells(whole))

    def line(self, row: int | np.integer, *, with_empty: bool = False) -> int:
        """Where a row stands in the file, from 1."""
        position = int(row) if with_empty else int(self._frame.index[row])
        return next(islice(self._lines(), position, None), (position, ""))[0]

    def __len__(self) -> int:
        return len(self._frame)

    def texts(self, column: int) -> NDArray[np.object_]:
        """A column as text: empty where a cell is, and whole numbers with no decimals."""
        codes, values = pd.factorize(self._frame[column])
        return np.array([*(_text(value, self._decimal) for value in values), ""], object)[codes]

    def cells(self, column: int) -> np.ndarray:
        """A column as numbers if it holds nothing else, or as text."""
        return (
            self.numbers(column) if self._frame[column].dtype.kind in "iuf" else self.texts(column)
        )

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
                raise self._no_number(row, column, reprlib.repr(cells.iloc[row]))
        return values.to_numpy(float)

    def signal(self, column: int) -> NDArray[np.float64]:
        """A column of samples. Whole ones beside others such as 1.234 may mean thousands."""
        values = self.numbers(column)
        whole = abs(values[values % 1 == 0])
        rows = np.flatnonzero(values % 1 > 0)
        if (
            0 < len(rows) < len(whole)
            and whole.max() < 1000
            and abs(values[rows]).min() > 1
            and len(np.unique(whole)) > 16
            and (values[rows].round(3) == values[rows]).all()
        ):
            shown = f"{values[rows[0]]:.3f}".replace(".", self._decimal)
            raise self._no_number(rows[0], column, f"{shown}, which may mean thousands,")
        return values

    def _no_number(self, row: int | np.integer, column: int, shown: str) -> InputError:
        return InputError(
            f"Line {self.line(row)} of {self.path} has {shown} in column "
            f"{self.names[column] or column + 1}. Write a plain number there, such as "
            f"1234{self._decimal}5, or remove the line."
        )

    def _convert(self, cells: pd.Series) -> pd.Series:
        if cells.dtype.kind in "iuf":
            return cells
        # A long file is parsed in parts, and those with no flaw hold numbers already.
        text = cells.map(lambda cell: _plain(cell, self._decimal), na_action="ignore")
        return pd.to_numeric(text, errors="coerce")

    def seconds(self, column: int) -> NDArray[np.float64] | None:
        """A column of dates or times of day. None if it holds neither."""
        text = pd.Series(self.texts(column)).str.lstrip("'").str.replace(",", ".")
        if text[:_HEAD].str.fullmatch(r"((\d+ days )?\d+:\d\d(:\d\d)?(\.\d+)?)?").mean() > 0.5:
            full = text.where(text.str.count(":") != 1, "0:" + text)
            times = pd.to_timedelta(full, errors="coerce")
        else:
            dates = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True)
            times = dates - pd.Timestamp(0, tz="UTC")
        return times.dt.total_seconds().to_numpy(float) if times.notna().mean() > 0.5 else None


def split_unit(name: str) -> tuple[str, str]:
    """``C3 (uV)`` as ``C3`` and ``uV``. The unit may be empty."""
    found = _NAME_AND_UNIT.fullmatch(name)
    unit = found and (found[2] or found[3])
    return (found[1], unit) if found and unit and _is_unit(unit) else (name, "")


def _plain(cell: object, decimal: str) -> object:
    """A cell in Python's spelling of numbers. One with the other decimal mark stays unreadable."""
    if not isinstance(cell, str):
        return cell
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    return cell.translate(str.maketrans(",.", ".,")) if decimal == "," else cell


def _text(value: object, decimal: str) -> str:
    if isinstance(value, str):
        value = " ".join(value.replace("\0", "").split())
        if not re.fullmatch(rf"-?\d+[{decimal}]0+", value):
            return "" if value in _MISSING else value
        value = float(value.replace(",", "."))
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _first_numbers(rows: list[Row], numeric: list[int]) -> int:
    """The first line with numbers, or words for missing ones, in most of the numeric columns."""
    shares = (sum(not _is_name(cell) for cell in _filled(row, numeric)) for row in rows)
    return next((line for line, n in enumerate(shares) if 2 * n > len(numeric)), len(rows))


def _header_line(rows: list[Row], numeric: list[int], first: int) -> int | None:
    """The nearest line of names above the numbers. One with no number in it comes first."""
    if first < len(rows) and _counts_columns(rows[first]):
        return first
    lines = [line for line in reversed(range(first)) if _is_header(rows[line], numeric)]
    return max(lines, key=lambda n: all(map(_is_name, _filled(rows[n], numeric))), default=None)


def _is_unit(text: str) -> bool:
    return bool(microvolts(text) or seconds(text)) or text.casefold() in ("hz", "-")


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _separator(head: list[str]) -> str:
    """The first that cuts the most lines into the same number of cells, with numbers among them."""

    def score(separator: str) -> int:
        rows = [_split(line, separator) for line in head[-60:]]
        widths = Counter(len(row) for row in rows if len(row) > 1 and any(map(_is_value, row)))
        return max(widths.values(), default=0)

    scores = {separator: score(separator) for separator in _SEPARATORS}
    if not max(scores.values()):
        return "\t"
    return next(each for each, n in scores.items() if 2 * n > max(scores.values()))


def _is_value(cell: str) -> bool:
    """A number, or a date or time."""
    return bool(_NUMBER.fullmatch(cell) or re.fullmatch(r"[\d/-]*[ T]?\d+:\d\d[\d:.,+Z-]*", cell))


def _is_name(cell: str) -> bool:
    return not _is_value(cell) and cell not in _MISSING


def _padded(row: Row, width: int) -> Row:
    return [row[i] if i < len(row) else "" for i in range(width)]


def _filled(row: Row, columns: list[int]) -> list[str]:
    return [row[i] for i in columns if i < len(row) and row[i]]


def _counts_columns(row: Row) -> bool:
    """Whether a row's numbers are the names 0, 1, 2 and so on, which pandas gives an array."""
    cells = list(filter(_is_value, row))
    numbers = [str(number) for number in range(len(cells) + 1)]
    return len(cells) > 2 and cells in (numbers[:-1], numbers[1:])


def _is_units(row: Row) -> bool:
    return any(row) and all(_is_unit(cell.strip("()[]")) for cell in row if cell)


def _is_header(row: Row, numeric: list[int]) -> bool:
    n_names = sum(map(_is_name, _filled(row, numeric)))
    return 2 * n_names >= len(numeric) + (n_names == 1 and bool(row[0])) and not _is_units(row)
