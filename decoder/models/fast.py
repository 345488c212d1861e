"""What our own networks and their exact fast forms share.

The textbook module is the definition, and the fast forms are tested against it.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..classifier import Fronts, batch_size
from .layers import Sums
from .network import Network, NetworkClassifier, Readout

Array = NDArray[np.float32]

_FEW = 6  # windows that are quicker one by one in NumPy than together in torch
_TAILS = 64  # perturbed windows that a CPU works on at once


class ConvNet(Network):
    """Convolutions with batch norms, then a dense layer, as in Liu et al. 2021."""

    dense: nn.Linear

    def _initialise(self) -> None:
        """Glorot-uniform weights and zero biases, as in the paper's Keras code."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    @cached_property
    def readout(self) -> Readout:
        """Known without a pass, for which a file could ask any amount of memory."""
        *_, norm = (layer for layer in self.modules() if isinstance(layer, nn.BatchNorm2d))
        return Readout(self.dense, norm.num_features, self.dense.in_features // norm.num_features)


class Folded(NetworkClassifier):
    """A network's weights, folded into an affine front and a small tail.

    A front's first axis is the window. Its other axes are whatever suits the tail.
    """

    def _take_weights(self, net: Any) -> None:
        self._weight, self._bias = (p.detach().clone() for p in (net.dense.weight, net.dense.bias))
        self.n_times = net.n_times

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        if self.device.type != "cpu" or not 0 < len(windows) <= _FEW:
            return super().predict(windows)
        self._check(windows.shape)
        features = np.array([self._one(x) for x in np.require(windows, np.float32, "C")])
        return features @ self._weight.numpy().T + self._bias.numpy()

    def logits(self, windows: Tensor) -> Tensor:
        offset = self.front(windows.new_zeros(1, *windows.shape[1:]))
        return self.tail(offset, self.linear(windows)[:, None])[:, 0]

    def perturbed(self, windows: Tensor) -> Fronts:
        return Fronts(windows, self.front, self.linear, self.tail, batch_size(self.device, _TAILS))

    def head(self, features: Tensor) -> Tensor:
        return nn.functional.linear(features, self._weight, self._bias)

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
    def _one(self, window: Array) -> Array:
        """The dense layer's input for one window (C, T), in NumPy, whose calls cost far less."""

    def _classify(self, features: Tensor) -> Tensor:
        return features if self._headless else self.head(features)


@torch.no_grad()
def max_norm(weight: Tensor, limit: float) -> None:
    """Scale each filter ``weight[i]`` whose L2 norm exceeds the limit back to it."""
    weight.renorm_(2, 0, limit)


def merge(temporal: nn.Conv2d, spatial: nn.Conv2d) -> tuple[Tensor, Tensor]:
    """Two convolutions in turn as one: its kernel (maps, C, taps) and bias (maps,)."""
    assert temporal.bias is not None
    mixing = spatial.weight[..., 0]  # (maps, filters, C)
    bias = mixing.sum(2) @ temporal.bias
    if spatial.bias is not None:
        bias = bias + spatial.bias
    return mixing.mT @ temporal.weight[:, 0, 0], bias


def affine(norm: nn.BatchNorm2d, mean: Tensor, var: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and the shift, each (maps,), that ``norm`` applies given these statistics."""
    scale = norm.weight * torch.rsqrt(var + norm.eps)
    return scale, norm.bias - scale * mean


def frozen(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """The scale and the shift of inference mode."""
    assert norm.running_mean is not None and norm.running_var is not None
    return affine(norm, norm.running_mean, norm.running_var)


def store(norm: nn.BatchNorm2d, mean: Tensor, var: Tensor) -> None:
    """Make these the running statistics."""
    norm.get_buffer("running_mean").copy_(mean)
    norm.get_buffer("running_var").copy_(var)


def statistics(parts: Iterable[tuple[Tensor, Tensor]], count: int) -> tuple[Tensor, Tensor]:
    """The mean and variance of ``count`` values, from each part's sum and sum of squares."""
    mean, square = (torch.stack(totals).sum(0) / count for totals in zip(*parts, strict=True))
    return mean, (square - mean * mean).relu()


def normalise(
    norm: nn.BatchNorm2d, parts: list[Tensor], count: int, bias: Tensor | None
) -> Iterator[Tensor]:
    """Normalise the parts (maps, ...) of a batch by their joint statistics.

    Each map holds ``count`` values, and zeros elsewhere. The parts lack the bias of the layer
    before, which normalising cancels. To keep the statistics as the running ones, give that bias.
    """
    if bias is None and count == parts[0].shape[1:].numel():  # Torch's own layer is then quicker.
        whole, weights = parts[0].reshape(1, -1, count), (norm.weight, norm.bias)
        normal = nn.functional.batch_norm(whole, None, None, *weights, True, eps=norm.eps)
        return iter([normal.view_as(parts[0])])
    mean, var = statistics((Sums.apply(part.flatten(1), 1) for part in parts), count)
    if bias is not None:
        store(norm, mean + bias, var)
    scale, shift = affine(norm, mean, var)
    return ((part.flatten(1) * scale[:, None]).add_(shift[:, None]).view_as(part) for part in parts)


def elu(x: Array) -> Array:
    return np.maximum(x, np.exp(np.minimum(x, 0)) - 1)


def blocks(x: Array, size: int, hop: int, before: int, n_blocks: int) -> Array:
    """Overlapping blocks (rows, n_blocks, size) of x (rows, T), which follows ``before`` zeros."""
    padded = np.zeros((len(x), (n_blocks - 1) * hop + size), np.float32)
    padded[:, before : before + x.shape[1]] = x
    row, item = padded.strides
    shape, strides = (len(x), n_blocks, size), (row, hop * item, item)
    return np.ndarray(shape, np.float32, padded, 0, strides).copy()
