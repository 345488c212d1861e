"""Jobs on another program's stream record their EEG first. It stays in the worker's memory."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from ... import audit
from ...core import Event, InputError, Progress, Recording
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


_crafted_on: dict["Feed", _Stretch] = {}


@dataclass(frozen=True)
class Feed:
    """The clean stream of a bench on this machine, and the ``seconds`` of it that a job records."""

    bench: BenchAddress
    seconds: float

    def crafting(self, victim: "Decoder", progress: Progress) -> Recording:
        """A recent stretch, or else the next. An evoked response can be attacked only at cues."""
        evoked = victim.spec.paradigm.evoked
        stretch = self._record(progress, needs_cues=evoked, recent=_crafted_on.pop(self, None))
        recording = stretch.recording
        victim.accept(recording)
        if not pipeline.whole_trials(victim.spec, recording):
            if evoked:
                raise pipeline.no_trials(victim.spec, recording)
            recording = _cued_by(victim, recording)
        _crafted_on[self] = stretch  # Only now, so that one that is unfit is not used again.
        return recording

    def held_out(self, progress: Progress) -> Recording:
        """The next stretch, from its first cue on. It is never used again."""
        return self._record(progress, needs_cues=True).recording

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
                return _Stretch(recording, inlet.uid, time.monotonic())


def _cued_by(victim: "Decoder", recording: Recording) -> Recording:
    """With trials end to end, each of the class that the decoder takes it for."""
    spec = victim.spec
    labels = {name: label for label, name in spec.event_map.items()}
    cues = range(recording.start, recording.stop, spec.preprocessing.span)
    unknown = tuple(Event(cue, labels[spec.classes[0]]) for cue in cues)
    trials = audit.evaluate(victim, replace(recording, events=unknown)).trials
    events = tuple(Event(trial.sample, labels[trial.clean]) for trial in trials)
    return replace(recording, events=events, notes=(UNCUED,))
