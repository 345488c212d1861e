"""What a worker keeps from one cell for the next, such as trials that it has filtered."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

MAX_BYTES = 256 * 2**20
MAX_VALUES = 32  # Some hold decoders, whose size is not known.


class Memo:
    """The values that were used last. A key must name all that its value depends on."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Any, int]] = {}  # with their bytes, the oldest first

    def get(self, key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
        """The value of ``key``, which is made if it is not kept. ``size`` gives its bytes."""
        if key in self._kept:
            value, n_bytes = self._kept.pop(key)
        else:
            value = make()
            n_bytes = size(value)
        if n_bytes <= MAX_BYTES:
            self._kept[key] = value, n_bytes
        while len(self._kept) > MAX_VALUES or self.n_bytes > MAX_BYTES:
            del self._kept[next(iter(self._kept))]
        return value

    @property
    def n_bytes(self) -> int:
        return sum(n_bytes for _, n_bytes in self._kept.values())
