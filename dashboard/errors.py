"""Requests that cannot be met, each with its HTTP status, and what viewers are told of them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ..core import InputError, unknown
from ..streamer import Source

_SLASH = r"(?:/|\\{1,2})"  # Windows takes either, and an OSError doubles its own.


class Refusal(Exception):
    """The message names the cause and the way out, and is sent as ``detail``."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class NotFound(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__(message, 404)

    @classmethod
    def among(cls, kind: str, name: str, known: Iterable[str]) -> "NotFound":
        """For a name from a request, which can be of any length."""
        return cls(str(unknown(kind, name[:100], known)))


@contextmanager
def hiding_folders(*paths: str | Path | None) -> Iterator[None]:
    """Errors go to every viewer, so those from this block lose the folders above these files."""
    try:
        yield
    except InputError as error:
        message = str(error)
        for path in map(Path, filter(None, paths)):
            folders = {*path.parents, *path.absolute().parents, *path.resolve().parents}
            for folder in sorted(folders, key=lambda each: len(str(each)), reverse=True):
                if folder.name:
                    parts = folder.as_posix().split("/")
                    start = "".join(re.escape(part) + _SLASH for part in parts)
                    message = re.sub(rf"(?<![\w./\\-]){start}", "", message)
        raise InputError(message) from error


def hiding_folders_of(typed: str) -> AbstractContextManager[None]:
    """The same for a recording as the command line names it."""
    source = Source.parse(typed)
    return hiding_folders(source.path, source.options.event_table)
