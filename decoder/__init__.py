"""All that classifies: preprocessing, networks, training, and models trained elsewhere."""

from .decoder import Decoder
from .external import Description, from_onnx, from_sklearn, from_torch
from .spec import DecoderSpec
from .training import train
from .windows import Window, Windower

__all__ = [
    "Decoder",
    "DecoderSpec",
    "Description",
    "Window",
    "Windower",
    "from_onnx",
    "from_sklearn",
    "from_torch",
    "train",
]
