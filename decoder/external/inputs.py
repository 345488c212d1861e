"""The steps from a decoder's window to an imported model's input."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .description import Description


class InputSteps:
    """What a description says of each filtered window."""

    def __init__(self, description: Description, device: torch.device | str = "cpu") -> None:
        self._description, self._device = description, device
        self._mean = self.column(description.mean or 0.0)
        self._std = self.column(description.std or 1.0)
        self._mixing = self._tensor(description.mixing) if description.mixing else None

        cut, own = description.cut, description.samples
        self._raw_baseline = _within(cut, description.baseline_samples)
        self._kept = _within(cut, own) if self._raw_baseline else None
        self._resampling = None
        if description.resample:
            matrix = _resampling(len(own), description.sfreq, description.resample)
            self._resampling = self._tensor(matrix[:, : description.n_times or None])

        self._baseline = None
        if description.baseline and not self._raw_baseline:
            rate = description.resample or description.sfreq / description.decimate
            from_cue = description.decimate_from == "cue"
            start = own[0] / description.sfreq if from_cue else description.window[0]
            first, last = (max(round((time - start) * rate), 0) for time in description.baseline)
            self._baseline = slice(first, last + 1)

    def _tensor(self, values: object) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)

    def column(self, values: object) -> Tensor:
        """One value, or one for each channel, with the shape (n, 1)."""
        return self._tensor(values).reshape(-1, 1)

    def prepared(self, signal: Tensor) -> Tensor:
        """The linear steps, from (B, n_inputs, len(cut)) to (B, n_channels, n_times)."""
        return self.along_time(self.across_channels(signal))

    def across_channels(self, signal: Tensor) -> Tensor:
        """Those of them that mix the channels of (..., n_inputs, n), at each sample alike."""
        if self._mixing is not None:
            signal = self._mixing.to(signal.dtype) @ signal
        if self._description.reference:
            signal = signal - signal.mean(-2, keepdim=True)
        return signal

    def along_time(self, signal: Tensor) -> Tensor:
        """Those that work on each row of (..., len(cut)) alike."""
        if self._raw_baseline:
            level = signal[..., self._raw_baseline].mean(-1, keepdim=True)
            signal = signal[..., self._kept] - level
        if self._resampling is not None:
            signal = signal @ self._resampling.to(signal.dtype)
        if self._baseline:
            signal = signal - signal[..., self._baseline].mean(-1, keepdim=True)
        return signal

    def rounding(self, scale: Tensor, n_times: int) -> Tensor:
        """How far single precision can move a value of each channel (n_channels,), for proofs.

        The window has ``n_times`` values of at most 1, times ``scale`` (n_inputs, 1).
        The error is in the unit of a prepared signal, and includes that of ``shaped``.
        """
        size, count = scale.double(), 3  # that product, the mean and the deviation
        if self._mixing is not None:
            size, count = self._mixing.abs().double() @ size, count + len(size)
        if self._description.reference:
            size, count = size + size.mean(), count + len(size) + 1
        if self._resampling is not None:
            size, count = size * self._resampling.abs().sum(0).max(), count + len(self._resampling)
            n_times = max(n_times, self._resampling.shape[1])
        if baseline := self._raw_baseline or self._baseline:
            size, count = 2 * size, count + len(range(n_times)[baseline]) + 1
        return (size + self._mean.abs())[:, 0] * count / (2**24 - count)

    def shaped(self, signal: Tensor) -> Tensor:
        """A prepared signal in the size and with the axes that the model takes."""
        if self._description.scaling == "zscore":
            signal = signal - signal.mean(2, keepdim=True)
            signal = signal * signal.square().mean(2, keepdim=True).clamp(min=1e-12).rsqrt()
        signal = (signal - self._mean) / self._std
        axes = list(self._description.axes)
        if "features" in axes:
            signal = signal.flatten(1)
        elif axes.index("times") < axes.index("channels"):
            signal = signal.transpose(1, 2)
        for position, axis in enumerate(axes):
            signal = signal.unsqueeze(position) if axis == "1" else signal
        return signal.contiguous()


def _within(whole: range, part: range) -> slice | None:
    """Where the samples ``part`` lie in a window of the consecutive samples ``whole``."""
    return slice(part[0] - whole[0], part[-1] + 1 - whole[0], part.step) if part else None


@lru_cache(maxsize=4)
def _resampling(n_times: int, old: float, new: float) -> NDArray[np.float32]:
    """What ``Epochs.resample`` does by default, as a matrix of shape (n_times, n_resampled)."""
    from mne.filter import resample

    rows = []
    for start in range(0, n_times, 256):
        impulses = np.eye(min(256, n_times - start), n_times, start)
        rows.append(resample(impulses, new, old, npad="auto", pad="edge", verbose="error"))
    return np.vstack(rows, dtype=np.float32)
