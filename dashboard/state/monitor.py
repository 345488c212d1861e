"""The dashboard's picture of the bench, kept up from the services' messages.

Everything here runs on one event loop, and knows neither HTTP nor MQTT.
"""

import time
from collections import Counter, deque
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from ...core.eeg.quality import Cause
from ...core.live.messages import (
    NO_SWAP,
    BadWindows,
    Decision,
    Decisions,
    DecoderInfo,
    Detection,
    ReplaySource,
    Status,
    SwapConfirmed,
    Wanted,
)
from ..bounded import remember
from ..history.recorder import Recorder
from ..records import (
    Change,
    Character,
    DetectorState,
    Health,
    JammerState,
    Stats,
    What,
)
from ..spelling.transcript import Transcript
from ..stats import DecisionCounts, HealthTracker, RateCurve
from .alarms import Alarms
from .in_force import InForce
from .store import Store
from .templates import StoredTemplate

_REMEMBERED_SWAPS = 64
_REMEMBERED_DECISIONS = 8192  # to know a message that is delivered twice
_REMEMBERED_KEYS = 1024  # of the attacker's, while the decoder is behind the jammer
_SHOWN_TRIALS = 12


def _replayed(source: ReplaySource) -> tuple[object, ...]:
    return source.recordings, source.sha256, source.digests


class Monitor(InForce):
    """A *session* is the time of one decoder on one recording.

    Counts start again with each session, and with each of the jammer's swaps. The ``recorder`` gets
    the same facts as the counts do.
    """

    def __init__(
        self,
        store: Store,
        clock: Callable[[], float] = time.monotonic,
        recorder: Recorder | None = None,
    ) -> None:
        super().__init__(store)
        self.recorder = recorder
        self.changes: deque[Change] = deque(maxlen=_REMEMBERED_SWAPS)  # oldest first
        self.curve = RateCurve()
        self.window: Decision | None = None  # the latest
        self.trials: deque[Decision] = deque(maxlen=_SHOWN_TRIALS)
        self.services = HealthTracker(clock)
        self.left_out = Counter[tuple[str, Cause]]()  # in this run, by kind and cause
        self._transcript: Transcript | None = None  # if the decoder is a speller
        self._wanted: dict[tuple[int, int], Wanted] = {}  # by segment and start
        self._swap_id = NO_SWAP
        self._session = 0
        # Where each began. A decision that comes late, on an earlier sample, counts for no session.
        self._since = {"recording": 0, "decoder": 0}
        self._asked: dict[int, StoredTemplate | None] = {}
        self._counts = DecisionCounts()
        self._early: dict[int, DecisionCounts] = {}  # for swaps that are not yet confirmed
        self._seen: dict[tuple[Any, ...], None] = {}
        self._alarms = Alarms()

    def on_status(self, status: Status) -> None:
        lost = self.services.lost
        self.services.on_status(status)
        if self._transcript and self.services.lost > lost:
            self._transcript.on_loss()

    def on_source(self, source: ReplaySource) -> None:
        self.store.recordings.on_source(source)
        old, self.source = self.source, source
        changed = old and _replayed(old) != _replayed(source)
        if changed or not old:
            self._since["recording"] = source.first_index
        if changed:
            self._begin_session()
            self._note("recording", source.first_index)
        elif not self.changes:
            self._note("start", source.first_index)
        elif old and old.overlaps != source.overlaps:
            self._note(self.changes[-1].what, None)

    def on_decoder(self, decoder: DecoderInfo) -> None:
        old, self.decoder = self.decoder, decoder
        self.store.decoders.running = decoder.sha256
        if not old or old.sha256 != decoder.sha256:
            self._since["decoder"] = decoder.from_sample
        if old and old.sha256 != decoder.sha256:
            self._begin_session()
            self._note("decoder", decoder.from_sample)
            if (old.classes, old.sfreq) != (decoder.classes, decoder.sfreq):
                self.curve = RateCurve()
        elif not self.changes:
            self._note("start", self.source.first_index if self.source else 0)

    def expect(self, swap_id: int, entry: StoredTemplate | None) -> None:
        """Note which template a swap was asked for: two ids can name the same bytes."""
        remember(self._asked, swap_id, entry, _REMEMBERED_SWAPS)

    def on_confirmed(self, confirmed: SwapConfirmed) -> None:
        swap = confirmed.swap
        self.template = self._asked.get(swap.id) or self.store.templates.find(swap.sha256)
        # A template that another program asked for is known by its hash alone.
        name = self.template.id if self.template else swap.sha256
        self.jammer = JammerState(
            template=name, gain=swap.gain, spell=swap.spell, from_sample=confirmed.from_sample
        )
        if confirmed.stream_id == self._swap_id:  # What is added stays, and so do the counts.
            return
        if confirmed.stream_id == NO_SWAP:  # The jammer gave up. This id alone comes twice.
            self._begin_session()
        self._swap_id = confirmed.stream_id
        self._counts = self._early.pop(self._swap_id, DecisionCounts())
        self._alarms.on_swap()
        self.curve.begin_part()
        self._extend_curve()
        self._note("template", confirmed.from_sample)

    def _begin_session(self) -> None:
        self._session += 1
        self._counts = DecisionCounts()
        self._early.clear()
        self.window = self._transcript = None
        self.trials.clear()
        self._alarms.on_session()
        self.curve.begin_part()

    def _note(self, what: What, from_sample: int | None) -> None:
        """Add a change, or with no ``from_sample`` bring the last one up to date."""
        if (setup := self.setup()) is None:
            return
        if from_sample is None:
            change = self.changes.pop().model_copy(update=dict(setup))
        else:
            self.services.lost = 0
            what = what if self.changes else "start"
            change = Change(what=what, at=datetime.now(UTC), from_sample=from_sample, **dict(setup))
        self.changes.append(change)
        if self.recorder:
            self.recorder.swap(self._swap_id, self._session, change)

    def on_decisions(self, message: Decisions) -> None:
        self.services.on_decisions(message)
        for decision in message.decisions:
            key = (decision.kind, decision.index, decision.cue, decision.label)
            if decision.late or not self._is_new(key):
                continue
            outdated = decision.index < max(self._since.values())
            if not outdated:
                first = self._first_copy(decision.recording)
                decision = decision.model_copy(update={"recording": first})
            if self.recorder:
                self.recorder.decision(decision, None if outdated else self._session)
            if not outdated:
                self._count(decision)

    def on_bad_windows(self, message: BadWindows) -> None:
        for bad in message.windows:
            if not self._is_new((bad.kind, bad.index, bad.cue, bad.cause)):
                continue
            self.left_out[bad.kind, bad.cause] += 1
            if bad.index >= max(self._since.values()):
                bad = bad.model_copy(update={"recording": self._first_copy(bad.recording)})
                self._counts_of(bad.swap).leave_out(bad)
                if self.recorder:
                    self.recorder.bad_window(bad, self._session)

    def _is_new(self, key: tuple[Any, ...]) -> bool:
        is_new = key not in self._seen
        remember(self._seen, key, None, _REMEMBERED_DECISIONS)
        return is_new

    def _first_copy(self, recording: int) -> int:
        """A playlist may hold the same content twice, and its trials count once."""
        digests = self.source.digests if self.source else ()
        return digests.index(digests[recording]) if recording < len(digests) else recording

    def _counts_of(self, swap_id: int) -> DecisionCounts:
        if swap_id == self._swap_id:
            return self._counts
        if swap_id not in self._early:
            remember(self._early, swap_id, DecisionCounts(), _REMEMBERED_SWAPS)
        return self._early[swap_id]

    def _count(self, decision: Decision) -> None:
        if decision.swap is not None:
            self._counts_of(decision.swap).add(decision)
        if decision.kind == "trial":
            self.trials.append(decision)
            self._spell(decision)
        else:
            self.window = decision
        if self.decoder:
            self.curve.now_s = max(self.curve.now_s, decision.index / self.decoder.sfreq)
            self._extend_curve()

    def _extend_curve(self) -> None:
        if decoder := self.decoder:
            self.curve.add(*self._counts.rates(decoder.classes, None, evoked=decoder.evoked))

    def _spell(self, decision: Decision) -> None:
        if decision.flash and self.decoder and self.decoder.speller:
            self._transcript = self._transcript or Transcript(self.decoder, self._wanted)
            self._count_characters(self._transcript.add(decision, decision.flash))

    def on_wanted(self, wanted: Wanted) -> None:
        """It may come before its character's decisions, or after them."""
        remember(self._wanted, (wanted.segment, wanted.start), wanted, _REMEMBERED_KEYS)
        if self._transcript:
            self._count_characters(self._transcript.fill_in_wanted())

    def _count_characters(self, characters: list[Character]) -> None:
        for character in characters:
            if character.swap is not None:
                self._counts_of(character.swap).characters.add(character)
            if self.recorder:
                self.recorder.character(character, self._session)

    def spelling(self) -> dict[str, Any] | None:
        """For the page: what a speller is writing. None before its first flash."""
        return self._transcript.view(self._swap_id) if self._transcript else None

    def on_detection(self, detection: Detection) -> None:
        if self._alarms.is_old(detection):
            return
        n_recordings = len(self.source.recordings) if self.source else 1
        is_new = self._alarms.add(detection, self._first_copy(detection.segment % n_recordings))
        if detection.alarm and self.decoder:
            self.curve.alarms.append(detection.index / self.decoder.sfreq)
        if is_new and self.recorder:
            self.recorder.alarm(detection)

    def counts(self, decision: Decision) -> bool:
        """Whether a decision of this session counts for the swap in force."""
        return decision.swap == self._swap_id

    def health(self) -> Health:
        return self.services.health(described=bool(self.source and self.decoder))

    def detector(self) -> DetectorState:
        health = self.health()
        if health.services["decoder"] != "running" or not self.decoder:
            return DetectorState(state="offline", alarms=self._alarms.count, reading=None)
        if health.bad_signal:
            return DetectorState(state="listening", alarms=self._alarms.count, reading=None)
        return self._alarms.state(self.window, self.decoder.sfreq)

    def on_renamed(self, entry: StoredTemplate) -> None:
        """This run's earlier swaps to a template get its new name."""
        for change in self.changes:
            if change.template == entry.id:
                change.template_name = entry.name
        if self.recorder:
            self.recorder.rename(entry.id, entry.name)

    def stats(self) -> Stats:
        setup = self.setup()
        return Stats(
            template=self.jammer.template,
            target=self.template.target if self.template else None,
            decoder=self.running().decoder,
            samples_lost=self.services.lost,
            simulated=any(part.simulated for part in (self.source, self.decoder) if part),
            made_from_replay=setup.made_from_replay if setup else (),
            **dict(self._counts.measures(setup)),
        )
