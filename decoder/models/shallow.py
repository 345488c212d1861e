"""ShallowCNN (Schirrmeister et al. 2017), with the sizes of Liu et al. 2021, and its fast forms.

These merge its two convolutions, and apply them to block spectra. Pools are 35 samples long and 7
apart, so each is five segments of 7, and a block holds four.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..classifier import batches, in_batches
from ..paradigms import Paradigm, Schedule
from .fast import Array, ConvNet, Folded, affine, blocks, frozen, max_norm, merge, statistics, store
from .layers import InnerProducts, Sums, dropout_mask
from .network import Prepared, Trainer

TAPS, HOP = 13, 28
SIZE = HOP + TAPS - 1  # of a block; it must be even
_AT_ONCE = 16  # windows whose convolution stays in a CPU's cache


class ShallowCNN(ConvNet):
    """Temporal and spatial filters, then the log of each map's power in sliding windows."""

    name = "shallow"
    summary = "ShallowCNN is a network that reads the power of rhythms."
    min_times = 47

    def __init__(self, n_chans: int, n_outputs: int, n_times: int) -> None:
        super().__init__(n_chans, n_outputs, n_times)
        self.temporal = nn.Conv2d(1, 40, (1, 13))
        self.spatial = nn.Conv2d(40, 40, (n_chans, 1), bias=False)
        self.norm = nn.BatchNorm2d(40, eps=1e-5, momentum=0.9)
        self.dropout = nn.Dropout(0.5)
        self.dense = nn.Linear(40 * ((n_times - 47) // 7 + 1), n_outputs)
        self._initialise()

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.spatial(self.temporal(x[:, None])))
        power = F.avg_pool2d(x.square(), (1, 35), (1, 7))
        return self.dense(self.dropout(power.clamp(1e-7, 1e4).log()).flatten(1))

    def constrain(self) -> None:
        max_norm(self.temporal.weight, 2.0)
        max_norm(self.spatial.weight, 2.0)
        max_norm(self.dense.weight, 0.5)

    @classmethod
    def schedule(cls, paradigm: Paradigm) -> Schedule:
        """It reads power from its first step on, so it learns in half the steps."""
        return paradigm.schedule.scaled(length=0.5)

    def fold(self, *, headless: bool = False) -> Folded:
        return FoldedShallow(self, headless)

    @staticmethod
    def prepare(windows: Tensor) -> Prepared:
        """The spectra (N, blocks, frequencies, 2 * C), which are 1.5 times the windows."""
        forward, starts = _BlockDFT(windows).forward, range(0, windows.shape[2] - TAPS + 1, HOP)

        def spectra(x: Tensor) -> Tensor:
            parts = (x[..., start : start + SIZE].mT for start in starts)
            each = [torch.bmm(forward[:, : y.shape[1]].expand(len(y), -1, -1), y) for y in parts]
            return torch.stack(each, 1).view(len(x), len(starts), SIZE // 2, -1)

        return (in_batches(spectra, windows),)

    def bind(self, prepared: Prepared) -> Trainer:
        return ShallowTrainer(self, prepared)


class _BlockDFT:
    """Convolution by overlap-save, with every step a matrix product of the type of ``like``.

    A window is cut into blocks of ``SIZE`` samples. In a block's spectrum the convolution is one
    complex product for each frequency: 4 multiplications for two samples, against ``2 * TAPS``. The
    frequencies lie halfway between the DFT's, so that none is purely real and all are handled
    alike. That only negates the samples that wrap around, and overlap-save discards those.
    """

    def __init__(self, like: Tensor) -> None:
        time = torch.arange(SIZE, dtype=torch.float64)
        angle = torch.outer(time[: SIZE // 2] + 0.5, time) * (2 * torch.pi / SIZE)
        cos, sin = angle.cos().to(like), angle.sin().to(like)
        self.forward = torch.stack([cos, sin], 1).flatten(0, 1)  # (SIZE, SIZE)
        self.inverse = self.forward.T[:HOP] * (2 / SIZE)  # (HOP, SIZE)
        # Multiplying by the conjugate of a tap's phase, as a real 2 x 2 matrix.
        self._rotations = torch.stack([cos, sin, -sin, cos], 1)[..., :TAPS].flatten(0, 1)

    def signal(self, x: Tensor) -> Tensor:
        """The spectra (frequencies, 2 * C, B, blocks) of windows (B, C, T)."""
        batch, n_chans, n_times = x.shape
        if spare := -(n_times - TAPS + 1) % HOP:
            x = F.pad(x, (0, spare))
        rows = x.transpose(0, 1).unfold(2, SIZE, HOP).reshape(-1, SIZE)
        return (self.forward @ rows.T).view(SIZE // 2, 2 * n_chans, batch, -1)

    def kernel(self, kernel: Tensor) -> Tensor:
        """The matrices (frequencies, 2 * maps, 2 * C) of a kernel (maps, C, taps)."""
        maps, n_chans, _ = kernel.shape
        by_tap = kernel.flatten(0, 1).T.contiguous()  # Its gradient is then the quicker product.
        spectra = (self._rotations @ by_tap).view(-1, 2, 2, maps, n_chans)
        return spectra.transpose(2, 3).reshape(-1, 2 * maps, 2 * n_chans)

    def convolve(self, kernel: Tensor, signal: Tensor) -> Tensor:
        """The output (HOP, maps, B, blocks), with time = block * HOP + row, from both spectra."""
        product = torch.bmm(kernel, signal.flatten(2)).view(SIZE, -1)
        return (self.inverse @ product).view(HOP, -1, *signal.shape[2:])


def _pooling(n_times: int, like: Tensor) -> Tensor:
    """The matrix (4 * blocks, pools) that takes segment sums to pool means."""
    n_out = n_times - TAPS + 1
    segment = torch.arange(4 * math.ceil(n_out / HOP), device=like.device)
    distance = segment.view(-1, 4).T.reshape(-1, 1) - segment[: n_out // 7 - 4]
    return ((distance >= 0) & (distance < 5)).to(like.dtype) / 35


def _log(power: Tensor) -> Tensor:
    """Pool means (..., 40, pools) to features (..., 40 * pools)."""
    return F.hardtanh(power, 1e-7, 1e4).log().flatten(-2)


class FoldedShallow(Folded):
    """Its front is (B, 8, 40 * segments): each segment's 7 samples, doubled, then their energy.

    Crafting expands the square of a front f and a perturbation g, so that only each segment's sum
    of f g depends on both.
    """

    @torch.no_grad()
    def _take_weights(self, net: ShallowCNN) -> None:
        super()._take_weights(net)
        kernel, bias = merge(net.temporal, net.spatial)
        scale, shift = frozen(net.norm)
        self._dft = _BlockDFT(kernel)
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
        products = InnerProducts.apply(fronts[:, :7], added)
        segments = products.add_(fronts[:, 7]).add_((added * added).sum(2))
        return self._classify(_log(segments.unflatten(2, (40, -1)) @ self._pooling))

    def _batch(self, x: Tensor) -> Tensor:
        segments = self._convolve(x).add_(self._offset).square_().sum(1)
        return self._classify(_log(segments.permute(2, 1, 0, 3).flatten(2) @ self._pooling))

    def _one(self, window: Array) -> Array:
        forward, kernel, inverse, offset, sevens, pooling = self._arrays
        x = blocks(window, SIZE, HOP, 0, len(pooling) // 4).reshape(-1, SIZE)
        x = kernel @ (forward @ x.T).reshape(SIZE // 2, kernel.shape[2], -1)
        x = inverse @ x.reshape(SIZE, -1) + offset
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


class ShallowTrainer(Trainer):
    """The training step, on block spectra that are computed once for each window.

    Only each segment's sums are needed of the convolution y: they give the batch norm's statistics,
    and pool((a y + b)^2) = a^2 pool(y^2) + 2 a b pool(y) + b^2.
    """

    def __init__(self, net: ShallowCNN, prepared: Prepared) -> None:
        self._net, (self._spectra,) = net, prepared
        self._n_out = net.n_times - TAPS + 1
        self._dft = _BlockDFT(self._spectra)
        self._pooling = _pooling(net.n_times, self._spectra)

    def __call__(self, index: Tensor) -> Tensor:
        net = self._net
        kernel, _ = merge(net.temporal, net.spatial)
        sums = self._sums(self._dft.kernel(kernel), index)
        scale, shift = affine(net.norm, *self._statistics([sums]))
        scale, shift = scale[:, None], shift[:, None]
        totals, squares = (each.flatten(1) for each in sums)
        segments = (squares * scale.square()).add_(totals * (2 * scale * shift))
        power = segments.add_(7 * shift.square()).view_as(sums[0]) @ self._pooling
        x = _log(power.transpose(0, 1))
        return net.dense(x * dropout_mask(x.shape[::-1], net.dropout.p, x.device).T)

    @torch.no_grad()
    def calibrate(self, index: Tensor) -> None:
        kernel, bias = merge(self._net.temporal, self._net.spatial)
        kernel = self._dft.kernel(kernel)
        mean, var = self._statistics([self._sums(kernel, part) for part in batches(index, 64)])
        store(self._net.norm, mean + bias, var)

    def _sums(self, kernel: Tensor, index: Tensor) -> list[Tensor]:
        """Those of y and of its square, each (40, B, segments), in the order of `_pooling`."""
        parts = []
        for part in batches(index, _AT_ONCE):
            y = self._dft.convolve(kernel, self._spectra.index_select(0, part).permute(2, 3, 0, 1))
            if self._n_out % HOP:
                y[self._n_out % HOP :, ..., -1] = 0
            parts.append(Sums.apply(y.unflatten(0, (4, 7)), 1))
        by_kind = zip(*parts, strict=True)
        return [torch.cat([x.permute(1, 2, 0, 3) for x in kind], 1).flatten(2) for kind in by_kind]

    def _statistics(self, sums: Sequence[Sequence[Tensor]]) -> tuple[Tensor, Tensor]:
        by_map = ((totals.sum((1, 2)), squares.sum((1, 2))) for totals, squares in sums)
        return statistics(by_map, sum(totals.shape[1] for totals, _ in sums) * self._n_out)
