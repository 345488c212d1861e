"""Putting another program's markers on its samples, by timestamp. It knows no socket or clock."""

from bisect import insort
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from ...core import Chunk, Event
from ...core.eeg.names import match_label

GAP_S = 0.25  # a longer step between two timestamps means that samples were lost
AHEAD_S = 10.0  # a marker further ahead of the newest sample is on another clock
MAX_PENDING = 10_000

Stamps = NDArray[np.float64]


class Aligner:
    """Holds samples back for ``wait_s``, so that a marker, which races with them, can arrive."""

    def __init__(self, sfreq: float, labels: Sequence[str], wait_s: float, start: int = 0) -> None:
        self.position = start  # of the next sample
        self.n_lost = 0  # samples, by the timestamps
        self.n_late = 0  # markers whose sample had gone, was lost or never came
        self.strangers: dict[str, None] | None = {}  # the first other markers, until a cue comes
        self._period, self._labels, self._wait_s = 1 / sfreq, tuple(labels), wait_s
        self._held: deque[tuple[float, NDArray[np.float32], Stamps]] = deque()
        self._markers: list[tuple[float, str]] = []
        self._first: float | None = None  # timestamps of the first and the last sample released
        self._last: float | None = None
        self._set_back_s = 0.0  # by jumps of the timestamps; jumping forward again loses nothing

    def add_samples(self, data: NDArray[np.float32], stamps: Stamps, now: float) -> None:
        """``data`` has shape (n_channels, n_times), microvolts."""
        cuts = np.flatnonzero(abs(np.diff(stamps)) > self._period + GAP_S) + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(stamps)]):
            self._held.append((now + self._wait_s, data[:, start:stop], stamps[start:stop]))

    def add_marker(self, stamp: float, spelled: str) -> None:
        """One with none of the wanted labels is no cue, and is passed over."""
        if (label := match_label(spelled, self._labels)) is None:
            if self.strangers is not None and len(self.strangers) < 4 and spelled != "0":
                self.strangers[spelled[:40]] = None
            return
        self.strangers = None
        newest = self._held[-1][2][-1] if self._held else self._last
        ahead = newest is not None and stamp > newest + self._wait_s + AHEAD_S
        if ahead or len(self._markers) >= MAX_PENDING:
            self.n_late += 1
        else:
            self._insert(stamp, label)

    def _insert(self, stamp: float, label: str) -> None:
        """Those of one time keep their order: a character's marker stays before its flash."""
        insort(self._markers, (stamp, label), key=itemgetter(0))

    def due(self) -> float | None:
        """When the next samples may go."""
        return self._held[0][0] if self._held else None

    def release(self, now: float) -> Iterator[tuple[Chunk, Stamps]]:
        """The samples that have waited long enough. After a gap, positions skip what was lost."""
        while self._held and self._held[0][0] <= now:
            _, data, stamps = self._held.popleft()
            earliest = stamps[0] - self._period / 2
            if self._last is None:
                self._first = earliest
            elif abs(step := stamps[0] - self._last) > self._period + GAP_S:
                unexplained = step - self._period - self._set_back_s
                self._set_back_s = max(-unexplained, 0)
                n_lost = max(round(unexplained / self._period), 1)
                self.position += n_lost
                self.n_lost += n_lost
            else:
                earliest = (self._last + stamps[0]) / 2 - self._period / 2
            chunk = Chunk(data, self.position, self._place(stamps, earliest))
            self._last = float(stamps[-1])
            self.position = chunk.stop
            yield chunk, stamps

    def _place(self, stamps: Stamps, earliest: float) -> tuple[Event, ...]:
        """A sample carries one marker, so a second moves on to the next sample."""
        events, free = [], 0
        while self._markers and self._markers[0][0] <= stamps[-1] + self._period / 2:
            stamp, label = self._markers.pop(0)
            offset = max(int(abs(stamps - stamp).argmin()), free)
            if stamp < earliest:
                recent = self._first is not None and 0 < self._first - stamp < AHEAD_S
                self.n_late += not recent  # Just before our start is not late.
            elif offset < len(stamps):
                events.append(Event(self.position + offset, label))
                free = offset + 1
            else:
                self._insert(stamps[-1] + self._period, label)
        return tuple(events)
