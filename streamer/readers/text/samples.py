"""Recordings as text: CSV or TSV with a row for each sample, from any program."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ....core import Event, InputError, option
from ....core.eeg.names import seconds
from ...channels.assigning import Channels
from ...channels.housekeeping import Housekeeping, Marks
from ...channels.roles import Stated, role_of
from ...channels.vendors import find_vendor
from ...options import ReadOptions
from ..assembling import assembled
from ..base import Signal, Unread, cut_off
from ..clock import Timestamps, choose_rate, guess_clock, read_clock
from .table import TextTable

_RATE = re.compile(
    r"(?:sampl\w*[\s_]*(?:rate|freq\w*)|\b(?:sfreq|srate|fs|rate|sampling)\b|^time(?=:[\d.]+hz))"
    r"(?:\W|hz|eeg_)*(\d+(?:[.,]\d+)?)\s*(k?)",
    re.I | re.M,
)
_UNIT = re.compile(r"\bunits?\W+(\w+)", re.I)
_SUMMARY_ROWS = 8


def read_text(path: Path, options: ReadOptions) -> Signal:
    table = TextTable(path)
    onsets = {"onset", find_vendor(table.names).seconds or "onset"}
    if onsets & set(map(str.casefold, table.names)) and "eeg" not in map(role_of, table.names):
        raise InputError(
            f"{path} holds no EEG: it lists events. Give it with {option('event_table')}."
        )
    if table.is_cut_off():
        line = table.line(len(table) - 1)
        raise cut_off(path, f"it stops within line {line}, which you can remove")
    channels = _channels(table, options)
    data = [table.signal(column) for column in channels.eeg]
    _refuse_means(table, data)
    triggers = {column: table.cells(column) for column in channels.rows("trigger")}
    marks = Housekeeping(channels).push(
        lambda column: triggers[column] if column in triggers else channels.values(column),
        len(table),
    )
    clocks = sorted(channels.rows("clock"), key=table.is_numeric, reverse=True)
    if table.empty_rows and not clocks and not any(table.texts(n).all() for n in triggers):
        raise InputError(
            f"Line {table.line(table.empty_rows[0], with_empty=True)} of {path} has no values, and "
            "no column of times tells whether a sample is missing there. Remove the line or, for "
            "a missing sample, write NaN in it."
        )

    is_sample, notes = _sample_rows(data, [event.sample for event in marks.events]), []
    if (repeats := _repeats(channels, data)).any():
        notes.append(f"{repeats.sum()} row(s) repeat the one before, and are left out.")
    kept = np.flatnonzero(is_sample & ~repeats)
    position = np.searchsorted(kept, range(len(table))).clip(max=len(kept) - 1)
    events = [Event(position[row], label) for row, label in marks.events]
    lost = None if marks.lost is None else np.bincount(position, marks.lost)

    stated = _stated_rate(table)
    clock = _clock(table, clocks[0], kept, options.sfreq or stated) if clocks else None
    sfreq = choose_rate(options.sfreq, stated, clock, path, channels.vendor.sfreq)

    def read(group: slice, block: slice) -> NDArray[np.float64]:
        return np.array([channel[kept[block]] for channel in data[group]])

    # OpenBCI's GUI starts with a row of zeros, which would ring in a filter.
    starts_empty = channels.rows("counter") and not any(channel[0] for channel in data)
    signal = Signal(
        Unread.in_blocks((len(data), len(kept)), read),
        table.names,
        sfreq,
        bad_spans=[(0, 1)] if starts_empty else [],
        notes=notes,
        clock=clock,
        assumed=[] if options.sfreq or stated else [f"Its times give the rate, {sfreq:g} Hz."],
    )
    return assembled(signal, channels, Marks(events, marks.invalid[kept], lost))


def _channels(table: TextTable, options: ReadOptions) -> Channels:
    names, pattern = table.names, find_vendor([], table.title).title_names
    listed = re.search(pattern, table.title) if pattern else None
    if listed and not table.header:
        names = [*listed[1].split(), *names][: table.width]
    stated = list(map(Stated, names, [""] * table.width, table.units))
    for column, name in enumerate(names):
        if not (role_of(name) or table.is_numeric(column)):
            if table.seconds(column) is not None:
                stated[column] = Stated(name, "time")
            elif not name:
                stated[column] = Stated(name, "marker")
    unit = found[1] if (found := _UNIT.search(table.title)) else ""
    values = partial(table.numbers, strict=False)
    return Channels(
        stated, values, options, table.path, title=table.title, unit=unit, is_table=True
    )


def _refuse_means(table: TextTable, data: Sequence[NDArray[np.float64]]) -> None:
    """People sum up a spreadsheet below its last row."""
    if len(table) < 10 * _SUMMARY_ROWS:
        return
    some = np.nan_to_num(data[:4])
    # No sample comes this near to the mean on all channels, measured by their usual step.
    reach = np.median(abs(np.diff(some[:, -1000:])), axis=1) * (0.01 if len(some) > 2 else 1e-5)
    for row in range(len(table) - _SUMMARY_ROWS, len(table)):
        distance = abs(some[:, row] - some[:, :row].mean(axis=1))
        if some[:, row].any() and reach.any() and (distance <= reach).all():
            raise InputError(
                f"Line {table.line(row)} of {table.path} holds the means of the rows above it, so "
                "it is no sample. Remove it, and any other summary."
            )


def _repeats(channels: Channels, data: Sequence[NDArray[np.float64]]) -> NDArray[np.bool_]:
    """The rows with the count, the time and the EEG of the one before."""
    counters = channels.rows("counter")
    places = [channels.values(column) for column in [*counters, *channels.rows("clock")[:1]]]
    same = np.full(len(data[0]), bool(places))
    for values in [*places, *data]:
        same &= np.diff(values, prepend=np.nan) == 0
    return same & (bool(counters) or same.mean() > 0.2)  # Else it may be a flat signal.


def _sample_rows(
    data: Sequence[NDArray[np.float64]], event_rows: Sequence[int]
) -> NDArray[np.bool_]:
    """Some programs give an event a row of its own. Beside a missing sample it is one too."""
    rows, n_rows = np.array(event_rows, np.intp), len(data[0])
    beside = np.add.outer([-1, 1], rows).clip(0, n_rows - 1)
    is_missing = np.all([np.isnan(channel[beside]) for channel in data], axis=0)
    in_gap = (is_missing & ~np.isin(beside, rows)).any(axis=0)
    is_sample = np.ones(n_rows, bool)
    is_sample[rows] = np.any([np.isfinite(channel[rows]) for channel in data], axis=0) | in_gap
    return is_sample


def _stated_rate(table: TextTable) -> float:
    found = _RATE.search("\n".join([table.title, *table.header[:1]]))
    if not found:
        return 0
    return float(found[1].replace(",", ".")) * (1000 if found[2] else 1)


def _clock(table: TextTable, column: int, rows: np.ndarray, expected: float) -> Timestamps | None:
    if not table.is_numeric(column):
        stamps = table.seconds(column)
        return None if stamps is None else read_clock(stamps[rows], table.path)
    stamps = table.numbers(column)[rows]
    if unit := seconds(table.units[column]):
        return read_clock(stamps * unit, table.path)
    return guess_clock(stamps, expected, table.path)
