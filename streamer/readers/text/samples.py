"""Recordings as text: CSV or TSV with a row for each sample, from any program."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ....core import InputError, find_name, listing, option
from ....core.eeg.names import canonical, microvolts, seconds
from ..base import ReadOptions, Signal, Unread, choose_channels, cut_off
from ..clock import Timestamps, choose_rate, guess_clock, read_clock
from ..columns import Role, fill_names, guess_note, marker_events, role_by_name, role_by_values
from .table import TextTable

_RATE = re.compile(
    r"(?:sampl\w*[\s_]*(?:rate|freq\w*)|\b(?:sfreq|srate|fs|rate)\b|^time(?=:[\d.]+hz))"
    r"(?:\W|hz|eeg_)*(\d+(?:[.,]\d+)?)\s*(k?)",
    re.I | re.M,
)
_UNIT = re.compile(r"\bunits?\W+(\w+)", re.I)
_MUSE, _MUSE_SFREQ = {"tp9", "af7", "af8", "tp10"}, 256.0
# BrainFlow's rows by their length: the EEG channels and the rate of a Ganglion, Cyton or Daisy.
_BRAINFLOW = {15: (4, 200.0), 24: (8, 250.0), 32: (16, 125.0)}
_OPENBCI_INDEX = "Sample Index"
_OPENBCI_MAX_AUX = 6
_UNIX_S = 1e9


def read_text(path: Path, options: ReadOptions) -> Signal:
    table = TextTable(path)
    names = table.names
    if "onset" in map(str.casefold, names) and "eeg" not in map(role_by_name, names):
        raise InputError(
            f"{path} holds no EEG: it lists events. Give it with {option('event_table')}."
        )
    if table.is_cut_off():
        line = table.line(len(table) - 1)
        raise cut_off(path, f"it stops within line {line}, which you can remove")
    usual = _MUSE_SFREQ if set(map(canonical, names)) >= _MUSE else 0
    named = len(options.names) == table.width
    if named:
        names = list(options.names)
    elif not table.header:
        names, usual = _openbci_layout(table)
    roles, notes = _roles(table, names, options)
    if not any(names) and not options.names:
        notes.append(guess_note(roles))
    names = fill_names(names, roles, "column")
    columns = choose_channels(names, [role == "eeg" for role in roles], options, path)
    data = [table.signal(column) for column in columns]
    markers = [column for column, role in enumerate(roles) if role == "marker"]
    if options.markers:
        markers = [names.index(find_name("column", name, names)) for name in options.markers]
        if twins := [names[column] for column in markers if names.count(names[column]) > 1]:
            raise InputError(
                f"{path} has several columns called {twins[0]}. Use {option('names')}."
            )
    labels = [(names[column], table.texts(column)) for column in markers]
    events = marker_events(labels)

    if table.empty_rows and "time" not in roles and not any(column.all() for _, column in labels):
        raise InputError(
            f"Line {table.line(table.empty_rows[0], with_empty=True)} of {path} has no values, and "
            "no column of times tells whether a sample is missing there. Remove the line or, for "
            "a missing sample, write NaN in it."
        )
    is_sample = _sample_rows(data, [event.sample for event in events])
    position = np.minimum(np.cumsum(is_sample) - is_sample, is_sample.sum() - 1)

    stated = _stated_rate(table)
    clock = None
    if "time" in roles:
        clock = _clock(table, roles.index("time"), is_sample, options.sfreq or stated)
    bad_spans = []
    if _OPENBCI_INDEX in names:
        if n_lost := _lost_packets(table.numbers(names.index(_OPENBCI_INDEX))):
            notes.append(f"The sample index shows at least {n_lost} lost sample(s).")
        # The GUI starts with a row of zeros, which rings in a filter.
        if not any(channel[0] for channel in data):
            bad_spans.append((0, 1))
    in_title = _UNIT.search(table.title)
    default = (in_title and microvolts(in_title[1])) or 1.0
    kept = np.flatnonzero(is_sample)

    def read(group: slice, block: slice) -> NDArray[np.float64]:
        return np.array([channel[kept[block]] for channel in data[group]])

    return Signal(
        data=Unread.in_blocks((len(data), len(kept)), read),
        ch_names=[names[column] for column in columns],
        sfreq=choose_rate(options.sfreq, stated, clock, path, usual),
        unit=[microvolts(table.units[column]) or default for column in columns],
        events=[(position[row], label) for row, label in events],
        bad_spans=bad_spans,
        notes=notes,
        is_eeg=[True] * len(columns),
        clock=clock,
        named=named,
    )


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


def _roles(
    table: TextTable, names: Sequence[str], options: ReadOptions
) -> tuple[list[Role], list[str]]:
    """Beside columns with the names of electrodes, one with an unknown name is not EEG."""
    roles = [role_by_name(name) for name in names]
    has_electrodes, has_markers = "eeg" in roles, "marker" in roles or bool(options.markers)
    set_aside = []
    for column, name in enumerate(names):
        if roles[column] != "unknown":
            continue
        role: Role = "other" if name else "marker"
        if table.is_numeric(column):
            if np.isnan(values := table.numbers(column, strict=False)).all():
                roles[column] = "other"
                continue
            role = role_by_values(values)
        elif table.seconds(column) is not None:
            role = "time"
        taken = {"eeg": has_electrodes, "marker": has_markers, "time": "time" in roles}
        roles[column] = "other" if taken.get(role) else role
        if roles[column] == "other" and name and name not in options.markers:
            set_aside.append(name)
    if not set_aside or options.channels:
        return roles, []
    way_out = f"{option('channels')} and {option('markers')} choose."
    return roles, [f"Not taken for EEG: {listing(set_aside)}. {way_out}"]


def _stated_rate(table: TextTable) -> float:
    found = _RATE.search("\n".join([table.title, *table.header[:1]]))
    if not found:
        return 0
    return float(found[1].replace(",", ".")) * (1000 if found[2] else 1)


def _clock(
    table: TextTable, column: int, is_sample: NDArray[np.bool_], expected: float
) -> Timestamps | None:
    if not table.is_numeric(column):
        stamps = table.seconds(column)
        return None if stamps is None else read_clock(stamps[is_sample], table.path)
    stamps = table.numbers(column)[is_sample]
    if unit := seconds(table.units[column]):
        return read_clock(stamps * unit, table.path)
    return guess_clock(stamps, expected, table.path)


def _openbci_layout(table: TextTable) -> tuple[list[str], float]:
    """The columns' names and the usual rate, which OpenBCI's old GUIs and BrainFlow leave out.

    Those of any other table with no header stay empty.
    """
    if "openbci" in table.title.casefold():
        return _old_gui_names(table), 0
    if table.width in _BRAINFLOW and all(map(table.is_numeric, range(table.width))):
        n_channels, sfreq = _BRAINFLOW[table.width]
        counter = table.numbers(0)
        if np.nanmin(table.numbers(table.width - 2)) > _UNIX_S and np.nanmax(counter) < 256:
            return _openbci_names(table.width, n_channels, ["Timestamp", "Marker"]), sfreq
    return table.names, 0


def _old_gui_names(table: TextTable) -> list[str]:
    """The counter, the EEG, three accelerations, and from version 3 one or two kinds of time."""
    last: list[str] = []
    if table.is_numeric(table.width - 1) and np.nanmax(table.numbers(table.width - 1)) > _UNIX_S:
        last.append("Timestamp")
    if not table.is_numeric(table.width - len(last) - 1):
        last.insert(0, "Time of day" if last else "Timestamp")
    n_values = table.width - 1 - len(last)
    stated = re.search(r"number of channels\s*=\s*(\d+)", table.title, re.I)
    n_channels = int(stated[1]) if stated else max(n for n in (0, 4, 8, 16) if n <= n_values)
    if not n_channels or not 0 <= n_values - n_channels <= _OPENBCI_MAX_AUX:
        raise InputError(
            f"{table.path} has {table.width} columns, which fits no OpenBCI layout with "
            f"{n_channels} channels. If its decimal mark is a comma, replace that by a point."
        )
    return _openbci_names(table.width, n_channels, last)


def _openbci_names(width: int, n_channels: int, last: list[str]) -> list[str]:
    first = [_OPENBCI_INDEX, *(f"EXG Channel {number}" for number in range(n_channels))]
    return [*first, *["-"] * (width - len(first) - len(last)), *last]


def _lost_packets(counter: np.ndarray) -> int:
    """By OpenBCI's sample index. A Ganglion's repeats its values, and is not judged."""
    steps = np.diff(counter)
    step = np.median(steps) if len(steps) else 0
    if not step > 0 or np.mean(steps == step) < 0.8:
        return 0
    return int((steps[steps > step] / step - 1).sum())
