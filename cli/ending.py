"""How every command ends: with one message and an exit status that says what happened."""

import ctypes
import sys
import threading
import traceback
from functools import partial
from typing import NoReturn

from ..core.errors import InputError
from ..core.live.service import follow_supervisor, tell_supervisor
from ..core.memory import describe_lack, lack_of_memory, memory_limit, prepare_for_limit
from ..core.scratch import remove_scratch_folders
from ..core.workers import WorkerLost
from . import stopping
from .status import BAD_INPUT, report_fault

RESERVE_BYTES = 4 * 2**20  # given back so that a lack of memory can still be reported


def run_command() -> NoReturn:
    stopping.last_steps[:] = [remove_scratch_folders]
    threading.excepthook = _on_thread_error
    _set_native_status(BAD_INPUT)
    reserve = bytes(RESERVE_BYTES)
    try:
        try:
            _run()
        finally:
            del reserve
            stopping.finish()
    except BaseException as error:
        status = _explain(error)
    if isinstance(status, int):
        _set_native_status(status)
    sys.exit(status)


def _run() -> NoReturn:
    prepare_for_limit()
    follow_supervisor()
    from .app import run
    from .output import err

    stopping.last_steps.append(partial(err.show_cursor, True))  # A progress bar hides it.
    run()
    sys.exit(0)


def _explain(error: BaseException) -> int | str:
    """Print what ended the command, and give its exit status."""
    if (status := stopping.conclude()) is not None:
        return status
    if isinstance(error, SystemExit):
        return error.code or 0
    if isinstance(error, WorkerLost):
        _refuse(str(error))
    elif cause := lack_of_memory(error):
        _refuse(describe_lack(cause))
    elif isinstance(error, InputError):
        _refuse(str(error))
    else:
        return report_fault("".join(traceback.format_exception(error)))
    return BAD_INPUT


def _refuse(message: str) -> None:
    tell_supervisor(InputError(message))
    print(f"Error: {message}", file=sys.stderr)


def _on_thread_error(report: threading.ExceptHookArgs) -> None:
    """A thread that dies for lack of memory would leave the others waiting for it."""
    if report.exc_value and (cause := lack_of_memory(report.exc_value)):
        tell_supervisor(InputError(describe_lack(cause)))
        stopping.stop(BAD_INPUT, f"Error: {describe_lack(cause)}")
    elif not stopping.cause:
        threading.__excepthook__(report)


def _set_native_status(status: int) -> None:
    """Under a limit of memory, end with this status whoever calls C's ``exit``.

    OpenBLAS and OpenMP print a line and exit with 1 if they get no memory, which would read as a
    failed gate. The function that was registered last runs first, and ``_exit`` does not return.
    """
    if memory_limit():
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(status), None)
