"""What the service tells the dashboard: decisions, previews of the signal, and detections."""

import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from ...core.eeg.quality import LATE_S
from ...core.eeg.recording import SeamDetector
from ...core.live import messages
from ...core.live.frames import Layout
from ...core.live.messages import MAX_BATCH, Decision, Decisions, Detection, LateDecisions, Preview
from ..defences.detector import Detector
from .decisions import Pair

MAX_KEPT = 20_000  # decisions
MAX_KEPT_BYTES = 32 * 2**20  # which only a decoder of very many classes reaches first
PERIOD_S = 0.1  # between previews
MAX_CHANNELS = 64
MAX_POINTS = 256
MAX_RATE = 256.0  # points a second of signal


class Outbox:
    """Publishes decisions by number, and again for a dashboard that has missed some.

    It keeps the latest as JSON, which the garbage collector need not walk.
    """

    def __init__(self, send: Callable[[messages.Message], None]) -> None:
        self.sender = messages.new_id()
        self.count = 0
        self._send = send
        self._kept: deque[str] = deque()
        self._n_bytes = 0
        self._lock = threading.Lock()

    def publish(self, decisions: Sequence[Decision]) -> None:
        for start in range(0, len(decisions), MAX_BATCH):
            batch = tuple(decisions[start : start + MAX_BATCH])
            with self._lock:
                self._send(Decisions(decisions=batch, sender=self.sender, first=self.count))
                self.count += len(batch)
                for decision in batch:
                    self._kept.append(text := decision.model_dump_json())
                    self._n_bytes += len(text)
                while len(self._kept) > MAX_KEPT or self._n_bytes > MAX_KEPT_BYTES:
                    self._n_bytes -= len(self._kept.popleft())

    def publish_bad(self, windows: Sequence[messages.BadWindow]) -> None:
        for start in range(0, len(windows), MAX_BATCH):
            self._send(messages.BadWindows(windows=tuple(windows[start : start + MAX_BATCH])))

    def on_missed(self, missed: messages.Missed) -> None:
        """One batch. The dashboard asks for the next, so it sets the pace."""
        if missed.sender != self.sender:
            return
        with self._lock:
            oldest = self.count - len(self._kept)
            first = min(max(missed.first, oldest), self.count)
            texts = list(islice(self._kept, first - oldest, first - oldest + MAX_BATCH))
        batch = tuple(map(Decision.model_validate_json, texts))
        self._send(LateDecisions(decisions=batch, sender=self.sender, first=first))


class Previewer:
    """A thinned copy of both signals for the dashboard's traces, at a bounded rate."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._step = math.ceil(layout.sfreq / MAX_RATE)
        self._every_channel = math.ceil(len(layout.ch_names) / MAX_CHANNELS)
        self._seams = SeamDetector()
        self._pairs: deque[Pair] = deque(maxlen=MAX_POINTS * self._step)
        self._due = 0.0

    def push(self, pair: Pair, now: float) -> Preview | None:
        """The signal since the last preview, or its newest part, if the next one is due."""
        if self._seams.is_seam(pair.clean):
            self._pairs.clear()
        self._pairs.append(pair)
        if now < self._due:
            return None
        pairs, step = list(self._pairs), self._step
        first = pairs[0].jammed.first_index
        stop = pair.jammed.first_index + pair.clean.data.shape[1]
        index = max(first, stop - MAX_POINTS * step)
        index += -index % step  # The same grid in every preview, so that they join up.
        if index >= stop:
            return None
        self._pairs.clear()
        self._due = now + PERIOD_S

        rows = slice(None, None, self._every_channel)
        clean, jammed = (
            np.hstack([chunk.data[rows] for chunk in chunks])[:, index - first :: step]
            for chunks in ([p.clean for p in pairs], [p.jammed.chunk for p in pairs])
        )
        to_index = first - pairs[0].clean.start
        events = [(sample + to_index, label) for p in pairs for sample, label in p.clean.events]
        return Preview(
            index=index,
            step=step,
            segment=pair.clean.segment,
            sfreq=self._layout.sfreq,
            ch_names=self._layout.ch_names[rows],
            clean=clean.astype("<f4").tobytes(),
            jammed=jammed.astype("<f4").tobytes(),
            events=tuple(event for event in events if event[0] > index - step)[-MAX_POINTS:],
        )


def detections(detector: Detector, pair: Pair, sfreq: float) -> list[Detection]:
    """The readings that these samples complete. The clean ones say only where the signal is bad."""
    if pair.age_s > LATE_S:
        return []
    jammed, chunk, thresholds = pair.jammed, pair.jammed.chunk, detector.thresholds
    return [
        Detection(
            index=jammed.first_index + reading.stop - 1 - chunk.start,
            segment=chunk.segment,
            seconds=(reading.stop - reading.start) / sfreq,
            repeating=reading.repeating / thresholds.repeating,
            locked=reading.locked / thresholds.locked,
            period_s=reading.period_s,
            alarm=reading.alarm,
            raised=reading.raised,
        )
        for reading in detector.push(chunk, pair.clean)
        if math.isfinite(reading.repeating + reading.locked)
    ]
