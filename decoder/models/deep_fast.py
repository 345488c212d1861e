"""DeepCNN with its first two convolutions merged."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from .base import Folded, Prepared, Trainer
from .merge import merge
from .norms import frozen, normalise

if TYPE_CHECKING:
    from .deep import DeepCNN


def _kernels(net: "DeepCNN") -> list[tuple[Tensor, Tensor]]:
    first, *rest = (conv for conv, _ in net.blocks())
    return [merge(net.temporal, first), *((conv.weight[:, :, 0], conv.bias) for conv in rest)]


class FoldedDeep(Folded):
    @torch.no_grad()
    def __init__(self, net: "DeepCNN") -> None:
        self.device, self.n_classes = net.dense.weight.device, net.n_classes
        self._layers = []
        for (kernel, bias), (_, norm) in zip(_kernels(net), net.blocks(), strict=True):
            scale, shift = frozen(norm)
            self._layers.append((kernel * scale[:, None, None], bias * scale + shift))
        self._dense = net.dense.weight.clone(), net.dense.bias.clone()

    def linear(self, x: Tensor) -> Tensor:
        return F.conv1d(x, self._layers[0][0])

    def front(self, x: Tensor) -> Tensor:
        return F.conv1d(x, *self._layers[0])

    def tail(self, front: Tensor) -> Tensor:
        x = F.elu(F.max_pool1d(front, 2))
        for layer in self._layers[1:]:
            x = F.elu(F.max_pool1d(F.conv1d(x, *layer), 2))
        return F.linear(x.flatten(1), *self._dense)


class DeepTrainer(Trainer):
    def __init__(self, net: "DeepCNN", prepared: Prepared) -> None:
        self._net = net
        (self._windows,) = prepared

    def __call__(self, index: Tensor) -> Tensor:
        return self._forward(index, calibrate=False)

    @torch.no_grad()
    def calibrate(self, index: Tensor) -> None:
        self._forward(index, calibrate=True)

    def _forward(self, index: Tensor, *, calibrate: bool) -> Tensor:
        net, x = self._net, self._windows[index]
        for layer, (_, norm) in zip(_kernels(net), net.blocks(), strict=True):
            x = normalise(norm, F.conv1d(x, *layer), calibrate=calibrate)
            x = F.dropout(F.elu(F.max_pool1d(x, 2)), net.dropout.p, not calibrate)
        return net.dense(x.flatten(1))
