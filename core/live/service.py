"""A service's side of being a process: it logs, stops on request, and shows that it works."""

import json
import logging
import os
import signal
import sys
import threading
import time
from datetime import UTC, datetime

from ..errors import InputError, unknown
from ..workers import Parent

BEAT_S = 0.25
STUCK_S = 30.0
SUPERVISED = "NEUROJAM_SUPERVISED"
LOG_FORMAT = "NEUROJAM_LOG"
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}

_worked_at: float | None = None
_supervisor: Parent | None = None


def working() -> None:
    """Once a main loop has called this, it must go on calling, or the process counts as stuck."""
    global _worked_at
    _worked_at = time.monotonic()


def follow_supervisor() -> None:
    """In a supervised process, end with the supervisor, and send it None as a sign of life."""
    global _supervisor

    def beat(supervisor: Parent) -> None:
        while True:
            if _worked_at is None or time.monotonic() - _worked_at < STUCK_S:
                supervisor.send(None)
            time.sleep(BEAT_S)

    if os.environ.pop(SUPERVISED, None):
        _supervisor = Parent()
        threading.Thread(target=beat, args=[_supervisor], name="beat", daemon=True).start()


def tell_supervisor(error: InputError) -> None:
    """Hand the error that ends this process to its supervisor, if it has one."""
    if _supervisor:
        _supervisor.send(InputError(str(error)))


def stop_signal() -> threading.Event:
    """An event that a signal to stop sets, so that a service ends between two chunks."""
    stop = threading.Event()
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        numbers.append(signal.SIGBREAK)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    for number in numbers:
        # Setting it in the handler itself could wait for a lock that the main thread holds.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


class JsonLines(logging.Formatter):
    """``time``, ``level``, ``message``, the given ``fields``, and each record's ``extra``."""

    def __init__(self, **fields: str) -> None:
        super().__init__()
        self._fields = fields

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname.lower(), **self._fields}
        entry["message"] = record.getMessage()
        entry |= {key: value for key, value in vars(record).items() if key not in _BUILT_IN}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def start_logging(service: str, run: str | None = None) -> None:
    """Log to standard error, in the form that the environment asks for."""
    formats = {
        "text": logging.Formatter("%(asctime)s %(message)s", "%X"),
        "json": JsonLines(service=service, **({"run": run} if run else {})),
    }
    if (name := os.environ.get(LOG_FORMAT) or "text") not in formats:
        raise unknown(LOG_FORMAT, name, formats)
    handler = logging.StreamHandler()
    handler.setFormatter(formats[name])
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("neurojam").setLevel(logging.INFO)
    logging.getLogger("mqtt").setLevel(logging.CRITICAL)  # The client reports a lost broker itself.
