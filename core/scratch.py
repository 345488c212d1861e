"""Temporary folders that never outlive this process, since they hold users' decoders and EEG."""

import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from .workers import GRACE_S, start_process

# However we end, that closes the sweeper's input. Our other children end within GRACE_S, and
# until then may write in the folder, or on Windows keep a file from being deleted.
_SWEEPER = f"""
import signal
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.SIG_IGN)
import shutil, sys, time
sys.stdin.read()
for _ in range({round(10 * (GRACE_S + 1))}):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    time.sleep(0.1)
"""
_DETACHED_PROCESS = 0x8  # Windows ends every process of a console that is closed.

_in_use: set[Path] = set()


@contextmanager
def scratch_folder(parent: Path | None = None, prefix: str = "neurojam-") -> Iterator[Path]:
    """A private folder for this block. If we are killed, a small process of its own removes it."""
    folder = Path(parent or tempfile.gettempdir(), prefix + uuid.uuid4().hex[:16]).absolute()
    with _start_sweeper(folder) as sweeper:
        try:
            _in_use.add(folder)
            folder.mkdir(0o700)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            _in_use.discard(folder)
            if not folder.exists():
                sweeper.kill()


def _start_sweeper(folder: Path) -> Popen[bytes]:
    command = [sys.executable, "-I", "-S", "-c", _SWEEPER, str(folder)]
    flags = _DETACHED_PROCESS if sys.platform == "win32" else 0
    return start_process(
        command,
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        start_new_session=True,
        creationflags=flags,
    )


def remove_scratch_folders() -> None:
    """For a process that is about to end without leaving its blocks."""
    for folder in _in_use.copy():
        shutil.rmtree(folder, ignore_errors=True)
