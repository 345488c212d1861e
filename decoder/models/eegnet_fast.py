"""EEGNet with its channels mixed before they are filtered in time."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from .base import Folded, Prepared, Trainer
from .norms import affine, frozen, normalise, store

if TYPE_CHECKING:
    from .eegnet import EEGNet


def _filter(x: Tensor, taps: Tensor) -> Tensor:
    n = taps.shape[1]
    return F.conv1d(F.pad(x, (n // 2 - 1, n // 2)), taps[:, None], groups=16)


class FoldedEEGNet(Folded):
    @torch.no_grad()
    def __init__(self, net: "EEGNet") -> None:
        self.device, self.n_classes = net.dense.weight.device, net.n_classes
        scale1, shift1 = (v.repeat_interleave(2) for v in frozen(net.temporal_norm))
        scale2, shift2 = frozen(net.spatial_norm)
        scale3, shift3 = frozen(net.separable_norm)
        mixing = net.spatial.weight.flatten(1)
        self._mixing = mixing * (scale1 * scale2)[:, None]
        self._taps = net.temporal.weight.flatten(1).repeat_interleave(2, 0)
        self._offset = (shift1 * mixing.sum(1) * scale2 + shift2)[:, None]
        self._depthwise = net.depthwise.weight.flatten(1).clone()
        self._pointwise = net.pointwise.weight.flatten(1) * scale3[:, None]
        self._shift = shift3[:, None]
        self._dense = net.dense.weight.clone(), net.dense.bias.clone()

    def linear(self, x: Tensor) -> Tensor:
        return _filter(self._mixing @ x, self._taps)

    def front(self, x: Tensor) -> Tensor:
        return self.linear(x) + self._offset

    def tail(self, front: Tensor) -> Tensor:
        x = self._pointwise @ _filter(F.avg_pool1d(F.elu(front), 4), self._depthwise)
        return F.linear(F.avg_pool1d(F.elu(x + self._shift), 8).flatten(1), *self._dense)


def prepare(windows: Tensor) -> Prepared:
    n_times = windows.shape[2]
    sums, lags = [], []
    for block in windows.split(64):
        sums.append(F.pad(block.mean(1), (31, 32)).unfold(1, n_times, 1).mean(2))
        power = torch.view_as_real(torch.fft.rfft(block, n_times + 64)).square().sum(3).mean(1)
        lags.append(torch.fft.irfft(power, n_times + 64)[:, :64] / n_times)
    return windows, torch.cat(sums), torch.cat(lags)


class EEGNetTrainer(Trainer):
    def __init__(self, net: "EEGNet", prepared: Prepared) -> None:
        self._net = net
        self._windows, self._means, self._lags = prepared

    def __call__(self, index: Tensor) -> Tensor:
        return self._forward(index, calibrate=False)

    @torch.no_grad()
    def calibrate(self, index: Tensor) -> None:
        self._forward(index, calibrate=True)

    def _forward(self, index: Tensor, *, calibrate: bool) -> Tensor:
        net, x = self._net, self._windows[index]
        taps = net.temporal.weight.flatten(1)
        lag = torch.arange(64, device=x.device)
        moments = self._lags[index].mean(0)[(lag[:, None] - lag).abs()]
        for edge, before in ((x[..., :32], True), (x[..., -31:], False)):
            rows = edge.flatten(0, 1)
            gram = rows.T @ rows / x.numel()
            gram = F.pad(gram, (63, 0, 63, 0) if before else (0, 63, 0, 63))
            moments = moments - gram.unfold(0, 64, 1).unfold(1, 64, 1).diagonal().sum(2)
        mean = taps @ self._means[index].mean(0)
        var = ((taps @ moments) * taps).sum(1) - mean.square()
        if calibrate:
            store(net.temporal_norm, mean, var)
        scale, shift = (
            v.repeat_interleave(2)[:, None] for v in affine(net.temporal_norm, mean, var)
        )
        mixing = net.spatial.weight.flatten(1)
        x = _filter((mixing * scale) @ x, taps.repeat_interleave(2, 0))
        x = x + shift * mixing.sum(1, keepdim=True)
        x = F.avg_pool1d(F.elu(normalise(net.spatial_norm, x, calibrate=calibrate)), 4)
        x = F.dropout1d(x, net.dropout.p, not calibrate)
        x = net.pointwise.weight.flatten(1) @ _filter(x, net.depthwise.weight.flatten(1))
        x = F.avg_pool1d(F.elu(normalise(net.separable_norm, x, calibrate=calibrate)), 8)
        return net.dense(F.dropout1d(x, net.dropout.p, not calibrate).flatten(1))
