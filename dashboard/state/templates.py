"""The templates on offer."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from ...core import Inject, InputError, Speller, Template, Timing, listing, option
from ...core.eeg.names import match_channels, match_rate
from ...core.eeg.provenance import Provenance
from ...core.eeg.template import check_aim, with_text
from ...core.live.messages import DecoderInfo, ReplaySource
from ...core.storage import file_hash, read_file, slug
from ..errors import NotFound
from .files import SUFFIX, Files, StoredFile, base_name

log = logging.getLogger(__name__)


class TemplateInfo(BaseModel):
    id: str
    method: str
    target: str | None = Field(description="Null if it is untargeted, spells, or is noise.")
    timing: Timing
    inject: Inject
    uploaded: bool = Field(description="Whether deleting it deletes a file.")
    xi: float = Field(description="The budget, as a share of each channel's spread.")
    max_uv: float = Field(description="The most that is added to any channel, in microvolts.")
    misfit: str | None = Field(description="Why it cannot be added to the running stream.")


class StoredTemplate(TemplateInfo, StoredFile):
    """A stored template, less its pattern, which stays on disk."""

    path: Path
    ch_names: tuple[str, ...]
    sfreq: float  # Hz
    cue_labels: tuple[str, ...]
    crafted_on: tuple[Provenance, ...]
    speller: Speller | None
    text: str

    @classmethod
    def of(cls, content: bytes, path: Path, *, uploaded: bool, source: str) -> Self:
        template = Template.from_bytes(content, source=source)
        key = path.stem if uploaded else slug(path.stem, "template")
        facts = {name: getattr(template, name, None) for name in cls.model_fields}
        facts |= {"id": key, "path": path, "sha256": file_hash(content), "uploaded": uploaded}
        return cls.model_construct(None, **facts | {"kept": path if uploaded else None})

    def describe(self, source: ReplaySource | None, decoder: DecoderInfo | None) -> TemplateInfo:
        return TemplateInfo.model_validate(dict(self) | {"misfit": self._misfit(source, decoder)})

    def _misfit(self, source: ReplaySource | None, decoder: DecoderInfo | None) -> str | None:
        """Why the template cannot be used on this bench, as far as the bench is known."""
        if self.inject != "stream":
            way_out = option("inject", "stream")
            return f"This template is for preprocessed epochs. Craft one with {way_out}."
        try:
            if source:
                sides = {"needed_by": "the template", "source": "the stream"}
                match_channels(self.ch_names, source.ch_names, **sides)
                match_rate(self.sfreq, source.sfreq, **sides)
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


class TemplateFiles(Files[StoredTemplate]):
    """The uploads, and the ``given`` templates, which are read and never changed."""

    def __init__(self, home: Path, given: Sequence[Path]) -> None:
        super().__init__("template", home)
        for path in given:
            self._load(path, uploaded=False)
        for path in sorted(self.folder.glob(f"*{SUFFIX}")):
            try:
                self._load(path, uploaded=True)
            except InputError as error:
                log.warning("Left out a stored template. %s", error)

    def _load(self, path: Path, *, uploaded: bool) -> None:
        content = read_file(path, "template")
        entry = StoredTemplate.of(content, path, uploaded=uploaded, source=str(path))
        if other := self.entries.get(entry.id):
            raise InputError(f"{other.path} and {path} would both be {entry.id!r}. Rename one.")
        self.put(entry)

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

    def add(self, filename: str, content: bytes) -> StoredTemplate:
        path = self.upload_path(base_name(filename).removesuffix(SUFFIX), content)
        entry = StoredTemplate.of(content, path, uploaded=True, source="The upload")
        self.write(path, content)
        return self.put(entry)
