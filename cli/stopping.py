"""Being stopped from outside: by Ctrl-C, a scheduler, a closed terminal or a reader that has left.

The first cause is kept and decides the exit status, whatever a library makes of the exception.
This file is loaded before all else, so it imports little.
"""

import errno
import os
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, NamedTuple, NoReturn, TextIO

from .status import BAD_INPUT, BROKEN_PIPE, SIGNALLED

PATIENCE_S = 10.0  # for a command to leave its blocks
_NAMES = {
    "SIGINT": "Ctrl-C",
    "SIGBREAK": "Ctrl-Break",
    "SIGTERM": "SIGTERM",
    "SIGHUP": "SIGHUP, as when its terminal is closed",
}


class Cause(NamedTuple):
    status: int
    message: str


cause: Cause | None = None
last_steps: list[Callable[[], object]] = []  # before an end that leaves no block
_is_stopping = False
_has_finished = False


def listen() -> None:
    """Take over the signals and the standard streams. What ``nohup`` ignores stays ignored."""
    global cause, _is_stopping, _has_finished
    cause, _is_stopping, _has_finished = None, False, False
    for number in (each for each in signal.Signals if each.name in _NAMES):
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _on_signal)
    sys.unraisablehook = _on_unraisable
    # Intel's Fortran library, under conda's SciPy on Windows, would abort at Ctrl-C.
    os.environ.setdefault("FOR_DISABLE_CONSOLE_CTRL_HANDLER", "1")
    if sys.stdout:
        sys.stdout = _Stream(sys.stdout, holds_results=True)
    if sys.stderr:
        sys.stderr = _Stream(sys.stderr, holds_results=False)


def heed_ctrl_c() -> None:
    """A shell starts background jobs with SIGINT ignored. After this, ``kill -INT`` stops one."""
    signal.signal(signal.SIGINT, _on_signal)


@contextmanager
def until_ctrl_c() -> Iterator[None]:
    """For work that has no other end, so that Ctrl-C is no failure."""
    global cause
    try:
        yield
    except KeyboardInterrupt:
        cause = Cause(0, "Stopped by Ctrl-C.")


def stop(status: int, message: str) -> None:
    """End the command as SIGTERM would, from any thread."""
    global cause
    cause = cause or Cause(status, message)
    if not _has_finished:
        signal.raise_signal(signal.SIGTERM)


def finish() -> None:
    """The command is over, so there is nothing left for a signal to interrupt."""
    global _has_finished
    _has_finished = True
    if sys.stdout:
        sys.stdout.flush()


def conclude() -> int | None:
    """Say once what stopped the command, and give its status. None if nothing did."""
    global cause
    if cause is None:
        return None
    message, cause = cause.message, Cause(cause.status, "")
    if message and sys.stderr:
        print(message, file=sys.stderr, flush=True)
    return cause.status


def _on_signal(number: int, frame: FrameType | None) -> None:
    global cause, _is_stopping
    cause = cause or Cause(SIGNALLED + number, f"Stopped by {_NAMES[signal.Signals(number).name]}.")
    # Compiled modules abort on an exception while they load, or take it for a missing package.
    if _has_finished or _is_importing(frame) or (_is_stopping and number == signal.SIGINT):
        _end_at_once()
    if _is_stopping:  # A closed terminal sends two signals.
        return
    _is_stopping = True
    patience = threading.Timer(PATIENCE_S, _end_at_once)
    patience.daemon = True
    with suppress(RuntimeError):  # There may be no memory for a thread.
        patience.start()
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(cause.status)


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib."):
        frame = frame.f_back
    return frame is not None


def _on_unraisable(report: Any) -> None:
    """Python would print an exception that lands in a finalizer, and go on."""
    if cause and issubclass(report.exc_type, KeyboardInterrupt | SystemExit):
        _end_at_once()
    if not cause and not issubclass(report.exc_type, MemoryError):
        sys.__unraisablehook__(report)


def _end_at_once() -> NoReturn:
    """Our other processes end by themselves when this one has."""
    assert cause
    try:
        for step in last_steps:
            step()
        conclude()
    finally:
        os._exit(cause.status)


class _Stream:
    """A standard stream that never raises, not even at a character that its encoding lacks."""

    def __init__(self, stream: TextIO, *, holds_results: bool) -> None:
        self._stream, self._holds_results = stream, holds_results
        if stream.errors in ("strict", "surrogateescape") and hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except OSError as error:
            self._give_up(error)
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        """The work goes on without its messages, and without a terminal if no SIGHUP came."""
        if not self._holds_results and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return  # A log goes on once its disk has room again.
        descriptor = self._stream.fileno()
        was_terminal = error.errno == errno.EIO and stat.S_ISCHR(os.fstat(descriptor).st_mode)
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, descriptor)
        os.close(nowhere)
        if was_terminal or not self._holds_results:
            return
        if error.errno in (errno.EPIPE, errno.EINVAL):  # The second is Windows's.
            stop(BROKEN_PIPE, "")
        else:
            stop(BAD_INPUT, f"Error: Cannot write the output: {error.strerror}.")
