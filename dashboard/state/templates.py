"""The templates on offer."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from ...core import Inject, InputError, Speller, Template, Timing, listing, option
from ...core.eeg.names import match_channels, match_rate
from ...core.eeg.provenance import Provenance
from ...core.eeg.template import check_aim, fingerprint, with_text
from ...core.live.messages import DecoderInfo, ReplaySource
from ...core.storage import file_hash, read_file, slug
from ..errors import NotFound
from .decoders import DecoderFiles
from .files import SUFFIX, base_name
from .names import MAX_NAME, NamedFile, NamedFiles

log = logging.getLogger(__name__)


class TemplateInfo(BaseModel):
    id: str
    name: str = Field(description="For people. No other template has it.")
    method: str
    target: str | None = Field(description="Null if it is untargeted, spells, or is noise.")
    timing: Timing
    inject: Inject
    uploaded: bool = Field(description="Whether deleting it deletes a file.")
    xi: float = Field(description="The budget, as a share of each channel's spread.")
    max_uv: float = Field(description="The most that is added to any channel, in microvolts.")
    misfit: str | None = Field(description="Why it cannot be added to the running stream.")
    made_for: str | None = Field(
        description="The id of the decoder that it was crafted against, if that is on offer."
    )
    for_running: bool | None = Field(
        description="Whether that is the running decoder. Null if the template does not say. One "
        "that fails on another decoder proves nothing about that decoder."
    )


class StoredTemplate(TemplateInfo, NamedFile):
    """A stored template, less its pattern, which stays on disk."""

    path: Path
    ch_names: tuple[str, ...]
    sfreq: float  # Hz
    cue_labels: tuple[str, ...]
    crafted_on: tuple[Provenance, ...]
    speller: Speller | None
    text: str
    victim: str | None  # the fingerprint of the decoder that it was crafted against

    @classmethod
    def of(cls, content: bytes, path: Path, *, uploaded: bool, source: str) -> Self:
        template, sha256 = Template.from_bytes(content, source=source), file_hash(content)
        key = path.stem if uploaded else slug(path.stem, "template")
        facts = {name: getattr(template, name, None) for name in cls.model_fields}
        facts |= {"id": key, "name": key.removesuffix(f"-{sha256[:8]}"), "sha256": sha256}
        facts |= {"path": path, "uploaded": uploaded, "kept": path if uploaded else None}
        return cls.model_construct(None, **facts | {"victim": template.origin.get("decoder")})

    def describe(
        self, source: ReplaySource | None, decoder: DecoderInfo | None, decoders: DecoderFiles
    ) -> TemplateInfo:
        offered = decoders.entries.values()
        made_for = (each.id for each in offered if fingerprint(each.sha256) == self.victim)
        facts: dict[str, object] = {"made_for": next(made_for, None)}
        if self.victim and decoder:
            facts["for_running"] = self.victim == fingerprint(decoder.sha256)
        facts["misfit"] = self.misfit_on(source, decoder)
        return TemplateInfo.model_validate(dict(self) | facts)

    def misfit_on(self, source: ReplaySource | None, decoder: DecoderInfo | None) -> str | None:
        """Why the template cannot be used on this bench, as far as the bench is known."""
        if self.inject != "stream":
            way_out = option("inject", "stream")
            return f"This template is for preprocessed epochs. Craft one with {way_out}."
        try:
            if source:
                sides = {"needed_by": "the template", "source": "the stream"}
                match_channels(self.ch_names, source.ch_names, **sides)
                or_use = "" if source.replay else "a template"
                match_rate(self.sfreq, source.sfreq, **sides, or_use=or_use)
            if decoder:
                check_aim(self.target, self.speller, decoder.classes, decoder.speller)
        except InputError as error:
            return str(error)
        locked = self.timing == "locked"
        if decoder and locked and decoder.event_map.keys().isdisjoint(self.cue_labels):
            return (
                f"The template starts at the events {listing(self.cue_labels)}, and the decoder's "
                f"cues are {listing(decoder.event_map)}. Craft one on the same task."
            )
        return None


class TemplateFiles(NamedFiles[StoredTemplate]):
    """The uploads, and the ``given`` templates, which are read and never changed."""

    def __init__(self, home: Path, given: Sequence[Path]) -> None:
        super().__init__("template", home)
        for path in given:
            self.offer(path)
        for path in sorted(self.folder.glob(f"*{SUFFIX}")):
            try:
                self._load(path, uploaded=True)
            except InputError as error:
                log.warning("Left out a stored template. %s", error)

    def offer(self, path: Path) -> StoredTemplate:
        """List a given file."""
        return self._load(path, uploaded=False)

    def _load(self, path: Path, *, uploaded: bool) -> StoredTemplate:
        content = read_file(path, "template")
        entry = StoredTemplate.of(content, path, uploaded=uploaded, source=str(path))
        if other := self.entries.get(entry.id):
            raise InputError(f"{other.path} and {path} would both be {entry.id!r}. Rename one.")
        return self.put_named(entry)

    def read(self, entry: StoredTemplate) -> bytes:
        try:
            content = read_file(entry.path, "template")
        except InputError as error:
            raise NotFound(f"The file of {entry.id!r} is gone. Upload it again.") from error
        if file_hash(content) != entry.sha256:
            raise NotFound(f"The file of {entry.id!r} was changed on disk. Upload it again.")
        return content

    def text(self, key: str | None, spell: str | None) -> str | None:
        """What a template is to spell, in its keys: ``spell``, or else any text of its own."""
        if spell is None:
            return None if key is None else self.get(key).text or None
        template = None if key is None else Template.from_bytes(self.read(self.get(key)))
        spelling = with_text(template, spell)
        assert spelling
        return spelling.text

    def add(self, filename: str, content: bytes, name: str | None = None) -> StoredTemplate:
        """One that is listed already keeps its name, unless it is given a ``name``."""
        stem = base_name(filename).removesuffix(SUFFIX)
        path = self.upload_path(stem, content)
        entry = StoredTemplate.of(content, path, uploaded=True, source="The upload")
        listed = self.entries.get(entry.id)
        entry.name = name or (listed.name if listed else stem[:MAX_NAME])
        return self.keep(entry, content)
