"""Triggers and markers as events, and counters and validity as breaks, for files and streams."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import Event
from ...core.eeg.names import UNIX_S, match_label
from .assigning import Channels
from .roles import Values, matches, role_of

_RESTS = ("-1", "-", "None", "none", "False")  # between events, in place of 0
_UPPER_LINES = 0xFF00
_EXACT = 2**24  # float32 cannot count beyond this


class Marks(NamedTuple):
    """What the channels beside the EEG say of some samples."""

    events: Sequence[Event] = ()
    invalid: NDArray[np.bool_] = np.zeros(0, bool)  # (n_times,)
    lost: np.ndarray | None = None  # (n_times,), samples lost before each, if counted


def as_labels(codes: np.ndarray) -> NDArray[np.object_]:
    """Texts or numbers as a flat array of labels. NaN is an empty one."""
    if codes.dtype.kind in "USO":
        return np.char.strip(codes.astype(str)).astype(object).ravel()
    values, index = np.unique(codes.astype(float).ravel(), return_inverse=True)
    labels = ["" if np.isnan(code) else f"{code + 0.0:.15g}" for code in values]
    return np.array(labels, object)[index]


def changes(codes: np.ndarray, before: Any = None) -> list[Event]:
    """Wherever a trigger, shape (n_times,), takes a new value that is not empty."""
    is_new = np.concatenate([[codes[0] != before], codes[1:] != codes[:-1]])
    rows = np.flatnonzero(is_new & ~_is_empty(codes))
    return list(map(Event, rows.tolist(), as_labels(codes[rows])))


def onsets(codes: np.ndarray, *, any_rest: bool = False) -> list[Event]:
    """The changes of a whole trigger, but for those back to rest.

    It rests at 0, or at a value such as -1 that nearly fills it. One that is mostly empty has none.
    """
    found = changes(codes)
    lengths = np.diff([*(sample for sample, _ in found), len(codes)])
    filled = Counter[str]()
    for (_, label), length in zip(found, lengths.tolist(), strict=True):
        filled[label] += length
    usual = [label for label in filled if filled[label] > 0.9 * len(codes)]
    rest = usual[0] if usual and (any_rest or usual[0] in _RESTS) else "0"
    if _is_empty(codes).mean() >= 0.5:
        return found
    is_stuck = len(found) == 1 and codes.dtype.kind in "iuf" and not _is_empty(codes).any()
    return [event for event in found if event.label != rest and not is_stuck]


def _is_empty(codes: np.ndarray) -> NDArray[np.bool_]:
    return codes == "" if codes.dtype.kind in "USO" else np.isnan(codes)


class _Counter:
    """Finds the jumps of one that counts samples or packets, and starts again at its top."""

    def __init__(self, start: np.ndarray) -> None:
        steps = np.diff(start[np.isfinite(start)].astype(float))
        moves = steps[steps != 0]
        self._step = float(np.median(moves)) if len(moves) else 0.0
        self.counts = self._step > 0 and np.mean(moves == self._step) > 0.8
        self._packet = round(len(steps) / len(moves)) if self.counts else 1  # samples
        self._seen = np.full(3, np.nan)  # the lowest, the highest and the last so far

    def lost(self, values: np.ndarray) -> NDArray[np.float64]:
        """At least how many samples are missing before each of the next ones."""
        rows = np.flatnonzero(abs(values) < _EXACT)
        counts = np.concatenate([self._seen, values[rows]])
        low, high = np.fmin.accumulate(counts), np.fmax.accumulate(counts)
        self._seen = np.array([low[-1], high[-1], counts[-1]])
        before, after = counts[2:-1], counts[3:]
        is_top = (before == high[2:-1]) & ((before < 2048) | (before % 1024 == 1023))
        fine = (after == before) | (is_top & (after <= low[2:-1])) | np.isnan(before)
        fine |= (before == 0) & (self._packet > 1)  # A Ganglion goes from 0 to 101.
        missing = (after - before) / self._step - 1
        lost = np.zeros(len(values))
        lost[rows] = np.where(fine | (missing == 0), 0, np.maximum(missing * self._packet, 1))
        return lost


class Housekeeping:
    """Reads the channels beside the EEG: a file's at once, or a stream's chunk by chunk.

    Args:
        channels: The source's.
        cues: For a stream, the labels that count. All changes are then given, also those to rest.
    """

    def __init__(self, channels: Channels, cues: Collection[str] | None = None) -> None:
        self._channels, self._cues = channels, None if cues is None else tuple(cues)
        self._last: dict[int, Any] = {}
        counters = {row: _Counter(channels.values(row)) for row in channels.rows("counter")}
        self._counters = {row: each for row, each in counters.items() if each.counts}
        self._unwired: dict[int, int] = {}  # by the row of a status word: its upper lines at rest
        for row in channels.rows("trigger"):
            if (lines := channels.lines(values := channels.values(row))) is not values:
                self._unwired[row] = int(np.bincount(lines & _UPPER_LINES).argmax())

    def push(self, values: Values, n_times: int) -> Marks:
        """Of the next samples. For a trigger, ``values`` may give texts."""
        channels, vendor = self._channels, self._channels.vendor
        invalid, ends = np.zeros(n_times, bool), np.zeros(n_times, bool)
        for row, each in enumerate(channels.all):
            if each.role == "validity":
                invalid |= (
                    values(row) > 0 if matches(vendor.filled_in, each.name) else values(row) == 0
                )
            elif each.role == "other" and matches(vendor.marker_index, each.name):
                ends |= values(row) < 0
        lost = [counter.lost(values(row)) for row, counter in self._counters.items()]

        found = {row: self._events(row, values(row)) for row in channels.rows("trigger")}
        # The lines that MNE calls `stim` mean something by their names, also if only one is used.
        n_named = sum(bool(found[row]) or channels.all[row].kind == "stim" for row in found)
        events = [
            Event(sample, self._label(channels.all[row].name, code, n_named))
            for row, own in found.items()
            for sample, text in own
            for code in (text.split(vendor.joiner) if vendor.joiner else [text])
            if not ends[sample]
        ]
        return Marks(list(dict.fromkeys(events)), invalid, np.max(lost, axis=0) if lost else None)

    def _events(self, row: int, codes: np.ndarray) -> list[Event]:
        if row in self._unwired:
            codes = np.nan_to_num(codes).astype(np.int64) & 0xFFFF
            codes = np.where(codes & _UPPER_LINES == self._unwired[row], codes & 0xFF, codes)
        if self._cues is None:
            return onsets(codes, any_rest=row in self._unwired)
        before, self._last[row] = self._last.get(row), codes[-1]
        return changes(codes, before)

    def _label(self, name: str, code: str, n_named: int) -> str:
        """Of several channels with events, each gives its labels as ``CHANNEL/code``."""
        if self._cues is None:
            return f"{name}/{code}" if n_named > 1 else code
        return match_label(f"{name}/{code}", self._cues) or code


class MarkerStream:
    """Reads the labels in an LSL stream of markers, live or from a file."""

    def __init__(self, ch_names: Sequence[str], kind: str, sfreq: float) -> None:
        self._ch_names, self._kind, self._sfreq = ch_names, kind, sfreq
        self._columns = [n for n, name in enumerate(ch_names) if not name.lower().endswith("time")]
        self._columns.sort(key=lambda n: role_of(ch_names[n]) == "clock")
        self._n_times, self._first, self._last = 0, np.nan, (np.nan, np.nan)

    def push(self, rows: Any, stamps: NDArray[np.float64]) -> list[tuple[float, str]]:
        """Each label in the next rows (n_times, n_channels), after its timestamp."""
        if not len(stamps):
            return []
        if isinstance(rows[0][0], str):
            texts = [",".join(filter(None, row)).strip() for row in rows]
            return [(stamp, text) for stamp, text in zip(stamps, texts, strict=True) if text]
        if self._kind == "annotations":  # mne-lsl's player has a channel for each label.
            return [(stamps[row], self._ch_names[column]) for row, column in np.argwhere(rows)]
        codes = rows[:, next((n for n in self._columns if rows[0, n] < UNIX_S), 0)]
        counts = ~np.isnan(codes)
        if self._sfreq > 0:  # It may sample a trigger, or merely state a rate and send each once.
            counts &= (codes != 0) & ~self._is_held(codes, stamps)
        return list(zip(stamps[counts], as_labels(codes[counts]), strict=True))

    def _is_held(self, codes: np.ndarray, stamps: NDArray[np.float64]) -> NDArray[np.bool_]:
        self._first = np.fmin(self._first, stamps[0])
        n_before = self._n_times + np.arange(len(stamps))
        keeps_rate = stamps - self._first < 2 * n_before / self._sfreq
        follows = np.diff(stamps, prepend=self._last[0]) < max(1.5 / self._sfreq, 0.05)
        same = np.diff(codes, prepend=self._last[1]) == 0
        self._n_times, self._last = self._n_times + len(stamps), (stamps[-1], codes[-1])
        return same & (keeps_rate | follows)
