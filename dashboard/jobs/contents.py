"""Tells whether recordings are the same as before, by their files and without parsing them."""

import glob
import hashlib
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ...core import InputError
from ...streamer import Source

MAX_HASHED_BYTES = 2**28  # A larger file is known by its size and the time of its last change.


def contents_of(typed: str) -> list[str]:
    """How a source is read, and a hash of each of its files. One that is not there has none."""
    found = []
    with suppress(OSError, InputError):  # The job that reads it says what is wrong.
        for source in Source.parse(typed).expand():
            found.append(source.options.model_dump_json(exclude={"event_table"}))
            if source.simulated:
                found.append(source.path)
                continue
            for path in _files(source):
                status = path.stat()
                # On Windows st_ctime is when the file was made.
                changed_ns = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
                found.append(_hash(path, status.st_size, changed_ns))
    return found


def _files(source: Source) -> list[Path]:
    """Some formats are folders, and some keep samples and events in files beside the named one."""
    path = Path(source.path)
    paths = {path, *path.rglob("*"), *path.parent.glob(f"{glob.escape(path.stem)}.*")}
    if table := source.options.event_table:
        paths.add(Path(table.replace("{stem}", path.stem)))
    return sorted(each for each in paths if each.is_file())


@lru_cache(maxsize=1024)
def _hash(path: Path, size: int, changed_ns: int) -> str:
    if size > MAX_HASHED_BYTES:
        return f"{size} bytes, changed at {changed_ns}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
