"""An exact fast form for the first layers of a user's network.

Most networks for EEG start as EEGNet does: temporal filters on every channel, often a batch norm,
then spatial filters. Those layers are nearly all of the work. They are linear, so the channels can
be mixed first, and only the few mixtures filtered. Here the temporal layer hands on a note of what
it would do. Any other use of that note fails, and the network is then left as it was.
"""

import copy
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..models.fast import affine, frozen

_BLOCK = 128  # filtered samples whose moments come from one product


class _Filtered:
    """Windows (B, C, T), padded already, as ``taps`` (F, K) and ``bias`` (F,) would leave them."""

    def __init__(self, windows: Tensor, taps: Tensor, bias: Tensor) -> None:
        self.windows, self.taps, self.bias = windows, taps, bias

    def statistics(self) -> tuple[Tensor, Tensor, int]:
        """Each map's mean and variance (F,), from the windows' lag moments, and its size."""
        rows, n_taps = self.windows.flatten(0, 1), self.taps.shape[1]
        n_times = rows.shape[1] - n_taps + 1
        moments = rows.new_zeros(n_taps, n_taps)
        for start in range(0, n_times, _BLOCK):
            part = rows[:, start : start + _BLOCK + n_taps - 1]
            size = part.shape[1]
            diagonals = (n_taps, n_taps, size - n_taps + 1), (size, 1, size + 1)
            moments = moments + (part.T @ part).as_strided(*diagonals).sum(2)
        count = len(rows) * n_times
        mean = self.taps @ rows.mean(0).unfold(0, n_times, 1).mean(1)
        square = ((self.taps @ moments) * self.taps).sum(1) / count
        return mean + self.bias, (square - mean * mean).relu(), count

    def mixed(self, weight: Tensor, bias: Tensor | None) -> Tensor:
        """After spatial filters (O, F or 1, C): shape (B, O, 1, T)."""
        n_maps = len(weight)
        if weight.shape[1] == 1:
            taps = self.taps.repeat_interleave(n_maps // len(self.taps), 0)
            offset = weight.sum((1, 2)) * self.bias.repeat_interleave(n_maps // len(self.taps))
            mixtures = weight[:, 0] @ self.windows
            maps = F.conv1d(mixtures, taps[:, None], groups=n_maps)
        else:
            offset = weight.sum(2) @ self.bias
            maps = F.conv1d(self.windows, weight.mT @ self.taps)
        return (maps + (offset if bias is None else offset + bias)[:, None])[:, :, None]


def _convolve(conv: Any, x: Any, weight: Tensor, bias: Tensor | None) -> Any:
    is_plain = conv.stride == conv.dilation == (1, 1) and conv.padding_mode == "zeros"
    before, after, above, below = conv._reversed_padding_repeated_twice
    if isinstance(x, _Filtered):
        spans_channels = conv.kernel_size == (x.windows.shape[1], 1)
        if is_plain and spans_channels and not any((before, after, above, below)):
            return x.mixed(weight[..., 0], bias)
    elif is_plain and conv.in_channels == conv.kernel_size[0] == 1 < x.shape[2] and not above:
        taps, windows = weight[:, 0, 0], F.pad(x[:, 0], (before, after))
        return _Filtered(windows, taps, torch.zeros_like(taps[:, 0]) if bias is None else bias)
    return nn.Conv2d._conv_forward(conv, x, weight, bias)


def _normalise(norm: Any, x: Any) -> Any:
    if not isinstance(x, _Filtered):
        return type(norm).forward(norm, x)
    if norm.training:
        mean, var, count = x.statistics()
        norm.num_batches_tracked += 1
        share = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
        norm.running_mean.lerp_(mean.detach(), share)
        norm.running_var.lerp_(var.detach() * count / (count - 1), share)
    scale, shift = affine(norm, mean, var) if norm.training else frozen(norm)
    return _Filtered(x.windows, x.taps * scale[:, None], x.bias * scale + shift)


class _Patch(NamedTuple):
    kind: type[nn.Module]
    method: str
    function: Any


_PATCHES = (
    _Patch(nn.Conv2d, "_conv_forward", _convolve),
    _Patch(nn.BatchNorm2d, "forward", _normalise),
)


def _patch(module: nn.Module) -> nn.Module:
    for layer in module.modules():
        for kind, method, function in _PATCHES:
            if isinstance(layer, kind):
                setattr(layer, method, partial(function, layer))
    return module


def fuse(module: nn.Module, windows: Tensor) -> None:
    """Give a module the fast form if that answers as it does on ``windows``, in both modes."""

    @torch.no_grad()
    def answers(twin: nn.Module) -> list[Any]:
        with torch.random.fork_rng([]):  # Both get the same dropout.
            return [twin.train()(windows), twin.eval()(windows), *twin.buffers()]

    with suppress(Exception):  # Whatever a module does with the note, it cannot take this form.
        plain, fast = answers(copy.deepcopy(module)), answers(_patch(copy.deepcopy(module)))
        torch.testing.assert_close(fast, plain, rtol=1e-3, atol=1e-4)
        _patch(module)


def unfused(module: nn.Module) -> nn.Module:
    """A copy with none of our code in it."""
    module = copy.deepcopy(module)
    for layer in module.modules():
        for _, method, function in _PATCHES:
            if getattr(vars(layer).get(method), "func", None) is function:
                delattr(layer, method)
    return module
