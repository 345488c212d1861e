"""A service's side of being a process: it stops on request, and shows its parent that it works."""

import os
import signal
import threading
import time
from contextlib import suppress

GRACE_S = 4.0  # from the request to stop until the kill
BEAT_S = 0.25
STUCK_S = 30.0
SUPERVISED = "NEUROJAM_SUPERVISED"

_worked_at: float | None = None


def working() -> None:
    """Once a main loop has called this, it must go on calling, or the process counts as stuck."""
    global _worked_at
    _worked_at = time.monotonic()


def follow_parent() -> None:
    """In a supervised process, beat on standard output and stop when standard input closes."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        signal.raise_signal(signal.SIGTERM)
        time.sleep(GRACE_S)
        os._exit(1)

    def beat(pipe: int) -> None:
        with suppress(OSError):
            while True:
                if _worked_at is None or time.monotonic() - _worked_at < STUCK_S:
                    os.write(pipe, b"\n")
                time.sleep(BEAT_S)

    if os.environ.pop(SUPERVISED, None):
        pipe = os.dup(1)
        os.dup2(2, 1)  # What is printed joins the log.
        threading.Thread(target=watch, name="parent", daemon=True).start()
        threading.Thread(target=beat, args=[pipe], name="beat", daemon=True).start()


def stop_signal() -> threading.Event:
    """An event that Ctrl-C and SIGTERM set, so that a service ends between two chunks."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # Setting it in the handler itself could wait for a lock that the main thread holds.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
