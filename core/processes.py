"""Child processes that never outlive their parent, however it ends."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Self

from .errors import InputError

GRACE_S = 4.0  # from the request to stop until the kill
_SUPERVISED = "NEUROJAM_SUPERVISED"
_BAD_INPUT = 2
# The services share few cores and their arrays are small: pools of threads would only spin.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def follow_parent() -> None:
    """In a supervised process, stop when the parent is gone, which closes our standard input."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        signal.raise_signal(signal.SIGTERM)
        time.sleep(GRACE_S)
        os._exit(1)

    if os.environ.pop(_SUPERVISED, None):
        threading.Thread(target=watch, name="parent", daemon=True).start()


def stop_signal() -> threading.Event:
    """An event that Ctrl-C and SIGTERM set, so that a service ends between two chunks."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # Setting it in the handler itself could wait for a lock that the main thread holds.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


class Child:
    """One ``neurojam`` command, and the last lines that it printed."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.process = subprocess.Popen(
            # -P keeps a user's own decoder.py in the working folder from being imported.
            [sys.executable, "-P", "-m", "neurojam.cli", *arguments],
            env={**os.environ, **_ONE_THREAD, _SUPERVISED: "1", "PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            process_group=0 if os.name == "posix" else None,  # Ctrl-C goes to the parent alone.
        )
        self._lines: deque[str] = deque(maxlen=60)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                self._lines.append(line)

    def failure(self, name: str) -> Exception:
        """Why the process has ended: its own message, if the input was bad."""
        self._reader.join(1.0)
        code, output = self.process.returncode, "".join(self._lines.copy())
        if code == _BAD_INPUT and "Error: " in output:
            return InputError(output.partition("Error: ")[2].strip())
        return RuntimeError(f"The {name} ended with status {code}. Its last output:\n{output}")


class Supervisor:
    """Starts commands by name, and ends them all on leaving its ``with`` block."""

    def __init__(self) -> None:
        self.children: dict[str, Child] = {}

    def start(self, name: str, arguments: Sequence[str]) -> None:
        self.children[name] = Child(arguments)

    def check(self, *, may_finish: Sequence[str] = ()) -> None:
        """Raise if a process has ended, unless it may finish and did so cleanly."""
        for name, child in self.children.items():
            code = child.process.poll()
            if code is not None and (code != 0 or name not in may_finish):
                raise child.failure(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        processes = [child.process for child in self.children.values()]
        deadline = time.monotonic() + GRACE_S
        try:
            for process in processes:
                process.terminate()
            for process in processes:
                process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            pass
        finally:  # Also after a second Ctrl-C.
            for process in processes:
                process.kill()
                process.wait()
                assert process.stdin
                process.stdin.close()
