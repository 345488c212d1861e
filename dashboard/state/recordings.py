"""The recordings on offer for replay."""

import shutil
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from pydantic import BaseModel, Field

from ...core import InputError, Recording
from ...core.eeg.recording import unpack_recording
from ...core.live.messages import DecoderInfo, ReplaySource
from ...core.scratch import scratch_folder
from ...core.storage import file_hash, read_file, slug
from ...core.workers import Worker
from ...streamer import Source
from ..errors import hiding_folders
from .files import SUFFIX, base_name
from .names import NamedFile, NamedFiles
from .recording_files import check_fit, no_samples, pack_source, pack_upload, read_outline

OWN = "own"  # the id of what the streamer was started with


class RecordingInfo(BaseModel):
    id: str
    name: str = Field(description="For people. No other recording has it.")
    uploaded: bool = Field(description="Whether deleting it deletes a file.")
    loading: bool = Field(default=False, description="It was chosen last, and is not playing yet.")
    misfit: str | None = Field(
        default=None,
        description="Why the running decoder cannot take it. Of a recording that was given at the "
        "start, this is known once it has been chosen.",
    )


class StoredRecording(RecordingInfo, NamedFile):
    source: str = Field(default="", exclude=True)  # of a given one, as on the command line


class RecordingFiles(NamedFiles[StoredRecording]):
    """The uploads, and the ``given`` sources, which are read when they are chosen."""

    def __init__(self, home: Path, given: Sequence[str] = ()) -> None:
        super().__init__("recording", home)
        self.loading: str | None = None  # an id
        self._turn = threading.Lock()  # One is read at a time.
        self._adding = threading.Lock()
        self._ids: dict[str, str] = {}  # by hash, of those that have been read
        self._outlines: dict[str, Recording] = {}  # by id: all but the samples
        self._misfits: dict[tuple[str, str], str | None] = {}  # by id and the decoder's hash
        self._removed: dict[str, str] = {}  # ids by name: this run's history still shows them
        self.put_named(StoredRecording(id=OWN, name="As at the start", uploaded=False))
        for number, source in enumerate(given, 1):
            name = PurePath(Source.parse(source).path).name
            key = slug(PurePath(name).stem)
            if key in self.entries:
                key += f"-{number}"
            self.put_named(StoredRecording(id=key, name=name, uploaded=False, source=source))
        for path in sorted(self.folder.glob(f"*{SUFFIX}")):
            name = path.stem
            with suppress(Exception):  # A damaged one says so when it is chosen.
                self._outlines[path.stem] = read_outline(path)
                name = self._outlines[path.stem].name
            self.put_named(StoredRecording(id=path.stem, name=name, uploaded=True, kept=path))

    def on_source(self, source: ReplaySource) -> None:
        """Name what the streamer was started with."""
        name = _joined(source.own_recordings or source.recordings)
        if source.own_start_s:
            name += f", from {source.own_start_s:.0f} s"
        if self.is_taken(name, OWN):
            name += ", as at the start"
        self.put_named(StoredRecording(id=OWN, name=name, uploaded=False))

    def remove(self, key: str) -> None:
        self._removed[self.get(key).name] = key
        super().remove(key)

    def is_taken(self, name: str, key: str) -> bool:
        return super().is_taken(name, key) or self._removed.get(name, key) != key

    def identify(self, sha256: str | None) -> str:
        """The id of the recording that the streamer names by this hash."""
        if sha256 is None:
            return OWN
        kept = (key for key in self.entries if key.endswith(f"-{sha256[:8]}"))
        return self._ids.get(sha256) or next(kept, sha256)

    def name_of(self, source: ReplaySource) -> str:
        """The name of what is streaming, as the menu has it."""
        entry = self.entries.get(self.identify(source.sha256))
        return entry.name if entry else _joined(source.recordings)

    def describe(self, entry: StoredRecording, decoder: DecoderInfo | None) -> RecordingInfo:
        misfit = self.misfit(entry.id, decoder) if decoder else None
        facts = {"loading": entry.id == self.loading, "misfit": misfit}
        return RecordingInfo.model_validate(dict(entry) | facts)

    def listed(self, decoder: DecoderInfo | None) -> list[RecordingInfo]:
        return [self.describe(entry, decoder) for entry in self.entries.values()]

    def misfit(self, key: str, decoder: DecoderInfo) -> str | None:
        """Why the decoder cannot take a recording, as far as that has been read."""
        pair = key, decoder.sha256
        if pair not in self._misfits and (outline := self._outlines.get(key)):
            self._misfits[pair] = None
            try:
                check_fit(outline, decoder)
            except InputError as error:
                self._misfits[pair] = str(error)
        return self._misfits.get(pair)

    def read(self, key: str) -> bytes:
        """A recording as one of our own files. It may take seconds."""
        entry = self.get(key)
        if entry.kept:
            with hiding_folders(entry.kept):
                content = read_file(entry.kept, "recording")
        else:
            name = PurePath(Source.parse(entry.source).path).name
            content = self._in_worker(pack_source, entry.source, name)
        self._outline(key, unpack_recording(content, source=entry.name))
        self._ids[file_hash(content)] = key
        return content

    def add(self, filename: str, file: BinaryIO, **options: str | None) -> StoredRecording:
        """Read an upload, alone in a folder and under a name of ours, and keep its EEG."""
        name = base_name(filename)[-200:]
        with scratch_folder() as folder:
            with (path := folder / "upload_raw").open("wb") as copy:
                shutil.copyfileobj(file, copy)
            content = self._in_worker(pack_upload, path, name, **options)
        recording, kept = unpack_recording(content), self.upload_path(PurePath(name).stem, content)
        with self._adding:
            if same := self._uploaded_as(recording):
                return same
            self._outline(kept.stem, recording)
            entry = StoredRecording(id=kept.stem, name=name, uploaded=True, kept=kept)
            return self.keep(entry, content)

    def _uploaded_as(self, recording: Recording) -> StoredRecording | None:
        """The upload with the same content, under whatever name."""
        for entry in self.entries.values():
            outline = self._outlines.get(entry.id)
            if entry.kept and outline and _facts(outline) == _facts(recording):
                with suppress(InputError):
                    if unpack_recording(self.read(entry.id)).digest == recording.digest:
                        return entry
        return None

    def _outline(self, key: str, recording: Recording) -> None:
        self._outlines[key] = replace(recording, data=no_samples(recording.data.shape))
        self._misfits = {pair: why for pair, why in self._misfits.copy().items() if pair[0] != key}

    def _in_worker(self, function: Callable[..., bytes], *arguments: Any, **options: Any) -> bytes:
        with self._turn, closing(Worker(low_priority=True)) as worker:
            return worker.call(function, *arguments, **options)


def _joined(paths: Sequence[str]) -> str:
    return ", ".join(PurePath(path).name for path in paths)


def _facts(recording: Recording) -> tuple[object, ...]:
    """What two copies share, and is known without their samples."""
    return recording.data.shape, recording.events, recording.simulated, recording.perturbed
