"""Tables as programs, spreadsheets and people save them: recordings, and lists of events."""

import gzip
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np
from numpy.typing import NDArray

from ...core import InputError
from .table_layout import UNIT, find_layout, split_cells

if TYPE_CHECKING:
    from pandas import DataFrame, Series

MAX_CELLS = 2**29  # 64 channels at 1 kHz for over two hours
_HEAD = 400  # lines that the layout is worked out from
_MISSING = ["", "nan", "NaN", "NAN", "-nan", "NA", "n/a", "N/A", "#N/A", "null", "NULL"]
_NAME_AND_UNIT = re.compile(r"(.+?)(?:\s*[(\[]([^()\[\]]*)[)\]]|[\s_/]([munµμ]?[vs]|sec))", re.I)


class Table:
    """The rows below a header, which may have titles above it and units below it, or be absent."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with self._open() as file:
                head = [line.rstrip("\n") for line in islice(file, _HEAD)]
            layout = find_layout(head, path)
            self.title, self.header, self.width = layout.title, layout.header, layout.width
            self._separator, self._decimal = layout.separator, layout.decimal
            self._units, self._skip = layout.units, layout.n_lines
            self._frame = self._read()
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error

    def _open(self) -> TextIO:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        return opener(self.path, "rt", encoding="utf-8-sig")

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
                    nrows=MAX_CELLS // self.width + 1,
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
        if frame.size > MAX_CELLS:
            raise InputError(f"{self.path} has over {MAX_CELLS:,} cells. Split it into runs.")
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
                    yield number, split_cells(line.rstrip("\n"), self._separator)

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
        if found and UNIT.fullmatch(found[2] or found[3] or ""):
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
