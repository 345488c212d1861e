"""DeepCNN with its first two convolutions merged, and pooling before the ELU, which is monotonic.

Signals are held as (maps, steps, B).
"""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from .arrays import Array, elu
from .base import Folded, Prepared, Trainer, batches
from .layers import convolve, dropout_mask, elu_pool, max_pool
from .merge import merge
from .norms import frozen, normalise

if TYPE_CHECKING:
    from .deep import DeepCNN


def _layers(net: "DeepCNN") -> list[tuple[Tensor, Tensor]]:
    """Each block's kernel, as `convolve` takes it, and bias (maps,)."""
    first, *rest = (conv for conv, _ in net.blocks())
    layers = [merge(net.temporal, first)]
    layers += [(conv.weight[:, :, 0], conv.get_parameter("bias")) for conv in rest]
    return [(kernel.permute(2, 0, 1)[:, None].contiguous(), bias) for kernel, bias in layers]


def _convolve(kernel: Tensor, x: Tensor) -> Tensor:
    return convolve(kernel, x.contiguous().unsqueeze(0)).squeeze(0)


def _elu(x: Tensor) -> Tensor:
    return elu_pool(x.unsqueeze(0), 0)


class FoldedDeep(Folded):
    """Its front is (B, 25, T - 4)."""

    @torch.no_grad()
    def __init__(self, net: "DeepCNN") -> None:
        super().__init__(net)
        self._kernels, self._offsets = [], []
        for (kernel, bias), (_, norm) in zip(_layers(net), net.blocks(), strict=True):
            scale, shift = frozen(norm)
            self._kernels.append(kernel * scale[:, None])
            self._offsets.append((bias * scale + shift).view(-1, 1, 1))

    def linear(self, x: Tensor) -> Tensor:
        return _convolve(self._kernels[0], x.permute(1, 2, 0)).permute(2, 0, 1).contiguous()

    def front(self, x: Tensor) -> Tensor:
        return self.linear(x).add_(self._offsets[0][..., 0])

    def tail(self, fronts: Tensor, added: Tensor) -> Tensor:
        x = (fronts + added).flatten(0, 1).permute(1, 2, 0).contiguous()
        return self._from_block(1, _elu(max_pool(x))).unflatten(0, (len(added), -1))

    def _logits(self, x: Tensor) -> Tensor:
        return self._from_block(0, x.permute(1, 2, 0))

    def _features(self, window: Array) -> Array:
        x = window.T
        for kernel, offset in self._arrays:
            n_out = (len(x) - 4) // 2 * 2
            x = np.concatenate([x[k : k + n_out] for k in range(5)], 1) @ kernel
            x = elu(np.maximum(x[::2], x[1::2]) + offset)
        return x.T.ravel()

    @cached_property
    def _arrays(self) -> list[tuple[Array, Array]]:
        """Each block's kernel (5 * inputs, maps) and offset (maps,)."""
        return [
            (kernel.mT.flatten(0, 2).numpy(), offset.flatten().numpy())
            for kernel, offset in zip(self._kernels, self._offsets, strict=True)
        ]

    def _from_block(self, start: int, x: Tensor) -> Tensor:
        for kernel, offset in zip(self._kernels[start:], self._offsets[start:], strict=True):
            x = _elu(max_pool(_convolve(kernel, x)).add_(offset))
        return self._classify(x.flatten(0, 1).T)


class DeepTrainer(Trainer):
    def __init__(self, net: "DeepCNN", prepared: Prepared) -> None:
        self._net = net
        (self._windows,) = prepared

    def __call__(self, index: Tensor) -> Tensor:
        (x,) = self._features(index, calibrate=False)
        return self._net.dense(x.flatten(0, 1).T)

    @torch.no_grad()
    def calibrate(self, index: Tensor) -> None:
        self._features(index, calibrate=True)

    def _features(self, index: Tensor, *, calibrate: bool) -> Iterable[Tensor]:
        net = self._net
        parts: Iterable[Tensor] = (
            self._windows.index_select(0, part).permute(1, 2, 0)
            for part in (batches(index) if calibrate else (index,))
        )
        for (kernel, bias), (_, norm) in zip(_layers(net), net.blocks(), strict=True):
            outputs = [_convolve(kernel, x) for x in parts]
            count = len(index) * outputs[0].shape[1]
            normal = normalise(norm, outputs, count, bias if calibrate else None)
            parts = (_elu(max_pool(x)) for x in normal)
            if not calibrate:
                parts = map(self._drop, parts)
        return parts

    def _drop(self, x: Tensor) -> Tensor:
        return x * dropout_mask(x.shape, self._net.dropout.p, x.device)
