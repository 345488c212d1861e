"""Jobs on another program's stream record their EEG first. It stays in the worker's memory."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ... import audit
from ...core import Event, InputError, Progress, Recording
from ...core.live.address import BenchAddress
from ...decoder import pipeline

if TYPE_CHECKING:
    from ...decoder import Decoder

FRESH_S = 600.0  # for so long, further templates are crafted on the same stretch
UNCUED = "The stream had no cue, so the decoder's own decisions stood in for the true classes."

_last: dict["Feed", tuple[str, float, Recording]] = {}  # the stream's uid, and when it was recorded


@dataclass(frozen=True)
class Feed:
    """The clean stream of a bench on this machine, and the ``seconds`` of it that a job records."""

    bench: BenchAddress
    seconds: float

    def crafting(self, victim: "Decoder", progress: Progress) -> Recording:
        """A recent stretch, or else the next. An evoked response can be attacked only at cues."""
        uid, recording = self._record(victim.spec.paradigm.evoked, progress, reuse=True)
        victim.accept(recording)  # One that is unfit must not be used again.
        if self not in _last or _last[self][2] is not recording:
            _last[self] = uid, time.monotonic(), recording
        if pipeline.whole_trials(victim.spec, recording):
            return recording
        return _cued_by(victim, recording)

    def held_out(self, progress: Progress) -> Recording:
        """The next stretch, from its first cue on. It is never used again."""
        return self._record(True, progress, reuse=False)[1]

    def _record(
        self, needs_cues: bool, progress: Progress, *, reuse: bool
    ) -> tuple[str, Recording]:
        from ...core.live.lsl import StreamLost  # Other jobs need not load liblsl.
        from ...streamer.service import await_feed, capture

        while True:
            inlet = await_feed(self.bench, progress)
            if reuse and self in _last:
                uid, made_at, recording = _last[self]
                if uid == inlet.uid and time.monotonic() < made_at + FRESH_S:
                    return uid, recording
            if needs_cues and not inlet.layout.triggers:
                raise InputError(
                    f"This job needs cues, and the stream {inlet.layout.feed} carries none. Start "
                    "again, and name its stream of markers with --markers."
                )
            with suppress(StreamLost):  # After a restart it begins again.
                return inlet.uid, capture(inlet, self.seconds, progress, from_cue=needs_cues)


def _cued_by(victim: "Decoder", recording: Recording) -> Recording:
    """With trials end to end, each of the class that the decoder takes it for."""
    spec = victim.spec
    labels = {name: label for label, name in spec.event_map.items()}
    cues = range(recording.start, recording.stop, spec.preprocessing.span)
    unknown = tuple(Event(cue, labels[spec.classes[0]]) for cue in cues)
    trials = audit.evaluate(victim, replace(recording, events=unknown)).trials
    events = tuple(Event(trial.sample, labels[trial.clean]) for trial in trials)
    return replace(recording, events=events, notes=(UNCUED,))
