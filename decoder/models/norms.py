"""Batch normalisation as a scale and a shift for each map."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from .layers import sums


def affine(norm: nn.BatchNorm2d, mean: Tensor, var: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and the shift, each (maps,), that ``norm`` applies given these statistics."""
    scale = norm.weight * torch.rsqrt(var + norm.eps)
    return scale, norm.bias - scale * mean


def running(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """The running mean and variance, each (maps,)."""
    assert norm.running_mean is not None and norm.running_var is not None
    return norm.running_mean, norm.running_var


def frozen(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """The scale and the shift of inference mode."""
    return affine(norm, *running(norm))


def store(norm: nn.BatchNorm2d, mean: Tensor, var: Tensor) -> None:
    """Make these the running statistics."""
    for buffer, value in zip(running(norm), (mean, var), strict=True):
        buffer.copy_(value)


def statistics(parts: Iterable[tuple[Tensor, Tensor]], count: int) -> tuple[Tensor, Tensor]:
    """The mean and variance of ``count`` values, from each part's sum and sum of squares."""
    mean, square = (torch.stack(totals).sum(0) / count for totals in zip(*parts, strict=True))
    return mean, (square - mean * mean).relu()


def normalise(
    norm: nn.BatchNorm2d, parts: list[Tensor], count: int, bias: Tensor | None
) -> Iterator[Tensor]:
    """Normalise the parts (maps, ...) of a batch by their joint statistics.

    Each map holds ``count`` values, and zeros elsewhere. The parts lack the bias of the layer
    before, which normalising cancels. To keep the statistics as the running ones, give that bias.
    """
    mean, var = statistics((sums(part.flatten(1), 1) for part in parts), count)
    if bias is not None:
        store(norm, mean + bias, var)
    scale, shift = affine(norm, mean, var)
    return ((part.flatten(1) * scale[:, None]).add_(shift[:, None]).view_as(part) for part in parts)
