"""The one judgement of a signal's quality: which windows count, and why the others do not.

Training, crafting, evaluation and the services all ask a ``Judge``. It is shown the clean signal
alone, so no template can get its own windows left out.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from ...core import Chunk, InputError, Recording, listing, option
from ...core.eeg.blocks import block_length
from ...core.eeg.quality import (
    CAUSES,
    LATE_S,
    TOO_LARGE_UV,
    TOO_SMALL_UV,
    Cause,
    Fault,
    MovementMeter,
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
        self._settle = spec.settle
        spread = self._spread = spec.spread_uv[:, None]
        least, most = _LARGE_SPREADS
        highest = most * np.maximum(spread, np.median(spread))
        self._large_uv = np.clip(np.float32(TOO_LARGE_UV), least * spread, highest)
        self._small_uv = np.minimum(TOO_SMALL_UV, _SMALL_SPREADS * spread)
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
        self._at_zero = np.zeros(math.ceil(_N_ZEROS / n_channels) - 1, bool)  # the latest samples
        self._excess = 0.0  # what too large a signal has left in the moving variance
        self._waiting: list[NDArray[np.float32]] = []  # raw samples that were not yet looked at
        self._first = self._seen = self._stop = position  # of `_causes`, and of `_waiting`
        # For each sample: a bit for each cause, and the mean square over the channels in spreads.
        self._causes, self._power = np.empty(0, np.uint8), np.empty(0, np.float32)
        # For each cause and channel: how many samples had it, and the position of the last.
        self._counts = {cause: np.zeros(n_channels, int) for cause in _LASTING}
        self._last = {cause: np.full(n_channels, -np.inf) for cause in CAUSES}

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

    def left_out(self, cues: Iterable[int]) -> Counter[Cause]:
        """How many of the trials at these positions do not count, by their causes."""
        return Counter(filter(None, map(self.trial_cause, cues)))

    def bad_samples(self, start: int, stop: int) -> NDArray[np.bool_]:
        """Which samples between these positions are bad or still ring, shape (n_times,)."""
        self._catch_up()
        causes = self._causes[self._columns(start - self._settle, stop)]
        causes = np.pad(causes, (self._settle + stop - start - len(causes), 0))
        rings = sliding(np.logical_or, (causes > 0) & (causes != _BIT["missing"]), self._settle + 1)
        return rings | (causes[self._settle :] > 0)

    def present(self) -> Fault | None:
        """What keeps the newest window from counting, also before a whole one has come."""
        span = self._spec.preprocessing.span
        cause = self.cause(self._stop - span, self._stop)
        since = self._stop - span - self._settle
        if cause == "late":
            return Fault.late(self._age_s)
        if cause in (None, "missing"):
            cause, since = "missing", self._stop - max(span, round(_NAMED_S * self._spec.sfreq))
            if self._last[cause].max() < since:
                return None
        elif cause == "too_large" and self._excess > 1:
            since = self._last[cause].max() - span
        return Fault.on(cause, self._spec.ch_names, self._last[cause] >= since)

    def overall(self, cause: Cause) -> Fault:
        """A cause, with every channel that has had it since the last seam."""
        self._catch_up()
        return Fault.on(cause, self._spec.ch_names, self._last[cause] >= 0)

    def check(self) -> None:
        """Refuse a whole recording that is mostly bad, or of another size than in training."""
        self._catch_up()
        whole, source = self._columns(self._first, self._stop), self._source
        known = self._causes[whole] & _BIT["missing"] == 0
        names = np.array(self._spec.ch_names)
        flat, small, large = (2 * self._counts[each] > known.sum() for each in _LASTING)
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
        size = math.sqrt(np.median(self._power[whole][known]))
        if not 0.02 < size < 50:
            raise InputError(
                f"The signal in {source} is {size:.2g} times the size of the decoder's training "
                f"data. Check that the file states its unit, or give it with {option('unit')}."
            )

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
        is_large = abs(filtered) > self._large_uv
        self._note("too_large", is_large)
        if self._spec.scaling == "moving":
            self._follow_variance(np.where(is_large, squares, 0).max(axis=0), self._causes[new])
        self._look_at_movement(raw)
        self._waiting, self._seen = [], self._stop

    def _look_at_movement(self, raw: NDArray[np.float32]) -> None:
        stride = self._meter.stride
        offset = -self._seen % stride
        if not (raw := raw[:, offset::stride]).size:
            return
        flat, swing_uv, shift_uv = self._meter.push(raw)
        small = swing_uv <= self._small_uv
        # A whole signal that drops to zero is known at once, without waiting for it to stay there.
        n_earlier = len(self._at_zero)
        at_zero = (abs(raw) <= _ZERO_SPREADS * self._spread).all(axis=0)
        at_zero = np.concatenate([self._at_zero, at_zero])
        self._at_zero = at_zero[len(at_zero) - n_earlier :]
        if (dropped := sliding(np.logical_and, at_zero, n_earlier + 1)).any():
            flat |= dropped & ~raw.any(axis=0)
            small |= dropped
        # The filter hides a shift of the level, and the hum that a loose electrode picks up.
        large = (shift_uv > self._large_uv) | (swing_uv > _LARGE_SWING * self._large_uv)
        for cause, bad in zip(_LASTING, (flat, small & ~flat, large), strict=True):
            self._note(cause, bad, offset, stride)
            self._counts[cause] += stride * bad.sum(axis=1)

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
        first = self._seen + offset
        causes = self._causes[self._columns(first, self._stop)][::stride]
        causes[bad.any(axis=0)] |= _BIT[cause]
        rows = bad.any(axis=1)
        last = first + stride * (bad.shape[1] - 1 - bad[rows, ::-1].argmax(axis=1))
        self._last[cause][rows] = np.maximum(self._last[cause][rows], last)
