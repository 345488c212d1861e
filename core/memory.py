"""Telling a lack of memory from a fault. Few libraries raise ``MemoryError`` for it."""

import errno
import mmap
import os
import re
import sys
import textwrap
from pathlib import Path

from .errors import InputError

_SIGNS = re.compile(
    r"DefaultCPUAllocator: .*memory|bad[_ ]alloc|[Cc]annot allocate memory|Failed to allocate mem"
    r"|Memory allocation still failed|can't start new thread|Thread creation failed"
    r"|paging file is too small|\[WinError (8|14|1455)\]"
)
_UNMAPPED = re.compile(r"failed to map segment|cannot map zero-fill pages")  # or a noexec mount
_NEAR_BYTES = 16 * 2**20
_OPENBLAS_BYTES = 128 * 2**20  # the library, and the buffers of one thread


def _limits() -> dict[bytes, int]:
    """The bytes that ``ulimit -v`` and ``-d`` allow, by what counts against each in /proc."""
    if sys.platform != "linux":  # Only Linux enforces them.
        return {}
    import resource

    kinds = {b"VmPeak": resource.RLIMIT_AS, b"VmData": resource.RLIMIT_DATA}
    limits = {use: resource.getrlimit(kind)[0] for use, kind in kinds.items()}
    return {use: limit for use, limit in limits.items() if limit != resource.RLIM_INFINITY}


def memory_limit() -> int | None:
    """The lowest limit on this process's memory, in bytes."""
    return min(_limits().values(), default=None)


class _RoomForScipy:
    """An import hook. SciPy's OpenBLAS asks for its buffer for ever, and hears no signal then."""

    has_room = False

    def find_spec(self, name: str, *_: object) -> None:
        if name in ("scipy.linalg", "scipy.special") and not self.has_room:
            mmap.mmap(-1, _OPENBLAS_BYTES, access=mmap.ACCESS_COPY).close()
            self.has_room = True


def prepare_for_limit() -> None:
    """For a process of our own, before NumPy loads: keep OpenBLAS from hanging at a limit."""
    if memory_limit():
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Each reserves about 80 MiB.
        sys.meta_path.insert(0, _RoomForScipy())


def lack_of_memory(error: BaseException) -> str | None:
    """A line that shows that this error, or one that led to it, came from a lack of memory."""
    limit = memory_limit()
    link: BaseException | None = error
    seen = set()  # An error can be its own cause.
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        if isinstance(link, MemoryError):
            return str(link) or "an allocation failed"
        if isinstance(link, OSError) and link.errno == errno.ENOMEM:
            return str(link)
        if not isinstance(link, InputError):  # Those quote the user's names.
            for line in str(link).splitlines():
                if _SIGNS.search(line) or (limit and _UNMAPPED.search(line)):
                    return line
        link = link.__cause__ if link.__suppress_context__ else link.__context__
    # At the very limit, compiled code fails in any way at all.
    if not isinstance(error, InputError) and _is_near_a_limit():
        return f"{type(error).__name__}: {error}"
    return None


def _is_near_a_limit() -> bool:
    for use, limit in _limits().items():
        found = re.search(use + rb":\s*(\d+) kB", Path("/proc/self/status").read_bytes())
        if found and int(found[1]) * 1024 > limit - _NEAR_BYTES:
            return True
    return False


def raise_if_out_of_memory(error: BaseException) -> None:
    """For a handler that falls back on something weaker, which a lack of memory must not cause."""
    if cause := lack_of_memory(error):
        raise MemoryError(cause) from error


def describe_lack(cause: str) -> str:
    """The message for what ``lack_of_memory`` has found."""
    limit = memory_limit()
    way_out = f"Raise this process's limit of {limit >> 20} MiB" if limit else "Free some"
    return (
        f"Stopped for lack of memory ({textwrap.shorten(cause, 240).rstrip('.')}). {way_out}, or "
        "use less data or a smaller model."
    )
