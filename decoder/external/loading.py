"""An imported decoder from its file. Code in it runs only when the caller has said so."""

from collections.abc import Mapping

import numpy as np
import torch

from ...core import InputError
from ..spec import DecoderSpec
from .classifier import External, Model
from .description import Description
from .onnx_model import OnnxModel
from .sklearn_model import SklearnModel
from .torch_model import TorchModel


def load_external(
    spec: DecoderSpec, arrays: Mapping[str, np.ndarray], device: torch.device, source: str
) -> External:
    parts = {name: array.tobytes() for name, array in arrays.items()}
    try:
        description = Description.from_mapping(spec.origin["description"])
        model: Model
        if spec.model == OnnxModel.kind:
            model = OnnxModel(parts["graph"])
        elif spec.model == TorchModel.kind:
            model = TorchModel.from_parts(parts, description.arguments, device)
        else:
            model = SklearnModel.from_pickle(parts["pickle"], description)
        return External(model, description, spec, spec.origin["output"])
    except (LookupError, AttributeError) as error:
        raise InputError(f"{source} is a damaged decoder ({error}). Import it again.") from error
