"""Which kind of classifier a decoder's file holds."""

from collections.abc import Mapping

import numpy as np
import torch

from ..core import InputError
from .classical import CLASSICAL, Classical
from .classifiers import Classifier, NetworkClassifier, load_network
from .defences import PeerClassifier
from .spec import DecoderSpec


def load_classifier(
    spec: DecoderSpec, arrays: Mapping[str, np.ndarray], device: torch.device
) -> Classifier:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError("its weights are not finite")
    if spec.model == CLASSICAL:
        return Classical.from_arrays(arrays, len(spec.ch_names), spec.n_times, len(spec.classes))
    if spec.defence == "peers":
        return PeerClassifier.from_arrays(spec, arrays, device)
    return NetworkClassifier(load_network(spec, arrays).to(device))
