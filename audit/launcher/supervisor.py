"""Services as child processes, which are started again if they die or freeze."""

import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any, NoReturn, Self

import psutil

from ...core.errors import InputError
from ...core.live.service import BEAT_S, LOG_FORMAT, SUPERVISED, JsonLines
from ...core.network import NETWORK, PEERS
from ...core.workers import GRACE_S, ONE_THREAD, WorkerLost, receive, start_child, start_process

FROZEN_S = 1.5  # with no beat and no use of the CPU
SILENT_S = 30.0  # with no beat
FIRST_DELAY_S = 0.1  # before a restart; it doubles with each
MAX_DELAY_S = 30.0
STEADY_S = 60.0  # after this long alive, the delay starts afresh
LOG_BYTES = 8 * 2**20
KILLED = -9  # the status after SIGKILL, which the kernel sends when memory runs out

log = logging.getLogger(__name__)

Listener = Callable[[dict[str, Any]], None]
"""Takes each entry of a service's log, on another thread."""


def command(arguments: Sequence[str]) -> list[str]:
    # -P keeps a user's own decoder.py in the working folder from being imported.
    return [sys.executable, "-P", "-m", "neurojam.cli", *arguments]


def become(arguments: Sequence[str]) -> NoReturn:
    """Replace this process with another ``neurojam`` command."""
    if sys.platform == "win32":  # There exec would leave it running behind the shell's prompt.
        signal.signal(signal.SIGINT, lambda *_: None)  # It gets Ctrl-C too.
        sys.exit(start_process(command(arguments), os.environ | ONE_THREAD).wait())
    os.execve(sys.executable, command(arguments), os.environ | ONE_THREAD)


def _entry(line: str) -> dict[str, Any] | None:
    """A service's own entries are JSON. A traceback or a library's print is not."""
    with suppress(ValueError, RecursionError):
        if isinstance(entry := json.loads(line), dict):
            return entry
    return None


class _LogFile(RotatingFileHandler):
    """The services' lines as JSON. A log that cannot be written stops nothing."""

    def __init__(self, path: Path) -> None:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(path, "a", LOG_BYTES, 1, "utf-8", delay=True)

    def format(self, record: logging.LogRecord) -> str:
        return record.msg if _entry(record.msg) else JsonLines(service=record.name).format(record)

    def handleError(self, record: logging.LogRecord) -> None:
        pass


class Child:
    """One ``neurojam`` command. It uses the network only if its own arguments say so."""

    def __init__(
        self,
        name: str,
        arguments: Sequence[str],
        log_file: logging.Handler,
        on_log: Listener | None,
    ) -> None:
        inherited = {key: value for key, value in os.environ.items() if key not in (NETWORK, PEERS)}
        self.name = name
        self.arguments = arguments
        self.started = time.monotonic()
        self.delay_s = FIRST_DELAY_S  # before its next restart
        self.restart_at: float | None = None
        self.error: InputError | None = None  # that it ends over
        self.process = start_child(
            command(arguments),
            inherited | {SUPERVISED: "1", LOG_FORMAT: "json", "PYTHONIOENCODING": "utf-8"},
            is_service=True,
            stderr=subprocess.PIPE,
        )
        self._log_file, self.on_log = log_file, on_log
        self._usage = psutil.Process(self.process.pid)
        self._beaten = False
        self._cpu_s = self._silent_s = self._idle_s = 0.0
        self._lines: deque[str] = deque(maxlen=60)
        self._readers = [
            threading.Thread(target=read, daemon=True) for read in (self._read_log, self._listen)
        ]
        for reader in self._readers:
            reader.start()

    def write_log(self, message: str, level: str = "INFO", **extra: object) -> None:
        entry = {"name": self.name, "msg": message, "levelname": level, **extra}
        self._log_file.handle(logging.makeLogRecord(entry))

    def _read_log(self) -> None:
        assert self.process.stderr
        with self.process.stderr as lines:
            for line in lines:
                self._lines.append(line.decode(errors="replace").rstrip())
                self.write_log(self._lines[-1])
                if (on_log := self.on_log) and (entry := _entry(self._lines[-1])):
                    with suppress(OSError):  # The pipe must be read on, or the service would block.
                        on_log(entry)

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            for error in map(pickle.loads, receive(pipe)):  # A beat is None.
                self.error = self.error or error
                self._beaten = True
                self._silent_s = self._idle_s = 0.0

    def frozen(self, elapsed_s: float) -> bool:
        """Call it often. A busy machine delays beats too, but leaves a process some CPU."""
        self._silent_s += elapsed_s
        if self._silent_s < 2 * BEAT_S:
            return False
        with suppress(psutil.Error):
            cpu_s = sum(self._usage.cpu_times()[:2])
            waiting = self._usage.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
            self._idle_s = 0.0 if waiting or cpu_s > self._cpu_s else self._idle_s + elapsed_s
            self._cpu_s = cpu_s
        return self._idle_s > FROZEN_S or (self._beaten and self._silent_s > SILENT_S)

    def ask_to_stop(self) -> None:
        """On Windows ``terminate`` would kill it, before it has saved what it holds."""
        assert self.process.stdin
        self.process.stdin.close()

    def close(self) -> None:
        self.ask_to_stop()
        self.process.kill()
        self.process.wait()

    def failure(self) -> Exception:
        """Why the process has ended: its own error, if the input was bad."""
        for reader in self._readers:
            reader.join(1.0)
        if self.process.returncode == KILLED and not self.error:
            return WorkerLost(
                f"The {self.name} was killed, perhaps for lack of memory. Free some, and try again."
            )
        ended = f"The {self.name} ended with status {self.process.returncode}. Its last output:"
        return self.error or RuntimeError("\n".join([ended, *self._lines.copy()]))

    def schedule_restart(self, cause: str) -> None:
        self.close()
        if time.monotonic() - self.started > STEADY_S:
            self.delay_s = FIRST_DELAY_S
        self.restart_at = time.monotonic() + self.delay_s
        message = f"The {self.name} {cause}. Starting it again in {self.delay_s:g} s."
        log.warning(message)
        self.write_log(message, "WARNING", event="restart", delay_s=self.delay_s)


class Supervisor:
    """Starts commands by name, and ends them all on leaving its ``with`` block.

    ``log_file`` gets every line of theirs, and each restart, as JSON. ``on_log`` hears them.
    """

    def __init__(self, log_file: Path | None = None, on_log: Listener | None = None) -> None:
        self._on_log = on_log
        self.children: dict[str, Child] = {}
        self._checked = time.monotonic()
        self._log_file = _LogFile(log_file) if log_file else logging.NullHandler()

    def start(self, name: str, arguments: Sequence[str]) -> None:
        def start() -> None:
            self.children[name] = Child(name, arguments, self._log_file, self._on_log)

        with ThreadPoolExecutor(1) as thread:  # where Ctrl-C cannot leave a child unlisted
            thread.submit(start).result()

    def check(self, *, may_finish: Collection[str] = (), restart: bool = False) -> None:
        """Raise if a process has ended, unless it may finish and did so cleanly.

        With ``restart``, start it again instead, and likewise one that is frozen. Call this often.
        """
        now = time.monotonic()
        # The time for which we were ourselves suspended is not held against a child.
        elapsed_s = min(now - self._checked, 0.25)
        self._checked = now
        for name, child in list(self.children.items()):
            code = child.process.poll()
            if child.restart_at:
                if now >= child.restart_at:
                    self.start(name, child.arguments)
                    self.children[name].delay_s = min(2 * child.delay_s, MAX_DELAY_S)
            elif code is None:
                if restart and child.frozen(elapsed_s):
                    child.schedule_restart("is frozen")
            elif code != 0 or name not in may_finish:
                failure = child.failure()
                if not restart:
                    raise failure
                why = f" ({child.error})" if child.error else ""
                child.schedule_restart(f"ended with status {code}{why}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        processes = [child.process for child in self.children.values()]
        deadline = time.monotonic() + GRACE_S
        try:
            for child in self.children.values():
                child.on_log = None  # That it was stopped is no news.
                child.ask_to_stop()
            for process in processes:
                process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            pass
        finally:  # Also after a second Ctrl-C.
            for child in self.children.values():
                child.close()
            with suppress(OSError):
                self._log_file.close()
