"""The dashboard's picture of the bench, kept up from the services' messages.

Everything here runs on one event loop, and knows neither HTTP nor MQTT.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from ..core.messages import (
    NO_SWAP,
    SERVICES,
    STALE_S,
    Decision,
    Decisions,
    DecoderInfo,
    Source,
    Status,
    SwapConfirmed,
)
from .schemas import Health, JammerState, Stats, TemplateInfo
from .stats import Curve, Tally
from .store import Entry, Store

_ENDED = ("finished", "stopped", "lost")  # no heartbeat follows these
_AT_WORK = ("running", "paused")
_REMEMBERED_SWAPS = 64
_REMEMBERED_DECISIONS = 8192  # to know a message that is delivered twice

Key = TypeVar("Key")
Value = TypeVar("Value")


def _remember(mapping: dict[Key, Value], key: Key, value: Value, limit: int) -> None:
    mapping[key] = value
    if len(mapping) > limit:
        del mapping[next(iter(mapping))]


class Monitor:
    def __init__(self, store: Store, clock: Callable[[], float] = time.monotonic) -> None:
        self.store = store
        self.source: Source | None = None
        self.decoder: DecoderInfo | None = None
        self.swaps: deque[JammerState] = deque(maxlen=_REMEMBERED_SWAPS)  # oldest first
        self.entry: Entry | None = None  # the template in force
        self._clock = clock
        self._heard: dict[str, tuple[Status, float]] = {}
        self._swap_id = NO_SWAP
        self._asked: dict[int, Entry | None] = {}
        self._lost_in_all: int | None = None  # the decoder service's own count
        self._lost = 0
        self._forget_decisions()

    def _forget_decisions(self) -> None:
        self.curve = Curve()
        self.latest: dict[str, Decision] = {}  # of each kind
        self._tally = Tally()
        self._early: dict[int, Tally] = {}  # for swaps whose confirmation may be on its way
        self._seen: dict[tuple[Any, ...], None] = {}

    def on_status(self, status: Status) -> None:
        self._heard[status.service] = (status, self._clock())
        if status.service == "decoder" and status.state != "lost":
            now, before = status.samples_lost, self._lost_in_all
            if before is not None:
                self._lost += now - before if now >= before else now  # It restarts from 0.
            self._lost_in_all = now

    def on_source(self, source: Source) -> None:
        if self.source and self.source.recordings != source.recordings:
            self._forget_decisions()
        self.source = source

    def on_decoder(self, decoder: DecoderInfo) -> None:
        if self.decoder and self.decoder.sha256 != decoder.sha256:
            self._forget_decisions()
        self.decoder = decoder

    def expect(self, swap_id: int, entry: Entry | None) -> None:
        """Note which template a swap was asked for: two ids can name the same bytes."""
        _remember(self._asked, swap_id, entry, _REMEMBERED_SWAPS)

    def on_confirmed(self, confirmed: SwapConfirmed) -> None:
        swap = confirmed.swap
        if self.swaps and swap.id == self._swap_id:
            return
        if swap.id != self._swap_id:
            self._swap_id, self._lost = swap.id, 0
            self._tally = self._early.pop(swap.id, Tally())
        self.entry = self._asked.get(swap.id) or self.store.find(swap.sha256 or "")
        # A template that another program asked for is known by its hash alone.
        name = self.entry.id if self.entry else swap.sha256
        self.swaps.append(
            JammerState(template=name, gain=swap.gain, from_sample=confirmed.from_sample)
        )

    def on_decisions(self, message: Decisions) -> None:
        for decision in message.decisions:
            key = (decision.kind, decision.index, decision.cue, decision.label)
            if key in self._seen:
                continue
            _remember(self._seen, key, None, _REMEMBERED_DECISIONS)
            self.latest[decision.kind] = decision
            if decision.swap == self._swap_id:
                self._tally.add(decision)
            elif decision.swap is not None:
                if decision.swap not in self._early:
                    _remember(self._early, decision.swap, Tally(), _REMEMBERED_SWAPS)
                self._early[decision.swap].add(decision)
            if decision.kind == "window" and self.decoder:
                self.curve.add(decision.index / self.decoder.sfreq, decision, self.decoder.classes)

    def health(self) -> Health:
        states, details = dict.fromkeys(map(str, SERVICES), "starting"), {}
        for name, (status, heard_at) in self._heard.items():
            silent = status.state not in _ENDED and self._clock() - heard_at > STALE_S
            states[name] = "stale" if silent else status.state
            if status.detail and not silent:
                details[name] = status.detail
        at_work = all(state in _AT_WORK for state in states.values())
        ready = at_work and bool(self.source and self.decoder)
        return Health(ready=ready, services=states, details=details)

    def jammer(self) -> JammerState:
        return (
            self.swaps[-1] if self.swaps else JammerState(template=None, gain=1, from_sample=None)
        )

    def describe(self, entry: Entry) -> TemplateInfo:
        return TemplateInfo(
            id=entry.id,
            method=entry.method,
            target=entry.target,
            timing=entry.timing,
            inject=entry.inject,
            xi=entry.xi,
            max_uv=entry.max_uv,
            misfit=entry.misfit(self.source, self.decoder),
        )

    def templates(self) -> list[TemplateInfo]:
        return [self.describe(entry) for entry in self.store.entries.values()]

    def stats(self) -> Stats:
        template, target = self.jammer().template, self.entry.target if self.entry else None
        classes = self.decoder.classes if self.decoder else ()
        return Stats(
            template=template,
            target=target,
            samples_lost=self._lost,
            simulated=any(part.simulated for part in (self.source, self.decoder) if part),
            **self._tally.measures(classes, target, on=template is not None),
        )
