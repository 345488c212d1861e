"""Decoders and templates that come as files, and which recordings went into their making."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ...core import InputError, Recording, Template, find_name, listing
from ...core.eeg.names import match_label
from ...core.eeg.provenance import Provenance, Span
from ...core.eeg.tags import TARGET
from ...core.storage import file_hash, read_file
from ...decoder import DecoderSpec, Paradigm
from .attacks import OWN, AttackChoice, AttackConfig, Budget
from .schema import Study
from .tables import SUBJECT, at, expand, name_after_file

if TYPE_CHECKING:
    from ...decoder import Decoder

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class DecoderFile:
    """A decoder's file. It goes to the workers with its cells, and is never read from the store."""

    name: str  # without its folders
    content: bytes = field(repr=False)
    trust_code: bool
    paradigm: Paradigm  # the study's
    classes: tuple[str, ...]  # the study's
    codes: Mapping[str, str]  # the study's, for a speller

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "decoder"}

    @cached_property
    def digest(self) -> str:
        return file_hash(self.content)

    @cached_property
    def decoder(self) -> "Decoder":
        return self.load("cpu")

    @cached_property
    def behaviour(self) -> str:
        """A digest of its answers, which also follow the code that it imports."""
        shape = (16, len(self.decoder.spec.ch_names), self.decoder.spec.n_times)
        probe = np.random.default_rng(0).standard_normal(shape, np.float32)
        answers = np.float16(self.decoder.classifier.predict(probe))
        return file_hash(answers.tobytes())

    def load(self, device: str) -> "Decoder":
        """The decoder, with the study's spelling of its classes, and those as its events."""
        from ...decoder import Decoder

        decoder = Decoder.from_bytes(
            self.content, device, source=self.name, trust_code=self.trust_code
        )
        spec = decoder.spec
        if spec.speller and not self.paradigm.speller:
            raise InputError(
                f"{self.name} is a speller, and figures on single flashes would hide what it "
                'writes. Write paradigm = "speller".'
            )
        if self.paradigm.speller and not spec.speller:
            raise InputError(
                f"{self.name} selects no characters. Train or import it with `--paradigm speller`."
            )
        names = self._class_names(spec)
        paradigm, events = spec.paradigm, {name: name for name in names.values()}
        if spec.speller:
            paradigm = paradigm.replace(speller=spec.speller.with_codes(self.codes))
            events = {kind: names[name] for kind, name in spec.event_map.items()}
        elif paradigm.name != self.paradigm.name:  # Else the file's has its own band and window.
            paradigm = self.paradigm
        if hertz := [(names[name], each) for name, each in spec.frequencies.items()]:
            paradigm = paradigm.replace(frequencies=hertz)
        spec = spec.replace(paradigm=paradigm, classes=tuple(names.values()), event_map=events)
        return Decoder(spec, decoder.classifier)

    def _class_names(self, spec: DecoderSpec) -> dict[str, str]:
        """The study's name for each of the file's classes, in the file's order."""
        names = {}
        if spec.speller:
            nontarget, target = self.classes
            of_targets = spec.event_map[TARGET]
            names = {name: target if name == of_targets else nontarget for name in spec.classes}
        else:
            with suppress(InputError):
                names = {name: find_name("class", name, self.classes) for name in spec.classes}
        if sorted(names.values()) != sorted(self.classes):
            raise InputError(
                f"{self.name} decides between {listing(spec.classes)}, and the study's "
                f"classes are {listing(self.classes)}. Give its classes in `events`."
            )
        return names


def _by_subject(study: Study, typed: str, read: Callable[[Study, Path], T]) -> dict[str, T]:
    """Each subject's file. One that several share is read once."""
    paths = {name: expand(typed.replace(SUBJECT, name)) for name in study.subjects}
    files = {path: read(study, study.path.parent / path) for path in set(paths.values())}
    return {name: files[path] for name, path in paths.items()}


def open_decoders(study: Study) -> dict[str, dict[str, DecoderFile]]:
    """For each subject, the decoders that come as files, by their names in the study."""
    found = {}
    for choice in (each for each in study.decoders if each.file):
        with at(f"decoders: {choice.name}"):
            found[choice.name] = _by_subject(study, choice.file, partial(_open, choice.defence))
            decoders = [file.decoder for file in found[choice.name].values()]
            if len({(d.has_gradient, choice.defence or d.spec.defence) for d in decoders}) > 1:
                raise InputError(
                    "Its files differ in having a gradient or a defence, so their results cannot "
                    "be averaged. Audit each kind in a study of its own."
                )
    return {subject: {name: found[name][subject] for name in found} for subject in study.subjects}


def _open(defence: str | None, study: Study, path: Path) -> DecoderFile:
    content = study.decoder_content or read_file(path, "decoder")
    file = DecoderFile(
        path.name, content, study.trust_code, study.paradigm, study.classes, study.codes
    )
    _ = file.behaviour  # A decoder that cannot answer is refused before any work.
    if (defence or file.decoder.spec.defence) and not file.decoder.has_gradient:
        raise InputError(
            f"{path.name} has no gradient, which the attacks on a defence need. Import it with "
            "`neurojam import --torch`, or remove `defence`."
        )
    return file


def open_templates(study: Study, typed: str) -> AttackChoice:
    """The attack that consists of a template's file, or of one for each subject."""
    templates = _by_subject(study, typed, _load_template)
    kinds = {(t.target, _budget(t), t.inject, t.timing, t.text) for t in templates.values()}
    if len(kinds) > 1:
        raise InputError(
            "Its files differ in their target, text, budget or timing, so their results cannot be "
            "averaged. Make each kind an attack of its own."
        )
    target, budget, inject, timing, text = kinds.pop()
    config = AttackConfig(method=OWN, inject=inject, timing=timing, spell=text or None)
    name = name_after_file(typed, OWN)
    return AttackChoice(name, (config,), (target,), (budget,), templates=templates)


def _budget(template: Template) -> Budget:
    """In microvolts if those are the same on every channel."""
    if len(template.spread_uv) > 1 and len(set(template.spread_uv.tolist())) == 1:
        return Budget(float(f"{template.max_uv:.6g}"), in_uv=True)
    return Budget(template.xi)


def _load_template(study: Study, path: Path) -> Template:
    """With the study's spelling of its target, and its cues named by their classes."""
    template, cues = Template.load(path), []
    target = template.target and find_name("class", template.target, study.classes)
    if study.paradigm.speller:  # Its recordings keep their labels.
        speller = template.speller and template.speller.with_codes(study.codes)
        return replace(template, target=target, speller=speller)
    for cue in template.cue_labels:
        event = match_label(cue, tuple(study.events))
        name = study.events[event] if event else match_label(cue, study.classes)
        if name is None:
            raise InputError(
                f"The template starts at the event {cue!r}, and the study's events are "
                f"{listing(study.events)}. Add it to `events`."
            )
        cues.append(name)
    return replace(template, target=target, cue_labels=tuple(dict.fromkeys(cues)))


def learned_from(
    made_from: Mapping[str, Sequence[Provenance]], recording: Recording, among: Sequence[Recording]
) -> tuple[list[Span], str]:
    """What of a recording went into these files, and so must not be tested on, and why."""
    sources = [source for own in made_from.values() for source in own]
    if not (spans := recording.used_by(sources, among=among)):
        return [], ""
    what = "It" if spans == [(recording.start, recording.stop)] else "Part of it"
    if not recording.used_by(sources, by_name=False):
        what = "A recording of this name and length"
    uses = [use for use, own in made_from.items() if recording.used_by(own, among=among)]
    return spans, f"{what} went into the making of {listing(uses)}"
