"""The recordings on offer for replay."""

import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from pydantic import BaseModel, Field

from ...core import InputError, listing
from ...core.eeg.quality import check_amplitude
from ...core.eeg.recording import pack_recording
from ...core.storage import MAX_FILE_BYTES, file_hash, read_file, slug
from ...core.workers import Worker
from ...streamer import Source, read_recording, upload_suffixes
from .files import SUFFIX, Files, StoredFile, base_name

OWN = "own"  # the id of what the streamer was started with


class RecordingInfo(BaseModel):
    id: str
    name: str
    uploaded: bool = Field(description="Whether deleting it deletes a file.")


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
        name = base_name(filename)[-200:]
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
