"""The streamer's part played by another program: its stream becomes the bench's raw stream.

That gives each sample an index and its marker, which is what the jammer and the decoder rely on.
"""

import logging
import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ...core import InputError, listing, option
from ...core.eeg.quality import LATE_S, Fault, check_amplitude
from ...core.live.address import BenchAddress
from ...core.live.counters import REPORT_S
from ...core.live.frames import HELD, Layout
from ...core.live.lsl import (
    ForeignInlet,
    Header,
    Outlet,
    StreamLost,
    check_unused,
    clock,
    stream_names,
)
from ...core.live.messages import ReplaySource
from ...core.live.mqtt import MqttClient
from ...core.live.service import working
from ..channels.housekeeping import MarkerStream
from ..options import ReadOptions
from .aligner import Aligner
from .channels import FeedChannels, check_header
from .pacing import FlowControl

log = logging.getLogger(__name__)

PROBE_S = 1.0  # of signal: its size is checked before any is passed on
IDLE_S = 0.1
RETRY_S = 3.0  # until an unfit stream is tried again
OTHER_CLOCK_S = 600.0  # No buffer is this long, so older timestamps are not of LSL's clock.


@dataclass(frozen=True)
class BridgeOptions:
    """Another program's EEG, and how to read it.

    Attributes:
        name: That of its LSL stream.
        markers: The name of its marker stream. Without one, its trigger channel is used.
        labels: The markers that are cues.
        marker_wait_s: How long samples are held back for their markers.
        reading: Its ``unit``, ``channels`` and ``names``.
        patient: Whether to wait while it is unfit, and say why. Otherwise that ends the bridge.
        check: Takes its channels, its rate and its name, and raises if they are unfit.
    """

    name: str
    markers: str | None = None
    labels: Sequence[str] = ()
    marker_wait_s: float = 0.05
    reading: ReadOptions = field(default_factory=ReadOptions)
    patient: bool = False
    check: Callable[[tuple[str, ...], float, str], object] | None = None

    @property
    def wait_s(self) -> float:
        """How long samples are held back. A trigger channel comes with them."""
        return self.marker_wait_s if self.markers else 0.0


class Bridge:
    """Follows a feed, through its restarts, until ``stop`` is set. It reports as the streamer.

    Args:
        bench: The broker and the run.
        feed: The other program's streams.
        stop: Ends ``run`` when it is set.
    """

    def __init__(self, bench: BenchAddress, feed: BridgeOptions, stop: threading.Event) -> None:
        if not 0 <= feed.marker_wait_s <= 5:
            raise InputError(f"{option('marker_wait')} must be from 0 to 5000 ms.")
        if feed.markers and not feed.labels:
            raise InputError(
                f"Say which markers are cues, as in {option('events', ['left', 'right'])}."
            )
        self._bench, self._feed, self._stop = bench, feed, stop
        self._flow = FlowControl((), hold=False)
        self._mqtt = MqttClient(bench, "streamer", self._flow.handlers, stop)
        self._markers: queue.SimpleQueue[tuple[float, str] | InputError] = queue.SimpleQueue()
        self._has_markers = False
        self._was_unfit = False
        self._clock_offset_s = 0.0  # by which the feed's clock is behind, if it is another
        self._origin = self._position = 0  # the index of position 0, and the next position
        self._counts = dict.fromkeys(("samples", "samples_lost", "markers_late"), 0)

    def run(self) -> None:
        check_unused(self._bench.stream("raw"))
        if self._feed.markers:
            threading.Thread(target=self._read_markers, name="markers", daemon=True).start()
        with self._mqtt:
            self._origin = self._flow.first_index()
            while not self._stop.is_set():
                with suppress(StreamLost):
                    if found := self._find():
                        self._serve(*found)

    def _find(self) -> tuple[ForeignInlet, FeedChannels] | None:
        """The feed, if it is there and fit. Otherwise say what is waited for."""
        try:
            if not (inlet := ForeignInlet.open(self._feed.name)):
                self._was_unfit = False
                seen = f"for the stream {self._feed.name} (found: {listing(stream_names())})"
                self._mqtt.report(state="waiting", detail=seen)
                return None
            channels = self._probe(inlet)
        except InputError as error:
            if not self._feed.patient:
                raise
            self._was_unfit = True
            cause = str(error).removesuffix(".")
            self._mqtt.report(state="waiting", detail=f"for a stream that fits. {cause}")
            self._stop.wait(RETRY_S)
            return None
        self._was_unfit = False
        return inlet, channels

    def _read_markers(self) -> None:
        """On a thread of its own: an experiment may start its stream late, or many times."""
        try:
            while not self._stop.is_set():
                inlet = ForeignInlet.open(str(self._feed.markers))
                self._has_markers = inlet is not None
                if inlet is None:
                    continue
                stream = MarkerStream(inlet.header.labels, inlet.header.kind, inlet.header.sfreq)
                with suppress(StreamLost):
                    while not self._stop.is_set():
                        for marker in stream.push(*inlet.pull(IDLE_S)):
                            self._markers.put(marker)
        except InputError as error:
            self._markers.put(error)

    def _probe(self, inlet: ForeignInlet) -> FeedChannels:
        """Tell the channels, and check them, by the first second that holds a signal."""
        feed, header = self._feed, inlet.header
        check_header(header)
        if not self._was_unfit:  # Or the cause would come and go.
            self._mqtt.report(state="waiting", detail=f"for samples of the stream {header.name}")
        while True:
            start = self._pull_second(inlet)
            channels = FeedChannels(header, start, feed.reading, feed.labels, feed.markers)
            if feed.check:
                feed.check(channels.names, header.sfreq, channels.source)
            data, _ = channels.read(start)
            # Some amplifiers send zeros until they have settled.
            if data[:, 0].any():
                break
        check_amplitude(data, header.sfreq, channels.source)
        for note in channels.notes:
            log.warning("%s: %s", header.name, note)
        return channels

    def _pull_second(self, inlet: ForeignInlet) -> NDArray[np.number]:
        parts: list[NDArray[np.number]] = []
        while sum(map(len, parts)) < PROBE_S * inlet.header.sfreq:
            if self._stop.is_set():
                raise StreamLost
            working()
            rows, stamps = inlet.pull(IDLE_S)
            if len(stamps):
                parts.append(rows)
                age_s = clock() - stamps[-1]
        self._clock_offset_s = age_s if abs(age_s) > OTHER_CLOCK_S else 0.0
        return np.vstack(parts)

    def _announce(self, header: Header, channels: FeedChannels) -> Layout:
        if self._position:  # What follows a restart continues nothing.
            self._position += 1
        layout = Layout(
            ch_names=channels.names,
            sfreq=header.sfreq,
            triggers=tuple((label,) for label in channels.labels),
            first_index=self._origin + self._position,
            simulated=header.simulated,
            feed=header.name,
            usual_held_s=self._feed.wait_s + self._clock_offset_s,
            broker_port=self._bench.port,
        )
        shared = layout.model_dump(include={"ch_names", "sfreq", "simulated", "first_index"})
        self._mqtt.send(ReplaySource(recordings=(header.name,), speed=1.0, loop=False, **shared))
        return layout

    def _serve(self, inlet: ForeignInlet, channels: FeedChannels) -> None:
        layout = self._announce(inlet.header, channels)
        aligner = Aligner(layout.sfreq, channels.labels, self._feed.wait_s, self._position)
        heard, next_report, age_s = clock(), 0.0, 0.0
        with Outlet(self._bench.stream("raw"), layout) as outlet:
            while not self._stop.is_set():
                due = aligner.due()
                rows, stamps = inlet.pull(IDLE_S if due is None else max(due - clock(), 0))
                if len(stamps):
                    heard = clock()
                    age_s = heard - stamps[-1] - self._clock_offset_s
                    data, events = channels.read(rows)
                    aligner.add_samples(data, stamps, heard)
                    for row, label in events:
                        aligner.add_marker(stamps[row], label)
                while not self._markers.empty():
                    if isinstance(marker := self._markers.get(), InputError):
                        raise marker
                    aligner.add_marker(*marker)
                for chunk, stamps in aligner.release(clock()):
                    frames = layout.pack(chunk, self._origin + chunk.start)
                    frames[:, HELD] = clock() - stamps
                    outlet.push(frames, stamps)
                    self._position = chunk.stop
                    self._counts["samples"] += len(stamps)
                if clock() > next_report:
                    next_report = clock() + REPORT_S
                    self._report(aligner, channels, age_s, silent=clock() - heard > LATE_S)

    def _report(
        self, aligner: Aligner, channels: FeedChannels, age_s: float, *, silent: bool
    ) -> None:
        self._counts["samples_lost"] += aligner.n_lost
        self._counts["markers_late"] += aligner.n_late
        aligner.n_lost = aligner.n_late = 0
        notes = [f"with {Fault.late(age_s).text}"] if age_s > LATE_S else []
        if channels.marker_stream and not self._has_markers:
            notes.append(f"with no stream {channels.marker_stream} yet")
        if aligner.strangers and channels.labels:
            notes.append(f"with no cue yet, but the markers {listing(aligner.strangers)}")
        if n_late := self._counts["markers_late"]:
            notes.append(
                f"with {n_late} late marker(s) left out; {option('marker_wait')} waits longer"
            )
        overdue = f"for samples of {self._feed.name}, which are over {LATE_S:g} s late"
        self._mqtt.report(
            state="waiting" if silent else "running",
            detail=overdue if silent else " and ".join(notes),
            next_index=self._origin + self._position,
            **self._counts,
        )
