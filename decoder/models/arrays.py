"""NumPy pieces for decoding one window, where the cost of each call outweighs the arithmetic."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]


def elu(x: Array) -> Array:
    return np.maximum(x, np.exp(np.minimum(x, 0)) - 1)


def blocks(x: Array, size: int, hop: int, before: int, n_blocks: int) -> Array:
    """Overlapping blocks (rows, n_blocks, size) of x (rows, T), which follows ``before`` zeros."""
    padded = np.zeros((len(x), (n_blocks - 1) * hop + size), np.float32)
    padded[:, before : before + x.shape[1]] = x
    row, item = padded.strides
    shape, strides = (len(x), n_blocks, size), (row, hop * item, item)
    return np.ndarray(shape, np.float32, padded, 0, strides).copy()
