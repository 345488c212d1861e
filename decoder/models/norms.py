"""Batch normalisation as a scale and a shift for each map."""

import torch
from torch import Tensor, nn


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


def normalise(norm: nn.BatchNorm2d, x: Tensor, *, calibrate: bool) -> Tensor:
    """Normalise (B, maps, samples) by its own statistics, and keep them if calibrating."""
    if calibrate:
        var, mean = torch.var_mean(x, (0, 2), correction=0)
        store(norm, mean, var)
    return nn.functional.batch_norm(x, None, None, norm.weight, norm.bias, True, eps=norm.eps)
