"""Reading the clean and the jammed stream in step, and deciding on both."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import Chunk, InputError, listing
from ...core.eeg.recording import SeamDetector
from ...core.live.frames import HELD, INDEX, Block, Frames, Layout, indices
from ...core.live.lsl import Inlet, Stamps
from ...core.live.messages import Decision
from ..decoder import Decoder
from ..pipeline.stream import Window, Windower

IDLE_S = 0.1
_FLAT = 1e-3  # spreads


class Pair(NamedTuple):
    """The same samples of both streams."""

    jammed: Block
    clean: Chunk
    sent: NDArray[np.float64]  # (n_times,), when the streamer sent each, seconds of LSL's clock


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
            sent = stamps + frames[:, HELD]
            for block in self._jammed.layout.unpack(frames):
                chunk = replace(block.chunk, data=clean[block.rows, :INDEX].T)
                yield Pair(block, chunk, sent[block.rows])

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

    One that takes over ``midstream`` counts no window until its filter has settled.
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
        self._seams = SeamDetector()
        self.warning = ""  # about the newest decisions, for the service's status
        self._swap = 0
        self._midstream = midstream
        self._settled = 0  # the position from which a window has seen only that swap

    def push(self, pairs: Iterable[Pair]) -> list[Decision]:
        """The decisions that these samples complete, all from one call of the network."""
        windows: list[Window] = []  # clean, jammed, clean, jammed, ...
        due: list[tuple[float, dict[str, Any]]] = []
        for block, clean, sent in pairs:
            if self._seams.is_seam(clean):  # The filter restarts, so it recalls no earlier swap.
                self._settled = clean.start + (self._decoder.spec.settle if self._midstream else 0)
                self._midstream = False
            elif block.swap != self._swap:
                self._settled = clean.start + self._decoder.spec.settle
            self._swap = block.swap
            both = zip(self._clean.push(clean), self._jammed.push(block.chunk), strict=True)
            for window, twin in both:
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
                    "swap": self._swap if window.start >= self._settled else None,
                }
                due.append((sent[last], facts))
        if not due:
            return []

        classes = self._decoder.spec.classes
        try:
            probabilities = self._decoder.decide(windows).reshape(len(due), 2, -1)
        except InputError as error:  # An imported model may fail on one window and not the next.
            self.warning = f"with no decisions. {error}"
            return []
        now = self._clock()
        flat = np.flatnonzero(abs(windows[-2].signal).max(axis=1) < _FLAT)
        names = listing(self._decoder.spec.ch_names[row] for row in flat)
        self.warning = f"with flat channels: {names}" if len(flat) else ""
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
