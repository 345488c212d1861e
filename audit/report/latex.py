"""A report's table as LaTeX that goes into a paper as it is. It needs only booktabs.

The basic tabular neither wraps nor breaks, so that is done here, for the text block of a plain
article, which few journals' is smaller than. Cells are wrapped, the type shrinks if it must, and
what is still too wide or too long goes on in a further table.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from .blocks import Entry, Table
from .latex_text import escape, settable, width_of

WIDTH, HEIGHT = 345.0, 500.0  # points; a page has 50 more, for a caption in larger type
_GAP, _USUAL_GAP = 3.0, 6.0  # points on either side of a column: the least, and LaTeX's own
_LONGEST_WORD = 70.0  # points; a longer one is cut
_SHORT = 50.0  # points; a text this short, such as a figure with its unit, stays on one line
_LEAST_WRAPPED = 60.0  # points that a column of words should get before the type shrinks
_MOST_FLOATS = 10  # that wait for a page; LaTeX stops if there are too many
_CAPTION_EM, _CAPTION_LINE = 10.0, 12.0  # points


class Size(NamedTuple):
    """A size of type, which does not follow the paper's own. All three are in points."""

    points: int
    line: float
    em: float  # Small type is wider than its points suggest.

    @property
    def command(self) -> str:
        return rf"\fontsize{{{self.points}}}{{{self.line:g}}}\selectfont"


_NOTE = Size(7, 8.0, 8.0)
_SIZES = (Size(9, 11.0, 9.25), Size(8, 9.5, 8.5), _NOTE)
_MACROS = (
    r"\def\stack#1#2{\begin{tabular}[t]{@{}#1@{}}#2\end{tabular}}",
    rf"\def\note#1{{{{{_NOTE.command} #1}}}}",
)


@dataclass(frozen=True)
class _Cell:
    paragraphs: Sequence[tuple[str, Size]]  # its text, and then each line of its small print

    @classmethod
    def of(cls, entry: Entry | str, size: Size) -> "_Cell":
        entry = Entry(entry) if isinstance(entry, str) else entry
        notes = [(settable(line), _NOTE) for line in entry.note.splitlines()]
        return cls([(settable(entry.text), size), *notes])

    def lines(self, width: float) -> list[tuple[str, Size]]:
        return [
            (line, size) for text, size in self.paragraphs for line in _wrap(text, width / size.em)
        ]

    @property
    def unwrapped(self) -> float:
        return max(width_of(text) * size.em for text, size in self.paragraphs)

    @property
    def longest_word(self) -> float:
        words = (
            width_of(word) * size.em for text, size in self.paragraphs for word in text.split()
        )
        return min(max(words, default=0.0), _LONGEST_WORD)


def _wrap(text: str, ems: float) -> list[str]:
    """Lines of at most this width. They break at spaces, and within a word only if they must."""
    lines, line = [], ""
    for letter in text:
        line += letter
        if letter != " " and width_of(line) > ems + 1e-6 and len(line) > 1:
            done, space, rest = line.rpartition(" ")
            done, line = (done, rest) if space else (line[:-1], letter)
            lines.append(done)
    return [*lines, line]


class _Column(NamedTuple):
    cells: Sequence[_Cell]  # the heading first
    align: str
    least: float  # points; with less, a word is cut or a figure is wrapped
    enough: float  # with this, words read well
    most: float  # with this, nothing is wrapped


def _columns(table: Table, size: Size) -> list[_Column]:
    columns = []
    for number, entries in enumerate(zip(table.header, *table.rows, strict=True)):
        cells = [_Cell.of(entry, size) for entry in entries]
        body = max((cell.unwrapped for cell in cells[1:]), default=0.0)
        least = max(min(body, _SHORT), *(cell.longest_word for cell in cells))
        enough = max(least, min(body, _LEAST_WRAPPED))
        most = max(cell.unwrapped for cell in cells)
        columns.append(_Column(cells, "l" if number < table.n_labels else "r", least, enough, most))
    return columns


def _room(columns: Sequence[_Column]) -> float:
    return WIDTH - 2 * _GAP * (len(columns) - 1)


def _widths(columns: Sequence[_Column]) -> list[float]:
    """Each column's least width, and a share of what is left by how much it lacks."""
    widths = [column.least for column in columns]
    if sum(widths) > _room(columns):
        return [each * _room(columns) / sum(widths) for each in widths]
    for goals in ([c.enough for c in columns], [c.most for c in columns]):
        spare, lacking = _room(columns) - sum(widths), sum(goals) - sum(widths)
        share = min(1.0, spare / lacking) if lacking > 0 else 0.0
        widths = [now + share * (goal - now) for now, goal in zip(widths, goals, strict=True)]
    return widths


def _side_by_side(columns: Sequence[_Column], n_labels: int) -> list[list[_Column]]:
    """The fewest even groups that fit. Each starts with the columns that name a row."""
    labels, figures = columns[:n_labels], columns[n_labels:]
    groups = [list(columns)]
    for count in range(1, len(figures) + 1):
        edges = (math.ceil(len(figures) * number / count) for number in range(count + 1))
        groups = [[*labels, *figures[start:stop]] for start, stop in pairwise(edges)]
        if all(sum(each.least for each in group) <= _room(group) for group in groups):
            break
    return groups


def _gap(columns: Sequence[_Column]) -> float:
    """What the wrapped cells leave of the width goes between the columns."""
    used = sum(
        max(width_of(text) * size.em for cell in column.cells for text, size in cell.lines(width))
        for column, width in zip(columns, _widths(columns), strict=True)
    )
    return min(_USUAL_GAP, math.floor(5 * (WIDTH - used) / max(len(columns) - 1, 1)) / 10)


def _rows(columns: Sequence[_Column], size: Size) -> Iterator[tuple[str, float]]:
    """Each row's LaTeX and its height in points, from the heading on."""
    widths = _widths(columns)
    for cells in zip(*(column.cells for column in columns), strict=True):
        wrapped = [cell.lines(width) for cell, width in zip(cells, widths, strict=True)]
        parts = []
        for lines, column in zip(wrapped, columns, strict=True):
            texts = [
                escape(text) if own == size else rf"\note{{{escape(text)}}}" for text, own in lines
            ]
            stacked = r"\\".join(texts)
            parts.append(rf"\stack{{{column.align}}}{{{stacked}}}" if len(texts) > 1 else stacked)
        yield " & ".join(parts) + r" \\", size.line * max(map(len, wrapped))


def _pages(rows: Sequence[tuple[str, float]], room: float) -> Iterator[list[str]]:
    """A little space parts the rows, if some have several lines."""
    gap = 3.0 if any(r"\stack" in row for row, _ in rows) else 0.0
    page: list[str] = []
    used = 0.0
    for row, height in rows:
        if page and used + height + gap > room:
            yield page
            page, used = [], 0.0
        page += [r"\addlinespace[3pt]", row] if page and gap else [row]
        used += height + gap
    yield page


def to_latex(table: Table, label: str, caveat: str = "") -> str:
    """One ``table*`` with the ``label``, and as many more as its columns and rows need."""
    for size in _SIZES:
        columns = _columns(table, size)
        if sum(column.enough for column in columns) <= _room(columns):
            break
    caption = f"{table.caption} {caveat}".strip()
    n_lines = len(_wrap(f"Table 99: {settable(caption)}", WIDTH / _CAPTION_EM))
    lines = [r"% Needs \usepackage{booktabs}."]
    title = rf"\caption{{{escape(caption)}}}\label{{{label}}}"
    n_floats = 0
    for group in _side_by_side(columns, table.n_labels):
        (header, height), *rows = _rows(group, size)
        gap = _gap(group)
        for page in _pages(rows, HEIGHT - height - (n_lines + 4) * _CAPTION_LINE):
            lines += [
                r"\begin{table*}[tp]",
                r"\centering",
                title,
                rf"\smallskip{size.command}\setlength{{\tabcolsep}}{{{gap:g}pt}}",
                *_MACROS,
                rf"\begin{{tabular}}{{@{{}}{''.join(column.align for column in group)}@{{}}}}",
                *(r"\toprule", header, r"\midrule", *page, r"\bottomrule"),
                r"\end{tabular}",
                r"\end{table*}",
            ]
            n_floats += 1
            if n_floats % _MOST_FLOATS == 0:
                lines.append(r"\clearpage")
            title = rf"\caption{{Table~\ref{{{label}}}, continued. {escape(caveat)}}}"
    return "\n".join(lines) + "\n"
