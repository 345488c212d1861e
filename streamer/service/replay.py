"""The streamer service: recordings out over LSL, at their own pace or a multiple of it."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ...core import Chunk, InputError, Recording, option
from ...core.eeg.names import canonical, match_rate
from ...core.eeg.provenance import Provenance
from ...core.eeg.recording import unpack_recording
from ...core.live.address import DEFAULT_DASHBOARD, BenchAddress
from ...core.live.counters import LEAD_S, REPORT_S
from ...core.live.fetch import check_dashboard, fetch
from ...core.live.frames import HELD, Layout, trigger_table
from ...core.live.lsl import MarkerOutlet, Outlet, check_unused, clock
from ...core.live.messages import (
    MAX_SPEED,
    MIN_SPEED,
    Ledger,
    MadeFrom,
    Playback,
    PlaybackAnswer,
    ReplaySource,
    Service,
    State,
    SwapConfirmed,
)
from ...core.live.mqtt import MqttClient
from .pacing import FlowControl

TICK_S = 0.01  # between two chunks
SETTLE_S = 0.25  # an outlet starts to queue for a reader just after telling it that it is in
PATIENCE_S = 1.0  # a shorter wait for a slow reader is not worth a change of state
MAX_REQUESTS = 256  # waiting, and remembered
# The services that must get every sample, by the last of them.
CONSUMERS: dict[str, tuple[Service, ...]] = {
    "decoder": ("jammer", "decoder"),
    "jammer": ("jammer",),
    "any": (),
}


def check_speed(speed: float) -> None:
    """Refuse a multiple of real time that replay cannot keep."""
    if not MIN_SPEED <= speed <= MAX_SPEED:
        limits = f"from {MIN_SPEED:g} to {MAX_SPEED:g}"
        raise InputError(f"{option('speed')} must be {limits}, not {speed:g}.")


class Playlist:
    """Recordings in turn, on the channels that they share.

    Args:
        recordings: At least one.
        start: The position in the first at which to begin.
        sfreq: A rate in Hz to resample all to. Without it they must have the same.
        sha256: The hash of the file that they were fetched as.
    """

    def __init__(
        self,
        recordings: Sequence[Recording],
        start: int = 0,
        *,
        sfreq: float | None = None,
        sha256: str | None = None,
    ) -> None:
        self.sha256 = sha256
        self._whole, self._start = recordings, start
        self._replayed: dict[Provenance, bool] = {}
        first, *others = (each.resampled(sfreq or each.sfreq) for each in recordings)
        if not 0 <= start < first.stop:
            raise InputError(
                f"{option('start')} must be from 0 to {first.stop - 1}, {first.name}'s last sample."
            )
        shared = first.ch_names
        for recording in others:
            match_rate(first.sfreq, recording.sfreq, needed_by=first.name, source=recording.name)
            offered = {canonical(name) for name in recording.ch_names}
            shared = tuple(name for name in shared if canonical(name) in offered)
            if not shared:
                raise InputError(
                    f"{recording.name} shares no channel with the recordings before it. "
                    "Replay it by itself."
                )
        replayed = (first.crop(start, first.stop) if start else first, *others)
        self.digests = tuple(each.digest for each in replayed)
        self.recordings = [each.pick(shared) for each in replayed]
        self._segment = self._position = 0  # of the next sample

    def rewind(self, after: int) -> None:
        """Go on from the start, in a segment whose number is above ``after``."""
        count = len(self.recordings)
        self._segment, self._position = (after // count + 1) * count, 0

    def chunks(self, n_times: int, *, loop: bool) -> Iterator[Chunk]:
        """From where the last chunk stopped, to the end of the last recording or for ever."""
        while True:
            recording = self.recordings[self._segment % len(self.recordings)]
            rest = recording.crop(self._position, recording.stop)
            for chunk in rest.chunks(n_times, segment=self._segment):
                self._position = chunk.stop
                yield chunk
            self._segment, self._position = self._segment + 1, 0
            if not loop and self._segment % len(self.recordings) == 0:
                return

    def overlaps(self, origins: Iterable[Provenance]) -> tuple[str, ...]:
        """The digests of those segments of which any sample is replayed."""
        old = self._replayed
        self._replayed = {s: old[s] if s in old else self._holds(s) for s in origins}
        return tuple(origin.digest for origin, found in self._replayed.items() if found)

    def _holds(self, origin: Provenance) -> bool:
        first, *others = self._whole
        start = self._start * first.sfreq / self.recordings[0].sfreq  # at the file's own rate
        if any(stop > start for _, stop in first.used_by([origin], among=self._whole)):
            return True
        return any(recording.used_by([origin], among=self._whole) for recording in others)


class _Stopped(Exception):
    """The service was asked to end."""


class ReplayService:
    """Sends a playlist once, or round and round, and takes ``Playback`` between two chunks.

    Nothing is sent unless each of the ``readers`` is subscribed and at most ``LEAD_S`` behind,
    and the stream stays open until they have the last sample. With no readers named, replay
    starts with the first LSL subscriber. Another recording is a new stream, whose indices go on.

    Args:
        bench: The broker and the run.
        playlist: What to send.
        stop: Ends ``run`` when it is set.
        speed: How many times faster than real time.
        loop: Whether to start again at the end.
        hold: Whether to stay paused until the jammer has confirmed a swap.
        readers: The services that must get every sample.
        dashboard: The address from which other recordings are fetched.
    """

    def __init__(
        self,
        bench: BenchAddress,
        playlist: Playlist,
        stop: threading.Event,
        *,
        speed: float = 1.0,
        loop: bool = False,
        hold: bool = False,
        readers: Sequence[Service] = CONSUMERS["decoder"],
        dashboard: str = DEFAULT_DASHBOARD,
    ) -> None:
        check_speed(speed)
        check_dashboard(dashboard, bench.network)
        self._bench, self._stop, self._dashboard = bench, stop, dashboard
        self._own = self._playlist = playlist
        self._speed = self._own_speed = speed
        self._loop = loop
        self._sent = 0  # in this run, also by the streamers before this one
        self._segment: int | None = None  # the latest of this run, over all playlists
        self._ledger: Ledger | None = None  # the last that was sent
        self._chunks: Iterator[Chunk] | None = None  # None after a request: the schedule restarts
        self._requests: deque[Playback | MadeFrom] = deque(maxlen=MAX_REQUESTS)
        self._applied: deque[int] = deque(maxlen=MAX_REQUESTS)
        self._made_from = MadeFrom(stretches=())
        self._flow = FlowControl(readers, hold=hold)
        self._mqtt = MqttClient(bench, "streamer", self._flow.handlers, stop)
        self._mqtt.handlers[SwapConfirmed] = self._flow.on_swap
        self._mqtt.handlers |= {Playback: self._on_request, MadeFrom: self._on_request}
        self._layout: Layout | None = None  # of the stream that is to be sent

    def run(self) -> None:
        check_unused(self._bench.stream("raw"))
        with self._mqtt:
            try:
                self._wait_for(self._flow.silent)
                if not self._bench.network:  # There a reader may not know that its source is gone.
                    self._wait_for(self._flow.absent)  # Each has left the stream before ours.
                self._take_over()
                self._announce()
                played = None
                while self._layout and self._layout is not played:
                    played = self._layout
                    self._play(played)
                self._report("finished")
            except _Stopped:
                self._report("stopped")

    def _take_over(self) -> None:
        """Go on from the streamer before this one, if the run has had one."""
        flow, before = self._flow, self._flow.source
        previous_stop = flow.used or 0
        flow.next_index = flow.first_index()
        if ledger := flow.ledger:  # Its readers may have had more than it lived to report.
            self._sent = ledger.samples + max(previous_stop - ledger.next_index, 0)
            self._segment = ledger.segment
            self._rewind()
        if flow.crashed and before and before.own_speed == self._own_speed:
            self._speed, flow.asked_to_pause = before.speed, before.paused
        self._lay_out(previous_stop)
        self._report("starting")

    def _rewind(self) -> None:
        self._playlist.rewind(-1 if self._segment is None else self._segment)

    def _play(self, layout: Layout) -> None:
        with (
            Outlet(self._bench.stream("raw"), layout) as outlet,
            MarkerOutlet(self._bench.stream("markers")) as markers,
        ):
            self._flow.uid = outlet.uid
            self._wait_for(self._flow.absent)
            self._wait_for(lambda: [] if outlet.has_readers() else ["first reader"])
            self._stop.wait(SETTLE_S)
            self._send(layout, outlet, markers)
            self._wait_for(lambda: self._flow.behind(self._flow.next_index), PATIENCE_S)

    def _lay_out(self, previous_stop: int) -> None:
        recordings = self._playlist.recordings
        self._layout = Layout(
            ch_names=recordings[0].ch_names,
            sfreq=recordings[0].sfreq,
            triggers=trigger_table(recordings),
            n_recordings=len(recordings),
            first_index=self._flow.next_index,
            previous_stop=previous_stop,
            broker_port=self._bench.port,
            simulated=any(recording.simulated for recording in recordings),
        )

    def _announce(self) -> None:
        assert self._layout
        playlist, layout, own = self._playlist, self._layout, self._own.recordings
        self._mqtt.send(
            ReplaySource(
                recordings=tuple(recording.name for recording in playlist.recordings),
                digests=playlist.digests,
                own_recordings=tuple(recording.name for recording in own),
                own_start_s=own[0].start / own[0].sfreq,
                speed=self._speed,
                own_speed=self._own_speed,
                loop=self._loop,
                replay=True,
                paused=self._flow.asked_to_pause,
                sha256=playlist.sha256,
                overlaps=playlist.overlaps(self._made_from.stretches),
                **layout.model_dump(include={"ch_names", "sfreq", "simulated", "first_index"}),
            )
        )

    def _on_request(self, request: Playback | MadeFrom) -> None:
        self._requests.append(request)
        self._flow.changed.set()

    def _take_requests(self) -> None:
        while self._layout and self._requests:
            request = self._requests.popleft()
            self._chunks = None
            if isinstance(request, MadeFrom):
                self._made_from = request
                self._announce()
            elif request.id not in self._applied:
                self._applied.append(request.id)
                try:
                    self._change(request)
                    self._mqtt.send(PlaybackAnswer(id=request.id))
                except InputError as error:
                    self._mqtt.send(PlaybackAnswer(id=request.id, refusal=str(error)))

    def _change(self, request: Playback) -> None:
        if request.recording == "own":
            self._playlist = self._own
        elif sha256 := request.recording:
            content = fetch(self._dashboard, sha256, self._bench.network)
            recording = unpack_recording(content, source="The recording")
            sfreq = self._own.recordings[0].sfreq
            self._playlist = Playlist([recording], sfreq=sfreq, sha256=sha256)
        if request.recording:
            self._lay_out(self._flow.next_index)
        if request.recording or request.restart:
            self._rewind()
        if request.paused is not None:
            self._flow.asked_to_pause = request.paused
        self._speed = request.speed or self._speed
        self._announce()

    def _send(self, layout: Layout, outlet: Outlet, markers: MarkerOutlet) -> None:
        """Until the playlist ends, or another is wanted."""
        flow, lead = self._flow, int(LEAD_S * layout.sfreq)
        origin_time = next_report = 0.0
        origin_index = 0
        self._chunks = None
        while True:
            self._take_requests()
            waited = self._wait_for_room(layout, flow.next_index + self._n_times(layout) - lead)
            if self._layout is not layout:
                return
            index = flow.next_index
            if waited or not self._chunks:
                # Each sample is due at a time counted from one origin, so lateness never adds up.
                origin_time, origin_index, next_report = clock(), index, 0.0
            if not self._chunks:
                self._chunks = self._playlist.chunks(self._n_times(layout), loop=self._loop)
            if (chunk := next(self._chunks, None)) is None:
                return
            if chunk.segment != self._segment:
                self._segment = chunk.segment
                self._send_ledger()  # First, so that no successor uses the number again.
            n_times, rate = chunk.data.shape[1], layout.sfreq * self._speed
            stamps = origin_time + (index - origin_index + np.arange(1, n_times + 1)) / rate
            frames = layout.pack(chunk, index)
            if self._stop.wait(max(stamps[-1] - clock(), 0)):
                raise _Stopped
            frames[:, HELD] = clock() - stamps
            outlet.push(frames, stamps)
            for sample, label in chunk.events:
                markers.push(label, stamps[sample - chunk.start])
            flow.next_index += n_times
            self._sent += n_times
            if stamps[-1] > next_report:
                next_report = stamps[-1] + REPORT_S
                self._report("running", delay_ms=1e3 * max(float(frames[-1, HELD]), 0))

    def _n_times(self, layout: Layout) -> int:
        """The samples in a chunk."""
        return max(round(layout.sfreq * min(self._speed * TICK_S, 1)), 1)

    def _report(self, state: State, detail: str = "", delay_ms: float | None = None) -> None:
        self._send_ledger()
        self._mqtt.report(state=state, detail=detail, delay_ms=delay_ms, **self._counts())

    def _counts(self) -> dict[str, int]:
        return {"samples": self._sent, "next_index": self._flow.next_index}

    def _send_ledger(self) -> None:
        ledger = Ledger(service="streamer", samples_lost=0, segment=self._segment, **self._counts())
        if self._layout and ledger != self._ledger:
            self._ledger = ledger
            self._mqtt.send(ledger)

    def _wait_for_room(self, layout: Layout, index: int) -> bool:
        """Wait until not paused and every reader has reached ``index``. True if that took time."""
        flow, waited = self._flow, False
        while self._layout is layout and (flow.absent() or flow.paused or flow.behind(index)):
            waited = True
            if flow.absent():
                self._wait_for(flow.absent)
                self._stop.wait(SETTLE_S)
            elif flow.paused:
                self._report("paused")
                self._idle()
            else:
                self._wait_for(lambda: [] if flow.paused else flow.behind(index), PATIENCE_S)
        return waited

    def _wait_for(self, missing: Callable[[], Sequence[str]], patience: float = 0.0) -> None:
        """Wait until nobody is missing, and after ``patience`` seconds say who is."""
        since = clock()
        while names := missing():
            if clock() - since >= patience:
                self._report("waiting", f"for the {' and the '.join(names)}")
            self._idle()

    def _idle(self) -> None:
        if self._stop.is_set():
            raise _Stopped
        self._flow.changed.wait(0.1)
        self._flow.changed.clear()
        self._take_requests()
