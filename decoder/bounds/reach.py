"""How a signal on the raw stream reaches a window: through the filter's memory and decimation."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import signal
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import fft, irfft, rfft

from ..preprocessing import Preprocessing

SINGLE, DOUBLE = 2.0**-24, 2.0**-53  # the relative error of one rounding
_LEFT = 1e-6  # of the response's absolute sum: where it is cut. The rest is bounded, not dropped.
_NEGLIGIBLE = 1e-12  # the absolute sum of a response beyond what is computed of it
_LONGEST = 2**23  # samples of a response that are computed


class NoProof(Exception):
    """Why nothing is proven of a decoder, as a clause that follows "There is no proof:"."""


@dataclass(frozen=True, eq=False)
class Reach:
    """The causal filter and the decimation, as a linear map with a bounded remainder.

    A signal of at most 1 moves a window's value by its convolution with ``response``, and by at
    most ``spill`` more.

    Attributes:
        response: The start of the impulse response, shape (n_taps,).
        decim: A window keeps one sample in this many.
        spill: The absolute sum of the rest, and what the filter's first sample adds.
        noise: The most that rounding inside the filter adds, for an input of at most 1.
    """

    response: Tensor
    decim: int = 1
    spill: float = 0.0
    noise: float = 0.0

    @classmethod
    def direct(cls) -> Self:
        """That of a signal which is added to the window itself."""
        return cls(torch.ones(1, dtype=torch.double))

    @classmethod
    def of(cls, preprocessing: Preprocessing) -> Self:
        """That of a signal on the raw stream."""
        if preprocessing.taps:
            response = np.array(preprocessing.taps)
            noise = (len(response) + 2) * DOUBLE * abs(response).sum()
        else:
            sections = preprocessing.sections()
            response, noise = _response(sections), _rounding_noise(sections)
        # The filter takes its first sample for the level so far, and may add that back. This is
        # as if the stream had always stood there, but for the error in its gain at 0 Hz.
        leak = abs(float(not preprocessing.band[0]) - response.sum())
        left = np.append(np.cumsum(abs(response[::-1]))[::-1], 0)
        n_taps = np.count_nonzero(left > _LEFT * left[0])
        # What is unknown of the response counts in its rest, and again in that gain.
        spill = left[n_taps] + leak + 2 * (_NEGLIGIBLE + noise)
        return cls(torch.tensor(response[:n_taps]), preprocessing.decim, float(spill), float(noise))

    @property
    def gain(self) -> float:
        """The most that a signal of at most 1 moves one value of a window."""
        return float(self.response.abs().sum()) + self.spill

    def back(self, weights: Tensor) -> Tensor:
        """From weights (..., T) on a window to those (..., N) on the raw samples, oldest first."""
        n_times = weights.shape[-1]
        spaced = weights.new_zeros(*weights.shape[:-1], (n_times - 1) * self.decim + 1)
        spaced[..., :: self.decim] = weights
        return convolve(spaced, self.response.to(weights).flip(0))

    def rms_gain(self, taps: Tensor, n_times: int) -> Tensor:
        """The largest RMS (F,) that a signal of at most 1 gives to ``n_times`` outputs of ``taps``.

        The taps (F, n_taps) slide along the window. The raw samples are parted at a time. Those
        after it count by their energy and the peak gain, and those before it by the absolute sum
        of the weights that they still have. Every parting gives a bound, and this is the least.
        """
        step, weights = self.decim, self.back(taps)
        n_raw = (n_times - 1) * step + weights.shape[-1]
        # The map is a part of a circulant one of this size, whose gains are its spectrum.
        size = step * next_fast_len(math.ceil(n_raw / step))
        aliases = fft(weights, size).unflatten(-1, (step, -1))
        peak = torch.linalg.vector_norm(aliases, dim=-2).amax(-1, keepdim=True) / math.sqrt(step)
        # With j * step + 1 samples before the parting, output t keeps the sum oldest[j - t].
        oldest = weights.abs().cumsum(-1)[..., ::step]
        before = (oldest.square().cumsum(-1) + _NEGLIGIBLE).sqrt()
        n_after = n_raw - 1 - step * torch.arange(oldest.shape[-1]).to(weights)
        parted = (before + peak * n_after.sqrt()).amin(-1) / math.sqrt(n_times)
        return torch.minimum(parted, weights.abs().sum(-1))


def convolve(first: Tensor, second: Tensor) -> Tensor:
    """The full convolution along the last axes. The others broadcast."""
    length = first.shape[-1] + second.shape[-1] - 1
    size = next_fast_len(length, real=True)
    return irfft(rfft(first, size) * rfft(second, size), size)[..., :length]


def filtered(spatial: Tensor, taps: Tensor, windows: Tensor) -> Tensor:
    """The outputs (B, F, T - n_taps + 1) of the filters (F, C) and (F, n_taps), by FFT."""
    sources = convolve(spatial.to(windows) @ windows, taps.to(windows).flip(-1))
    return sources[..., taps.shape[-1] - 1 : windows.shape[-1]]


def _response(sections: NDArray[np.float64]) -> NDArray[np.float64]:
    """The impulse response of second-order sections, until the rest sums to ``_NEGLIGIBLE``.

    For a rate r above every pole's size, the sum of |h[k]| / r^k is at most the product of that
    sum for each numerator and each pole. So the sum of |h[k]| from n on is at most r^n times that.
    """
    poles = np.abs(np.concatenate([np.roots(each[3:]) for each in sections]))
    rate = (1 + poles.max()) / 2
    if rate < 1:
        numerators = abs(sections[:, :3]) @ rate ** -np.arange(3.0)
        log_sum = np.log(numerators).sum() - np.log1p(-poles / rate).sum()
        length = math.ceil((math.log(_NEGLIGIBLE) - log_sum) / math.log(rate))
        if length <= _LONGEST:
            return signal.sosfilt(sections, signal.unit_impulse(max(length, 1)))
    raise NoProof("its filter remembers too long, since the band starts too low for the rate")


def _rounding_noise(sections: NDArray[np.float64]) -> float:
    """The largest error of ``sosfilt`` for an input of at most 1.

    Each of a section's five products passes at most five roundings. The errors go round its
    feedback, and then through the later sections.
    """

    def gain(section: NDArray[np.float64]) -> float:
        return abs(_response(section[None])).sum() + _NEGLIGIBLE

    size, error = 1.0, DOUBLE
    for section in sections:
        own, feedback = gain(section), gain(np.r_[1, 0, 0, section[3:]])
        terms = (size + error) * (abs(section[:3]).sum() + own * abs(section[4:]).sum())
        size, error = own * size, own * error + feedback * 5 * DOUBLE * terms
    return error
