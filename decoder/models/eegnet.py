"""EEGNet (Lawhern et al. 2018), with the sizes of Liu et al. 2021, and its fast forms.

These mix the channels before they filter them in time. The temporal filter, its batch norm and the
spatial filter are linear, so they commute: 16 mixtures are filtered instead of 8 x C channels. In
training the first batch norm still needs the statistics of the filtered channels. They follow from
the windows' lag moments, with no filtering.

Signals are held in blocks, as (maps, size, blocks, B) with time = block * size + row. The size is
32 before the first pooling and 8 after it, so a block ends as one step of the dense layer. Each
filter is two blocks long, so it is three Toeplitz matrices: for the block before, this one and the
next. Rows past the end of the window are zero wherever they are filtered or counted.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function
from torch.nn import functional as F

from ..classifier import batches, in_batches
from ..paradigms import Paradigm, Schedule
from .fast import Array, ConvNet, Folded, affine, blocks, elu, frozen, max_norm, normalise, store
from .layers import convolve, elu_pool
from .network import Prepared, Trainer

LOG2E = math.log2(math.e)
_BEFORE = 7  # steps of padding that the depthwise filter needs before a window


class EEGNet(ConvNet):
    """Temporal filters, two spatial filters for each, then a separable convolution."""

    summary = "EEGNet is a compact neural network."
    min_times = 32

    def __init__(self, n_chans: int, n_outputs: int, n_times: int) -> None:
        super().__init__(n_chans, n_outputs, n_times)
        self.temporal = nn.Conv2d(1, 8, (1, 64), bias=False)
        self.temporal_norm = nn.BatchNorm2d(8, eps=1e-3, momentum=0.01)
        self.spatial = nn.Conv2d(8, 16, (n_chans, 1), groups=8, bias=False)
        self.spatial_norm = nn.BatchNorm2d(16, eps=1e-3, momentum=0.01)
        self.depthwise = nn.Conv2d(16, 16, (1, 16), groups=16, bias=False)
        self.pointwise = nn.Conv2d(16, 16, 1, bias=False)
        self.separable_norm = nn.BatchNorm2d(16, eps=1e-3, momentum=0.01)
        self.dropout = nn.Dropout2d(0.5)
        self.dense = nn.Linear(16 * (n_times // 32), n_outputs)
        self._initialise()

    def forward(self, x: Tensor) -> Tensor:
        x = self.temporal_norm(self.temporal(F.pad(x[:, None], (31, 32))))
        x = self.dropout(F.avg_pool2d(F.elu(self.spatial_norm(self.spatial(x))), (1, 4)))
        x = self.pointwise(self.depthwise(F.pad(x, (7, 8))))
        x = self.dropout(F.avg_pool2d(F.elu(self.separable_norm(x)), (1, 8)))
        return self.dense(x.flatten(1))

    def constrain(self) -> None:
        max_norm(self.spatial.weight, 1.0)
        max_norm(self.dense.weight, 0.25)

    @classmethod
    def schedule(cls, paradigm: Paradigm) -> Schedule:
        """A higher rate for faint responses: under the max-norm, its last scales must grow far."""
        if paradigm.evoked:
            return paradigm.schedule.scaled(rate=8)
        return paradigm.schedule.scaled(rate=3) if paradigm.flicker else paradigm.schedule

    def fold(self, *, headless: bool = False) -> Folded:
        return FoldedEEGNet(self, headless)

    @staticmethod
    def prepare(windows: Tensor) -> Prepared:
        """The windows, the mean that each tap meets (N, 64), and the autocorrelation (N, 64)."""
        n_times = windows.shape[2]
        n_fft = 64 * math.ceil((n_times + 63) / 64)

        def means(x: Tensor) -> Tensor:
            return F.pad(x.mean(1), (31, 32)).unfold(1, n_times, 1).mean(2)

        def lags(x: Tensor) -> Tensor:
            power = torch.view_as_real(torch.fft.rfft(x, n_fft)).square_().mean(1).sum(2)
            return torch.fft.irfft(power, n_fft)[:, :64] / n_times

        return windows, in_batches(means, windows), in_batches(lags, windows)

    def bind(self, prepared: Prepared) -> Trainer:
        return EEGNetTrainer(self, prepared)


def _toeplitz(taps: Tensor) -> Tensor:
    """Length-preserving filters (maps, 2 * size) as block matrices (3, maps, size, size)."""
    size = taps.shape[1] // 2
    rows = F.pad(taps, (size, size - 1)).unfold(1, 3 * size, 1).flip(1)
    return rows.unflatten(2, (3, size)).permute(2, 0, 1, 3).contiguous()


def _mix_and_filter(mixing: Tensor, matrices: Tensor, x: Tensor) -> Tensor:
    """Windows (B, C, T) to blocks (16, 32, blocks, B)."""
    mixed = torch.bmm(mixing.expand(len(x), -1, -1), x)
    if spare := -x.shape[2] % 32:
        mixed = F.pad(mixed, (0, spare))
    return convolve(matrices, mixed.unflatten(2, (-1, 32)).permute(1, 3, 2, 0), 1, by_row=True)


def _cut(x: Tensor, n_times: int) -> Tensor:
    """Zero the blocks from time ``n_times`` on."""
    _, size, n_blocks, _ = x.shape
    if n_times == size * n_blocks:
        return x
    time = torch.arange(size * n_blocks, device=x.device).view(n_blocks, size, 1).transpose(0, 1)
    return x * (time < n_times).to(x.dtype)


class FoldedEEGNet(Folded):
    """Its front is (B, 4, 16, T // 4), as `_Tail` takes it."""

    _cpu_batch = 64

    @torch.no_grad()
    def _take_weights(self, net: EEGNet) -> None:
        super()._take_weights(net)
        scale1, shift1 = (v.repeat_interleave(2) for v in frozen(net.temporal_norm))
        scale2, shift2 = frozen(net.spatial_norm)
        scale3, shift3 = frozen(net.separable_norm)
        mixing = net.spatial.weight.flatten(1)
        self._mixing = mixing * (scale1 * scale2)[:, None]
        self._temporal = _toeplitz(net.temporal.weight.flatten(1).repeat_interleave(2, 0))
        self._offset = (shift1 * mixing.sum(1) * scale2 + shift2).view(16, 1, 1, 1)
        self._taps = net.depthwise.weight.flatten(1).clone()
        self._depthwise = _toeplitz(self._taps)
        self._pointwise = net.pointwise.weight.flatten(1) * scale3[:, None]
        self._shift = shift3[:, None]

    def linear(self, x: Tensor) -> Tensor:
        x = _mix_and_filter(self._mixing * LOG2E, self._temporal, x)
        x = x.unflatten(1, (8, 4)).permute(4, 2, 0, 3, 1).flatten(3)
        return x[..., : self.n_times // 4].contiguous()

    def front(self, x: Tensor) -> Tensor:
        return self.linear(x).add_(self._offset[..., 0, 0], alpha=LOG2E)

    def tail(self, fronts: Tensor, added: Tensor) -> Tensor:
        return _Tail.apply(self._tail, fronts, added)

    @cached_property
    def _tail(self) -> "_TailWeights":
        weight, bias = self._weight, self._bias
        if self._headless:  # The dense layer is fused in, so it becomes the identity.
            weight = torch.eye(weight.shape[1], device=self.device)
            bias = torch.zeros_like(weight[0])
        return _TailWeights(self.n_times, self._taps, self._pointwise, self._shift, weight, bias)

    def _batch(self, x: Tensor) -> Tensor:
        x = _mix_and_filter(self._mixing, self._temporal, x).add_(self._offset)
        x = elu_pool(x.unflatten(1, (8, 4)), 2)
        x = convolve(self._depthwise, _cut(x, self.n_times // 4), 1)
        x = torch.addmm(self._shift, self._pointwise, x.flatten(1)).view_as(x)
        return self._classify(elu_pool(x, 1)[:, : self.n_times // 32].flatten(0, 1).T)

    def _one(self, window: Array) -> Array:
        mixing, temporal, offset, depthwise, pointwise, shift, quarters, eighths = self._arrays
        n_blocks = math.ceil(self.n_times / 32)
        x = elu(blocks(mixing @ window, 96, 32, 32, n_blocks) @ temporal + offset)
        x = (x.reshape(-1, 32) @ quarters).reshape(16, -1)[:, : self.n_times // 4]
        x = (blocks(x, 24, 8, 8, n_blocks) @ depthwise)[:, : self.n_times // 32]
        return elu(pointwise @ x.reshape(16, -1) + shift).reshape(-1, 8) @ eighths

    @cached_property
    def _arrays(self) -> list[Array]:
        temporal, depthwise = (
            m.permute(1, 0, 3, 2).flatten(1, 2) for m in (self._temporal, self._depthwise)
        )
        pools = torch.eye(8).repeat_interleave(4, 0) / 4, torch.full((8,), 1 / 8)
        first = self._mixing, temporal, self._offset[..., 0]
        return [t.numpy() for t in (*first, depthwise, self._pointwise, self._shift, *pools)]


class EEGNetTrainer(Trainer):
    def __init__(self, net: EEGNet, prepared: Prepared) -> None:
        super().__init__(net, prepared)
        _, self._means, self._lags = prepared
        tap = torch.arange(64, device=self._windows.device)
        self._lag_between = (tap[:, None] - tap).abs()

    def __call__(self, index: Tensor) -> Tensor:
        net = self._net
        (x,) = self._until_second_elu(index, calibrate=False)
        x = self._drop_maps(elu_pool(x, 1)[:, None, : net.n_times // 32])
        return net.dense(x.flatten(0, 2).T)

    @torch.no_grad()
    def calibrate(self, index: Tensor) -> None:
        self._until_second_elu(index, calibrate=True)

    def _until_second_elu(self, index: Tensor, *, calibrate: bool) -> Iterator[Tensor]:
        net, n_times = self._net, self._net.n_times
        parts = batches(index) if calibrate else (index,)
        taps = net.temporal.weight.flatten(1)
        mean, var = self._temporal_statistics(taps, index)
        scale, shift = (v.repeat_interleave(2) for v in affine(net.temporal_norm, mean, var))
        mixing = net.spatial.weight.flatten(1)
        spatial_bias = separable_bias = None
        if calibrate:
            store(net.temporal_norm, mean, var)
            spatial_bias, separable_bias = shift * mixing.sum(1), torch.zeros_like(shift)

        mixing, temporal = mixing * scale[:, None], _toeplitz(taps.repeat_interleave(2, 0))
        filtered = [
            _cut(_mix_and_filter(mixing, temporal, self._windows.index_select(0, part)), n_times)
            for part in parts
        ]
        depthwise = _toeplitz(net.depthwise.weight.flatten(1))
        separated = []
        for x in normalise(net.spatial_norm, filtered, len(index) * n_times, spatial_bias):
            x = _cut(elu_pool(x.unflatten(1, (8, 4)), 2), n_times // 4)
            x = _cut(convolve(depthwise, x if calibrate else self._drop_maps(x), 1), n_times // 4)
            separated.append((net.pointwise.weight.flatten(1) @ x.flatten(1)).view_as(x))
        return normalise(net.separable_norm, separated, len(index) * (n_times // 4), separable_bias)

    def _temporal_statistics(self, taps: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance (8,) of the filtered channels.

        The full convolution with taps h has energy h' R h, for the autocorrelation matrix R. The
        layer drops one block of it at each end. That is one half of the taps sliding over the 32
        samples there, so R loses sums along the diagonals of those samples' products.
        """
        mean = taps @ self._means.index_select(0, index).mean(0)
        moments = self._lags.index_select(0, index).mean(0)[self._lag_between]
        ends = self._windows[..., -31:], self._windows[..., :32]
        last, first = (end.index_select(0, index).flatten(0, 1) for end in ends)
        products = F.pad(last.T @ last, (0, 32, 0, 32)), F.pad(first.T @ first, (31, 0, 31, 0))
        shifted = torch.stack(products).unfold(1, 32, 1).unfold(2, 32, 1).diagonal(0, 1, 2)
        dropped = torch.block_diag(*shifted.sum(3)) / (len(first) * self._windows.shape[2])
        square = ((taps @ (moments - dropped)) * taps).sum(1)
        return mean, (square - mean * mean).relu()

    def _drop_maps(self, x: Tensor) -> Tensor:
        p = self._net.dropout.p
        mask = torch.rand(x.shape[3], 16, device=x.device).ge_(p).div_(1 - p)
        return x * mask.T.contiguous()[:, None, None]


class _TailWeights:
    """The weights, laid out for `_Tail`.

    They are the depthwise filter's ``taps`` (16, 16), the pointwise ``mixing`` (16, 16) and
    ``shift`` (16, 1) with the batch norm in them, and the dense layer (K, 16 * (n_times // 32)).
    """

    def __init__(
        self, n_times: int, taps: Tensor, mixing: Tensor, shift: Tensor, dense: Tensor, bias: Tensor
    ) -> None:
        self.steps = n_times // 4
        self.length = 16 * math.ceil(self.steps / 16) + 16  # The last block reaches no logit.
        # (16, 16, 16) each: from a block, and from the next one, to the block's outputs.
        toeplitz = F.pad(taps / 4, (15, 16)).unfold(1, 32, 1).flip(1).mT
        self.own, self.next = (half.contiguous() for half in toeplitz.split(16, 1))
        self.pointwise = mixing * LOG2E
        self.shift = (shift - mixing @ taps.sum(1, keepdim=True)) * LOG2E
        unpooled = dense.unflatten(1, (16, -1)).repeat_interleave(8, 2) / 8
        unpooled = F.pad(unpooled, (0, self.length - unpooled.shape[2]))
        self.dense = unpooled.transpose(0, 1).contiguous()  # (16, K, length)
        self.bias = bias - dense.sum(1)


def _elu_in_place(x: Tensor) -> Tensor:
    """Overwrite x with ELU(x / LOG2E) + 1, and return the ELU's slope there."""
    slope = x.clamp(-43, 0).exp2_()  # The floor keeps denormal numbers out.
    torch.add(slope, x.relu_(), alpha=1 / LOG2E, out=x)
    return slope


def _block_pairs(flat: Tensor) -> tuple[Tensor, Tensor]:
    """All blocks but the last, and all but the first, each (16, blocks, 16)."""
    return flat[:-16].view(16, -1, 16), flat[16:].view(16, -1, 16)


def _windows(rows: Tensor, tail: _TailWeights) -> Tensor:
    """The view (windows, 16, steps) of the rows without their padding."""
    return rows.view(16, -1, tail.length).narrow(2, _BEFORE, tail.steps).transpose(0, 1)


class _Tail(Function):
    """EEGNet from its first ELU on, as one autograd node: all the work of a crafting step.

    It takes fronts (B, 4, 16, steps), whose axis of length 4 holds the samples of one pool.

    The pooled windows lie end to end in one row for each map, with enough padding between them to
    be filtered as one signal, in blocks of 16. Each ELU takes its input times ``LOG2E``, because
    exp2 is several times quicker than expm1, and gives its output plus 1. The weights undo both.
    """

    @staticmethod
    def forward(ctx: Any, tail: _TailWeights, fronts: Tensor, added: Tensor) -> Tensor:
        x = (fronts + added).flatten(0, 1)
        first = _elu_in_place(x)
        # A pool is left as a sum of four ELUs plus 1, so padding with 4 is padding with zeros.
        own, following = _block_pairs(x.new_full((16 * len(x) * tail.length + 16,), 4))
        torch.sum(x, 1, out=_windows(own, tail))
        x = torch.bmm(own, tail.own).baddbmm_(following, tail.next)
        x = (tail.pointwise @ x.view(16, -1)).add_(tail.shift).view(16, -1, tail.length)
        ctx.save_for_backward(first, _elu_in_place(x))
        ctx.tail, ctx.shape = tail, added.shape
        logits = torch.bmm(x, tail.dense.mT).sum(0)
        return logits.view(len(added), len(fronts), -1) + tail.bias

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        tail, (first, second) = ctx.tail, ctx.saved_tensors
        grad = (grad / LOG2E**2).flatten(0, 1)
        grad = torch.bmm(grad.expand(16, -1, -1), tail.dense).mul_(second)
        previous, own = _block_pairs(grad.new_zeros(grad.numel() + 16))
        torch.mm(tail.pointwise.T, grad.view(16, -1), out=own.view(16, -1))
        grad = torch.bmm(own, tail.own.mT).baddbmm_(previous, tail.next.mT)
        grad = first * _windows(grad, tail).contiguous().unsqueeze(1)
        return None, None, grad.unflatten(0, (ctx.shape[0], -1)).sum_to_size(ctx.shape)
