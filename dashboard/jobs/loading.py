"""The models that a worker keeps loaded."""

from functools import lru_cache
from typing import Any

from ... import decoder
from ...audit import images
from ..state.catalogue import ImageModel


@lru_cache(maxsize=3)
def open_model(model: bytes | ImageModel, device: str) -> Any:
    """A decoder from its file's bytes, or an image classifier."""
    if isinstance(model, bytes):
        return decoder.Decoder.from_bytes(model, device, source="The decoder")
    return images.open_model(model.source, device, keep_in=model.keep_in)
