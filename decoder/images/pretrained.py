"""Pretrained image classifiers, by hub name or folder, through transformers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import InputError
from ...core.device import gpu_memory
from ...core.images import ImageSpec, Pixels, Shape
from ...core.images.pictures import as_image
from ...core.images.tensors import as_floats
from ..device import choose_device
from .classifier import predict
from .download import download_model, require_transformers
from .networks import fold

_JUDGED_AT_ONCE = 8
_MAX_MARGIN = 128  # pixels that a preprocessing may crop away


def _load(name: str) -> tuple[Any, Any]:
    """The preprocessing and the network. Neither pickles nor a repository's code are loaded."""
    require_transformers(name)
    if not Path(name).is_dir():
        download_model(name)
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(
            name, trust_remote_code=False, local_files_only=True
        )
        network, report = transformers.AutoModelForImageClassification.from_pretrained(
            name,
            trust_remote_code=False,
            local_files_only=True,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load the model {name}. Check its name and the connection, or give the folder "
            f"of an image classifier with safetensors weights. ({cause})"
        ) from error
    if any(not key.endswith("num_batches_tracked") for key in report["missing_keys"]):
        raise InputError(f"{name} has no trained classification head. Choose a classifier.")
    return processor, network


class Pretrained:
    """Attacks see it as an ``ImageVictim``."""

    def __init__(self, name: str, device: str = "auto") -> None:
        self.device = choose_device(device)
        self._processor, network = _load(name)
        with gpu_memory():
            self.network = network.eval().requires_grad_(False).to(self.device)
            self._fast = fold(self.network) if network.config.model_type == "resnet" else network

        # Scaling and normalising are affine in each channel, so black and white give them away.
        black, white = self._preprocess([np.full((64, 64, 3), v, np.uint8) for v in (0, 255)])
        self._offset, self._gain = black[:, :1, :1], (white - black)[:, :1, :1]
        labels = network.config.id2label
        classes = tuple(labels[index] for index in range(len(labels)))
        shown = Path(name).resolve().name if Path(name).is_dir() else name
        self.spec = self._find_spec(shown, classes, (black.shape[1], black.shape[2], 3))

    def _preprocess(self, pictures: Sequence[Pixels] | Pixels) -> Tensor:
        images = [as_image(picture).convert("RGB") for picture in pictures]
        return self._processor(images, return_tensors="pt")["pixel_values"].to(self.device)

    def _find_spec(self, name: str, classes: tuple[str, ...], view: Shape) -> ImageSpec:
        """Try canvases until noise on one passes the preprocessing untouched."""
        rng = np.random.default_rng(0)
        for margin in range(_MAX_MARGIN + 1):
            spec = ImageSpec(name, classes, (view[0] + margin, view[1] + margin, 3), view)
            noise = rng.integers(256, size=(1, *spec.canvas), dtype=np.uint8)
            ours = self._normalise(as_floats(spec.crop(noise), self.device))
            if torch.allclose(self._preprocess(noise), ours, atol=1e-4):
                return spec
        raise InputError(
            f"The preprocessing of {name} does more than scale, crop the centre and normalise, "
            "so single pixels cannot be attacked through it. Choose another model."
        )

    def _normalise(self, views: Tensor) -> Tensor:
        return torch.addcmul(self._offset, views, self._gain)

    def fit(self, picture: Pixels) -> Pixels:
        """Scale it as the preprocessing would, so that the canvas is decided as the picture is."""
        if picture.shape == self.spec.canvas:
            return picture
        image = as_image(picture).convert("RGB")
        side = self.spec.canvas[0]
        box = None
        if self.spec.canvas != self.spec.view or getattr(self._processor, "do_center_crop", False):
            # The centre of the scaled picture, without scaling the rest of it.
            scaled = np.array(image.size) * side // min(image.size)
            start, step = (scaled - side) // 2, np.array(image.size) / scaled
            box = (*(start * step), *np.minimum((start + side) * step, image.size))
        return np.asarray(image.resize(self.spec.canvas[1::-1], self._processor.resample, box))

    def logits(self, views: Tensor) -> Tensor:
        return self._fast(pixel_values=self._normalise(views)).logits

    def probabilities(self, views: Pixels) -> NDArray[np.float32]:
        return predict(self.logits, views, self.device)

    def classify(self, pictures: Sequence[Pixels] | Pixels) -> NDArray[np.float32]:
        starts = range(0, len(pictures), _JUDGED_AT_ONCE)
        batches = (self._preprocess(pictures[at : at + _JUDGED_AT_ONCE]) for at in starts)
        with torch.inference_mode(), gpu_memory():
            logits = torch.cat([self.network(pixel_values=batch).logits for batch in batches])
            return logits.softmax(1).cpu().numpy()
