"""What a worker answers when a model is queried as a black box."""

import io
import math
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray

from ...audit import substitutes
from ...core import InputError
from ...core.storage import file_hash
from ..state.catalogue import ImageModel
from .loading import open_model
from .queue import Json

MAX_INPUTS = 4096  # of one prediction
_MAX_SPREADS = 1e6


def _view(npy: bytes) -> NDArray:
    """Unlike ``numpy.load`` it does not allocate what a header claims. Nor does it unpickle."""
    file = io.BytesIO(npy)
    if np.lib.format.read_magic(file) == (1, 0):
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(file)
    values = np.frombuffer(npy, dtype, math.prod(shape), file.tell())
    return values.reshape(shape, order="F" if is_fortran else "C")


def _read_inputs(npy: bytes, shape: tuple[int, ...], *, eeg: bool) -> NDArray:
    try:
        inputs = _view(npy)
    except (OverflowError, SyntaxError, TokenError, TypeError, ValueError) as error:
        raise InputError(
            "`inputs` is not a whole array of numbers. Write it with numpy.save."
        ) from error
    if inputs.shape[1:] != shape or not 0 < len(inputs) <= MAX_INPUTS:
        raise InputError(
            f"`inputs` has the shape {inputs.shape}. Send 1 to {MAX_INPUTS} of the shape {shape}."
        )
    if not eeg:
        if inputs.dtype != np.uint8:
            raise InputError("`inputs` must be pixels from 0 to 255. Send them as uint8.")
        return np.array(inputs, order="C")
    if inputs.dtype.kind != "f" or not float(np.abs(inputs).max()) < _MAX_SPREADS:
        raise InputError("`inputs` must be finite floats, in spreads. Divide by `spread_uv`.")
    return np.array(inputs, np.float32, order="C")


def describe_model(model: bytes | ImageModel, device: str) -> Json:
    victim = open_model(model, device)
    # Hashed twice, because a file's own hash is the address at which its weights are served.
    own = file_hash(model) if isinstance(model, bytes) else substitutes.model_identity(victim)
    return substitutes.describe(victim.spec) | {"fingerprint": file_hash(own.encode())}


def predict(model: bytes | ImageModel, device: str, npy: bytes, labels_only: bool) -> Json:
    victim, eeg = open_model(model, device), isinstance(model, bytes)
    inputs = _read_inputs(npy, substitutes.describe(victim.spec)["shape"], eeg=eeg)
    answers = victim.predict(inputs) if eeg else victim.probabilities(inputs)
    return {
        "labels": answers.argmax(1).tolist(),
        "probabilities": None if labels_only else answers.tolist(),
    }
