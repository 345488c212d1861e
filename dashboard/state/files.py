"""What the templates, decoders and recordings on offer have in common."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, Field

from ...core.storage import file_hash, slug, write_atomically
from ..claims import Claims
from ..disk import on_disk
from ..errors import NotFound

SUFFIX = ".safetensors"


class StoredFile(BaseModel):
    """What is known of any file on offer. No answer holds more of this than the id."""

    id: str
    sha256: str = Field(default="", exclude=True)  # empty while the content is not known
    kept: Path | None = Field(default=None, exclude=True)  # where it lies, if it is ours to delete


Entry = TypeVar("Entry", bound=StoredFile)


def base_name(filename: str) -> str:
    """An upload's name without the folders of any system."""
    return re.split(r"[/\\]", filename)[-1]


class Files(Generic[Entry]):
    """Files of one ``kind`` by their ids. Those that we keep lie in a folder of ``home``."""

    def __init__(self, kind: str, home: Path) -> None:
        self.kind = kind
        self.folder = home / f"{kind}s"
        self.entries: dict[str, Entry] = {}  # Replaced as a whole, so readers need no lock.
        self._lock = threading.Lock()
        self._claims = Claims(home)
        self._in_use: Path | None = None

    def get(self, key: str) -> Entry:
        if (entry := self.entries.get(key)) is None:
            raise NotFound.among(self.kind, key, self.entries)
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
                with self._claims.deleting(self._thing(kept), f"the {self.kind} {key!r}"):
                    kept.unlink(missing_ok=True)
            self.entries = {name: each for name, each in self.entries.items() if name != key}

    def use(self, key: str | None) -> None:
        """Keep other dashboards from deleting this one, until another is used."""
        before, self._in_use = self._in_use, self._kept(key)
        if before != self._in_use:
            if self._in_use:
                self._claims.add(self._thing(self._in_use))
            if before:
                self._claims.drop(self._thing(before))

    @contextmanager
    def offering(self, key: str | None) -> Iterator[None]:
        """Keep them from deleting it while a service is asked to use it."""
        if kept := self._kept(key):
            self._claims.add(self._thing(kept))
        try:
            yield
        finally:
            if kept and kept != self._in_use:
                self._claims.drop(self._thing(kept))

    def _kept(self, key: str | None) -> Path | None:
        entry = self.entries.get(key) if key else None
        return entry.kept if entry else None

    def _thing(self, path: Path) -> str:
        """Its name in a claim."""
        return path.relative_to(self.folder.parent).as_posix()

    def upload_path(self, stem: str, content: bytes) -> Path:
        """Its name ends in part of the hash, so an upload never replaces another."""
        mark = f"-{file_hash(content)[:8]}"
        return self.folder / f"{slug(stem.removesuffix(mark), self.kind)}{mark}{SUFFIX}"

    def write(self, path: Path, content: bytes) -> None:
        with on_disk(f"The {self.kind} could not be stored"):
            write_atomically(path, content)
