"""Functions of symmetric positive definite matrices (..., n, n), with gradients that stay finite.

torch's own gradient of an eigendecomposition divides by the gaps between eigenvalues. Shrinkage
makes eigenvalues equal wherever a covariance lacks rank, and that gradient is then not a number.
"""

import math
from typing import Any

import torch
from torch import Tensor


def scatter(signals: Tensor) -> Tensor:
    """``signals @ signals.mT`` for signals (..., n, n_times). Its gradient takes one product."""
    return _Scatter.apply(signals)


def shrink(matrices: Tensor, share: Tensor | float) -> Tensor:
    """Move ``share`` of the way to the multiple of the identity that has the same trace."""
    identity = torch.eye(matrices.shape[-1]).to(matrices)
    level = matrices.diagonal(dim1=-2, dim2=-1).mean(-1)[..., None, None]
    return torch.addcmul((1 - share) * matrices, share * level, identity)


def logm(matrices: Tensor) -> Tensor:
    """The matrix logarithm. An eigenvalue that is lost in rounding is taken at that level."""
    return _Logarithm.apply(matrices)


def log_eigenvalues(matrices: Tensor) -> Tensor:
    """The eigenvalues (..., n) of ``logm(matrices)``, which are quicker to find."""
    return _floored(torch.linalg.eigvalsh(matrices)).log()


def upper(matrices: Tensor) -> Tensor:
    """The upper triangle as a vector (..., n (n + 1) / 2) with the matrix's Frobenius norm."""
    size = matrices.shape[-1]
    row, column = torch.triu_indices(size, size, device=matrices.device)
    weights = matrices.new_ones(len(row)).masked_fill(row != column, math.sqrt(2))
    return matrices.flatten(-2).index_select(-1, row * size + column) * weights


def _floored(values: Tensor) -> Tensor:
    limits = torch.finfo(values.dtype)
    floor = limits.eps * values.detach().amax(-1, keepdim=True)
    return torch.maximum(values, floor.clamp(min=math.sqrt(limits.tiny)))


class _Scatter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, signals: Tensor) -> Tensor:
        ctx.save_for_backward(signals)
        return signals @ signals.mT

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (signals,) = ctx.saved_tensors
        return (grad + grad.mT) @ signals


class _Logarithm(torch.autograd.Function):
    """The gradient is Daleckii and Krein's: divided differences of log, in the eigenbasis."""

    @staticmethod
    def forward(ctx: Any, matrices: Tensor) -> Tensor:
        values, vectors = torch.linalg.eigh(matrices)
        values = _floored(values)
        ctx.save_for_backward(values, vectors)
        return (vectors * values.log()[..., None, :]) @ vectors.mT

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        values, vectors = ctx.saved_tensors
        rows, columns = values[..., None], values[..., None, :]
        lower = torch.minimum(rows, columns)
        # (log a - log b) / (a - b), written so that it tends to 1 / a as b nears a.
        gap = ((rows - columns).abs() / lower).clamp(min=torch.finfo(values.dtype).eps)
        slopes = gap.log1p() / (gap * lower)
        symmetric = (grad + grad.mT) / 2
        return vectors @ (slopes * (vectors.mT @ symmetric @ vectors)) @ vectors.mT
