"""The models that a worker keeps loaded, and the downloads that come first."""

import threading
from concurrent.futures import Future
from functools import lru_cache
from typing import Any

from ... import decoder
from ...audit import images
from ...core import Progress, silent
from ...core.images import is_hub_name
from ...decoder.images import download_model
from ..errors import hiding_folders
from ..state.catalogue import ImageModel
from ..state.decoders import Trusted


@lru_cache(maxsize=3)
def open_model(model: bytes | ImageModel, device: str) -> Any:
    """A decoder from its file's bytes, or an image classifier."""
    if isinstance(model, bytes):
        trusted = isinstance(model, Trusted)
        return decoder.Decoder.from_bytes(model, device, source="The decoder", trust_code=trusted)
    with hiding_folders(model.keep_in, None if is_hub_name(model.id) else model.source):
        return images.open_model(model.source, device, keep_in=model.keep_in)


def download(model: ImageModel, progress: Progress = silent) -> None:
    if is_hub_name(model.source):
        download_model(model.source, progress)


class Downloads:
    """Lets requests wait for a model's download, and not the worker that all models share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._attempts: dict[str, Future[None]] = {}

    def wait_for(self, model: ImageModel) -> None:
        """Requests for one model share one attempt. After a failure, the next one tries again."""
        fresh: Future[None] = Future()
        with self._lock:
            attempt = self._attempts.setdefault(model.id, fresh)
        if attempt is fresh:
            try:
                download(model)
                attempt.set_result(None)
            except Exception as error:
                with self._lock:
                    del self._attempts[model.id]
                attempt.set_exception(error)
        attempt.result()
