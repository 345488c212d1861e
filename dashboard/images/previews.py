"""Quick predictions for the pages. They have a worker of their own, so no job holds them up."""

import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import Refusal
from ..jobs import Worker
from ..jobs.queue import write_inputs

MAX_WAITING = 8


class Previews:
    def __init__(self) -> None:
        self._worker = Worker()
        self._turn = threading.Lock()
        self._places = threading.Semaphore(MAX_WAITING)

    def run(
        self, arguments: Mapping[str, Any], inputs: Mapping[str, bytes]
    ) -> tuple[dict[str, Any], bytes]:
        """The prediction, and the PNG that it was made on."""
        if not self._places.acquire(blocking=False):
            raise Refusal(f"{MAX_WAITING} previews are waiting. Try again in a moment.", 429)
        try:
            with self._turn, tempfile.TemporaryDirectory(prefix="neurojam-") as name:
                write_inputs(Path(name), inputs)
                self._worker.start()
                result = self._worker.run("preview", Path(name), arguments)
                return result, Path(name, "preview.png").read_bytes()
        finally:
            self._places.release()

    def close(self) -> None:
        self._worker.stop()
