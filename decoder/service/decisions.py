"""Reading the clean and the jammed stream in step, and deciding on both."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import Chunk, InputError
from ...core.eeg.quality import Cause, Fault
from ...core.eeg.recording import SeamDetector
from ...core.live.frames import HELD, INDEX, Block, Frames, Layout, indices
from ...core.live.lsl import Inlet, Stamps
from ...core.live.messages import BadWindow, Decision
from ..decoder import Decoder
from ..pipeline.judge import Judge
from ..pipeline.stream import Skipped, Window, Windower

IDLE_S = 0.1


class Pair(NamedTuple):
    """The same samples of both streams."""

    jammed: Block
    clean: Chunk
    sent: NDArray[np.float64]  # (n_times,), when the streamer sent each, seconds of LSL's clock
    age_s: float = 0.0  # how late another program's newest sample reached the streamer


class Pairs:
    """Matches two inlets' samples by index. A sample that either one lacks is left out."""

    def __init__(self, raw: Inlet, jammed: Inlet) -> None:
        self._raw, self._jammed = raw, jammed
        self._clean: Frames = np.empty((0, 0), np.float32)  # arrived, but not yet matched
        self._frames: Frames = self._clean  # likewise, of the jammed stream
        self._stamps: Stamps = np.empty(0)

    def pull(self) -> Iterator[Pair]:
        """The next samples that both streams have. Nothing, if a short wait brings none."""
        if not len(self._frames):
            self._frames, self._stamps = self._jammed.pull(IDLE_S)
            if not len(self._frames):
                return
        if not len(self._clean):
            self._clean, _ = self._raw.pull(IDLE_S)
            if not len(self._clean):
                return
        clean, frames, stamps = self._match()
        if len(frames):
            sent, ages = stamps + frames[:, HELD], self._jammed.layout.age_s(frames)
            for block in self._jammed.layout.unpack(frames):
                chunk = replace(block.chunk, data=clean[block.rows, :INDEX].T)
                yield Pair(block, chunk, sent[block.rows], ages[block.rows][-1])

    def _match(self) -> tuple[Frames, Frames, Stamps]:
        """Take from both sides all up to the last sample of the one that is behind."""
        clean, frames, stamps = self._clean, self._frames, self._stamps
        ours, theirs = indices(clean), indices(frames)
        last = min(ours[-1], theirs[-1])
        n_clean, n_jammed = ours.searchsorted(last, "right"), theirs.searchsorted(last, "right")
        self._clean = clean[n_clean:]
        self._frames, self._stamps = frames[n_jammed:], stamps[n_jammed:]
        if np.array_equal(ours[:n_clean], theirs[:n_jammed]):
            return clean[:n_clean], frames[:n_jammed], stamps[:n_jammed]
        _, left, right = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
        return clean[left], frames[right], stamps[right]


class PairedDecoder:
    """Works out which swap each decision counts for. A stream that does not fit is an error.

    One that takes over ``midstream`` counts no window until its filter has settled. A window
    with a bad clean signal is not decided, unless its only fault is that it is late.
    """

    def __init__(
        self,
        decoder: Decoder,
        layout: Layout,
        source: str,
        clock: Callable[[], float],
        *,
        midstream: bool = False,
    ) -> None:
        self._decoder, self._layout, self._clock = decoder, layout, clock
        self._clean = Windower(decoder.spec, layout.ch_names, layout.sfreq, source=source)
        self._jammed = Windower(decoder.spec, layout.ch_names, layout.sfreq, source=source)
        span = decoder.spec.preprocessing.span
        self._judge = Judge(decoder.spec, layout.ch_names, layout.sfreq, memory=span, source=source)
        self._seams = SeamDetector()
        self.warning = ""  # about the newest decisions, for the service's status
        self.bad_windows: list[BadWindow] = []  # that the latest samples completed
        self._swap = 0
        self._midstream = midstream
        self._settled = 0  # the position from which a window has seen only that swap

    def bad_signal(self) -> Fault | None:
        """What is wrong with the clean signal now."""
        return self._judge.present()

    def push(self, pairs: Iterable[Pair]) -> list[Decision]:
        """The decisions that these samples complete, all from one call of the network."""
        windows: list[Window] = []  # clean, jammed, clean, jammed, ...
        due: list[tuple[float, dict[str, Any]]] = []
        self.bad_windows = []
        for block, clean, sent, age_s in pairs:
            if self._seams.is_seam(clean):  # The filter restarts, so it recalls no earlier swap.
                self._settled = clean.start + (self._decoder.spec.settle if self._midstream else 0)
                self._midstream = False
            elif block.swap != self._swap:
                self._settled = clean.start + self._decoder.spec.settle
            self._swap = block.swap
            self._judge.push(clean, age_s)
            both = zip(self._clean.push(clean), self._jammed.push(block.chunk), strict=True)
            for skipped in self._clean.skipped:
                self._judged(skipped, block)
            for window, twin in both:
                if (cause := self._judged(window, block)) not in (None, "late"):
                    continue
                windows += window, twin
                last = window.stop - 1 - clean.start
                facts = {
                    "kind": window.kind,
                    "index": block.first_index + last,
                    "recording": clean.segment % self._layout.n_recordings,
                    "segment": clean.segment,
                    "cue": window.cue,
                    "label": window.label,
                    "flash": window.flash,
                    "swap": self._swap if window.start >= self._settled and not cause else None,
                    "late": cause == "late",
                }
                due.append((sent[last] - age_s, facts))
        if not due:
            return []

        classes = self._decoder.spec.classes
        try:
            probabilities = self._decoder.decide(windows).reshape(len(due), 2, -1)
        except InputError as error:  # An imported model may fail on one window and not the next.
            self.warning = f"with no decisions. {error}"
            return []
        now = self._clock()
        self.warning = ""
        return [
            Decision(
                clean=classes[shares[0].argmax()],
                jammed=classes[shares[1].argmax()],
                clean_probabilities=shares[0].tolist(),
                jammed_probabilities=shares[1].tolist(),
                latency_ms=1e3 * (now - sent_at),
                **facts,
            )
            for shares, (sent_at, facts) in zip(probabilities, due, strict=True)
            if np.isfinite(shares).all()  # A NaN in the signal must not become the first class.
        ]

    def _judged(self, window: Window | Skipped, block: Block) -> Cause | None:
        """Why a window that ends in this block does not count. It is noted, if there is a cause."""
        if cause := self._judge.cause(window.start, window.stop):
            bad = BadWindow(
                kind=window.kind,
                index=block.first_index + window.stop - 1 - block.chunk.start,
                recording=block.chunk.segment % self._layout.n_recordings,
                cue=window.cue,
                swap=block.swap,
                cause=cause,
            )
            self.bad_windows.append(bad)
        return cause
