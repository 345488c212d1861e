"""What every network offers: the textbook module, its inference form and its training step."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ...core import InputError
from .arrays import Array

# What a network's training step needs of each window. Every tensor's first axis is the window.
Prepared = tuple[Tensor, ...]

_FEW = 6  # windows that are quicker one by one in NumPy than together in torch


def batch_size(device: torch.device, on_cpu: int) -> int:
    """How many windows to work on at once: what stays in a CPU's cache, or fills a GPU."""
    return on_cpu if device.type == "cpu" else 1024


def batches(x: Tensor, on_cpu: int = 32) -> tuple[Tensor, ...]:
    return x.split(batch_size(x.device, on_cpu))


class Folded(ABC):
    """A snapshot of a network in inference mode, as an affine front and a small tail.

    A front's first axis is the window. Its other axes are whatever suits the tail.
    """

    _cpu_batch = 32

    def __init__(self, net: "Network") -> None:
        self.n_channels, self.n_times, self.n_classes = net.n_channels, net.n_times, net.n_classes
        self._weight, self._bias = (p.detach().clone() for p in (net.dense.weight, net.dense.bias))
        self.device = self._weight.device

    @torch.no_grad()
    def __call__(self, x: Tensor) -> Tensor:
        """Logits (B, K) of windows (B, C, T). Working memory does not grow with B."""
        self._check(x.shape)
        if not len(x):
            return x.new_empty(0, self.n_classes)
        return torch.cat([self._logits(part) for part in batches(x, self._cpu_batch)])

    def predict(self, x: NDArray[np.floating]) -> NDArray[np.float32]:
        """The same from NumPy to NumPy, and much quicker for a few windows on a CPU."""
        x = np.require(x, np.float32, ["C", "W"])
        if self.device.type != "cpu" or not 0 < len(x) <= _FEW:
            return self(torch.from_numpy(x).to(self.device)).cpu().numpy()
        self._check(x.shape)
        features = np.array([self._features(window) for window in x])
        return features @ self._weight.numpy().T + self._bias.numpy()

    @abstractmethod
    def front(self, x: Tensor) -> Tensor:
        """All that comes before the first non-linearity, for windows (B, C, T)."""

    @abstractmethod
    def linear(self, x: Tensor) -> Tensor:
        """What adding x (B, C, T) to a window adds to its front. Differentiable."""

    @abstractmethod
    def tail(self, fronts: Tensor, added: Tensor) -> Tensor:
        """Logits (G, B, K) of fronts (B, ...) plus `linear` outputs (G, 1 or B, ...).

        Differentiable in ``added``.
        """

    @abstractmethod
    def _logits(self, x: Tensor) -> Tensor:
        """Logits (B, K) of a bounded batch, with no front laid out window by window."""

    @abstractmethod
    def _features(self, window: Array) -> Array:
        """The dense layer's input for one window (C, T), in NumPy, whose calls cost far less."""

    def _check(self, shape: tuple[int, ...]) -> None:
        if shape[1:] != (self.n_channels, self.n_times):
            expected = f"(B, {self.n_channels}, {self.n_times})"
            raise ValueError(f"expected windows of shape {expected}, got {tuple(shape)}")

    def _classify(self, features: Tensor) -> Tensor:
        return nn.functional.linear(features, self._weight, self._bias)


class Trainer(ABC):
    """A network's training-mode forward pass on a fixed set of windows, reordered for speed."""

    @abstractmethod
    def __call__(self, index: Tensor) -> Tensor:
        """Logits (B, K) of ``windows[index]``, with dropout and batch statistics.

        A bias that a batch norm cancels has a gradient of zero, so its ``grad`` may be None.
        """

    @abstractmethod
    def calibrate(self, index: Tensor) -> None:
        """Set the running statistics to those of ``windows[index]``, without dropout."""


class Network(nn.Module, ABC):
    """A textbook module: the definition that the fast forms are tested against."""

    min_times: ClassVar[int]  # the shortest window that leaves one time step to flatten
    dense: nn.Linear

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__()
        if n_times < self.min_times:
            raise InputError(
                f"{type(self).__name__} needs windows of at least {self.min_times} samples, and "
                f"these have {n_times}. Use a longer window or another model."
            )
        self.n_channels, self.n_times, self.n_classes = n_channels, n_times, n_classes

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """Logits (B, K) of windows (B, C, T)."""

    @abstractmethod
    def constrain(self) -> None:
        """Apply the max-norm limits. Call it after each optimiser step."""

    @abstractmethod
    def fold(self) -> Folded:
        """The inference form of the present weights, on their device."""

    @staticmethod
    @abstractmethod
    def prepare(windows: Tensor) -> Prepared:
        """What `bind` needs of windows (N, C, T). Networks of one type and shape can share it."""

    @abstractmethod
    def bind(self, prepared: Prepared) -> Trainer:
        """The fast training step of this network on prepared windows."""

    def _initialise(self) -> None:
        """Glorot-uniform weights and zero biases, as in the paper's Keras code."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)


@torch.no_grad()
def max_norm(weight: Tensor, limit: float) -> None:
    """Scale each filter ``weight[i]`` whose L2 norm exceeds the limit back to it."""
    weight.renorm_(2, 0, limit)
