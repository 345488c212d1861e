"""The last step of preprocessing: bringing the band-passed signal to unit size.

`fixed` divides each channel by its spread in the training data, which is linear. The other two,
from Liu et al. 2021, then standardise each channel by statistics of the signal itself: `zscore`
over the window, and `moving` over the recent past.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter
from torch import Tensor

from .preprocessing import around_gaps

Scaling = Literal["fixed", "zscore", "moving"]

_NEW_SAMPLE_WEIGHT = 1e-3  # for each sample that decimation keeps
_FLOOR = 1e-4  # spreads; the least standard deviation that is divided by


class MovingStandardiser:
    """Exponential moving standardisation of one stream. The chunk sizes change nothing."""

    def __init__(self, n_channels: int, decim: int) -> None:
        self._weight, self._n_channels = _NEW_SAMPLE_WEIGHT / decim, n_channels
        self.restart()

    def restart(self) -> None:
        """Start from the training data's statistics: mean 0 and a variance of one spread."""
        self._mean = np.zeros((self._n_channels, 1))
        self._variance = np.full((self._n_channels, 1), 1 - self._weight)

    def push(self, signal: NDArray[np.float32]) -> NDArray[np.float32]:
        """Standardise the next samples, shape (n_channels, n_times), in spreads."""
        return around_gaps(signal, self._standardise, self.restart)

    def _standardise(self, signal: NDArray[np.float32]) -> NDArray[np.float32]:
        average = [self._weight], [1, self._weight - 1]
        mean, self._mean = lfilter(*average, signal, zi=self._mean)
        centred = signal - mean
        variance, self._variance = lfilter(*average, centred**2, zi=self._variance)
        return (centred / np.maximum(np.sqrt(variance), _FLOOR)).astype(np.float32)


def deviation(windows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each channel's standard deviation in windows (..., n_times), shape (..., 1)."""
    return np.maximum(windows.std(-1, keepdims=True), np.float32(_FLOOR))


def zscore(windows: NDArray[np.float32]) -> NDArray[np.float32]:
    return (windows - windows.mean(-1, keepdims=True)) / deviation(windows)


def rescaled(scaling: Scaling, windows: Tensor, added: Tensor) -> Tensor:
    """Standardised ``windows`` (..., n_times), had ``added`` joined them before the scaling.

    ``added`` is in the windows' own unit. This is exact for `zscore`. For `moving` it is the steady
    state, in which the running variance has grown by the addition's power.
    """
    if scaling == "moving":
        return (windows + added) * (1 + added.square().mean(-1, keepdim=True)).rsqrt()
    centred = windows + (added - added.mean(-1, keepdim=True))
    return centred * centred.square().mean(-1, keepdim=True).clamp(min=_FLOOR**2).rsqrt()
