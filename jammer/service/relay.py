"""The jammer service: reads one stream and publishes it, perturbed, under a name of its own."""

import logging
import queue
import threading
import time
from collections import deque
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace

from ...core import Chunk, InputError, Template, listing, option
from ...core.eeg.names import match_label, match_rate
from ...core.live.address import BenchAddress
from ...core.live.counters import SampleCounter
from ...core.live.fetch import FetchError, NoAnswer, check_dashboard, fetch
from ...core.live.frames import HELD, Layout, mark_swap
from ...core.live.lsl import Inlet, Outlet, StreamLost, check_unused, clock, open_own
from ...core.live.messages import (
    NO_SWAP,
    Ledger,
    Swap,
    SwapConfirmed,
    SwapRecalled,
    SwapRefused,
    Wanted,
)
from ...core.live.mqtt import MqttClient
from ...core.storage import file_hash
from ..render import Renderer

IDLE_S = 0.1
MAX_WAITING = 16
MAX_REMEMBERED = 4096
RESTORE_S = 120.0  # how long a restarted jammer waits for the dashboard, which has its template

OFF = Swap(id=NO_SWAP, sha256=None)
log = logging.getLogger(__name__)


class RelayService:
    """Relays the bench's raw stream, through its restarts, until ``stop`` is set.

    Args:
        bench: Where its streams and its broker are.
        dashboard: The URL from which it fetches the templates that it is told to add.
        stop: Ends ``run`` when it is set.
        template: One to add from the start. ``run`` raises ``InputError`` if it does not fit.
    """

    def __init__(
        self,
        bench: BenchAddress,
        dashboard: str,
        stop: threading.Event,
        template: Template | None = None,
    ) -> None:
        check_dashboard(dashboard, bench.network)
        self._bench, self._stop = bench, stop
        self._mqtt = MqttClient(bench, "jammer", {}, stop)
        self._counter = SampleCounter(self._mqtt, "jammer")
        self._mqtt.handlers[Ledger] = self._counter.on_ledger
        self._swapper = _Swapper(self._mqtt, self._counter, dashboard, template)

    def run(self) -> None:
        detail = f"for the stream {self._bench.stream('raw')}"
        check_unused(self._bench.stream("jammed"))
        with self._mqtt:
            while not self._stop.is_set():
                self._counter.report(state="waiting", detail=detail, reading=None)
                if inlet := open_own(self._bench, "raw"):
                    with suppress(StreamLost):
                        self._serve(inlet)

    def _serve(self, inlet: Inlet) -> None:
        self._counter.begin(inlet.layout)
        self._swapper.begin(inlet.layout, self._stop)
        layout = inlet.layout.model_copy(update={"perturbs": inlet.uid})
        swapper, counter = self._swapper, self._counter
        with Outlet(self._bench.stream("jammed"), layout) as outlet:
            while not self._stop.is_set():
                frames, stamps = inlet.pull(IDLE_S)
                if len(frames):
                    with swapper.lock:
                        for block in layout.unpack(frames):
                            if swapper.renderer:
                                self._perturb(block.chunk, swapper.renderer)
                            counter.count(block)
                        mark_swap(frames, swapper.swap_id)
                    outlet.push(frames, stamps)
                if not len(frames) or counter.due():
                    # While nobody reads our stream, the streamer should not spend its samples.
                    uid = inlet.uid if outlet.has_readers() else None
                    sent = stamps[-1:] + frames[-1:, HELD]
                    delay_ms = 1e3 * (clock() - sent.item()) if len(sent) else None
                    counter.report(state="running", detail="", reading=uid, delay_ms=delay_ms)

    def _perturb(self, chunk: Chunk, renderer: Renderer) -> None:
        chunk.data[:] = renderer.push(chunk).data
        for start, key in renderer.begun:
            swap = self._swapper.swap_id
            self._mqtt.send(Wanted(swap=swap, segment=chunk.segment, start=start, key=key))


class _Swapper:
    """Holds the swap in force. The slow part of a swap happens beside the stream, not in it.

    The relay uses ``swap_id`` and ``renderer``, and counts samples, only under ``lock``.
    """

    def __init__(
        self, mqtt: MqttClient, counter: SampleCounter, dashboard: str, first: Template | None
    ) -> None:
        self.lock = threading.Lock()
        self.swap_id = NO_SWAP
        self.renderer: Renderer | None = None
        self._mqtt, self._counter, self._dashboard = mqtt, counter, dashboard
        self._changing = threading.Lock()  # one change at a time, be it of swap or of stream
        self._layout: Layout | None = None
        self._first = first  # applied when the first stream begins
        self._confirmed: SwapConfirmed | None = None
        self._requests: queue.Queue[Swap] = queue.Queue(MAX_WAITING)
        self._applied: deque[int] = deque(maxlen=MAX_REMEMBERED)
        mqtt.handlers[Swap] = self._on_request
        mqtt.handlers[SwapConfirmed] = self._on_confirmed
        mqtt.handlers[SwapRecalled] = self._on_recalled
        context = copy_context()  # So that refusals spell options as our caller does.
        threading.Thread(target=context.run, args=[self._work], name="swaps", daemon=True).start()

    def _on_request(self, swap: Swap) -> None:
        try:
            self._requests.put_nowait(swap)
        except queue.Full:
            reason = "The jammer has too many swaps waiting. Try again."
            self._mqtt.send(SwapRefused(id=swap.id, cause="unavailable", reason=reason))

    def _on_confirmed(self, confirmed: SwapConfirmed) -> None:
        """Note what the jammer before this one was running, as the broker has retained it."""
        if self._layout is None:
            self._confirmed = confirmed

    def _on_recalled(self, recalled: SwapRecalled) -> None:
        """If the broker has lost that too, the dashboard still knows."""
        if self._confirmed is None and self._layout is None:
            self._confirmed = recalled.confirmed
        elif self._confirmed is None and self._first is None:
            self._on_request(recalled.confirmed.swap)

    def begin(self, layout: Layout, stop: threading.Event) -> None:
        """Carry the swap in force over to a new stream, or switch off and say so."""
        with self._changing:
            self._layout = layout
            if first := self._first:
                self._first = None
                sha256 = file_hash(replace(first, text="").to_bytes())
                self._apply(Swap(sha256=sha256, spell=first.text or None), first)
                return
            deadline = time.monotonic() + RESTORE_S
            template = self.renderer.template if self.renderer else None
            while confirmed := self._confirmed:
                try:
                    self._apply(confirmed.swap, template, confirmed)
                    return
                except InputError as error:
                    if not isinstance(error, NoAnswer) or time.monotonic() >= deadline:
                        log.warning("Switched the template off. %s", error, extra={"event": "off"})
                        self._apply(OFF)
                        return
                detail = "for the dashboard to send its template"
                self._counter.report(state="waiting", detail=detail)
                if stop.wait(IDLE_S):
                    return

    def _work(self) -> None:
        while True:
            swap = self._requests.get()
            try:
                with self._changing:
                    self._answer(swap)
            except Exception:  # One file must not end all swapping.
                log.exception("Could not answer a swap.")

    def _answer(self, swap: Swap) -> None:
        if swap.id in self._applied:
            if self._confirmed and self._confirmed.swap.id == swap.id:
                self._mqtt.send(self._confirmed)
        elif self._layout is None:
            reason = "The jammer has no stream yet. Start the streamer, then try again."
            self._mqtt.send(SwapRefused(id=swap.id, cause="unavailable", reason=reason))
        elif swap.sha256 is None and self.renderer is None:
            index = self._counter.next_index
            self._confirm(SwapConfirmed(swap=swap, from_sample=index, continues=self.swap_id))
        else:
            try:
                self._apply(swap)
            except FetchError as error:
                self._mqtt.send(SwapRefused(id=swap.id, cause="unavailable", reason=str(error)))
            except InputError as error:
                self._mqtt.send(SwapRefused(id=swap.id, cause="unfit", reason=str(error)))

    def _renderer(self, template: Template, gain: float) -> Renderer:
        layout = self._layout
        assert layout
        source = f"the stream {layout.feed}" if layout.feed else "the stream"
        if layout.feed:
            sides = {"needed_by": "the template", "source": source}
            match_rate(template.sfreq, layout.sfreq, **sides, or_use="a template")
        renderer = Renderer(template, layout.ch_names, layout.sfreq, gain=gain, source=source)
        labels = [label for group in layout.triggers for label in group]
        if template.speller and not labels:
            raise InputError(
                f"The template starts at a speller's flashes, and {source} carries no cues. Name "
                f"its markers with {option('markers')}, and the speller with {option('cues_of')}."
            )
        if template.speller:
            template.speller.check_labels(labels, source)
        cues = template.cue_labels
        if template.timing == "locked" and not any(match_label(each, cues) for each in labels):
            raise InputError(
                f"The template starts at the events {listing(cues)}, and {source} carries none of "
                f"them. Name its markers with {option('markers')} and {option('events')}, or use "
                "a free template."
            )
        return renderer

    def _apply(
        self, swap: Swap, template: Template | None = None, restored: SwapConfirmed | None = None
    ) -> None:
        """Put a swap in force, and confirm it. Its template is fetched, unless it is given."""
        if swap.sha256 and not template:
            content = fetch(self._dashboard, swap.sha256, self._mqtt.address.network)
            template = Template.from_bytes(content)
        if template and swap.spell is not None:
            template = template.spelling(swap.spell)
        renderer = self._renderer(template, swap.gain) if template else None
        with self.lock:
            confirmed = restored or SwapConfirmed(swap=swap, from_sample=self._counter.next_index)
            self.swap_id, self.renderer = confirmed.stream_id, renderer
        self._confirm(confirmed)

    def _confirm(self, confirmed: SwapConfirmed) -> None:
        swap, from_sample = confirmed.swap, confirmed.from_sample
        self._applied.append(swap.id)
        self._confirmed = confirmed
        facts = {"event": "swap", "sha256": swap.sha256, "from_sample": from_sample}
        log.info("Adding %.8s from sample %d.", swap.sha256 or "nothing", from_sample, extra=facts)
        self._mqtt.send(self._confirmed)
