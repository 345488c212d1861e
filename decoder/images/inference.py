"""Running a network on 8-bit images."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core.device import gpu_memory
from ...core.images import Pixels

# Pixels in one batch. On a CPU the maps of a larger one fall out of the cache.
_BATCH_PIXELS = {"cpu": 2**16, "cuda": 2**22}
_MIN_BATCH = 4


def as_input(images: Pixels | Tensor, device: torch.device) -> Tensor:
    """Floats (n, channels, height, width) in [0, 1], left channels-last as the pixels are."""
    pixels = (
        images
        if isinstance(images, Tensor)
        else torch.from_numpy(np.require(images, None, ["C", "W"]))
    )
    return pixels.to(device).permute(0, 3, 1, 2).float().div_(255)


def predict(
    logits: Callable[[Tensor], Tensor], images: Pixels, device: torch.device
) -> NDArray[np.float32]:
    """Probabilities (n, n_classes) of at least one image."""
    size = max(_BATCH_PIXELS[device.type] // (images.shape[1] * images.shape[2]), _MIN_BATCH)
    with torch.inference_mode(), gpu_memory():
        batches = (images[start : start + size] for start in range(0, len(images), size))
        scores = torch.cat([logits(as_input(batch, device)) for batch in batches])
        return scores.softmax(1).cpu().numpy()
