"""DeepCNN (Schirrmeister et al. 2017), with the sizes of Liu et al. 2021, and its fast forms.

These merge its first two convolutions, and pool before the batch norm and the ELU, which keep the
order of values. Signals are held as (B, steps, maps), the layout of torch's quickest convolutions.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import Function

from ..classifier import batches
from .fast import Array, ConvNet, Folded, affine, elu, frozen, max_norm, merge, statistics, store
from .layers import dropout_mask, elu_slope
from .network import Prepared, Trainer

WIDTHS = (25, 50, 100, 200)


class DeepCNN(ConvNet):
    """Four blocks of convolution and max pooling. The first splits into time and space."""

    name = "deep"
    summary = "DeepCNN is a network of four convolutional blocks."
    min_times = 76

    def __init__(self, n_chans: int, n_outputs: int, n_times: int) -> None:
        super().__init__(n_chans, n_outputs, n_times)
        self.temporal = nn.Conv2d(1, 25, (1, 5))
        self.convs = nn.ModuleList([nn.Conv2d(25, 25, (n_chans, 1))])
        self.convs.extend(nn.Conv2d(a, b, (1, 5)) for a, b in pairwise(WIDTHS))
        self.norms = nn.ModuleList(nn.BatchNorm2d(n, eps=1e-5, momentum=0.9) for n in WIDTHS)
        self.dropout = nn.Dropout(0.5)
        self.dense = nn.Linear(200 * ((n_times - 60) // 16), n_outputs)
        self._initialise()

    def blocks(self) -> list[tuple[nn.Conv2d, nn.BatchNorm2d]]:
        """Each block's convolution and batch norm. The first convolution is the spatial one."""
        return list(zip(self.convs, self.norms, strict=True))  # type: ignore[arg-type]

    def forward(self, x: Tensor) -> Tensor:
        x = self.temporal(x[:, None])
        for conv, norm in self.blocks():
            x = self.dropout(nn.functional.max_pool2d(nn.functional.elu(norm(conv(x))), (1, 2)))
        return self.dense(x.flatten(1))

    def constrain(self) -> None:
        max_norm(self.temporal.weight, 2.0)
        for conv, _ in self.blocks():
            max_norm(conv.weight, 2.0)
        max_norm(self.dense.weight, 0.5)

    def fold(self, *, headless: bool = False) -> Folded:
        return FoldedDeep(self, headless)

    @staticmethod
    def prepare(windows: Tensor) -> Prepared:
        """The windows as (N, T, C)."""
        return (windows.mT.contiguous(),)

    def bind(self, prepared: Prepared) -> Trainer:
        return DeepTrainer(self, prepared)


def _layers(net: DeepCNN) -> list[tuple[Tensor, Tensor]]:
    """Each block's kernel (maps, inputs, taps) and bias (maps,)."""
    first, *rest = (conv for conv, _ in net.blocks())
    layers = [(conv.weight.squeeze(2), conv.get_parameter("bias")) for conv in rest]
    return [merge(net.temporal, first), *layers]


def _scaled(kernel: Tensor, scale: Tensor) -> Tensor:
    """A kernel with each map scaled, as `_convolve` takes it."""
    return (
        (kernel * scale[:, None, None]).unsqueeze(2).contiguous(memory_format=torch.channels_last)
    )


def _convolve(kernel: Tensor, x: Tensor) -> Tensor:
    """(B, steps, inputs) to (B, steps - 4, maps)."""
    image = x.contiguous().unsqueeze(1).permute(0, 3, 1, 2)
    return nn.functional.conv2d(image, kernel).permute(0, 2, 3, 1).squeeze(1)


def _tiled(by_map: Tensor, like: Tensor) -> Tensor:
    """(maps,) to (steps, maps), since broadcasting over a few maps at a time is slow."""
    return by_map.expand(like.shape[1:]).contiguous()


def _total(x: Tensor) -> Tensor:
    """Each map's sum."""
    return x.sum(0).sum(0)


def _pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    """The first and the second step of each pair that pooling compares."""
    return x[:, :-1:2], x[:, 1::2]


def _elu(x: Tensor) -> tuple[Tensor, Tensor]:
    """ELU(x), which overwrites x, and its slope."""
    slope = elu_slope(x)
    return x.relu_().add_(slope).sub_(1), slope


class _PoolElu(Function):
    """The ELU of the larger of each pair of steps, plus an offset (maps,) if there is one."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, offset: Tensor | None) -> Tensor:
        first, second = _pairs(x)
        pooled = torch.maximum(first, second)
        if offset is not None:
            pooled += _tiled(offset, pooled)
        out, slope = _elu(pooled)
        if ctx.needs_input_grad[0]:
            by_first = (first - second).ge_(0).mul_(slope)
            ctx.save_for_backward(by_first, slope.sub_(by_first))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        by_x = grad.new_empty(len(grad), 2 * grad.shape[1], grad.shape[2])
        for slope, out in zip(ctx.saved_tensors, _pairs(by_x), strict=True):
            torch.mul(grad, slope, out=out)
        return by_x, None


class FoldedDeep(Folded):
    """Its front is (B, steps, 25). It leaves out the last samples, which no pool reaches."""

    @torch.no_grad()
    def _take_weights(self, net: DeepCNN) -> None:
        super()._take_weights(net)
        self._n_used = 60 + 16 * net.readout.n_steps
        self._kernels, self._offsets = [], []
        for (kernel, bias), (_, norm) in zip(_layers(net), net.blocks(), strict=True):
            scale, shift = frozen(norm)
            self._kernels.append(_scaled(kernel, scale))
            self._offsets.append(bias * scale + shift)

    def linear(self, x: Tensor) -> Tensor:
        return _convolve(self._kernels[0], self._by_step(x))

    def front(self, x: Tensor) -> Tensor:
        y = self.linear(x)
        return y.add_(_tiled(self._offsets[0], y))

    def tail(self, fronts: Tensor, added: Tensor) -> Tensor:
        x = (fronts + added).flatten(0, 1)
        return self._from_block(1, _PoolElu.apply(x, None)).unflatten(0, (len(added), -1))

    def _batch(self, x: Tensor) -> Tensor:
        return self._from_block(0, self._by_step(x))

    def _by_step(self, windows: Tensor) -> Tensor:
        return windows[..., : self._n_used].mT

    def _one(self, window: Array) -> Array:
        x = window.T[: self._n_used]
        for kernel, offset in self._arrays:
            x = np.concatenate([x[k : k + len(x) - 4] for k in range(5)], 1) @ kernel
            x = elu(np.maximum(x[::2], x[1::2]) + offset)
        return x.T.ravel()

    @cached_property
    def _arrays(self) -> list[tuple[Array, Array]]:
        """Each block's kernel (5 * inputs, maps) and offset (maps,)."""
        return [
            (kernel.permute(2, 3, 1, 0).flatten(0, 2).contiguous().numpy(), offset.numpy())
            for kernel, offset in zip(self._kernels, self._offsets, strict=True)
        ]

    def _from_block(self, start: int, x: Tensor) -> Tensor:
        for kernel, offset in zip(self._kernels[start:], self._offsets[start:], strict=True):
            x = _PoolElu.apply(_convolve(kernel, x), offset)
        return self._classify(x.mT.flatten(1))


class _PoolAndSums(Function):
    """The larger of each pair of steps, then each map's sum and sum of squares before pooling."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.save_for_backward(x)
        return torch.maximum(*_pairs(x)), _total(x), _total(x * x)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        by_pooled, by_sum, by_squares = grads
        by_x = torch.addcmul(_tiled(by_sum, x), x, _tiled(2 * by_squares, x))
        by_winner = torch.sub(*_pairs(x)).ge_(0).mul_(by_pooled)
        by_first, by_second = _pairs(by_x)
        by_first.add_(by_winner)
        by_second.add_(by_pooled).sub_(by_winner)
        return by_x


class _Activate(Function):
    """ELU(x * scale + shift) with a scale and a shift for each map, then dropout at rate p."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, shift: Tensor, p: float) -> Tensor:
        scale = _tiled(scale, x)
        out, slope = _elu(torch.addcmul(_tiled(shift, x), x, scale))
        if p:
            mask = dropout_mask(x.shape, p, x.device)
            out *= mask
            slope *= mask
        ctx.save_for_backward(x, scale, slope)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        x, scale, slope = ctx.saved_tensors
        grad = slope * grads[0]
        by_scale, by_shift = _total(grad * x), _total(grad)
        return grad.mul_(scale), by_scale, by_shift, None


class DeepTrainer(Trainer):
    def __call__(self, index: Tensor) -> Tensor:
        (x,) = self._blocks([index], calibrate=False)
        return self._net.dense(x.mT.flatten(1))

    @torch.no_grad()
    def calibrate(self, index: Tensor) -> None:
        self._blocks(batches(index), calibrate=True)

    def _blocks(self, indices: Sequence[Tensor], *, calibrate: bool) -> Iterable[Tensor]:
        """The last block's output for each part of a batch, by the statistics of all parts."""
        net = self._net
        rate = 0.0 if calibrate else net.dropout.p
        n_windows, n_steps = sum(map(len, indices)), net.n_times
        parts: Iterable[Tensor] = (self._windows.index_select(0, index) for index in indices)
        for (kernel, bias), (_, norm) in zip(_layers(net), net.blocks(), strict=True):
            # A negative scale would reverse the order of values, so its sign goes into the kernel.
            sign = torch.ones_like(bias).copysign_(norm.weight.detach())
            kernel = _scaled(kernel, sign)
            outputs = [_PoolAndSums.apply(_convolve(kernel, x)) for x in parts]
            mean, var = statistics((each[1:] for each in outputs), n_windows * (n_steps - 4))
            mean = mean * sign
            if calibrate:
                store(norm, mean + bias, var)
            scale, shift = affine(norm, mean, var)
            parts = [_Activate.apply(x, scale * sign, shift, rate) for x, _, _ in outputs]
            n_steps = (n_steps - 4) // 2
        return parts
