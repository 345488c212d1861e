"""Functions of symmetric positive definite matrices (..., n, n), with gradients that stay finite.

torch's own gradient of an eigendecomposition divides by the gaps between eigenvalues. Shrinkage
makes eigenvalues equal wherever a covariance lacks rank, and that gradient is then not a number.

ONNX has no decompositions, so while a decoder is exported these are made of matrix products. Those
forms need double precision.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial
from torch import Tensor
from torch.compiler import is_exporting

_OCTAVES = 44  # below the trace, within which the products tell eigenvalues apart


def scatter(signals: Tensor) -> Tensor:
    """``signals @ signals.mT`` for signals (..., n, n_times). Its gradient takes one product."""
    return _Scatter.apply(signals)


def shrink(matrices: Tensor, share: Tensor | float) -> Tensor:
    """Move ``share`` of the way to the multiple of the identity that has the same trace."""
    level = diagonal(matrices).mean(-1)[..., None, None]
    return torch.addcmul((1 - share) * matrices, share * level, _identity(matrices))


def logm(matrices: Tensor) -> Tensor:
    """The matrix logarithm. An eigenvalue that is lost in rounding is taken at that level."""
    return _logm_by_products(matrices) if is_exporting() else _OfEigenvalues.apply(matrices, True)


def expm(matrices: Tensor) -> Tensor:
    """The exponential of symmetric matrices."""
    return _expm_by_products(matrices) if is_exporting() else _OfEigenvalues.apply(matrices, False)


def log_slopes(values: Tensor) -> Tensor:
    """(log a - log b) / (a - b) for each pair of ``values`` (..., n). It is 1 / a where b is a."""
    rows, columns = values[..., None], values[..., None, :]
    lower = torch.minimum(rows, columns)
    gap = ((rows - columns).abs_() / lower).clamp_(min=torch.finfo(values.dtype).eps)
    return gap.log1p().div_(gap).div_(lower)


def squared_log_norm(matrices: Tensor) -> Tensor:
    """The squared Frobenius norm (...,) of ``logm(matrices)``, which is quicker to find."""
    if is_exporting():
        return logm(matrices).square().sum((-2, -1))
    return _floored(torch.linalg.eigvalsh(matrices)).log().square().sum(-1)


def inverse_by_products(matrices: Tensor, least: float) -> Tensor:
    """The inverse, where no eigenvalue is below the share ``least`` of the trace.

    This is Newton's iteration, each step of which squares the error.
    """
    identity = _identity(matrices)
    inverse, doubled = identity / _trace(matrices), 2 * identity
    for _ in range(math.ceil(math.log2(20 / least))):
        inverse = inverse @ (doubled - matrices @ inverse)
    return inverse


def top_eigenvalue_by_products(matrices: Tensor) -> Tensor:
    """The largest eigenvalue (...,) of semidefinite matrices of up to 16 rows, to a millionth.

    It is the mean of the eigenvalues, each weighted by a high power of itself.
    """
    power, tiny = matrices, 1e-30
    for squarings in range(21):
        if squarings % 4 == 0:
            power = power / (_trace(power) + tiny)
        power = power @ power
    return ((power * matrices).sum((-2, -1), keepdim=True) / (_trace(power) + tiny))[..., 0, 0]


def diagonal(matrices: Tensor) -> Tensor:
    """Shape (..., n). ONNX Runtime has no form of torch's own in double precision."""
    return matrices.flatten(-2)[..., :: matrices.shape[-1] + 1]


def upper(matrices: Tensor) -> Tensor:
    """The upper triangle as a vector (..., n (n + 1) / 2) with the matrix's Frobenius norm."""
    size = matrices.shape[-1]
    row, column, weights = _triangle(size, matrices)
    places = torch.tensor(row * size + column, device=matrices.device)
    return matrices.flatten(-2).index_select(-1, places) * weights


def from_upper(vectors: Tensor, size: int) -> Tensor:
    """The symmetric matrices (..., size, size) whose ``upper`` is ``vectors``."""
    row, column, weights = _triangle(size, vectors)
    place = np.empty((size, size), np.int64)
    place[row, column] = place[column, row] = np.arange(len(row))
    return (vectors / weights)[..., torch.from_numpy(place)]


def _triangle(size: int, like: Tensor) -> tuple[np.ndarray, np.ndarray, Tensor]:
    row, column = np.triu_indices(size)
    return row, column, torch.from_numpy(np.where(row == column, 1, math.sqrt(2))).to(like)


def _identity(like: Tensor) -> Tensor:
    return torch.from_numpy(np.eye(like.shape[-1])).to(like)


def _trace(matrices: Tensor) -> Tensor:
    return diagonal(matrices).sum(-1)[..., None, None]


def _logm_by_products(matrices: Tensor) -> Tensor:
    """Right to a few millionths, for eigenvalues down to 1e-12 of the trace.

    Take an eigenvalue x of a matrix of trace 1. The squares (1 - x) ** (2 ** k) stay near 1 until
    2 ** k reaches 1 / x, and then vanish. So their sum is -log2(x), but for a smooth remainder,
    which a polynomial gives.
    """

    def remainder(gaps: np.ndarray) -> np.ndarray:
        return np.log1p(-gaps) + math.log(2) * sum(gaps ** (2.0**k) for k in range(_OCTAVES))

    identity, trace = _identity(matrices), _trace(matrices)
    squares = [identity - matrices / trace]
    for _ in range(_OCTAVES - 1):
        squares.append(squares[-1] @ squares[-1])
    *lower, highest = Chebyshev.interpolate(remainder, 8, [0, 1]).convert(kind=Polynomial).coef
    polynomial = float(highest) * identity
    for coefficient in reversed(lower):
        polynomial = polynomial @ squares[0] + float(coefficient) * identity
    return polynomial - math.log(2) * torch.stack(squares).sum(0) + trace.log() * identity


def _expm_by_products(matrices: Tensor) -> Tensor:
    """Taylor's series for a small share of the matrices, and its squares."""
    n_squarings = 20
    share = matrices / 2**n_squarings
    result = _identity(matrices) + share + share @ share / 2
    for _ in range(n_squarings):
        result = result @ result
    return result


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


class _OfEigenvalues(torch.autograd.Function):
    """The logarithm or the exponential, with Daleckii and Krein's gradient: the function's divided
    differences, in the eigenbasis."""

    @staticmethod
    def forward(ctx: Any, matrices: Tensor, logarithm: bool) -> Tensor:
        values, vectors = torch.linalg.eigh(matrices)
        positive = _floored(values) if logarithm else values.exp()
        ctx.save_for_backward(positive, vectors)
        ctx.logarithm = logarithm
        results = positive.log() if logarithm else positive
        return (vectors * results[..., None, :]) @ vectors.mT

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        positive, vectors = ctx.saved_tensors
        slopes = log_slopes(positive) if ctx.logarithm else 1 / log_slopes(positive)
        symmetric = (grad + grad.mT) / 2
        return vectors @ (slopes * (vectors.mT @ symmetric @ vectors)) @ vectors.mT, None
