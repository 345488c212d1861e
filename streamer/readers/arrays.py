"""Arrays of EEG: in memory, or in a NumPy or MATLAB file beside whatever has a usual name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import MAGIC_PREFIX

from ...core import Event, InputError, find_name, listing, option
from ..channels.assigning import Channels
from ..channels.housekeeping import Marks, as_labels, onsets
from ..channels.roles import Stated
from ..options import ReadOptions
from .assembling import assembled
from .base import Signal, Unread, check_spacing, join_epochs
from .clock import choose_rate, guess_clock

ARRAY = "the array"  # the name of a recording that is made from one

_RATES = (
    *("sfreq", "fs", "srate", "fsample", "sampfreq"),
    *("samplingfreq", "samplingrate", "samplerate", "rate"),
)
_NAMES = ("chnames", "channelnames", "channels", "chanlabels", "clab", "label", "labels")
_TIMES = ("time", "times", "t", "timestamps", "sampletime")
_MARKERS = ("trig", "trigger", "triggers", "stim", "stims", "marker", "markers", "events", "event")
_LABELS = ("y", "eventlabels", "labels", "label", "type", "classes", "target", "targets")
_POSITIONS = ("onsetsamples", "eventsamples", "samples", "sample", "pos", "latency", "trial")
_MAX_DEPTH = 6


@dataclass(frozen=True)
class _Variables:
    """The arrays beside the EEG, by dotted name. Those nearest to it are looked at first."""

    source: object
    arrays: Mapping[str, np.ndarray]
    parent: str = "."  # the struct that holds the EEG
    base: int = 0  # the number of the first sample
    reread: Callable[[], np.ndarray] | None = None  # maps the EEG's file anew

    def find(self, names: Sequence[str], kinds: str, *sizes: int) -> Iterator[np.ndarray]:
        """The arrays with one of these names, of these kinds and of one of these sizes."""
        near = [key for key in self.arrays if key.startswith(self.parent)]
        # The fields of other runs, in a list of runs, are not this one's.
        unlisted = [key for key in self.arrays if not any(map(str.isdigit, key.split(".")))]
        for name in names:
            for key in dict.fromkeys(near + unlisted):
                array = self.arrays[key]
                alike = key.rpartition(".")[2].casefold().replace("_", "") == name
                if alike and array.dtype.kind in kinds and (not sizes or array.size in sizes):
                    yield array


def from_array(
    eeg: np.ndarray, options: ReadOptions, events: Any, labels: Any, tmin: Any
) -> Signal:
    """See ``read_recording``. Its axes are never guessed: a short epoch may have more channels."""
    if eeg.ndim not in (2, 3) or eeg.dtype.kind not in "iuf" or not eeg.size:
        raise InputError(
            f"The array holds {eeg.dtype} in the shape {eeg.shape}. Give numbers, as (n_channels, "
            "n_times) or (n_epochs, n_channels, n_times)."
        )
    if eeg.shape[-2] > eeg.shape[-1] and len(options.names) != eeg.shape[-2]:
        raise InputError(
            f"An array of shape {eeg.shape} has more channels than samples. Put time on its last "
            f"axis or, if it is there, name each channel with {option('names')}."
        )
    misplaced = [events] if eeg.ndim == 3 else [labels, tmin]
    if any(each is not None for each in misplaced) or (events is not None and options.event_table):
        raise InputError(
            f"The array has {eeg.ndim} dimensions. One of 2 takes either {option('events')} or "
            f"{option('event_table')}, and one of 3 takes {option('labels')} and {option('tmin')}."
        )
    # Through a list, since pandas keeps texts as objects.
    beside = {"y": np.array(np.array(labels).tolist()), "tmin": np.array(tmin)}
    variables = _Variables(ARRAY, beside if eeg.ndim == 3 else {})
    signal = _signal(eeg, variables, options)
    if events is None:
        return signal
    table = np.array(list(events) if np.iterable(events) else events, object)
    if not table.size:
        return replace(signal, events=[])
    if table.shape[1:] not in [(2,), (3,)] or not all(isinstance(at, Real) for at in table[:, 0]):
        raise InputError(
            f"Give {option('events')} as MNE's array of shape (n_events, 3), or as pairs of a "
            "sample and a label."
        )
    return replace(signal, events=_events_at(*_two_columns(table, ARRAY), signal, variables))


def read_matlab(path: Path, options: ReadOptions) -> Signal:
    from .matlab import read_variables

    return _from_file(read_variables(path), options, _Variables(path, {}, base=1))


def read_numpy(path: Path, options: ReadOptions) -> Signal:
    try:
        with path.open("rb") as file:
            is_array = file.read(len(MAGIC_PREFIX)) == MAGIC_PREFIX
            file.seek(0)
            loaded = np.load(path, "r") if is_array else np.load(file, allow_pickle=False)
            content = {"data": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except ValueError as error:
        if "pickle" not in str(error) and "Python objects" not in str(error):
            raise
        raise InputError(
            f"{path} holds Python objects, which could run code, or is no NumPy file. Save plain "
            "arrays of numbers and text."
        ) from error
    # What was read through a map counts as our memory until that map is closed.
    reread = (lambda: _time_last(np.squeeze(np.load(path, "r")))) if is_array else None
    return _from_file(content, options, _Variables(path, {}, reread=reread))


def _time_last(eeg: np.ndarray) -> np.ndarray:
    return eeg.swapaxes(-2, -1) if eeg.shape[-2] > eeg.shape[-1] else eeg


def _from_file(content: dict[str, Any], options: ReadOptions, variables: _Variables) -> Signal:
    """The EEG is the one large matrix, and time is its longer axis."""
    path, arrays = variables.source, dict(_flatten(content, "", 0))
    sizes = {
        name: array.size
        for name, array in arrays.items()
        if array.dtype.kind in "iuf" and array.ndim in (2, 3)
    }
    large = [name for name, size in sizes.items() if 4 * size > max(sizes.values())]
    if options.stream:
        large = [find_name("array", options.stream, sizes)]
    if not large:
        raise InputError(f"{path} holds no EEG: none of {listing(arrays)} is a matrix.")
    if len(large) > 1:
        raise InputError(
            f"Any of {listing(large)} in {path} may be the EEG. Name it with {option('stream')}."
        )
    eeg = _time_last(arrays.pop(large[0]))
    parent = large[0].rpartition(".")[0] + "."
    return _signal(eeg, replace(variables, arrays=arrays, parent=parent), options)


def _flatten(value: Any, name: str, depth: int) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, list) and any(isinstance(v, dict) or np.size(v) > 1 for v in value):
        value = dict(enumerate(value, 1))
    if not isinstance(value, dict):
        yield name, np.squeeze(np.asarray(value))
    elif depth < _MAX_DEPTH:
        for key, inner in value.items():
            yield from _flatten(inner, f"{name}.{key}".lstrip("."), depth + 1)


def _signal(eeg: np.ndarray, variables: _Variables, options: ReadOptions) -> Signal:
    """From (n_rows, n_times), or epochs of that shape. Some rows may be times or markers."""
    n_rows, n_times = eeg.shape[-2:]
    source, others = variables.source, list(variables.arrays)
    names = as_labels(next(variables.find(_NAMES, "US", n_rows), np.full(n_rows, "")))
    unit = str(next(variables.find(("unit", "units"), "U", 1), ""))
    stated = [Stated(name, "eeg" if eeg.ndim == 3 else "") for name in names]
    channels = Channels(
        stated,
        lambda row: eeg[..., row, :].ravel(),
        options,
        source,
        title="\n".join(others),
        unit=unit,
        is_table=True,
        others=others,
    )
    chosen = [variables.arrays[name] for name in channels.markers if name in others]

    rate = next((float(rate) for rate in variables.find(_RATES, "iuf", 1) if rate > 0), 0)
    times = [eeg[row] for row in channels.rows("clock") if eeg.ndim == 2]
    times += variables.find(_TIMES, "iuf", n_times)
    clock = guess_clock(times[0].astype(float), options.sfreq or rate, source) if times else None
    signal = Signal(eeg, names.tolist(), choose_rate(options.sfreq, rate, clock, source))
    if eeg.ndim == 3:
        return assembled(_from_epochs(eeg, signal, variables, chosen), channels, Marks())
    signal = replace(signal, clock=clock)
    if reread := variables.reread:
        rows = list(channels.eeg)
        unread = Unread.in_blocks((len(rows), n_times), lambda g, b: reread()[rows[g], b])
        signal = replace(signal, data=unread)
    signal = assembled(signal, channels)
    timed = np.atleast_2d(variables.arrays.get(channels.vendor.seconds, ()))  # time, code, length
    if timed.shape[1] == 3 and channels.markers in ([], [channels.vendor.seconds]):
        found = zip(np.rint(timed[:, 0] * signal.sfreq), as_labels(timed[:, 1]), strict=True)
        return replace(signal, events=[(at, label) for at, label in found if at < n_times])
    events = signal.events or _events(signal, variables, chosen)
    unused = [k for k, v in variables.arrays.items() if v.size > 1 and v.dtype.kind in "iuf"]
    if unused and not events:
        way_out = f"See {option('markers')} and {option('event_table')}."
        note = f"No events were found in {listing(unused)}. {way_out}"
        return replace(signal, notes=[*signal.notes, note])
    return replace(signal, events=events)


def _events(signal: Signal, variables: _Variables, chosen: list[np.ndarray]) -> list[Event]:
    """From a code for each sample, from MNE's array of events, or from positions and labels."""
    pairs = []
    for array in chosen or variables.find(_MARKERS + _LABELS, "biufUS"):
        if array.shape == signal.data.shape[1:]:
            return onsets(array)
        if array.shape[1:] in [(2,), (3,)] and array.dtype.kind in "iuf":
            pairs.append(_two_columns(array, variables.source))
    for at in variables.find(_POSITIONS, "iuf"):
        pairs += [(at, labels) for labels in variables.find(_LABELS, "iufUS", at.size)]
    return _events_at(*pairs[0], signal, variables) if pairs else []


def _two_columns(table: np.ndarray, source: object) -> tuple[np.ndarray, np.ndarray]:
    """The positions and the labels in a table of events."""
    if table.shape[1] == 3 and table[:, 1].all():  # MNE's second column is mostly 0.
        raise InputError(
            f"The events in {source} have three columns, and either of the last two may be the "
            "code. Give just the sample and the code."
        )
    return table[:, 0].astype(float), np.array(table[:, -1].tolist())


def _events_at(
    positions: np.ndarray, labels: np.ndarray, signal: Signal, variables: _Variables
) -> list[Event]:
    base, n_times = variables.base, signal.data.shape[1]
    samples = np.rint(positions.ravel()) - base
    if not ((samples >= 0) & (samples < n_times)).all() or np.mean(positions % 1 > 0) > 0.5:
        raise InputError(
            f"The events in {variables.source} are not at its samples {base} to "
            f"{n_times - 1 + base}. Correct them (MNE's count from `raw.first_samp`), or give "
            f"others with {option('event_table')}."
        )
    check_spacing(samples, n_times, signal.sfreq, variables.source)
    pairs = zip(samples, as_labels(labels), strict=True)
    return [Event(int(sample), label) for sample, label in pairs if label]


def _from_epochs(
    epochs: np.ndarray, signal: Signal, variables: _Variables, chosen: list[np.ndarray]
) -> Signal:
    n_epochs = len(epochs)
    found = chosen or list(variables.find(_LABELS, "biufUS", n_epochs))
    tmin = next(variables.find(("tmin",), "iuf", 1), None)
    if not found or found[0].size != n_epochs or tmin is None or not abs(tmin) <= 60:
        raise InputError(
            f"{variables.source} holds {n_epochs} epochs, by its shape {epochs.shape}. "
            "Beside them give `labels` (in a file, `y`), one for each, and `tmin`, the seconds "
            "from the cue to their first sample."
        )
    first = round(float(tmin) * signal.sfreq)
    data, events = join_epochs(epochs, as_labels(found[0]).tolist(), first)
    return replace(signal, data=data, events=events)
