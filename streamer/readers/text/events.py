"""Events from a table of their own, as in BIDS: a header, and a row for each event."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ....core import Event, InputError, listing
from ....core.eeg.names import plain_label, seconds
from ...channels.vendors import find_vendor
from ..base import Signal, check_spacing, marked_spans
from .flashes import is_flash_column, with_flashes
from .table import TextTable, split_unit

# In the order of preference, and without case, spaces or underscores.
_ONSETS = ("onset", "onsettime", "onsets", "start", "starttime", "seconds")
_STAMPS = ("time", "timestamp", "timestamps", "times", "lsltimestamp", "t")
_SAMPLES = ("sample", "samples", "onsetsample", "sampleindex", "samplenumber")
_LABELS = (
    *("trialtype", "label", "description", "event", "eventtype", "class", "condition", "marker"),
    *("annotation", "type", "value", "trigger", "code", "eventid", "eventcode", "stimulus"),
    *("labels", "events", "markers", "name", "cue"),
)
_WHEN = (*_ONSETS, *_STAMPS, *_SAMPLES)
_YEAR_S = 365 * 86400


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", split_unit(name)[0]).casefold()


def _is_header(cells: Sequence[str]) -> bool:
    keys = set(map(_key, cells))
    return bool(keys.intersection(_WHEN) and keys.intersection([*_LABELS, "target", "istarget"]))


def with_event_table(signal: Signal, path: Path, *, bids: bool) -> Signal:
    """The signal with the table's events in place of its own. Its bad spans are added."""
    if not path.is_file():
        raise InputError(f"There is no event table at {path}. Check the path.")
    table = TextTable(path, _is_header)
    keys = list(map(_key, table.names))
    columns = {key: column for column, key in reversed(list(enumerate(keys))) if key}
    own = find_vendor(table.names).seconds
    when = next((key for key in (own, *_WHEN) if key in columns), None)
    others = [column for key, column in columns.items() if key not in (*_WHEN, "duration")]
    named = [columns[key] for key in _LABELS if key in columns]
    if not named and len(others) == 1:
        named = others
    if when is None:
        raise _no_header(table)
    labels = _labels(table, named, columns.get("value") if bids else None)
    samples = _samples(table, columns[when], when, signal, bids)
    further: list[Event] = []
    if codes := {key: table.texts(at) for key, at in columns.items() if is_flash_column(key)}:
        order = np.argsort(samples, kind="stable")
        codes = {key: cells[order] for key, cells in codes.items()}
        labels[order], further = with_flashes(labels[order], codes, samples[order], signal.sfreq)
    if not named and not any(labels):
        raise _no_header(table)
    listed = labels != ""
    unplaced = listed & np.isnan(samples)
    if unplaced.any() and not bids:
        line = table.line(np.argmax(unplaced))
        raise InputError(f"Line {line} of {path} has no {when}. Add it or remove the line.")

    n_times = signal.data.shape[1]
    inside = listed & (samples >= 0) & (samples < n_times)
    notes = list(signal.notes)
    if n_outside := int(listed.sum() - inside.sum()):
        line = table.line(np.argmax(listed & ~inside))
        cause = (
            f"{n_outside} of the {listed.sum()} events in {path} lie outside the recording's "
            f"{n_times / signal.sfreq:g} s, the first on line {line}."
        )
        if n_outside > 0.1 * listed.sum() and not bids:
            raise InputError(
                f"{cause} Check that the table belongs to it. For milliseconds, call the column "
                "`onset (ms)`."
            )
        notes.append(f"{cause} They are left out.")
    check_spacing(samples[inside], n_times, signal.sfreq, path)
    if n_blank := int((~listed).sum()):
        notes.append(f"{n_blank} row(s) of {path} have no label, and are left out.")

    events = [Event(int(samples[row]), labels[row]) for row in np.flatnonzero(inside)]
    lengths = np.zeros(len(events))
    if "duration" in columns and any(plain_label(label).startswith("bad") for _, label in events):
        unit = seconds(table.units[columns["duration"]]) or 1.0
        lengths = np.nan_to_num(table.numbers(columns["duration"])[inside]) * unit * signal.sfreq
    spans = [(at, at + round(n), label) for (at, label), n in zip(events, lengths, strict=True)]
    bad_spans = [*signal.bad_spans, *marked_spans(spans)]
    further = [event for event in further if event.sample < n_times]
    return replace(signal, events=[*events, *further], bad_spans=bad_spans, notes=notes)


def _no_header(table: TextTable) -> InputError:
    return InputError(
        f"The event table {table.path} needs a header with `onset` (seconds) or `sample` (from 0), "
        f"and `label` or `trial_type`. Its columns are {listing(table.header)}."
    )


def _labels(table: TextTable, named: Sequence[int], value: int | None) -> NDArray[np.object_]:
    """From the first column that has any. In BIDS, a type with several values is ``type/value``."""
    texts = [table.texts(column) for column in named] or [np.full(len(table), "", object)]
    labels = next((column for column in texts if (column != "").any()), texts[0])
    if value is not None:
        values = table.texts(value)
        for label in set(labels) - {""}:
            rows = (labels == label) & (values != "")
            if len(set(values[rows])) > 1:
                labels[rows] = label + "/" + values[rows]
        labels = np.where(labels == "", values, labels)
    return labels


def _samples(table: TextTable, column: int, key: str, signal: Signal, bids: bool) -> np.ndarray:
    """Each row's sample: NaN if its cell is empty, and -1 if it falls in no part of the signal."""
    if key in _SAMPLES:
        samples = table.numbers(column)
        if (samples % 1 > 0).any():
            row = np.argmax(samples % 1 > 0)
            raise InputError(
                f"Line {table.line(row)} of {table.path} has the sample {samples[row]:g}. Write "
                "whole numbers with no separator, or call a column of seconds `onset`."
            )
        return samples

    times = None if table.is_numeric(column) else table.seconds(column)
    dated = times is not None
    if times is None:
        times = table.numbers(column) * (seconds(table.units[column]) or 1.0)
        if not (table.units[column] or bids):
            _check_unit(times, table, key, signal)
    clock = signal.clock
    if dated and np.nanmin(times) > _YEAR_S > (clock.stamps[0] if clock else 0):
        if signal.started is None:
            raise InputError(
                f"{table.path} has dates in `{key}`, and the recording has no date to compare "
                "them with. Write seconds from its first sample."
            )
        times = times - signal.started
    if clock is None:
        return np.rint(times * signal.sfreq)
    # Onsets count from the first sample and times are on its clock, unless only the other fits.
    readings = [clock.samples(times + clock.stamps[0]), clock.samples(times)]
    if key in _STAMPS or dated:
        readings.reverse()
    fits = [reading for reading in readings if np.mean(reading >= 0) > 0.5]
    return np.where(np.isnan(times), np.nan, (fits or readings)[0])


def _check_unit(times: np.ndarray, table: TextTable, key: str, signal: Signal) -> None:
    """Whole numbers that fit as seconds may be samples, if they are as far apart as cues are."""
    fit = len(times) > 1 and np.nanmax(times) * signal.sfreq < signal.data.shape[1]
    if fit and not (times % 1).any() and np.median(np.diff(np.sort(times))) >= signal.sfreq / 2:
        raise InputError(
            f"The whole numbers under `{key}` in {table.path} may be seconds or samples. Call the "
            "column `onset (s)` or `sample`."
        )
