"""Finished cells on disk, each under the hash of all that went into it."""

import hashlib
import platform
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from ...core.registry import code_digest, plugin_versions
from ...core.storage import write_atomically
from ..cells import Cell

_LIBRARIES = ("neurojam", "torch", "numpy", "scipy", "mne", "scikit-learn", "pyriemann")
_PACKAGES = ("core", "streamer", "jammer", "decoder", "audit", "dashboard", "cli")


@cache
def environment() -> dict[str, str]:
    """The software behind a result: versions, every installed plugin, and all of our source."""
    return {
        "python": ".".join(platform.python_version_tuple()[:2]),
        # A login node's CPU build and a worker's CUDA build are the same release.
        **{name: version(name).partition("+")[0] for name in _LIBRARIES},
        **plugin_versions(),
        "source": code_digest(f"neurojam.{name}" for name in _PACKAGES),
    }


def cell_key(cell: Cell, input_digests: Sequence[str], device: str) -> str:
    """The inputs count by their content: a decoder trained again never meets old templates."""
    parts = (type(cell).__name__, cell.settings, cell.data, input_digests, device, environment())
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class CellStore:
    """A folder with one file for each cell. A file opens with the SHA-256 of the rest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, key: str) -> Path:
        return self._folder / f"{key}.cell"

    def put(self, key: str, content: bytes) -> None:
        write_atomically(self.path(key), hashlib.sha256(content).digest() + content)

    def get(self, key: str) -> bytes | None:
        """A cell's output, or None if it is missing or damaged."""
        try:
            stored = self.path(key).read_bytes()
        except OSError:
            return None
        return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None


class MemoryStore:
    """The same for a run that leaves nothing behind, even if it is killed."""

    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}

    def put(self, key: str, content: bytes) -> None:
        self._contents[key] = content

    def get(self, key: str) -> bytes | None:
        return self._contents.get(key)
