"""ShallowCNN with its two convolutions merged."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from .base import Folded, Prepared, Trainer
from .merge import merge
from .norms import frozen, normalise

if TYPE_CHECKING:
    from .shallow import ShallowCNN


def _log_power(x: Tensor) -> Tensor:
    return F.avg_pool1d(x.square(), 35, 7).clamp(1e-7, 1e4).log()


class FoldedShallow(Folded):
    @torch.no_grad()
    def __init__(self, net: "ShallowCNN") -> None:
        self.device, self.n_classes = net.dense.weight.device, net.n_classes
        kernel, bias = merge(net.temporal, net.spatial)
        scale, shift = frozen(net.norm)
        self._kernel, self._offset = kernel * scale[:, None, None], bias * scale + shift
        self._dense = net.dense.weight.clone(), net.dense.bias.clone()

    def linear(self, x: Tensor) -> Tensor:
        return F.conv1d(x, self._kernel)

    def front(self, x: Tensor) -> Tensor:
        return F.conv1d(x, self._kernel, self._offset)

    def tail(self, front: Tensor) -> Tensor:
        return F.linear(_log_power(front).flatten(1), *self._dense)


def prepare(windows: Tensor) -> Prepared:
    return (windows,)


class ShallowTrainer(Trainer):
    def __init__(self, net: "ShallowCNN", prepared: Prepared) -> None:
        self._net = net
        (self._windows,) = prepared

    def __call__(self, index: Tensor) -> Tensor:
        x = _log_power(self._front(index, calibrate=False))
        return self._net.dense(F.dropout(x, self._net.dropout.p).flatten(1))

    @torch.no_grad()
    def calibrate(self, index: Tensor) -> None:
        self._front(index, calibrate=True)

    def _front(self, index: Tensor, *, calibrate: bool) -> Tensor:
        x = F.conv1d(self._windows[index], *merge(self._net.temporal, self._net.spatial))
        return normalise(self._net.norm, x, calibrate=calibrate)
