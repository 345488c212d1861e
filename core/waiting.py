"""Waiting in the main thread so that Ctrl-C and SIGTERM are never missed.

Python runs a signal's handler in the main thread alone. Linux hands the signal to whichever thread
looks first, and on a busy machine that can be one of liblsl's, as it starts another. The main
thread is then not woken, and on Windows no signal ends a wait for a lock or a pipe at all. So the
main thread never waits without a timeout: it loops over short ones, or calls ``interruptibly``.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")

WAKE_S = 0.1  # the longest that a signal's handler waits for its turn


def interruptibly(blocking: Callable[..., T], *arguments: Any) -> T:
    """The result of a call that may block for long. Signals are handled meanwhile.

    If a handler raises, the call goes on in its own thread, which does not keep the process alive.
    """
    if threading.current_thread() is not threading.main_thread():
        return blocking(*arguments)
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(blocking(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, name="waiting", daemon=True).start()
    while not outcome.done():
        wait([outcome], WAKE_S)
    return outcome.result()
