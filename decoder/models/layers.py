"""Layers made of matrix products and whole-array passes, with backward passes to match.

Torch's own convolution and pooling are slow on a few maps of one row. Here the batch is the last
axis, so a shift in time is an offset in memory, and pooling adds long contiguous runs.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function


def convolve(matrices: Tensor, x: Tensor, padding: int = 0, *, by_row: bool = False) -> Tensor:
    """``out[:, :, t] = sum_k matrices[k] @ x[:, :, t + k - padding]``, with zeros outside x.

    (taps, groups, outputs, inputs) and (groups, inputs, steps, B) give (groups, outputs, steps, B).
    Set ``by_row`` if the inputs lie last in x's memory. They stay there, as does their gradient,
    and the matrix products transpose them at no cost.
    """
    return _Convolve.apply(matrices, x, padding, by_row)


def elu_slope(x: Tensor) -> Tensor:
    """The derivative exp(min(x, 0)) of the ELU, which itself is max(x, 0) + slope - 1."""
    # exp2 is several times quicker than expm1. The floor keeps denormal numbers out.
    return x.clamp(-30, 0).mul_(math.log2(math.e)).exp2_()


def elu_pool(x: Tensor, axis: int) -> Tensor:
    """The mean of ELU(x) over an axis. Overwrites x."""
    return _EluPool.apply(x, axis)


def dropout_mask(shape: tuple[int, ...], p: float, device: torch.device) -> Tensor:
    """0 with probability p, to the nearest 1/256, else 1 / (1 - p).

    Each 64-bit draw is cut into eight, since drawing costs more than all that follows.
    """
    count = math.prod(shape)
    words = torch.empty(math.ceil(count / 8), dtype=torch.int64, device=device)
    words.random_(-(2**63), None)
    return words.view(torch.uint8)[:count].view(shape).float().ge_(round(256 * p)).div_(1 - p)


def _shifts(x: Tensor, taps: int, padding: int, by_row: bool = False) -> tuple[Tensor, ...]:
    """What each tap meets of x: views (groups, inputs, output steps * B) of one padded copy."""
    groups, inputs, steps, batch = x.shape
    if padding:
        if by_row:
            padded = x.new_zeros(groups, steps + 2 * padding, batch, inputs).permute(0, 3, 1, 2)
        else:
            padded = x.new_zeros(groups, inputs, steps + 2 * padding, batch)
        padded.narrow(2, padding, steps).copy_(x)
        x = padded
    return x.flatten(2).unfold(2, (x.shape[2] - taps + 1) * batch, batch).unbind(2)


def _sum_of_products(left: Sequence[Tensor], right: Sequence[Tensor]) -> Tensor:
    out = torch.bmm(left[0], right[0])
    for a, b in zip(left[1:], right[1:], strict=True):
        out.baddbmm_(a, b)
    return out


class _Convolve(Function):
    @staticmethod
    def forward(ctx: Any, matrices: Tensor, x: Tensor, padding: int, by_row: bool) -> Tensor:
        shifts = _shifts(x, len(matrices), padding, by_row)
        ctx.save_for_backward(matrices, *(shifts if ctx.needs_input_grad[0] else ()))
        ctx.padding, ctx.by_row = padding, by_row
        out = _sum_of_products(matrices.unbind(), shifts)
        return out.view(*out.shape[:2], -1, x.shape[3]).detach()  # no view: callers overwrite it

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        matrices, *shifts = ctx.saved_tensors
        by_matrices = by_x = None
        if ctx.needs_input_grad[0]:
            rows = grad.flatten(2)
            by_matrices = torch.stack([torch.bmm(rows, shift.mT) for shift in shifts])
        if ctx.needs_input_grad[1]:
            back = _shifts(grad, len(matrices), len(matrices) - 1 - ctx.padding)[::-1]
            if ctx.by_row:
                by_x = _sum_of_products([shift.mT for shift in back], matrices.unbind()).mT
            else:
                by_x = _sum_of_products(matrices.mT.unbind(), back)
            by_x = by_x.unflatten(2, (-1, grad.shape[3]))
        return by_matrices, by_x, None, None


class _EluPool(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, axis: int) -> Tensor:
        slope = elu_slope(x)
        ctx.save_for_backward(slope)
        ctx.axis = axis
        return x.detach().relu_().add_(slope).sum(axis).mul_(1 / x.shape[axis]).sub_(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (slope,) = ctx.saved_tensors
        return slope * (grad.contiguous() / slope.shape[ctx.axis]).unsqueeze(ctx.axis), None


class Sums(Function):
    """The sums of x and of its square over an axis."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(x)
        ctx.axis = axis
        return x.sum(axis), (x * x).sum(axis)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        (x,) = ctx.saved_tensors
        by_sum, by_squares = (grad.contiguous().unsqueeze(ctx.axis) for grad in grads)
        return (x * (2 * by_squares)).add_(by_sum), None


class InnerProducts(Function):
    """Inner products (G, B, M) over n, of constants (B, n, M) with x (G, 1 or B, n, M).

    Forward and backward each read the constants once, and never hold all the products.
    """

    @staticmethod
    def forward(ctx: Any, fixed: Tensor, x: Tensor) -> Tensor:
        ctx.save_for_backward(fixed)
        ctx.shape = (*x.shape[:2], x.shape[3])
        (a, b), *rest = zip(fixed.unbind(1), x.unbind(2), strict=True)
        out = a * b
        for a, b in rest:
            out.addcmul_(a, b)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        (fixed,) = ctx.saved_tensors
        return None, torch.stack([(a * grad).sum_to_size(ctx.shape) for a in fixed.unbind(1)], 2)
