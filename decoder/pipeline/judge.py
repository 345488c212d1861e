"""The one judgement of a signal's quality: which windows count, and why the others do not.

Training, crafting, evaluation and the services all ask a ``Judge``. It is shown the clean signal
alone, so no template can get its own windows left out.
"""

import math
from collections import defaultdict
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from ...core import Chunk, InputError, Recording, listing, option
from ...core.eeg.blocks import block_length
from ...core.eeg.quality import (
    CAUSES,
    LATE_S,
    SWING_S,
    TOO_LARGE_UV,
    TOO_SMALL_UV,
    Cause,
    Fault,
    MovementMeter,
    Sliding,
    sliding,
)
from ...core.eeg.recording import SeamDetector
from ..paradigms import MAINS
from ..spec import DecoderSpec
from .stream import NEW_SAMPLE_WEIGHT, BandPass

SWAMPED_SPREADS = 10.0  # a window's root mean square over all channels
_LARGE_SPREADS = (30.0, 300.0)  # These bound the limit for a decoder whose signal has an odd size.
_SMALL_SPREADS = 0.2  # likewise
_LARGE_SWING = 3.0  # times the limit, from peak to peak before the filter
_QUIET_SPREADS = 1 / 3  # EEG passes this in the band within `SWING_S`
_QUIET_HERTZ = 36.0  # A narrower band wanes for longer, and gets that much more time.
_LOOSE_SHARE = 0.2  # of the limit, but at least `SWAMPED_SPREADS`
_LOOSE_S = 2.0  # A blink or a clenched jaw passes that too, but not for so long without a pause.
_PAUSE_S = 0.25
_ZERO_SPREADS = 0.02
_N_ZEROS = 16  # values in a row, over all channels, that EEG never has so near to zero
_NAMED_S = 2.0  # A missing sample is named for at least this long, so that a status holds steady.
_LASTING: tuple[Cause, ...] = ("flat", "too_small", "too_large")  # which can spoil a channel
_BIT: dict[Cause, int] = {cause: 1 << number for number, cause in enumerate(CAUSES)}


class Judge:
    """Watches a decoder's channels in one clean stream. The chunk sizes change nothing.

    A window is bad if it holds a bad sample, or begins before the filter has settled after one.
    Samples are looked at only when a verdict is asked for, so small chunks cost next to nothing.

    Args:
        spec: The decoder's.
        ch_names: The stream's channels, which must include the decoder's.
        sfreq: The stream's rate in Hz, which must be the decoder's.
        memory: How many samples before the latest chunk a window may start. None keeps all.
        source: What messages call the stream.
    """

    def __init__(
        self,
        spec: DecoderSpec,
        ch_names: tuple[str, ...],
        sfreq: float,
        *,
        memory: int | None = None,
        source: str = "the stream",
    ) -> None:
        self._spec, self._memory, self._source = spec, memory, source
        self._rows = spec.rows_in(ch_names, sfreq, source)
        # Ordinary hum is no bad signal, even for a decoder that lets it through.
        self._filter = BandPass(spec.preprocessing.without_hum(MAINS))
        self._settle, self._second = spec.settle, math.ceil(spec.sfreq)
        spread = self._spread = spec.spread_uv[:, None]
        least, most = _LARGE_SPREADS
        highest = most * np.maximum(spread, np.median(spread))
        self._large_uv = np.clip(np.float32(TOO_LARGE_UV), least * spread, highest)
        self._small_uv = np.minimum(TOO_SMALL_UV, _SMALL_SPREADS * spread)
        self._quiet_uv = np.minimum(TOO_SMALL_UV, _QUIET_SPREADS * spread)
        self._loose_uv = np.maximum(_LOOSE_SHARE * self._large_uv, SWAMPED_SPREADS * spread)
        if not spec.preprocessing.band[0]:  # An offset is in such a band, and never pauses.
            self._loose_uv = self._large_uv
        self._seams = SeamDetector()
        self._segment: int | None = None
        self._age_s = 0.0  # of the latest chunk that was late
        self._restart(0)

    @classmethod
    def of(cls, spec: DecoderSpec, recording: Recording) -> Self:
        """One that has seen a whole recording, which is at the decoder's rate."""
        judge = cls(spec, recording.ch_names, recording.sfreq, source=recording.name)
        for chunk in recording.chunks(block_length(len(spec.ch_names))):
            judge.push(chunk)
        return judge

    def _restart(self, position: int) -> None:
        n_channels = len(self._rows)
        self._filter.restart()
        self._meter = MovementMeter(n_channels, self._spec.sfreq)
        rate, (low, high) = self._spec.sfreq / self._meter.stride, self._spec.preprocessing.band
        quiet_s = SWING_S * max(1, _QUIET_HERTZ / max(high - low, 1))
        n_taps = len(self._spec.preprocessing.taps)  # A FIR filter is silent until it has filled.
        self._is_filled = Sliding(np.logical_and, 1, 1 + n_taps // self._meter.stride)
        self._stays_quiet = Sliding(np.logical_and, n_channels, math.ceil(quiet_s * rate))
        self._was_loud = Sliding(np.logical_or, n_channels, math.ceil(_PAUSE_S * rate))
        self._stays_loud = Sliding(np.logical_and, n_channels, math.ceil(_LOOSE_S * rate))
        self._stays_zero = Sliding(np.logical_and, 1, math.ceil(_N_ZEROS / n_channels))
        self._excess = 0.0  # what too large a signal has left in the moving variance
        self._waiting: list[NDArray[np.float32]] = []  # raw samples that were not yet looked at
        self._first = self._seen = self._stop = position  # of `_causes`, and of `_waiting`
        # For each sample: a bit for each cause, and the mean square over the channels in spreads.
        self._causes, self._power = np.empty(0, np.uint8), np.empty(0, np.float32)
        # For each cause and channel: the position of the last sample that had it.
        self._last = {cause: np.full(n_channels, -np.inf) for cause in CAUSES}
        # For each cause and second that had it: the channels. Only kept if all is remembered.
        self._seconds = defaultdict[tuple[Cause, int], NDArray[np.bool_]](
            lambda: np.zeros(n_channels, bool)
        )

    def push(self, chunk: Chunk, age_s: float = 0.0) -> None:
        """Take the next samples, which came ``age_s`` after they were measured."""
        if chunk.stop == chunk.start:
            return
        if self._seams.is_seam(chunk):
            is_gap = chunk.segment == self._segment and chunk.start > self._stop
            self._restart(chunk.start)
            self._segment = chunk.segment
            if is_gap:
                self._last["missing"][:] = chunk.start - 1
        elif self._stop - self._seen > self._spec.sfreq:
            self._catch_up()
        self._make_room(chunk.stop - chunk.start)
        if age_s > LATE_S:
            self._age_s = age_s
            self._causes[self._columns(chunk.start, chunk.stop)] = _BIT["late"]
        self._waiting.append(chunk.data[self._rows])
        self._stop = chunk.stop

    def cause(self, start: int, stop: int) -> Cause | None:
        """Why the window between these positions does not count. None if it does."""
        self._catch_up()
        window = self._columns(start, stop)
        found = int(np.bitwise_or.reduce(self._causes[window]))
        before = self._causes[self._columns(start - self._settle, start)]
        if before.any():
            # The filter restarts after a missing sample, and so forgets what came before that.
            restart = np.flatnonzero(before & _BIT["missing"]).max(initial=-1) + 1
            found |= int(np.bitwise_or.reduce(before[restart:]))
        if self._power[window].sum(dtype=float) > SWAMPED_SPREADS**2 * (stop - start):
            found |= _BIT["too_large"]
        return next(cause for cause in CAUSES if found & _BIT[cause]) if found else None

    def trial_cause(self, cue: int) -> Cause | None:
        start = cue + self._spec.offset
        return self.cause(start, start + self._spec.preprocessing.span)

    def bad_samples(self, start: int, stop: int) -> NDArray[np.bool_]:
        """Which samples between these positions are bad or still ring, shape (n_times,)."""
        self._catch_up()
        causes = self._causes[self._columns(start - self._settle, stop)]
        causes = np.pad(causes, (self._settle + stop - start - len(causes), 0))
        rings = sliding(np.logical_or, (causes > 0) & (causes != _BIT["missing"]), self._settle + 1)
        return rings | (causes[self._settle :] > 0)

    def seconds(self, *causes: Cause) -> NDArray[np.bool_]:
        """Which channels of a whole recording had one of these causes in each of its seconds.

        Shape (n_channels, n_seconds). A second in which every sample is missing has no column.
        """
        self._catch_up()
        known = self._known()
        has_signal = np.logical_or.reduceat(known, range(0, len(known), self._second))
        found = np.zeros((len(self._rows), len(has_signal)), bool)
        for (cause, second), channels in self._seconds.items():
            if cause in causes:
                found[:, second] |= channels
        return found[:, has_signal]

    def present(self) -> Fault | None:
        """What keeps the newest window from counting, also before a whole one has come."""
        span, ch_names = self._spec.preprocessing.span, self._spec.ch_names
        cause = self.cause(self._stop - span, self._stop)
        if cause == "late":
            return Fault.late(self._age_s)
        if cause is None or cause == "missing":
            lately = self._stop - max(span, round(_NAMED_S * self._spec.sfreq))
            lacking = self._last["missing"] >= lately
            return Fault.on("missing", ch_names, lacking) if lacking.any() else None
        last = self._last[cause]
        if cause == "too_large" and self._excess > 1:  # The variance still remembers them.
            return Fault.on(cause, ch_names, last >= last.max() - span)
        return Fault.on(cause, ch_names, last >= self._stop - span - self._settle)

    def overall(self, cause: Cause) -> Fault:
        """A cause, with every channel that has had it since the last seam."""
        self._catch_up()
        return Fault.on(cause, self._spec.ch_names, self._last[cause] >= 0)

    def check(self) -> None:
        """Refuse a whole recording that is mostly bad, or of another size than in training."""
        whole, source = self._columns(self._first, self._stop), self._source
        names = np.array(self._spec.ch_names)
        flat, small, large = (self.seconds(each).mean(axis=1) > 0.5 for each in _LASTING)
        if flat.mean() > 0.5:
            raise InputError(
                f"Most of {source} is flat. Mark that as bad, or use another recording."
            )
        for words, broken in ("flat", flat), ("too small", small), ("too large", large):
            if 0 < broken.mean() <= 0.5:
                raise InputError(
                    f"In {source}, {listing(names[broken])} is {words}, and the decoder relies on "
                    "it. Interpolate it, or train a decoder without it."
                )
        size = math.sqrt(np.median(self._power[whole][self._known()]))
        if not 0.02 < size < 50:
            raise InputError(
                f"The signal in {source} is {size:.2g} times the size of the decoder's training "
                f"data. Check that the file states its unit, or give it with {option('unit')}."
            )

    def _known(self) -> NDArray[np.bool_]:
        """Which of the samples in memory are not missing."""
        return (self._causes[self._columns(self._first, self._stop)] & _BIT["missing"]) == 0

    def _columns(self, start: int, stop: int) -> slice:
        return slice(max(start - self._first, 0), max(stop - self._first, 0))

    def _make_room(self, n_new: int) -> None:
        if self._stop + n_new - self._first <= len(self._causes):
            return
        first = self._first
        if self._memory is not None:
            first = max(first, min(self._seen, self._stop - self._memory - self._settle))
        kept, room = self._columns(first, self._stop), (0, self._stop - first + n_new)
        self._causes, self._power = (
            np.pad(self._causes[kept], room),
            np.pad(self._power[kept], room),
        )
        self._first = first

    def _catch_up(self) -> None:
        if not self._waiting:
            return
        raw = np.hstack(self._waiting) if len(self._waiting) > 1 else self._waiting[0]
        new = self._columns(self._seen, self._stop)
        self._note("missing", ~np.isfinite(raw))
        with np.errstate(over="ignore", invalid="ignore"):  # No size is too absurd to be judged.
            filtered = self._filter.push(raw)
            squares = np.square(filtered / self._spread)
            self._power[new] = squares.sum(axis=0) / len(squares)
        size_uv = abs(filtered)
        is_large = size_uv > self._large_uv
        self._note("too_large", is_large)
        if self._spec.scaling == "moving":
            self._follow_variance(np.where(is_large, squares, 0).max(axis=0), self._causes[new])
        self._look_at_movement(raw, size_uv)
        self._waiting, self._seen = [], self._stop

    def _look_at_movement(self, raw: NDArray[np.float32], size_uv: NDArray[np.float32]) -> None:
        """Take the waiting samples, and their sizes in the band, shape (n_channels, n_times)."""
        stride = self._meter.stride
        offset = -self._seen % stride
        raw, size_uv = raw[:, offset::stride], size_uv[:, offset::stride]
        if not raw.size:
            return
        flat, swing_uv, shift_uv = self._meter.push(raw)
        # Hum or drift moves a dead channel, but leaves nothing in the band.
        quiet = (size_uv <= self._quiet_uv) & self._is_filled.push(~np.isnan(size_uv[:1]))
        small = (swing_uv <= self._small_uv) | self._stays_quiet.push(quiet)
        # A whole signal that drops to zero is known at once, without waiting for it to stay there.
        at_zero = np.all(abs(raw) <= _ZERO_SPREADS * self._spread, axis=0, keepdims=True)
        if (dropped := self._stays_zero.push(at_zero)).any():
            flat |= dropped & ~raw.any(axis=0)
            small |= dropped
        # The filter hides a shift of the level, and the hum that a loose electrode picks up.
        most_uv = np.maximum(self._large_uv, TOO_LARGE_UV)  # A quiet band says nothing of the rest.
        large = (shift_uv > most_uv) | (swing_uv > _LARGE_SWING * most_uv)
        large |= self._stays_loud.push(self._was_loud.push(size_uv > self._loose_uv))
        for cause, bad in zip(_LASTING, (flat, small & ~flat, large), strict=True):
            self._note(cause, bad, offset, stride)

    def _follow_variance(self, excess: NDArray[np.float32], causes: NDArray[np.uint8]) -> None:
        """Moving standardisation stays squashed for long after too large a signal."""
        weight = NEW_SAMPLE_WEIGHT / self._spec.decim
        restarts = np.flatnonzero(causes & _BIT["missing"])
        parts = zip(np.split(excess, restarts), np.split(causes, restarts), strict=True)
        for number, (part, own) in enumerate(parts):
            if number:
                self._excess = 0.0
            if len(part):
                state = [(1 - weight) * self._excess]
                left, _ = lfilter([weight], [1, weight - 1], part.clip(max=1e30), zi=state)
                own[left > 1] |= _BIT["too_large"]
                self._excess = left[-1]

    def _note(self, cause: Cause, bad: NDArray[np.bool_], offset: int = 0, stride: int = 1) -> None:
        """``bad`` has a column for one in ``stride`` of the waiting samples, from ``offset`` on."""
        if not bad.any():
            return
        positions = np.arange(self._seen + offset, self._stop, stride)
        columns, rows = bad.any(axis=0), bad.any(axis=1)
        self._causes[positions[columns] - self._first] |= _BIT[cause]
        last = positions[-1 - bad[rows, ::-1].argmax(axis=1)]
        self._last[cause][rows] = np.maximum(self._last[cause][rows], last)
        if self._memory is None:
            of_second = (positions - self._first) // self._second
            seconds, starts = np.unique(of_second, return_index=True)
            found = np.logical_or.reduceat(bad, starts, axis=1)
            for column in np.flatnonzero(found.any(axis=0)):
                self._seconds[cause, int(seconds[column])] |= found[:, column]
