"""The causal steps from a raw stream to windows: band-pass, scale, cut and decimate.

Offline evaluation and the decoder service both use them. The chunk sizes change nothing.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter, sosfilt

from ...core import Chunk, Event, Flash
from ...core.eeg.blocks import time_blocks
from ...core.eeg.names import match_label
from ...core.eeg.quality import runs
from ...core.eeg.recording import SeamDetector
from ...core.eeg.speller import FlashReader
from ..preprocessing import Preprocessing
from ..spec import DecoderSpec, Scaling

if TYPE_CHECKING:
    from torch import Tensor

NEW_SAMPLE_WEIGHT = 1e-3  # of moving standardisation, for each sample that decimation keeps
LEAST_DEVIATION = 1e-4  # spreads; the least standard deviation that is divided by


class _Filter(ABC):
    """A step with a state. It restarts after a missing sample, which is NaN in every row."""

    @abstractmethod
    def restart(self) -> None: ...

    @abstractmethod
    def _filter(self, data: NDArray[np.float32]) -> NDArray[np.float32]: ...

    def push(self, data: NDArray[np.float32]) -> NDArray[np.float32]:
        """Filter the next samples, shape (n_channels, n_times)."""
        finite = np.isfinite(data)
        if finite.all():
            return self._filter(data)
        known, result = np.asarray(finite.all(axis=0)), np.full(data.shape, np.nan, np.float32)
        for start, stop in runs(known):
            if start:
                self.restart()
            result[:, start:stop] = self._filter(data[:, start:stop])
        if not known[-1]:
            self.restart()
        return result

    def in_place(self, data: NDArray[np.float32]) -> NDArray[np.float32]:
        """As ``push``, for a signal of any length, which the result replaces."""
        for block in time_blocks(*data.shape):
            data[:, block] = self.push(data[:, block])
        return data


class BandPass(_Filter):
    """The causal filter, over one stream in microvolts."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._sections, self._taps = preprocessing.sections(), np.array(preprocessing.taps)
        self._keeps_level = not preprocessing.band[0]
        self.restart()

    def restart(self) -> None:
        self._state: NDArray[np.float64] | None = None

    def _filter(self, data: NDArray[np.float32]) -> NDArray[np.float32]:
        n_taps = len(self._taps)
        if self._state is None:
            # Taking the first sample as the level so far keeps a DC offset from ringing.
            self._level = data[:, :1].astype(np.float64)
            shape = (len(data), n_taps - 1) if n_taps else (len(self._sections), len(data), 2)
            self._state = np.zeros(shape)
        centred = data - self._level
        if n_taps:
            filtered, self._state = lfilter(self._taps, 1.0, centred, zi=self._state)
        else:
            filtered, self._state = sosfilt(self._sections, centred, zi=self._state)
        return (filtered + self._level if self._keeps_level else filtered).astype(np.float32)


def band_pass(data: NDArray[np.float32], preprocessing: Preprocessing) -> NDArray[np.float32]:
    """A whole recording through a fresh filter, shape (n_channels, n_times), microvolts."""
    return BandPass(preprocessing).in_place(data.astype(np.float32))


class MovingStandardiser(_Filter):
    """Exponential moving standardisation of one stream in spreads."""

    def __init__(self, n_channels: int, decim: int) -> None:
        self._weight, self._n_channels = NEW_SAMPLE_WEIGHT / decim, n_channels
        self.restart()

    def restart(self) -> None:
        """Start from the training data's statistics: mean 0 and a variance of one spread."""
        self._mean = np.zeros((self._n_channels, 1))
        self._variance = np.full((self._n_channels, 1), 1 - self._weight)

    def _filter(self, data: NDArray[np.float32]) -> NDArray[np.float32]:
        average = [self._weight], [1, self._weight - 1]
        mean, self._mean = lfilter(*average, data, zi=self._mean)
        centred = data - mean
        variance, self._variance = lfilter(*average, centred**2, zi=self._variance)
        return (centred / np.maximum(np.sqrt(variance), LEAST_DEVIATION)).astype(np.float32)


def deviation(windows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each channel's standard deviation in windows (..., n_times), shape (..., 1)."""
    return np.maximum(windows.std(-1, keepdims=True), np.float32(LEAST_DEVIATION))


def zscore(windows: NDArray[np.float32]) -> NDArray[np.float32]:
    return (windows - windows.mean(-1, keepdims=True)) / deviation(windows)


def rescaled(scaling: Scaling, windows: "Tensor", added: "Tensor") -> "Tensor":
    """Standardised ``windows`` (..., n_times), had ``added`` joined them before the scaling.

    ``added`` is in the windows' own unit. This is exact for `zscore`. For `moving` it is the steady
    state, in which the running variance has grown by the addition's power.
    """
    if scaling == "moving":
        return (windows + added) * (1 + added.square().mean(-1, keepdim=True)).rsqrt()
    centred = windows + (added - added.mean(-1, keepdim=True))
    return centred * centred.square().mean(-1, keepdim=True).clamp(min=LEAST_DEVIATION**2).rsqrt()


@dataclass(frozen=True, eq=False)
class Window:
    """What one decision is taken on: a cue-locked `trial`, or a sliding `window`.

    Attributes:
        kind: Which of the two it is.
        start: Its first sample, as a position in the source recording.
        stop: The position after its last sample.
        cue: A trial's cue.
        label: A trial's true class.
        signal: Band-passed, in spreads, shape (n_channels, n_times).
        data: The classifier's input. With `fixed` scaling it is the same array.
        flash: For a speller's trial: what was lit, and in which character.
    """

    kind: Literal["trial", "window"]
    start: int
    stop: int
    cue: int | None
    label: str | None
    signal: NDArray[np.float32]
    data: NDArray[np.float32]
    flash: Flash | None = None


class Cue(NamedTuple):
    sample: int
    label: str | None  # its class; a speller's flash may come without one
    flash: Flash | None = None


class CueReader:
    """Finds a decoder's cues among the events of one unbroken stream, from position ``start``."""

    def __init__(self, spec: DecoderSpec, start: int) -> None:
        self._classes, self._labels = spec.event_map, tuple(spec.event_map)
        self._flashes = FlashReader(spec.speller, spec.sfreq, start) if spec.speller else None

    def push(self, events: Iterable[Event]) -> list[Cue]:
        if self._flashes:
            flashes = (flash for flash in self._flashes.push(events) if flash.keys)
            return [Cue(each.sample, self._classes.get(each.kind), each) for each in flashes]
        found = ((sample, match_label(spelled, self._labels)) for sample, spelled in events)
        return [Cue(sample, self._classes[label]) for sample, label in found if label is not None]


class Skipped(NamedTuple):
    """A window that was not cut, because it holds a missing sample."""

    kind: Literal["trial", "window"]
    start: int
    stop: int
    cue: int | None


class Windower:
    """Filters each sample of a stream once and cuts windows. The chunk sizes change nothing.

    No window spans a seam: the filter restarts there, and unfinished trials are dropped. Nor
    does one hold a missing sample (NaN), after which the filter restarts too. ``skipped`` lists
    those of the latest chunk. Whether the others count is for a ``Judge`` to say.

    Args:
        spec: The decoder's.
        ch_names: The stream's channels, which must include the decoder's.
        sfreq: The stream's rate in Hz, which must be the decoder's.
        sliding: Whether to cut sliding windows as well as trials.
        source: What messages call the stream.
    """

    def __init__(
        self,
        spec: DecoderSpec,
        ch_names: tuple[str, ...],
        sfreq: float,
        *,
        sliding: bool = True,
        source: str = "the stream",
    ) -> None:
        self._spec = spec
        self._rows = spec.rows_in(ch_names, sfreq, source)
        self._span = spec.preprocessing.span
        self._hop = max(1, round(spec.paradigm.hop * spec.sfreq)) if sliding else 0
        self._filter = BandPass(spec.preprocessing)
        moving = spec.scaling == "moving"
        self._moving = MovingStandardiser(len(self._rows), spec.decim) if moving else None
        self._seams = SeamDetector()
        self._reader = CueReader(spec, 0)
        self._cues: deque[Cue] = deque()
        # The signal, and below it its moving standardisation if there is one.
        n_rows = 2 * len(self._rows) if moving else len(self._rows)
        self._buffer = np.empty((n_rows, 4 * self._span), np.float32)
        self._first = self._stop = 0  # the positions that the buffer holds
        self._next_start = 0  # of the next sliding window
        self.skipped: list[Skipped] = []

    def push(self, chunk: Chunk) -> list[Window]:
        """The windows that this chunk completes, in the order of their last samples."""
        self.skipped = []
        if chunk.stop == chunk.start:
            return []
        if self._seams.is_seam(chunk):
            self._filter.restart()
            if self._moving:
                self._moving.restart()
            self._cues.clear()
            self._reader = CueReader(self._spec, chunk.start)
            self._first = self._stop = self._next_start = chunk.start
        signal = self._filter.push(chunk.data[self._rows]) / self._spec.spread_uv[:, None]
        self._append(np.vstack([signal, self._moving.push(signal)]) if self._moving else signal)
        if chunk.events:
            self._cues += self._reader.push(chunk.events)

        due: list[tuple[int, Cue | None]] = []
        offset, last_start = self._spec.offset, self._stop - self._span
        while self._cues and self._cues[0].sample + offset <= last_start:
            cue = self._cues.popleft()
            if cue.sample + offset >= self._first:
                due.append((cue.sample + offset, cue))
        while self._hop and self._next_start <= last_start:
            due.append((self._next_start, None))
            self._next_start += self._hop
        windows = []
        for start, own in due:
            if self._is_whole(start):
                windows.append(self._cut(start, own))
            elif own:
                self.skipped.append(Skipped("trial", start, start + self._span, own.sample))
            else:
                self.skipped.append(Skipped("window", start, start + self._span, None))
        return sorted(windows, key=lambda window: window.stop)

    def _append(self, data: NDArray[np.float32]) -> None:
        held, n_new = self._stop - self._first, data.shape[1]
        if held + n_new > self._buffer.shape[1]:
            # Every unfinished window starts within the last span.
            kept = self._buffer[:, max(0, held - self._span) : held]
            held = kept.shape[1]
            self._buffer = np.empty((len(data), 4 * self._span + n_new), np.float32)
            self._buffer[:, :held] = kept
            self._first = self._stop - held
        self._buffer[:, held : held + n_new] = data
        self._stop += n_new

    def _is_whole(self, start: int) -> bool:
        first = start - self._first
        return not np.isnan(self._buffer[0, first : first + self._span]).any()

    def _cut(self, start: int, cue: Cue | None) -> Window:
        first = start - self._first
        signal = data = self._buffer[:, first : first + self._span : self._spec.decim].copy()
        if self._moving:
            signal, data = np.vsplit(signal, 2)
        elif self._spec.scaling == "zscore":
            data = zscore(signal)
        stop = start + self._span
        if cue is None:
            return Window("window", start, stop, None, None, signal, data)
        return Window("trial", start, stop, cue.sample, cue.label, signal, data, cue.flash)
