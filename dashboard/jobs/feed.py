"""Jobs on another program's stream record their EEG first. It stays in the worker's memory."""

import secrets
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from ... import audit
from ...core import Event, InputError, Progress, Recording, listing
from ...core.live.address import BenchAddress
from ...decoder import pipeline

if TYPE_CHECKING:
    from ...decoder import Decoder

FRESH_S = 600.0  # for so long, further templates are crafted on the same stretch
UNCUED = "The stream had no cue, so the decoder's own decisions stood in for the true classes."


class _Stretch(NamedTuple):
    recording: Recording
    uid: str  # of the stream, which a restart changes
    ended: float  # seconds of `time.monotonic`
    from_cue: bool


_crafted_on: dict["Feed", _Stretch] = {}


@dataclass(frozen=True)
class Feed:
    """The clean stream of a bench on this machine, and the ``seconds`` of it that a job records.

    ``run`` tells it from the stream of any other time that a dashboard was started.
    """

    bench: BenchAddress
    seconds: float
    run: str = field(default_factory=secrets.token_hex)

    def crafting(
        self, victim: "Decoder", progress: Progress, *, needs_cues: bool = False
    ) -> Recording:
        """A recent stretch, or else the next. An evoked response can be attacked only at cues."""
        needs_cues = needs_cues or victim.spec.paradigm.evoked
        stretch = self._record(progress, needs_cues=needs_cues, recent=_crafted_on.pop(self, None))
        victim.accept(stretch.recording)
        if needs_cues or pipeline.whole_trials(victim.spec, stretch.recording):
            if _too_few(victim, stretch.recording) and not stretch.from_cue:
                stretch = self._record(progress, needs_cues=True)  # The experiment began late.
            recording = self._with_enough_trials(victim, stretch.recording)
        else:
            recording = self._cued_by(victim, stretch.recording)
        _crafted_on[self] = stretch  # Only now, so that one that is unfit is not used again.
        return recording

    def held_out(self, victim: "Decoder", progress: Progress) -> Recording:
        """The next stretch, from its first cue on. It is never used again."""
        return self._with_enough_trials(victim, self._record(progress, needs_cues=True).recording)

    def _record(
        self, progress: Progress, *, needs_cues: bool, recent: _Stretch | None = None
    ) -> _Stretch:
        from ...core.live.lsl import StreamLost  # Other jobs need not load liblsl.
        from ...streamer.service import await_feed, capture

        while True:
            inlet = await_feed(self.bench, progress)
            if recent and recent.uid == inlet.uid and time.monotonic() < recent.ended + FRESH_S:
                return recent
            if needs_cues and not inlet.layout.triggers:
                raise InputError(
                    f"This job needs cues, and the stream {inlet.layout.feed} carries none. Start "
                    "again, and name its stream of markers with --markers."
                )
            with suppress(StreamLost):  # After a restart it begins again.
                recording = capture(inlet, self.seconds, progress, from_cue=needs_cues)
                return _Stretch(recording, inlet.uid, time.monotonic(), needs_cues)

    def _with_enough_trials(self, victim: "Decoder", recording: Recording) -> Recording:
        victim.accept(recording)
        if few := _too_few(victim, recording):
            found = listing(f"{count} of {name}" for name, count in few.items())
            raise InputError(
                f"{self.seconds:g} s of {recording.name} hold too few whole trials: {found}, where "
                f"each class needs {audit.MIN_TRAINING_TRIALS}. Its cues were "
                f"{listing(recording.event_counts())}. Try again while the experiment runs, or "
                "start with a longer --record."
            )
        return recording

    def _cued_by(self, victim: "Decoder", recording: Recording) -> Recording:
        """With trials end to end, each of the class that the decoder takes it for."""
        spec = victim.spec
        labels = {name: label for label, name in spec.event_map.items()}
        cues = range(recording.start, recording.stop, spec.preprocessing.span)
        unknown = replace(
            recording, events=tuple(Event(cue, labels[spec.classes[0]]) for cue in cues)
        )
        # With no task the decoder may well choose one class throughout, so only the sum counts.
        count, needed = _trials(victim, unknown).total(), audit.MIN_TRAINING_TRIALS * len(labels)
        if count < needed:
            raise InputError(
                f"{self.seconds:g} s of {recording.name} hold {count} whole window(s), and "
                f"crafting needs {needed}. Start with a longer --record."
            )
        trials = audit.evaluate(victim, unknown).trials
        events = tuple(Event(trial.sample, labels[trial.clean]) for trial in trials)
        return replace(recording, events=events, notes=(UNCUED,))


def _trials(victim: "Decoder", recording: Recording) -> Counter[str]:
    """How many of each class are whole, and have a good signal."""
    judge = pipeline.Judge.of(victim.spec, recording)
    trials = pipeline.whole_trials(victim.spec, recording)
    return Counter(name for cue, name in trials if not judge.trial_cause(cue))


def _too_few(victim: "Decoder", recording: Recording) -> dict[str, int]:
    """The classes that have fewer trials than an audit asks for, with their numbers."""
    counts, least = _trials(victim, recording), audit.MIN_TRAINING_TRIALS
    return {name: counts[name] for name in victim.spec.classes if counts[name] < least}
