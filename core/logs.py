"""The services' logs: plain lines for a terminal, or one JSON object a line for a program."""

import json
import logging
import os
from datetime import UTC, datetime

from .errors import unknown

LOG_FORMAT = "NEUROJAM_LOG"
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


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
    logging.getLogger("mqtt").setLevel(logging.CRITICAL)  # The link reports a lost broker itself.
