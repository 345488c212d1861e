"""What ``demo`` hands to its services: for a decoder that it trains, and for the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ... import audit, dashboard
from ...core import InputError, Recording
from ...core.storage import slug
from ...decoder import DEFENCES, DecoderSpec
from ...streamer import Source
from .. import options
from ..output import err, progress_bar, warn

NO_DEFENCE = "none"


@dataclass(frozen=True)
class Plan:
    """A bench's decoder, its replay, and the options of ``serve`` that go with them."""

    decoder: Path
    replayed: list[str]
    serving: list[str]
    runs_code: bool = False  # The decoder service then runs that file alone.


@dataclass(frozen=True)
class Demo:
    """What was asked for.

    Attributes:
        sources: The recordings.
        feed: The name of another program's stream, which is then decoded in place of a replay.
        defence: Of the hardened twin. With None it is the usual one, if that is possible.
        home: Where what is made is kept.
        device: What it is made on.
    """

    sources: Sequence[Source]
    feed: str | None
    defence: str | None
    home: Path
    device: str

    def replayed(self, decoder: Path | None) -> list[str]:
        """The plan's replay alone. Nothing is made, and none of the decoder's code is run."""
        recordings = options.read_recordings(self.sources)
        if decoder is None:
            _, held_out = audit.hold_out(recordings)
            return self._named([held_out], recordings, held_out.sfreq)
        spec = DecoderSpec.load(decoder)
        return self._named(audit.split_for(spec, recordings).replayed, recordings, spec.sfreq)

    def train(self, wanted: "audit.TrainingOptions") -> Plan:
        recordings = self._read()
        training, held_out = (recordings, None) if self.feed else audit.hold_out(recordings)
        assets = audit.prepare_demo(
            training, held_out, wanted, self.home, self.device, progress_bar
        )
        verb = "Reusing" if assets.reused else "Kept"
        err.print(f"{verb} the decoder and templates in {assets.folder}")
        serving = _offers(assets) + self._hardening(assets)
        if self.defence not in (None, NO_DEFENCE, *assets.defences):
            warn(f"There is no hardened twin: {self._unsuited()}.")
        serving += [f"--craft-on={source}" for source in self.sources[: len(training)]]
        if held_out is None:
            return Plan(assets.decoder, [], serving)
        part = audit.Part.of(held_out, recordings, held_out.sfreq)
        return self._replaying(assets.decoder, [part], recordings, serving)

    def own(self, decoder: Path, trust_code: bool) -> Plan:
        recordings = self._read()
        assets = audit.prepare_own(
            decoder,
            recordings,
            self.home,
            stream=self.feed,
            device=self.device,
            trust_code=trust_code,
            stage=progress_bar,
        )
        serving = _offers(assets) + self._twin(decoder, assets)
        serving.append(f"--first-templates={assets.folder / 'templates'}")
        runs_code = trust_code and assets.holds_code
        if runs_code:
            serving.append("--trust-code")
        training, spare = assets.parts["training"], assets.parts["spare"]
        # A job finds the decoder's own parts of these by itself.
        files = dict.fromkeys(self.sources[part.number] for part in training)
        serving += [f"--craft-on={source}" for source in files]
        serving += [f"--spare={part.source(self.sources)}" for part in spare]
        if recordings:
            err.print(f"Crafting on {_in_words(training + spare, recordings)}.")
        err.print(f"The templates are kept in {assets.folder}")
        plan = self._replaying(decoder, assets.parts["replayed"], recordings, serving)
        return replace(plan, runs_code=runs_code)

    def _read(self) -> list[Recording]:
        recordings = options.read_recordings(self.sources)
        if any(each.simulated for each in recordings):
            err.print("The EEG is simulated. Name recordings to use real EEG.")
        return recordings

    def _named(
        self, parts: Sequence[Recording], recordings: Sequence[Recording], sfreq: float
    ) -> list[str]:
        return [audit.Part.of(each, recordings, sfreq).source(self.sources) for each in parts]

    def _replaying(
        self,
        decoder: Path,
        parts: Sequence["audit.Part"],
        recordings: Sequence[Recording],
        serving: list[str],
    ) -> Plan:
        if parts:
            what = _in_words(parts, recordings)
            err.print(f"Replaying {what}, which was neither trained nor crafted on.")
        replayed = [part.source(self.sources) for part in parts]
        return Plan(decoder, replayed, serving + [f"--test-on={each}" for each in replayed])

    def _hardening(self, assets: "audit.DemoAssets") -> list[str]:
        defence = self.defence or DEFENCES.default
        return [f"--harden={defence}"] if defence in assets.defences else []

    def _unsuited(self) -> str:
        return f"the {self.defence or DEFENCES.default} defence does not suit the decoder's model"

    def _twin(self, decoder: Path, assets: "audit.DemoAssets") -> list[str]:
        """A defence that was asked for is never passed over in silence."""
        if self.defence == NO_DEFENCE:
            return []
        why_not = assets.why_no_twin
        if not self.defence and DecoderSpec.load(decoder).defence:
            why_not = "it is hardened already"
        elif slug(decoder.stem) == dashboard.HARDENED:
            why_not = "the twin would have the same name. Rename the file"
        elif not why_not and not self._hardening(assets):
            why_not = self._unsuited()
        if not why_not:
            return self._hardening(assets)
        message = f"There is no hardened twin of {decoder.name}: {why_not}."
        if self.defence:
            raise InputError(f"{message} Leave out --defence.")
        err.print(message)
        return []


def _offers(assets: "audit.DemoAssets") -> list[str]:
    warn(*assets.warnings)
    templates = [f"--template={path}" for path in assets.templates]
    return templates + [f"--note={message}" for message in assets.warnings]


def _in_words(parts: Sequence["audit.Part"], recordings: Sequence[Recording]) -> str:
    words = []
    for part in parts:
        whole = recordings[part.number]
        start, stop = part.crop or (whole.start / whole.sfreq, whole.stop / whole.sfreq)
        words.append(f"{whole.name}, {start:.0f} to {stop:.0f} s")
    return "; ".join(words)
