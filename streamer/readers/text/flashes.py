"""A speller's tags from the columns of an event table: what flashed, and what was meant.

Other tasks have columns such as ``row`` and ``item`` too. So a column counts only if its values are
as a speller's would be, and any other table keeps its labels.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ....core import Event
from ....core.eeg.tags import NONTARGET, TARGET, Tags, read_tags

_Texts = NDArray[np.object_]  # (n_rows,), with "" for an empty cell
_Table = Mapping[str, _Texts]

# In the order of preference, and without case, spaces or underscores.
_IS_TARGET = ("istarget", "target")
_ROWS = ("row", "rowindex", "flashrow")
_COLUMNS = ("col", "column", "colindex", "columnindex", "flashcol", "flashcolumn")
_ITEMS = ("items", "item", "char", "character", "letter")
_CODES = ("stimuluscode", "stimcode", "flashcode", "code")
_MEANT = ("targetchar", "targetcharacter", "targetletter", "target", "char", "character", "letter")
_COUNTER = re.compile(r"(char(acter)?|letter|selection|trial)(index|idx|number|num|no|nr|id)?")
_YES_OR_NO = {
    **dict.fromkeys(("1", "true", "yes"), TARGET),
    **dict.fromkeys(("0", "false", "no"), NONTARGET),
}
_NO_LINE = ("", "-1", "-", "None", "none")
_BETWEEN_KEYS = re.compile(r"[\s,;|'\"\[\]]")


def is_flash_column(key: str) -> bool:
    known = (*_IS_TARGET, *_ROWS, *_COLUMNS, *_ITEMS, *_CODES, *_MEANT)
    return key in known or bool(_COUNTER.fullmatch(key))


def with_flashes(
    labels: _Texts, table: _Table, samples: NDArray[np.float64], sfreq: float
) -> tuple[_Texts, list[Event]]:
    """Each row's label with its tags, and the events that belong beside them.

    Args:
        labels: Each row's own, from the label column if there is one.
        table: The columns that ``is_flash_column`` knows.
        samples: Each row's position, or NaN. The rows are in the order of time.
        sfreq: The rate of those positions, in Hz.
    """
    stated = _texts(read_tags(label).kind for label in labels)
    found = (_kinds(table[key]) for key in _IS_TARGET if key in table)
    kinds = np.where(stated == "", next(filter(any, found), stated), stated)
    if (groups := _lines(table)) is not None:
        kinds = kinds if any(kinds) else _kinds(labels)
    else:
        groups = _groups(labels, stated, kinds, table)
    if groups is None:
        return labels if any(labels) else kinds, []

    tagged, further = labels.copy(), []
    for row in np.flatnonzero(groups != "").tolist():
        own = read_tags(labels[row])
        tags = Tags(kinds[row], read_tags(groups[row]).groups, own.meant)
        if tags != own:
            tagged[row] = tags.label()
        if labels[row] and not (tags.kind or own.groups) and samples[row] >= 0:
            further.append(Event(int(samples[row]), labels[row]))  # It may be a code for the class.
    for row, meant in _characters(table, groups, samples / sfreq).items():
        marker = Tags(meant=meant).label()
        tagged[row] = tagged[row] or marker
        if samples[row] >= 0:
            sample = int(samples[row])
            further.append(Event(sample - 1 if groups[row] and sample else sample, marker))
    return tagged, further


def _texts(texts: Iterable[str]) -> _Texts:
    return np.array(list(texts), object)


def _first(table: _Table, keys: Sequence[str]) -> _Texts | None:
    return next((table[key] for key in keys if key in table), None)


def _kinds(cells: _Texts) -> _Texts:
    """`target` or `nontarget` for each cell. All are empty if any cell says something else."""
    kinds = _texts(_YES_OR_NO.get(cell.casefold()) or read_tags(cell).kind for cell in cells)
    return kinds if np.array_equal(kinds == "", cells == "") else _texts([""] * len(cells))


def _lines(table: _Table) -> _Texts | None:
    """``row4`` or ``col2`` for each flash, if some have only a row and others only a column."""
    rows, columns = _first(table, _ROWS), _first(table, _COLUMNS)
    if rows is None or columns is None:
        return None
    cells = np.array([rows, columns])
    is_empty = np.isin(cells, _NO_LINE)
    if not all(map(str.isdecimal, cells[~is_empty])):
        return None
    numbers = np.where(is_empty, "-1", cells).astype(int)  # (2, n_rows)
    # A 0 beside an empty cell is the first line, and beside a number it stands for none.
    if ((numbers == 0) & is_empty[::-1]).any(axis=1).all():
        numbers += 1
    is_alone = (numbers > 0) & (numbers[::-1] <= 0)
    if not is_alone.any(axis=1).all() or is_alone.sum() < 4 * (numbers > 0).all(axis=0).sum():
        return None
    groups = _texts([""] * len(rows))
    for name, alone, each in zip(("row", "col"), is_alone, numbers, strict=True):
        groups[alone] = [f"{name}{number}" for number in each[alone]]
    return groups


def _groups(labels: _Texts, stated: _Texts, kinds: _Texts, table: _Table) -> _Texts | None:
    """What flashed, from the labels' own tags, or else from a column of keys or of codes."""
    own = _texts("/".join(read_tags(label).groups) for label in labels)
    if any(group.startswith(("row", "col", "items")) for group in own):
        return own
    codes = _first(table, _CODES)
    # Labels that vary, and are neither the class nor the code, are those of another task.
    others = np.where((stated == "") & (labels != codes), labels, "")
    for keys, groups in _candidates(table):
        if any(kinds):
            groups[kinds == ""] = ""
        rows = np.flatnonzero(groups != "")
        if len(set(others[rows])) == 1 and _spells([keys[r] for r in rows], kinds[rows], table):
            return groups
    if codes is None:
        return own if any(own) and any(stated) else None
    is_flash = (kinds != "") & np.array([code.isdecimal() and int(code) > 0 for code in codes])
    say_more = len(set(codes[is_flash])) > len(set(kinds[is_flash]))  # than the class alone
    if say_more and len(set(others[is_flash])) == 1:
        return np.where(is_flash, "code" + codes, "")
    return None


def _candidates(table: _Table) -> Iterator[tuple[list[set[str]], _Texts]]:
    """The keys that each row would light, and their tag, for each way to read the table."""
    for cells in (table[key] for key in _ITEMS if key in table):
        if all(cell.isdecimal() for cell in cells if cell) and max(map(len, cells)) == 2:
            yield [{cell} for cell in cells], np.where(cells == "", "", "code" + cells)
        else:
            keys = _texts(map(_keys, cells))
            yield list(map(set, keys)), np.where(keys == "", "", "items/" + keys)
    rows, columns = _first(table, _ROWS), _first(table, _COLUMNS)
    if rows is not None and columns is not None:  # Together they name one key.
        is_key = np.array(
            [r.isdecimal() and c.isdecimal() for r, c in zip(rows, columns, strict=True)]
        )
        groups = np.where(is_key, "row" + rows + "/col" + columns, "")
        yield [{group} for group in groups], groups


def _keys(cell: str) -> str:
    """``A G M`` or ``['A', 'G', 'M']`` as ``AGM``. A space is ``_``."""
    return cell if len(cell) == 1 else _BETWEEN_KEYS.sub("", re.sub(r"(?i)\bspace\b", "_", cell))


def _spells(lit: Sequence[set[str]], kinds: _Texts, table: _Table) -> bool:
    """Whether the keys flash in turn and about equally often, and one key stays the target."""
    counts = Counter(key for keys in lit for key in keys).values()
    if len(counts) < 3 or max(counts) > 1.5 * min(counts) + 1:
        return False
    if 2 * sum(keys == following for keys, following in pairwise(lit)) > len(lit):
        return False
    if any(_is_meant(table[key]) for key in _MEANT if key in table):
        return True
    targets = [keys for keys, kind in zip(lit, kinds, strict=True) if kind == TARGET]
    shared = [bool(keys & following) for keys, following in pairwise(targets)]
    return any(shared) and 2 * sum(shared) >= len(shared)


def _is_meant(cells: _Texts) -> bool:
    """Whether a column holds single characters that each last. One of 1 and 0 holds answers."""
    are_keys = {len(_keys(cell)) for cell in set(cells) if cell} == {1} and not any(_kinds(cells))
    return are_keys and 3 * int(np.sum(_changes(cells) & (cells != ""))) <= len(cells)


def _characters(table: _Table, groups: _Texts, seconds: NDArray[np.float64]) -> dict[int, str]:
    """The rows at which a character begins, and what is meant there, or "" if nothing says."""
    flashes = np.flatnonzero((groups != "") & (seconds >= 0))
    counters = {key: cells[flashes] for key, cells in table.items() if _counts(key, cells[flashes])}
    named = (table[key] for key in _MEANT if key in table and key not in counters)
    meant = _texts(map(_keys, next(filter(_is_meant, named), [""] * len(groups))))
    if any(meant) and 2 * np.count_nonzero(meant[flashes]) <= len(flashes):  # It is said once.
        return {row: meant[row] for row in np.flatnonzero(meant != "").tolist()}

    begins = _changes(meant[flashes])
    # Trials may be flashes or repetitions, which would outnumber the characters.
    numbered = [
        changes
        for key, changes in zip(counters, map(_changes, counters.values()), strict=True)
        if not key.startswith("trial") or changes.sum() < 2 * begins.sum()
    ]
    if numbered:
        begins |= numbered[0]
    elif not any(meant):
        return {}
    elif len(flashes) > 1:  # Only a pause like those between other characters shows a doubled one.
        gaps = np.diff(seconds[flashes])
        usual = np.median(gaps[begins[1:]]) if begins[1:].any() else 0.0
        begins[1:] |= gaps > max(0.75 * usual, 3 * np.median(gaps))
    return {row: meant[row] for row in flashes[begins]}


def _counts(key: str, cells: _Texts) -> bool:
    """Whether a column numbers the flashes' characters, one after another."""
    numbers = cells[_changes(cells)]
    if not _COUNTER.fullmatch(key) or len(numbers) < 2 or not all(map(str.isdecimal, numbers)):
        return False
    return bool((np.diff(numbers.astype(int)) == 1).mean() > 0.5 and 2 * len(numbers) <= len(cells))


def _changes(cells: _Texts) -> NDArray[np.bool_]:
    """Where a cell differs from the one before. The first does."""
    return cells != np.concatenate([[None], cells])[:-1]
