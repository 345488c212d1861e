"""From a model that was trained elsewhere to a decoder, with the checks that it is the same."""

from .making import from_onnx as from_onnx, from_sklearn as from_sklearn, from_torch as from_torch
