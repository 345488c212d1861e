"""ShallowCNN with its two convolutions merged, and applied to block spectra.

Pools are 35 samples long and 7 apart, so each is five segments of 7, and a block holds four.
Crafting expands the square of a front f and a perturbation g, so that only each segment's sum of
f g depends on both.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from .arrays import Array, blocks
from .base import Folded
from .layers import inner
from .merge import merge
from .norms import frozen
from .spectra import BlockDFT

if TYPE_CHECKING:
    from .shallow import ShallowCNN

TAPS, HOP = 13, 28


def _pooling(n_times: int, like: Tensor) -> Tensor:
    """The matrix (4 * blocks, pools) that takes segment sums to pool means."""
    n_out = n_times - TAPS + 1
    segment = torch.arange(4 * -(-n_out // HOP), device=like.device)
    distance = segment.view(-1, 4).T.reshape(-1, 1) - segment[: n_out // 7 - 4]
    return ((distance >= 0) & (distance < 5)).to(like.dtype) / 35


def _log(power: Tensor) -> Tensor:
    """Pool means (..., 40, pools) to features (..., 40 * pools)."""
    return torch.nn.functional.hardtanh(power, 1e-7, 1e4).log().flatten(-2)


class FoldedShallow(Folded):
    """Its front is (B, 8, 40 * segments): each segment's 7 samples, doubled, then their energy."""

    @torch.no_grad()
    def __init__(self, net: "ShallowCNN") -> None:
        super().__init__(net)
        kernel, bias = merge(net.temporal, net.spatial)
        scale, shift = frozen(net.norm)
        self._dft = BlockDFT(TAPS, HOP, kernel)
        self._kernel = self._dft.kernel(kernel * scale[:, None, None])
        self._offset = (bias * scale + shift).view(40, 1, 1)
        self._pooling = _pooling(net.n_times, kernel)

    def linear(self, x: Tensor) -> Tensor:
        return self._convolve(x).permute(3, 1, 2, 0, 4).flatten(2).contiguous()

    def front(self, x: Tensor) -> Tensor:
        y = self.linear(x).unflatten(2, (40, -1)).add_(self._offset[..., 0]).flatten(2)
        energy = (y * y).sum(1, keepdim=True)
        return torch.cat([y.mul_(2), energy], 1)

    def tail(self, fronts: Tensor, added: Tensor) -> Tensor:
        segments = inner(fronts[:, :7], added).add_(fronts[:, 7]).add_((added * added).sum(2))
        return self._classify(_log(segments.unflatten(2, (40, -1)) @ self._pooling))

    def _logits(self, x: Tensor) -> Tensor:
        segments = self._convolve(x).add_(self._offset).square_().sum(1)
        return self._classify(_log(segments.permute(2, 1, 0, 3).flatten(2) @ self._pooling))

    def _features(self, window: Array) -> Array:
        forward, kernel, inverse, offset, sevens, pooling = self._arrays
        size = len(forward)
        x = blocks(window, size, HOP, 0, len(pooling) // 4).reshape(-1, size)
        x = kernel @ (forward @ x.T).reshape(size // 2, kernel.shape[2], -1)
        x = inverse @ x.reshape(size, -1) + offset
        segments = (sevens @ (x * x)).reshape(4, 40, -1)
        power = segments.transpose(1, 0, 2).reshape(40, -1) @ pooling
        return np.log(np.minimum(np.maximum(power, 1e-7), 1e4)).ravel()

    @cached_property
    def _arrays(self) -> list[Array]:
        offset = self._offset.repeat_interleave(len(self._pooling) // 4)
        front = self._dft.forward, self._kernel, self._dft.inverse, offset
        return [t.numpy() for t in (*front, torch.eye(4).repeat_interleave(7, 1), self._pooling)]

    def _convolve(self, x: Tensor) -> Tensor:
        """Windows (B, C, T) to (4, 7, 40, B, blocks)."""
        return self._dft.convolve(self._kernel, self._dft.signal(x)).unflatten(0, (4, 7))
