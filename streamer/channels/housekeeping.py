"""Triggers and markers as events, and counters and validity as breaks, for files and streams."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import Event
from ...core.eeg.names import UNIX_S, Role, match_label
from .assigning import Channels
from .roles import Values, matches

_RESTS = ("-1", "-", "None", "none", "False")  # between events, in place of 0
_SAMPLED_AFTER = 8  # repeats, by which a stream of markers shows that it samples a trigger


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
    if _is_empty(codes).mean() >= 0.5:
        return found
    filled = Counter[str]()
    for (start, label), (stop, _) in pairwise([*found, (len(codes), "")]):
        filled[label] += stop - start
    ((usual, count),) = filled.most_common(1)
    rest = usual if count > 0.9 * len(codes) and (any_rest or usual in _RESTS) else "0"
    return [event for event in found if event.label != rest]


def _is_empty(codes: np.ndarray) -> NDArray[np.bool_]:
    return codes == "" if codes.dtype.kind in "USO" else np.isnan(codes)


class _Counter:
    """Finds the jumps of one that counts samples or packets, and starts again at its top."""

    def __init__(self, start: np.ndarray) -> None:
        known = start[np.isfinite(start)].astype(float)
        steps = np.diff(known)
        moves = steps[steps != 0]
        self._step = 2 if np.sum(moves == 2) > np.sum(moves == 1) else 1
        self.counts = np.sum(moves == self._step) > len(moves) / 2
        if self.counts:
            self._packet = round(len(known) / len(moves))  # samples
            self._lowest, self._highest, self._last = known.min(), known.max(), np.nan

    def lost(self, values: np.ndarray) -> NDArray[np.float64]:
        """At least how many samples are missing before each of the next ones."""
        rows = np.flatnonzero(np.spacing(abs(values)) <= 1)  # float32 cannot count beyond 2**24.
        counts = np.concatenate([[self._last], values[rows]])
        before, after = counts[:-1], counts[1:]
        highest = np.fmax(np.fmax.accumulate(counts), self._highest)
        lowest = np.fmin(np.fmin.accumulate(counts), self._lowest)
        self._lowest, self._highest, self._last = lowest[-1], highest[-1], counts[-1]

        # One that falls from a large and odd number was started again, and has not wrapped.
        is_round = (before < 2048) | ((before + 1) % 1024 <= 1) | (before % 1000 == 999)
        at_top = (before == highest[:-1]) & is_round
        wraps = at_top & (after <= lowest[:-1])
        if self._packet > 1:  # A Ganglion's round may start at 0, 1 or 101.
            wraps |= (at_top | (before == 0)) & (after % 100 <= 1)
        jumps = ~np.isin(after - before, (0, self._step)) & ~wraps & ~np.isnan(before)
        lost = np.zeros(len(values))
        lost[rows[jumps]] = ((after - before)[jumps] / self._step - 1).clip(1) * self._packet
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

        def rows(role: Role, pattern: str) -> list[int]:
            return [row for row in channels.rows(role) if matches(pattern, channels.all[row].name)]

        vendor = channels.vendor
        self._triggers, self._minor = channels.rows("trigger"), rows("trigger", vendor.minor)
        self._validity = channels.rows("validity")
        self._filled_in = rows("validity", vendor.filled_in)
        self._marker_indices = rows("other", vendor.marker_index)

    def push(self, values: Values, n_times: int) -> Marks:
        """Of the next samples. For a trigger, ``values`` may give texts."""
        channels, vendor = self._channels, self._channels.vendor
        invalid, ends = np.zeros(n_times, bool), np.zeros(n_times, bool)
        for row in self._validity:
            invalid |= values(row) > 0 if row in self._filled_in else values(row) == 0
        for row in self._marker_indices:
            ends |= values(row) < 0
        lost = [counter.lost(values(row)) for row, counter in self._counters.items()]

        found = {row: self._events(row, values(row)) for row in self._triggers}
        minor = self._minor
        # The lines that MNE calls `stim` mean something by their names, also if only one is used.
        rivals = [
            r for r in found if r not in minor and (found[r] or channels.all[r].kind == "stim")
        ]
        events = []
        for row, own in found.items():
            name, is_minor = channels.all[row].name, row in minor and len(found) > 1
            for sample, text in own:
                for code in text.split(vendor.joiner) if vendor.joiner else [text]:
                    label = f"{name}/{code}"
                    if self._cues is None:
                        is_named = is_minor or len(rivals) > 1
                    else:
                        is_named = is_minor or match_label(label, self._cues) is not None
                    events.append(Event(sample, label if is_named else code))
        events = [event for event in dict.fromkeys(events) if not ends[event.sample]]
        return Marks(events, invalid, np.max(lost, axis=0) if lost else None)

    def _events(self, row: int, values: np.ndarray) -> list[Event]:
        codes = self._channels.codes(row, values)
        if self._cues is not None:
            before, self._last[row] = self._last.get(row), codes[-1]
            return changes(codes, before)
        # A table may hold one class, but an amplifier's line that never changes is stuck.
        is_stuck = not self._channels.is_table and not np.ptp(codes)
        return [] if is_stuck else onsets(codes, any_rest=row in self._channels.unwired)


class MarkerStream:
    """Reads the labels in an LSL stream of markers, live or from a file."""

    def __init__(self, ch_names: Sequence[str], kind: str, sfreq: float) -> None:
        self._ch_names, self._kind, self._sfreq = ch_names, kind, sfreq
        self._columns = [n for n, name in enumerate(ch_names) if not matches(".*time.*", name)]
        self._stamp, self._code, self._n_repeats = np.nan, np.nan, 0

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
            rests, same = np.isin(codes, (0, -1)), np.diff(codes, prepend=self._code) == 0
            soon = np.diff(stamps, prepend=self._stamp) < np.where(rests, 1.5 / self._sfreq, 0.05)
            self._stamp, self._code = stamps[-1], codes[-1]
            self._n_repeats += int(np.sum(same & soon))
            if self._n_repeats >= _SAMPLED_AFTER:
                counts &= ~same & ~rests
        return list(zip(stamps[counts], as_labels(codes[counts]), strict=True))
