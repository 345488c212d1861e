"""What every network offers: the textbook module, its inference form and its training step."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ...core import InputError

# What a network's training step needs of each window. Every tensor's first axis is the window.
Prepared = tuple[Tensor, ...]


class Folded(ABC):
    """A network in inference mode, as an affine front and a small tail. A snapshot of weights."""

    device: torch.device
    n_classes: int

    @abstractmethod
    def linear(self, x: Tensor) -> Tensor:
        """The front without its offset: (B, C, T) to (B, maps, samples)."""

    @abstractmethod
    def front(self, x: Tensor) -> Tensor:
        """All that comes before the first non-linearity: (B, C, T) to (B, maps, samples)."""

    @abstractmethod
    def tail(self, front: Tensor) -> Tensor:
        """The rest: (B, maps, samples) to logits (B, K)."""

    @torch.no_grad()
    def __call__(self, x: Tensor) -> Tensor:
        """Logits (B, K) of windows (B, C, T)."""
        if not len(x):
            return x.new_empty(0, self.n_classes)
        return torch.cat([self.tail(self.front(block)) for block in x.split(64)])

    def predict(self, x: NDArray[np.floating]) -> NDArray[np.float32]:
        """Logits (B, K) of windows (B, C, T), from NumPy to NumPy."""
        return self(torch.from_numpy(np.array(x, np.float32)).to(self.device)).cpu().numpy()


class Trainer(ABC):
    """A network's training-mode forward pass on a fixed set of windows, reordered for speed."""

    @abstractmethod
    def __call__(self, index: Tensor) -> Tensor:
        """Logits (B, K) of ``windows[index]``, with dropout and batch statistics."""

    @abstractmethod
    def calibrate(self, index: Tensor) -> None:
        """Set the running statistics to those of ``windows[index]``, without dropout."""


class Network(nn.Module, ABC):
    """A textbook module: the definition that the fast forms are tested against."""

    min_times: ClassVar[int]  # the shortest window that leaves one time step to flatten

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
