"""Decoders trained elsewhere: a torch module, an ONNX graph or a scikit-learn pipeline."""

from .description import Description
from .importing import from_onnx, from_sklearn, from_torch

__all__ = ["Description", "from_onnx", "from_sklearn", "from_torch"]
