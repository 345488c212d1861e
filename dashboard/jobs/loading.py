"""The models that a worker keeps loaded."""

from functools import lru_cache
from typing import Any

from ... import decoder
from ...audit import images
from ..state.catalogue import ImageModel
from ..state.decoders import Trusted


@lru_cache(maxsize=3)
def open_model(model: bytes | ImageModel, device: str) -> Any:
    """A decoder from its file's bytes, or an image classifier."""
    if isinstance(model, bytes):
        trusted = isinstance(model, Trusted)
        return decoder.Decoder.from_bytes(model, device, source="The decoder", trust_code=trusted)
    return images.open_model(model.source, device, keep_in=model.keep_in)
