"""How dashboards that share a home tell each other what they are using.

A claim is a locked file in the folder `claims`, so it ends with its process, however that ends.
Any number of dashboards may claim the same thing.
"""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.storage import file_hash
from .errors import Refusal

_TURN_S = 5.0


class Claims:
    """One owner's claims. A *thing* is any name that all dashboards agree on, such as `run 3`."""

    def __init__(self, home: Path) -> None:
        self._folder = home.absolute() / "claims"
        self._held: dict[str, FileLock] = {}

    def add(self, thing: str) -> None:
        """A disk that takes no claim stops no work."""
        with suppress(OSError), self._turn():
            self._add(thing)

    def add_alone(self, thing: str) -> bool:
        """Claim it unless another has, and say whether it is now ours."""
        with suppress(OSError), self._turn():
            if self._has_other_owner(thing):
                return False
            self._add(thing)
        return True

    def drop(self, thing: str) -> None:
        if lock := self._held.pop(thing, None):
            lock.release()
            with suppress(OSError):
                Path(lock.lock_file).unlink()

    def close(self) -> None:
        for thing in list(self._held):
            self.drop(thing)

    def is_others(self, thing: str) -> bool:
        """Whether another living owner claims it."""
        with suppress(OSError), self._turn():
            return self._has_other_owner(thing)
        return False

    @contextmanager
    def deleting(self, thing: str, name: str) -> Iterator[None]:
        """Refuse if another claims it. Nobody can do so during the block."""
        with ExitStack() as stack:
            with suppress(OSError):  # Deleting is the way out of a full disk.
                stack.enter_context(self._turn())
            if self._has_other_owner(thing):
                raise Refusal(
                    f"Another dashboard with the same --home is using {name}. "
                    "Delete it when that one has stopped using it.",
                    409,
                )
            yield

    def _turn(self) -> FileLock:
        self._folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self._folder / "turn.lock", _TURN_S)

    def _add(self, thing: str) -> None:
        if thing not in self._held:
            path = self._folder / f"{_mark(thing)}-{secrets.token_hex(8)}.lock"
            lock = FileLock(path, thread_local=False)
            lock.acquire()
            self._held[thing] = lock

    def _has_other_owner(self, thing: str) -> bool:
        own = self._held.get(thing)
        for path in self._folder.glob(f"{_mark(thing)}-*.lock"):
            if own and path == Path(own.lock_file):
                continue
            try:
                with FileLock(path, timeout=0):
                    pass
            except Timeout:
                return True
            path.unlink(missing_ok=True)  # Its owner has died.
        return False


def _mark(thing: str) -> str:
    return file_hash(thing.encode())[:16]
