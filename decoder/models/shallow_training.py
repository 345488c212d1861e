"""ShallowCNN's training step, on block spectra that are computed once for each window.

Only each segment's sums are needed of the convolution y: they give the batch norm's statistics, and
pool((a y + b)^2) = a^2 pool(y^2) + 2 a b pool(y) + b^2. The batch goes through one block at a time,
so that all between the spectra and the sums stays in the CPU's cache.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn import functional as F

from .base import Prepared, Trainer, batches
from .layers import dropout_mask
from .merge import merge
from .norms import affine, statistics, store
from .shallow_fast import HOP, TAPS
from .spectra import BlockDFT

if TYPE_CHECKING:
    from .shallow import ShallowCNN


def prepare(windows: Tensor) -> Prepared:
    """Each block's spectra (N, frequencies, 2 * C). Together they are 1.5 times the windows."""
    n_windows, n_channels, n_times = windows.shape
    forward = BlockDFT(TAPS, HOP, windows).forward
    size = len(forward)
    blocks = (windows[..., start : start + size] for start in range(0, n_times - TAPS + 1, HOP))
    return tuple(
        torch.bmm(forward[:, : x.shape[2]].expand(n_windows, -1, -1), x.mT).view(
            n_windows, size // 2, 2 * n_channels
        )
        for x in blocks
    )


class _SegmentSums(Function):
    """The sums of y and of its square, each (segments, 40, B), for the windows ``index``.

    An inverse (HOP + 4, size) gives a block's samples and then its four sums.
    """

    @staticmethod
    def forward(
        ctx: Any, kernel: Tensor, inverses: Tensor, spectra: Sequence[Tensor], index: Tensor
    ) -> tuple[Tensor, Tensor]:
        n_blocks, width = len(spectra), 40 * len(index)
        gathered = kernel.new_empty(n_blocks, len(index), *spectra[0].shape[1:])
        outs = kernel.new_empty(n_blocks, HOP + 4, width)
        ys, squares = outs[:, :HOP].unflatten(1, (4, 7)), kernel.new_empty(n_blocks, 4, width)
        product, squared = kernel.new_empty(*kernel.shape[:2], len(index)), torch.empty_like(ys[0])
        by_row = product.view(-1, width)
        # Every view is made before the loop, since making them in it is slower.
        views = spectra, gathered, gathered.permute(0, 2, 3, 1), inverses, outs, ys, squares
        for block, x, columns, inverse, out, y, square in zip(*views, strict=True):
            torch.index_select(block, 0, index, out=x)
            torch.bmm(kernel, columns, out=product)
            torch.mm(inverse, by_row, out=out)
            torch.sum(torch.mul(y, y, out=squared), 1, out=square)
        ctx.save_for_backward(kernel, inverses, gathered, ys)
        shape = (-1, 40, len(index))
        return outs[:, HOP:].clone().view(shape), squares.view(shape)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None, None]:
        kernel, inverses, gathered, ys = ctx.saved_tensors
        n_blocks, batch = gathered.shape[:2]
        by_totals = grads[0].reshape(n_blocks, 4, -1)
        by_squares = 2 * grads[1].reshape(n_blocks, 4, 1, -1)
        by_kernel, by_out = torch.zeros_like(kernel), kernel.new_empty(HOP + 4, 40 * batch)
        by_y, by_sums = by_out[:HOP].view(4, 7, -1), by_out[HOP:]
        by_product = kernel.new_empty(*kernel.shape[:2], batch)
        by_row = by_product.view(-1, 40 * batch)
        views = gathered.transpose(1, 2), inverses.mT, ys, by_squares, by_totals
        for x, transposed, y, by_square, by_total in zip(*views, strict=True):
            torch.mul(y, by_square, out=by_y)
            by_sums.copy_(by_total)
            torch.mm(transposed, by_out, out=by_row)
            by_kernel.baddbmm_(by_product, x)
        return by_kernel, None, None, None


class ShallowTrainer(Trainer):
    def __init__(self, net: "ShallowCNN", prepared: Prepared) -> None:
        self._net, self._spectra = net, prepared
        self._n_out = net.n_times - TAPS + 1
        like = prepared[0]
        self._dft = BlockDFT(TAPS, HOP, like)
        time = torch.arange(len(prepared) * HOP, device=like.device)
        samples = self._dft.inverse * (time < self._n_out).view(-1, HOP, 1)
        self._inverses = torch.cat([samples, samples.unflatten(1, (4, 7)).sum(2)], 1)
        distance = time[: 4 * len(prepared)] - time[: self._n_out // 7 - 4, None]
        self._pooling = ((distance >= 0) & (distance < 5)).to(like.dtype) / 35

    def __call__(self, index: Tensor) -> Tensor:
        net = self._net
        kernel, _ = merge(net.temporal, net.spatial)
        totals, squares = self._sums(self._dft.kernel(kernel), index)
        over_all = _by_map(totals), _by_map(squares)
        scale, shift = affine(net.norm, *statistics([over_all], len(index) * self._n_out))
        scale, shift = scale[:, None], shift[:, None]
        segments = (squares * scale.square()).add_(totals * (2 * scale * shift))
        power = self._pooling @ segments.add_(7 * shift.square()).flatten(1)
        x = F.hardtanh(power, 1e-7, 1e4).log().view(-1, 40, len(index))
        x = x * dropout_mask((40, len(x), len(index)), net.dropout.p, x.device).transpose(0, 1)
        weight = net.dense.weight.unflatten(1, (40, -1)).mT.flatten(1)
        return (weight @ x.flatten(0, 1)).T + net.dense.bias

    @torch.no_grad()
    def calibrate(self, index: Tensor) -> None:
        kernel, bias = merge(self._net.temporal, self._net.spatial)
        kernel = self._dft.kernel(kernel)
        sums = (self._sums(kernel, part) for part in batches(index, 64))
        parts = ((_by_map(totals), _by_map(squares)) for totals, squares in sums)
        mean, var = statistics(parts, len(index) * self._n_out)
        store(self._net.norm, mean + bias, var)

    def _sums(self, kernel: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        return _SegmentSums.apply(kernel, self._inverses, self._spectra, index)


def _by_map(x: Tensor) -> Tensor:
    return x.sum(0).sum(1)
