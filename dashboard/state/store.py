"""The files that the dashboard holds: templates, decoders and recordings. It runs no decoder."""

import logging
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, BinaryIO, Generic, Self, TypeVar

from pydantic import BaseModel, Field

from ...core import InputError, Speller, Template, listing, option, unknown
from ...core.eeg.names import match_channels, match_rate
from ...core.eeg.provenance import Provenance
from ...core.eeg.quality import check_amplitude
from ...core.eeg.recording import pack_recording
from ...core.eeg.template import check_aim, with_text
from ...core.live.messages import DecoderInfo, ReplaySource
from ...core.storage import MAX_FILE_BYTES, file_hash, read_file, slug, unpack, write_atomically
from ...core.workers import Worker
from ...streamer import Source, read_recording, upload_suffixes
from ..errors import NotFound, Refusal
from ..records import DecoderStatus, RecordingInfo, TemplateInfo

SUFFIX = ".safetensors"
OWN = "own"  # the id of what the streamer was started with

log = logging.getLogger(__name__)


class StoredFile(BaseModel):
    """What is known of any file on offer. No answer holds more of this than the id."""

    id: str
    sha256: str = Field(default="", exclude=True)  # empty while the content is not known
    kept: Path | None = Field(default=None, exclude=True)  # where it lies, if it is ours to delete


Entry = TypeVar("Entry", bound=StoredFile)


def _base_name(filename: str) -> str:
    """An upload's name without the folders of any system."""
    return re.split(r"[/\\]", filename)[-1]


class Files(Generic[Entry]):
    """Files of one ``kind`` by their ids. Those that we keep lie in a folder of ``home``."""

    def __init__(self, kind: str, home: Path) -> None:
        self.kind = kind
        self.folder = home / f"{kind}s"
        self.entries: dict[str, Entry] = {}  # Replaced as a whole, so readers need no lock.
        self._lock = threading.Lock()

    def get(self, key: str) -> Entry:
        if (entry := self.entries.get(key)) is None:
            raise NotFound(str(unknown(self.kind, key[:100], self.entries)))
        return entry

    def find(self, sha256: str | None) -> Entry | None:
        return next((entry for entry in self.entries.values() if entry.sha256 == sha256), None)

    def put(self, entry: Entry) -> Entry:
        with self._lock:
            self.entries = self.entries | {entry.id: entry}
        return entry

    def remove(self, key: str) -> None:
        """Delete a file that we keep. One given at the start is only taken off the list."""
        with self._lock:
            if kept := self.get(key).kept:
                kept.unlink(missing_ok=True)
            self.entries = {name: each for name, each in self.entries.items() if name != key}

    def upload_path(self, stem: str, content: bytes) -> Path:
        """Its name ends in part of the hash, so an upload never replaces another."""
        mark = f"-{file_hash(content)[:8]}"
        return self.folder / f"{slug(stem.removesuffix(mark), self.kind)}{mark}{SUFFIX}"

    def write(self, path: Path, content: bytes) -> None:
        try:
            write_atomically(path, content)
        except InputError as error:
            message = f"The {self.kind} could not be stored in {self.folder}. Check the disk."
            raise Refusal(message, 507) from error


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
        path = self.upload_path(_base_name(filename).removesuffix(SUFFIX), content)
        entry = StoredTemplate.of(content, path, uploaded=True, source="The upload")
        self.write(path, content)
        return self.put(entry)


class StoredDecoder(DecoderStatus, StoredFile):
    content: bytes = Field(default=b"", exclude=True, repr=False)  # empty until it is ready


class DecoderFiles(Files[StoredDecoder]):
    """The ``first`` is run at the start. ``current`` is the one that is running, if it is ours."""

    running: str | None = None  # its hash

    @property
    def first(self) -> StoredDecoder:
        return next(iter(self.entries.values()))

    @property
    def current(self) -> StoredDecoder:
        return self.find(self.running) or self.first

    @property
    def trained_folder(self) -> Path:
        """Where those are kept that are trained like the first."""
        return self.folder / self.first.sha256[:16]

    def add(self, name: str, content: bytes, kept: Path | None = None) -> None:
        # The format's version and the weights are for the decoder service to judge.
        with unpack(content, "decoder", sys.maxsize, source=f"The decoder {name!r}") as (_, facts):
            entry = StoredDecoder(id=name, model=facts.get("model"), defence=facts.get("defence"))
        entry.content, entry.sha256 = content, file_hash(content)
        entry.kept, entry.trained = kept, kept is not None
        self.put(entry)

    def announce(self, name: str, model: str | None, defence: str | None, **news: Any) -> None:
        """List a decoder that is not ready. Its model is by default that of the first."""
        news = {"progress": 0.0, "state": "failed" if news.get("error") else "preparing", **news}
        model = model or self.first.model
        self.put(StoredDecoder(id=name, model=model, defence=defence, trained=True, **news))


class StoredRecording(RecordingInfo, StoredFile):
    source: str = Field(default="", exclude=True)  # of a given one, as on the command line


class RecordingFiles(Files[StoredRecording]):
    """The uploads, and the ``given`` sources, which are read when they are chosen."""

    def __init__(self, home: Path, given: Sequence[str] = ()) -> None:
        super().__init__("recording", home)
        self._turn = threading.Lock()  # One is read at a time.
        self._ids: dict[str, str] = {}  # by hash, of those that have been read
        self.put(StoredRecording(id=OWN, name="As at the start", uploaded=False))
        for number, source in enumerate(given, 1):
            name = PurePath(Source.parse(source).path).name
            key = slug(PurePath(name).stem)
            if key in self.entries:
                key += f"-{number}"
            self.put(StoredRecording(id=key, name=name, uploaded=False, source=source))
        for path in sorted(self.folder.glob(f"*{SUFFIX}")):
            self._list(path)

    def _list(self, path: Path) -> StoredRecording:
        return self.put(StoredRecording(id=path.stem, name=path.stem, uploaded=True, kept=path))

    def identify(self, sha256: str | None) -> str:
        """The id of the recording that the streamer names by this hash."""
        if sha256 is None:
            return OWN
        kept = (key for key in self.entries if key.endswith(f"-{sha256[:8]}"))
        return self._ids.get(sha256) or next(kept, sha256)

    def read(self, key: str) -> bytes:
        """A recording as one of our own files. It may take seconds."""
        entry = self.get(key)
        if entry.kept:
            content = read_file(entry.kept, "recording")
        else:
            content = self._in_worker(_pack, entry.source, entry.name)
        self._ids[file_hash(content)] = key
        return content

    def add(self, filename: str, file: BinaryIO, **options: str | None) -> RecordingInfo:
        """Read an upload, alone in a folder and under a name of ours, and keep its EEG."""
        name = _base_name(filename)[-200:]
        with tempfile.TemporaryDirectory(prefix="neurojam-") as folder:
            with (path := Path(folder, "upload_raw")).open("wb") as copy:
                shutil.copyfileobj(file, copy)
            content = self._in_worker(_pack_upload, path, name, **options)
        kept = self.upload_path(PurePath(name).stem, content)
        self.write(kept, content)
        return self._list(kept)

    def _in_worker(self, function: Callable[..., bytes], *arguments: Any, **options: Any) -> bytes:
        with self._turn, closing(Worker(low_priority=True)) as worker:
            return worker.call(function, *arguments, **options)


def _pack(source: str, name: str, **options: Any) -> bytes:
    try:
        recording = replace(read_recording(source, **options), name=name)
    except InputError as error:
        raise InputError(str(error).replace(source, name)) from error
    check_amplitude(recording.data, recording.sfreq, name)
    if len(content := pack_recording(recording)) > MAX_FILE_BYTES:
        raise InputError(
            f"{name} holds over {MAX_FILE_BYTES >> 20} MiB of samples. Name it on the command line."
        )
    return content


def _pack_upload(path: Path, name: str, **options: Any) -> bytes:
    suffixes = upload_suffixes()
    suffix = next(filter(name.lower().endswith, suffixes), None)
    if suffix is None:
        raise InputError(
            f"An upload is a single file that ends in {listing(suffixes)}, and {name!r} does "
            "not. Convert it with `neurojam export`, or name it on the command line."
        )
    path = path.rename(path.with_suffix(suffix))
    if suffix == ".fif":
        _refuse_references(path, name)
    return _pack(str(path), name, **options)


def _refuse_references(path: Path, name: str) -> None:
    """A FIF file may name the file that continues it, anywhere on this machine."""
    import mne

    try:
        blocks = mne.io.show_fiff(path, verbose="error")
    except Exception as error:  # The parser raises many types, and all mean the same.
        raise InputError(f"{name} is damaged, or is no FIF file. Save it again.") from error
    if "FIFFB_REF" in blocks:
        raise InputError(f"{name} refers to other files. Save it as one file, and upload that.")


class Store:
    """All files on offer: ``decoders`` as bytes by id, those given by name, and the uploads."""

    def __init__(
        self,
        decoders: Mapping[str, bytes],
        home: Path,
        templates: Sequence[Path] = (),
        recordings: Sequence[str] = (),
    ) -> None:
        self.templates = TemplateFiles(home, templates)
        self.recordings = RecordingFiles(home, recordings)
        self.decoders = DecoderFiles("decoder", home)
        for name, content in decoders.items():
            self.decoders.add(name, content)
        self._lent: dict[str, bytes] = {}

    def file(self, sha256: str) -> bytes:
        """The decoder, template or lent file with this hash."""
        if lent := self._lent.get(sha256):
            return lent
        if decoder := self.decoders.find(sha256):
            return decoder.content
        if entry := self.templates.find(sha256):
            return self.templates.read(entry)
        raise NotFound("No decoder or template has this hash.")

    @contextmanager
    def lending(self, sha256: str, content: bytes) -> Iterator[None]:
        """Serve a file only for as long as a service needs it. This is for EEG."""
        self._lent[sha256] = content
        try:
            yield
        finally:
            del self._lent[sha256]
