"""The streamer service: recordings out over LSL, at their own pace or a multiple of it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from ..core import Chunk, InputError, Recording
from ..core.bench import Bench
from ..core.channels import canonical, match_rate
from ..core.frames import HELD, Layout, trigger_table
from ..core.lsl import MarkerOutlet, Outlet, check_unused, clock
from ..core.messages import Playback, Service, Source, State, Status, SwapConfirmed
from ..core.mqtt import Link
from ..core.tally import LEAD_S, REPORT_S
from .replay_gate import Gate

MAX_SPEED = 1000.0
TICK_S = 0.01  # between two chunks
SETTLE_S = 0.25  # an outlet starts to queue for a reader just after telling it that it is in
PATIENCE_S = 1.0  # a shorter wait for a slow reader is not worth a change of state
# The services that must get every sample, by the last of them.
READERS: dict[str, tuple[Service, ...]] = {
    "decoder": ("jammer", "decoder"),
    "jammer": ("jammer",),
    "any": (),
}


def check_speed(speed: float) -> None:
    if not 0.01 <= speed <= MAX_SPEED:
        raise InputError(f"--speed must be from 0.01 to {MAX_SPEED:g}, not {speed:g}.")


def playlist(recordings: Sequence[Recording], start: int = 0) -> list[Recording]:
    """The recordings on the channels that they share, the first from position ``start``."""
    first = recordings[0]
    if not 0 <= start < first.stop:
        raise InputError(f"--start must be from 0 to {first.stop - 1}, {first.name}'s last sample.")
    shared = first.ch_names
    for recording in recordings[1:]:
        match_rate(first.sfreq, recording.sfreq, needed_by=first.name, source=recording.name)
        offered = {canonical(name) for name in recording.ch_names}
        shared = tuple(name for name in shared if canonical(name) in offered)
        if not shared:
            raise InputError(
                f"{recording.name} shares no channel with the recordings before it. "
                "Replay it by itself."
            )
    cropped = [first.crop(start, first.stop), *recordings[1:]]
    return [recording.pick(shared) for recording in cropped]


class _Stopped(Exception):
    """The service was asked to end."""


class Replay:
    """Sends a playlist once, or round and round.

    Nothing is sent unless each of the ``readers`` is subscribed and at most ``LEAD_S`` behind,
    and the stream stays open until they have the last sample. With no readers named, replay
    starts with the first LSL subscriber.
    """

    def __init__(
        self,
        bench: Bench,
        recordings: Sequence[Recording],
        stop: threading.Event,
        *,
        speed: float = 1.0,
        loop: bool = False,
        hold: bool = False,
        readers: Sequence[Service] = READERS["decoder"],
    ) -> None:
        check_speed(speed)
        self._bench, self._recordings, self._stop = bench, recordings, stop
        self._speed, self._loop = speed, loop
        self._sent = 0
        self._gate = gate = Gate(readers, hold=hold)
        self._link = Link(
            bench,
            "streamer",
            {
                Status: gate.on_status,
                Source: gate.on_source,
                Playback: gate.on_playback,
                SwapConfirmed: gate.on_swap,
            },
        )

    def run(self) -> None:
        check_unused(self._bench.stream("raw"))
        with self._link:
            try:
                self._wait_for(self._gate.silent)
                layout = self._announce()
                with (
                    Outlet(self._bench.stream("raw"), layout) as outlet,
                    MarkerOutlet(self._bench.stream("markers")) as markers,
                ):
                    self._gate.uid = outlet.uid
                    self._wait_for(self._gate.absent)
                    self._wait_for(lambda: [] if outlet.has_readers() else ["first reader"])
                    self._stop.wait(SETTLE_S)
                    self._send(layout, outlet, markers)
                    self._wait_for(lambda: self._gate.behind(self._gate.next_index), PATIENCE_S)
                    self._report("finished")
            except _Stopped:
                self._report("stopped")

    def _announce(self) -> Layout:
        first = self._recordings[0]
        self._gate.next_index = self._gate.first_index()
        layout = Layout(
            ch_names=first.ch_names,
            sfreq=first.sfreq,
            triggers=trigger_table(self._recordings),
            n_recordings=len(self._recordings),
            first_index=self._gate.next_index,
            simulated=any(recording.simulated for recording in self._recordings),
        )
        self._link.send(
            Source(
                recordings=tuple(recording.name for recording in self._recordings),
                speed=self._speed,
                loop=self._loop,
                **layout.model_dump(include={"ch_names", "sfreq", "simulated", "first_index"}),
            )
        )
        return layout

    def _chunks(self, n_times: int) -> Iterator[Chunk]:
        n_recordings = len(self._recordings)
        for segment in count() if self._loop else range(n_recordings):
            yield from self._recordings[segment % n_recordings].chunks(n_times, segment=segment)

    def _send(self, layout: Layout, outlet: Outlet, markers: MarkerOutlet) -> None:
        gate, rate = self._gate, layout.sfreq * self._speed  # samples a second of wall time
        lead = int(LEAD_S * layout.sfreq)
        # Each sample is due at a time counted from one origin, so lateness never adds up.
        origin_time, origin_index = clock(), gate.next_index
        next_report = 0.0
        for chunk in self._chunks(max(round(min(rate * TICK_S, layout.sfreq)), 1)):
            index, n_times = gate.next_index, chunk.data.shape[1]
            if self._wait_for_room(index + n_times - lead):
                origin_time, origin_index, next_report = clock(), index, 0.0
            stamps = origin_time + (index - origin_index + np.arange(1, n_times + 1)) / rate
            frames = layout.pack(chunk, index)
            if self._stop.wait(max(stamps[-1] - clock(), 0)):
                raise _Stopped
            frames[:, HELD] = clock() - stamps
            outlet.push(frames, stamps)
            markers.push(
                [event.label for event in chunk.events],
                [stamps[event.sample - chunk.start] for event in chunk.events],
            )
            gate.next_index += n_times
            self._sent += n_times
            if stamps[-1] > next_report:
                next_report = stamps[-1] + REPORT_S
                self._report("running")

    def _report(self, state: State, detail: str = "") -> None:
        index = self._gate.next_index
        self._link.report(state=state, detail=detail, samples=self._sent, next_index=index)

    def _wait_for_room(self, index: int) -> bool:
        """Wait until not paused and every reader has reached ``index``. True if that took time."""
        gate, waited = self._gate, False
        while gate.absent() or gate.paused or gate.behind(index):
            waited = True
            if gate.absent():
                self._wait_for(gate.absent)
                self._stop.wait(SETTLE_S)
            elif gate.paused:
                self._report("paused")
                self._nap()
            else:
                self._wait_for(lambda: [] if gate.paused else gate.behind(index), PATIENCE_S)
        return waited

    def _wait_for(self, missing: Callable[[], Sequence[str]], patience: float = 0.0) -> None:
        """Wait until nobody is missing, and after ``patience`` seconds say who is."""
        since = clock()
        while names := missing():
            if clock() - since >= patience:
                self._report("waiting", f"for the {' and the '.join(names)}")
            self._nap()

    def _nap(self) -> None:
        if self._stop.is_set():
            raise _Stopped
        self._gate.changed.wait(0.1)
        self._gate.changed.clear()
