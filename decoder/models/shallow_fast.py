"""ShallowCNN with its two convolutions merged, and applied to block spectra.

Pools are 35 samples long and 7 apart, so each is five segments of 7, and a block holds four. Only
each segment's sums are needed of the convolution y: they give the batch norm's statistics, and
pool((a y + b)^2) = a^2 pool(y^2) + 2 a b pool(y) + b^2. Crafting expands the square of a
front f and a perturbation g likewise, so that only the sums of f g depend on both.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from .arrays import Array, blocks
from .base import Folded, Prepared, Trainer, batches
from .layers import dropout_mask, inner, sums
from .merge import merge
from .norms import affine, frozen, statistics, store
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


def _pool(segments: Tensor, pooling: Tensor) -> Tensor:
    """Segment sums (4, 40, B, blocks) to pool means (B, 40, pools)."""
    return segments.permute(2, 1, 0, 3).flatten(2) @ pooling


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
        return self._classify(_log(_pool(segments, self._pooling)))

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


def prepare(windows: Tensor) -> Prepared:
    """The windows' spectra (N, blocks, frequencies, 2 * C), about 1.5 times their size."""
    dft = BlockDFT(TAPS, HOP, windows)
    return (torch.cat([dft.signal(x).permute(2, 3, 0, 1).contiguous() for x in batches(windows)]),)


class ShallowTrainer(Trainer):
    def __init__(self, net: "ShallowCNN", prepared: Prepared) -> None:
        self._net = net
        (self._spectra,) = prepared
        self._dft = BlockDFT(TAPS, HOP, self._spectra)
        self._pooling = _pooling(net.n_times, self._spectra)
        self._n_out = net.n_times - TAPS + 1

    def __call__(self, index: Tensor) -> Tensor:
        net = self._net
        kernel, _ = merge(net.temporal, net.spatial)
        totals, squares = sums(self._convolve(self._dft.kernel(kernel), index), 1)
        over_all = totals.sum((0, 2, 3)), squares.sum((0, 2, 3))
        scale, shift = affine(net.norm, *statistics([over_all], len(index) * self._n_out))
        scale, shift = scale.view(40, 1, 1), shift.view(40, 1, 1)
        segments = (squares * scale.square() + totals * (2 * scale * shift)) + 7 * shift.square()
        x = _log(_pool(segments, self._pooling))
        return net.dense(x * dropout_mask(x.shape, net.dropout.p, x.device))

    @torch.no_grad()
    def calibrate(self, index: Tensor) -> None:
        kernel, bias = merge(self._net.temporal, self._net.spatial)
        kernel = self._dft.kernel(kernel)
        outputs = (self._convolve(kernel, part) for part in batches(index))
        parts = ((y.sum((0, 1, 3, 4)), y.square_().sum((0, 1, 3, 4))) for y in outputs)
        mean, var = statistics(parts, len(index) * self._n_out)
        store(self._net.norm, mean + bias, var)

    def _convolve(self, kernel: Tensor, index: Tensor) -> Tensor:
        """The convolution without its bias, (4, 7, 40, B, blocks), zero past the window's end."""
        y = self._dft.convolve(kernel, self._spectra.index_select(0, index).permute(2, 3, 0, 1))
        if rows := self._n_out % HOP:
            y[rows:, :, :, -1] = 0
        return y.unflatten(0, (4, 7))
