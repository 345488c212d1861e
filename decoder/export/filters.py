"""Causal filters as a few matrix products, for a graph that has no loop over samples.

A signal (n_channels, n_times) is cut into blocks, and each filter starts from rest. It gives its
last ``n_out`` outputs, one for every ``decim`` samples. The signal's length is a whole number of
blocks.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.signal import sosfilt, unit_impulse
from torch import Tensor
from torch.nn import functional as F

BLOCK = 32  # outputs
FORGOTTEN = 1e-6  # what may be left of a sample from before the lead-in


class Recursive:
    """Second-order sections (n_sections, 6), in parallel form.

    After its first sample, the impulse response is a sum of modes, residue * pole ** n. So all that
    earlier blocks add to a block follows from one complex number for each mode. Unlike the
    sections' own states, those are safe in single precision.

    Attributes:
        memory: The samples beyond which the sizes of its response sum to at most ``forgotten``.
    """

    def __init__(
        self, sections: NDArray[np.float64], decim: int, forgotten: float = FORGOTTEN
    ) -> None:
        self._size = size = BLOCK * decim
        self._poles, residues = _modes(sections)
        self.memory = _memory(self._poles, residues, forgotten)
        times = np.arange(size)
        self._within = _toeplitz(sosfilt(sections, unit_impulse(size)), size, decim)
        into = self._poles ** (size - times[:, None])  # (size, n_modes)
        out_of = residues[:, None] * self._poles[:, None] ** times[::decim]  # (n_modes, BLOCK)
        self._into = _single(np.stack([into.real, into.imag], 2).reshape(size, -1))
        self._out_of = _single(np.stack([out_of.real, -out_of.imag], 1).reshape(-1, BLOCK))

    def __call__(self, signal: Tensor, n_out: int) -> Tensor:
        blocks = signal.unflatten(1, (-1, self._size))
        n_last = math.ceil(n_out / BLOCK)
        filtered = blocks[:, -n_last:] @ self._within
        if self.memory:
            # Each pass doubles the number of earlier blocks that a block's state has taken in.
            states, reach = _later(blocks @ self._into, 1), 1
            while reach < blocks.shape[1] and reach * self._size < self.memory:
                states = states + _later(states, reach) @ self._decay(reach * self._size)
                reach *= 2
            filtered = filtered + states[:, -n_last:] @ self._out_of
        return filtered.flatten(1)[:, -n_out:]

    def _decay(self, n_samples: int) -> Tensor:
        """Takes states on by so many samples. Each mode has a real and an imaginary part."""
        factors = self._poles**n_samples
        return _single(block_diag(*([[z.real, z.imag], [-z.imag, z.real]] for z in factors)))


class Fir:
    """Taps (n_taps,), as a convolution over blocks whose samples stand for its channels."""

    def __init__(self, taps: NDArray[np.float64], decim: int) -> None:
        self._size = size = BLOCK * decim
        self.memory = len(taps) - 1
        self._n_earlier = math.ceil(self.memory / size)
        matrix = _toeplitz(taps, (self._n_earlier + 1) * size, decim)
        self._kernel = matrix.unflatten(0, (-1, size)).permute(2, 1, 0)[:, :, None].contiguous()

    def __call__(self, signal: Tensor, n_out: int) -> Tensor:
        n_blocks = math.ceil(n_out / BLOCK) + self._n_earlier
        blocks = F.pad(signal.unflatten(1, (-1, self._size)), (0, 0, self._n_earlier, 0))
        filtered = F.conv2d(blocks[:, -n_blocks:].permute(2, 0, 1)[None], self._kernel)
        return filtered[0].permute(1, 2, 0).flatten(1)[:, -n_out:]


def _modes(sections: NDArray[np.float64]) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    """The poles and their residues. One of each conjugate pair stands for both."""
    poles = np.concatenate([np.roots(section[3:]) for section in sections]).astype(complex)
    poles = poles[poles != 0]
    numerators = np.prod([np.polyval(section[2::-1], 1 / poles) for section in sections], axis=0)
    factors = 1 - poles / poles[:, None]
    np.fill_diagonal(factors, 1)
    residues = numerators / factors.prod(1) * np.where(poles.imag > 0, 2, 1)
    return poles[poles.imag >= 0], residues[poles.imag >= 0]


def _memory(
    poles: NDArray[np.complex128], residues: NDArray[np.complex128], forgotten: float
) -> int:
    """From sample n on, the sizes of a mode sum to |residue| |pole| ** n / (1 - |pole|)."""
    totals = len(poles) * abs(residues) / (1 - abs(poles))
    lengths = np.log(forgotten / np.maximum(totals, forgotten)) / np.log(abs(poles))
    return math.ceil(lengths.max(initial=0))


def _toeplitz(response: NDArray[np.float64], n_in: int, decim: int) -> Tensor:
    """The matrix (n_in, BLOCK) from a signal's last ``n_in`` samples to its last block's output."""
    lags = n_in - decim * np.arange(BLOCK, 0, -1) - np.arange(n_in)[:, None]
    return _single(
        np.where((lags >= 0) & (lags < len(response)), response[lags % len(response)], 0)
    )


def _later(states: Tensor, n_blocks: int) -> Tensor:
    """States (n_channels, n_blocks, n), each moved to a later block."""
    return F.pad(states[:, :-n_blocks], (0, 0, n_blocks, 0))


def _single(values: NDArray[np.float64]) -> Tensor:
    """In single precision, without values so small that they would slow a processor down."""
    return torch.tensor(np.where(abs(values) < 1e-20, 0, values), dtype=torch.float32)
