"""What the services have confirmed, under the ids and names that the dashboard has for it."""

from pathlib import PurePath

from ...core.live.messages import DecoderInfo, MadeFrom, ReplaySource
from ..records import DecoderState, JammerState, PlaybackState, Setup
from .store import Store
from .templates import StoredTemplate, TemplateInfo


class InForce:
    """The stream, the decoder and the template. ``Monitor`` keeps them up."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.source: ReplaySource | None = None
        self.decoder: DecoderInfo | None = None
        self.template: StoredTemplate | None = None
        self.jammer = JammerState(template=None, gain=1, spell=None, from_sample=None)

    def running(self) -> DecoderState:
        if not (decoder := self.decoder):
            return DecoderState(decoder=None, from_sample=None)
        ours = self.store.decoders.find(decoder.sha256)
        name = ours.id if ours else decoder.sha256
        return DecoderState(decoder=name, from_sample=decoder.from_sample)

    def playback(self) -> PlaybackState | None:
        """None while the stream is another program's, or unknown."""
        if not (source := self.source) or not source.replay:
            return None
        recording = self.store.recordings.identify(source.sha256)
        return PlaybackState(recording=recording, speed=source.speed, paused=source.paused)

    def made_from(self) -> MadeFrom:
        """What the decoder and the template in force were made from."""
        trained_on = self.decoder.trained_on if self.decoder else ()
        return MadeFrom(
            stretches=(*trained_on, *(self.template.crafted_on if self.template else ()))
        )

    def setup(self) -> Setup | None:
        """All that is in force. None until the stream and the decoder are known."""
        if not (source := self.source) or not (decoder := self.decoder):
            return None
        entry, replayed = self.template, set(source.overlaps)
        origins = {"decoder": decoder.trained_on, "template": entry.crafted_on if entry else ()}
        return Setup(
            template=self.jammer.template,
            target=entry.target if entry else None,
            gain=self.jammer.gain,
            max_uv=entry.max_uv * self.jammer.gain if entry else None,
            decoder=str(self.running().decoder),
            defence=decoder.defence,
            classes=decoder.classes,
            overlap_s=decoder.overlap_s,
            recordings=tuple(PurePath(name).name for name in source.recordings),
            sfreq=source.sfreq,
            simulated=source.simulated or decoder.simulated,
            spell=self.jammer.spell,
            speller=decoder.speller,
            template_name=self._template_name(),
            recording_name=self.store.recordings.name_of(source),
            digests=source.digests,
            decoder_sha256=decoder.sha256,
            evoked=decoder.evoked,
            trial_words=decoder.trial_words,
            made_from_replay=tuple(
                name
                for name, segments in origins.items()
                if any(segment.digest in replayed for segment in segments)
            ),
        )

    def _template_name(self) -> str | None:
        """The store has it as it is now."""
        entry = self.template and self.store.templates.entries.get(self.template.id, self.template)
        return entry.name if entry else None

    def templates(self) -> list[TemplateInfo]:
        entries = self.store.templates.entries.values()
        return [entry.describe(self.source, self.decoder, self.store.decoders) for entry in entries]
