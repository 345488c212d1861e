"""The names that people see for templates and recordings. Programs use the ids."""

import threading
from pathlib import Path
from typing import TypeVar

from ...core.storage import free_name
from ...core.text import is_visible, shown
from ..errors import Refusal
from .files import Files, StoredFile

MAX_NAME = 100  # characters


class NamedFile(StoredFile):
    name: str


Entry = TypeVar("Entry", bound=NamedFile)


def one_line(text: str) -> str:
    """With one space for each run of spaces and of characters that cannot be shown.

    It is empty if nothing of it can be seen.
    """
    return " ".join(shown(text).split()) if any(map(is_visible, text)) else ""


class NamedFiles(Files[Entry]):
    """No two have the same name. Each name is kept in a text file, since homes can be shared."""

    def __init__(self, kind: str, home: Path) -> None:
        super().__init__(kind, home)
        self._naming = threading.RLock()

    def put_named(self, entry: Entry) -> Entry:
        """List it under the name that was kept for it, or else its own. A taken one is numbered."""
        try:
            name = self._name_file(entry).read_text("utf-8", "replace")
        except OSError:
            name = entry.name
        with self._naming:
            return self._put_as(entry, self._free_name(name, entry.id))

    def keep(self, entry: Entry, content: bytes) -> Entry:
        """Store an upload, and list it."""
        assert entry.kept
        with self._naming:
            name = self._free_name(entry.name, entry.id)
            self.write(self._name_file(entry), name.encode())
            self.write(entry.kept, content)
            return self._put_as(entry, name)

    def rename(self, key: str, name: str) -> Entry:
        with self._naming:
            entry = self.get(key)
            if self.is_taken(name, key):
                raise Refusal(f"Another {self.kind} is called {name!r}. Choose another name.", 409)
            self.write(self._name_file(entry), name.encode())
            return self._put_as(entry, name)

    def remove(self, key: str) -> None:
        with self._naming:
            entry = self.get(key)
            super().remove(key)
            if entry.kept:
                self._name_file(entry).unlink(missing_ok=True)

    def is_taken(self, name: str, key: str) -> bool:
        """Whether it is the name of a file other than ``key``."""
        return any(each.name == name and each.id != key for each in self.entries.values())

    def _free_name(self, wanted: str, key: str) -> str:
        return free_name(one_line(wanted) or key, lambda name: self.is_taken(name, key), "{} ({})")

    def _put_as(self, entry: Entry, name: str) -> Entry:
        return self.put(entry.model_copy(update={"name": name}))

    def _name_file(self, entry: Entry) -> Path:
        """That of a given file goes by its content too, since another may come under its id."""
        stem = entry.id if entry.kept else f"{entry.id}.{entry.sha256[:16]}"
        return self.folder / f"{stem}.txt"
