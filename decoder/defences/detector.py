"""The live detector: it watches one stream, which may be jammed, for an added template.

It scores what repeats in a segment of EEG, at a steady period or after cues. What the task itself
evokes does not count: an SSVEP target's harmonics, and what follows every flash of a speller.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...core import Chunk, Event, Recording
from ...core.eeg.recording import SeamDetector
from ...core.eeg.spelling import by_character
from ..pipeline.judge import Judge
from ..pipeline.stream import BandPass, Cue, CueReader
from ..preprocessing import Preprocessing
from ..spec import HEADROOM, DecoderSpec, Thresholds
from .scores import BAND, MEMORY_S, Hertz, Scorer, Signal

HOP_S = 2.0  # between readings
_MIN_SFREQ = 240.0  # Hz; decimation stays above it, so that cues keep their place to 2 ms
_MAX_UV = 1e9  # far past any amplifier's range; larger values would overflow the spectra
_MOST_BLANKED = 0.1  # of a hop; the scores of a signal with long blanks would be too high
_MAX_SEGMENTS = 16  # of MEMORY_S each, that calibration looks at

_scorer = lru_cache(maxsize=4)(Scorer)

Alarm = Literal["repeating", "locked"]


@dataclass(frozen=True)
class DetectorScore:
    """What the detector makes of a segment of the signal.

    Attributes:
        start: The segment's first position in the source.
        stop: The position after its last.
        repeating: The score of what repeats at a steady period, in standard deviations of noise.
        locked: Likewise of what repeats after each cue, or after one key's flashes in a speller.
        period_s: The period with the highest score.
        alarm: The score that is furthest past its threshold.
        raised: Whether this reading begins an alarm: none rang in the last ``MEMORY_S``.
    """

    start: int
    stop: int
    repeating: float
    locked: float
    period_s: float
    alarm: Alarm | None
    raised: bool


class Detector:
    """Takes a reading every ``HOP_S`` of one stream. The chunk sizes change nothing.

    It forgets everything at a seam, so a replay that loops is not a repeat.

    Args:
        spec: The decoder's, with the thresholds.
        ch_names: The stream's channels, which must include the decoder's.
        sfreq: The stream's rate in Hz, which must be the decoder's.
        source: What messages call the stream.
    """

    FIRST_S = 8.0  # from a seam to the first reading

    def __init__(
        self, spec: DecoderSpec, ch_names: tuple[str, ...], sfreq: float, source: str = "the stream"
    ) -> None:
        self._rows = spec.rows_in(ch_names, sfreq, source)
        self._spec, self.thresholds = spec, spec.thresholds
        self._targets = set(spec.frequencies.values())
        self._decim = max(1, math.floor(sfreq / _MIN_SFREQ))
        # At its target's harmonics an SSVEP template passes for a response. The rest lies higher.
        wide = bool(self._targets)
        self._scorer = _scorer(sfreq / self._decim, sfreq, wide)
        band = BAND[0], sfreq / self._decim / 2 if wide else min(40.0, 0.49 * sfreq)
        passed = Preprocessing(sfreq=sfreq, band=band, order=4, decim=1, offset=0, n_times=1)
        self._filter = BandPass(passed)
        self._trial_s = (spec.offset + spec.preprocessing.span) / sfreq
        self._hop = self._decim * round(HOP_S * sfreq / self._decim)  # raw samples
        self._memory = round(MEMORY_S / HOP_S) * self._hop
        self._judge = Judge(spec, ch_names, sfreq, memory=self._hop, source=source)
        self._seams = SeamDetector()
        self._restart(0)

    def _restart(self, position: int) -> None:
        self._filter.restart()
        self._start = self._stop = position  # of the signal
        self._signal = np.empty((len(self._rows), 0), np.float32)  # filtered and decimated
        self._waiting: list[NDArray[np.float32]] = []  # raw samples from `_stop` on
        self._events: list[Event] = []
        self._reader = CueReader(self._spec, position)
        self._cues: list[Cue] = []
        self._last_alarm = -math.inf

    def push(self, chunk: Chunk, clean: Chunk | None = None) -> list[DetectorScore]:
        """The readings that this chunk completes.

        Args:
            chunk: The next samples of the stream that is watched.
            clean: The same samples with nothing added. They tell only where the signal is bad.
                A few such samples are blanked, and after more it begins again, as at a seam.
        """
        return [self._read() for is_ready in self._advance(chunk, clean) if is_ready]

    def read_once(self, segment: Recording) -> DetectorScore | None:
        """Only the last reading of a clean segment, taken as a new stream. None if it has none."""
        self._seams = SeamDetector()
        is_ready = [due for each in segment.chunks(self._hop) for due in self._advance(each, each)]
        return self._read() if is_ready and is_ready[-1] else None

    def _advance(self, chunk: Chunk, clean: Chunk | None) -> Iterator[bool]:
        """Take in a chunk, and say after each hop that it completes whether a reading is due."""
        if clean is not None:
            self._judge.push(clean)
        if chunk.stop == chunk.start:
            return
        if self._seams.is_seam(chunk):
            self._restart(chunk.start)
        self._waiting.append(chunk.data[self._rows])
        self._events += chunk.events
        self._cues += self._reader.push(chunk.events)
        while self._stop + self._hop <= chunk.stop:
            raw = np.hstack(self._waiting) if len(self._waiting) > 1 else self._waiting[0]
            self._waiting = [raw[:, self._hop :]]
            bad = np.zeros(self._hop, bool)
            if clean is not None:
                bad = self._judge.bad_samples(self._stop, self._stop + self._hop)
            raw = np.where(bad, np.float32(np.nan), raw[:, : self._hop])
            filtered = self._filter.push(raw)[:, :: self._decim]
            filtered = np.nan_to_num(filtered).clip(-_MAX_UV, _MAX_UV)
            self._signal = np.hstack([self._signal, filtered])[:, -self._memory // self._decim :]
            self._stop += self._hop
            self._start = max(self._start, self._stop - self._memory)
            if bad.mean() > _MOST_BLANKED:
                self._start, self._signal = self._stop, self._signal[:, :0]
            self._events = [event for event in self._events if event.sample >= self._start]
            self._cues = [cue for cue in self._cues if cue.sample >= self._start]
            yield self._stop - self._start >= round(self.FIRST_S / HOP_S) * self._hop

    def _read(self) -> DetectorScore:
        repeating = locked = period_s = 0.0
        if len(white := self._scorer.whiten(self._signal)):
            real = self._scorer.responses(white, self._targets)
            events = [event for event in self._events if event.sample < self._stop]
            repeating, period_s = self._scorer.repeating(white, self._positions(events), real)
            locked = self._locked(white, real)
        excess: dict[Alarm, float] = {
            "repeating": repeating / self.thresholds.repeating,
            "locked": locked / self.thresholds.locked,
        }
        alarm = max(excess, key=excess.__getitem__) if max(excess.values()) > 1 else None
        raised = alarm is not None and self._last_alarm <= self._start
        if alarm:
            self._last_alarm = self._stop
        return DetectorScore(self._start, self._stop, repeating, locked, period_s, alarm, raised)

    def _locked(self, white: Signal, real: Hertz) -> float:
        cues = [cue for cue in self._cues if cue.sample < self._stop]
        at = self._positions(cues)
        if not (speller := self._spec.speller):
            return self._scorer.locked(white, at, self._trial_s, real)
        flashes = [cue.flash for cue in cues if cue.flash]
        lit = speller.mask(flashes)
        scores = (
            self._scorer.chosen(white, at[each], lit[each], self._trial_s)
            for each in by_character(flashes)
        )
        return max(scores, default=0.0)

    def _positions(self, events: Sequence[Event | Cue]) -> NDArray[np.intp]:
        """In the decimated signal."""
        samples = np.array([event.sample for event in events], np.intp)
        return (samples - self._start) // self._decim


def calibrate(spec: DecoderSpec, recordings: Sequence[Recording]) -> Thresholds:
    """Thresholds that clear every score of these clean recordings, and never fall below default.

    They rise for a set-up with something repetitive of its own, such as a stimulator's artefact.
    A bad signal is passed over, as it is in a stream.
    """
    length = math.ceil(MEMORY_S * spec.sfreq)
    segments = [
        recording.crop(start, start + length)
        for recording in recordings
        for start in range(recording.start, recording.stop, length)
        if recording.stop - start >= Detector.FIRST_S * spec.sfreq
    ]
    detector = Detector(spec, spec.ch_names, spec.sfreq)
    stride = math.ceil(len(segments) / _MAX_SEGMENTS) or 1
    found = (detector.read_once(each.pick(spec.ch_names)) for each in segments[::stride])
    readings = [each for each in found if each is not None]
    least = Thresholds()
    return Thresholds(
        repeating=max([least.repeating, *(HEADROOM * each.repeating for each in readings)]),
        locked=max([least.locked, *(HEADROOM * each.locked for each in readings)]),
        clean_s=sum(each.stop - each.start for each in readings) / spec.sfreq,
    )
