"""EEGNet from its first ELU on, as one autograd node: all the work of a crafting step.

The pooled windows lie end to end in one row for each map, with enough padding between them to be
filtered as one signal, in blocks of 16. Each ELU takes its input times ``LOG2E``, because exp2 is
several times quicker than expm1, and gives its output plus 1. The weights undo both.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.nn import functional as F

LOG2E = math.log2(math.e)
_BEFORE = 7  # steps of padding that the depthwise filter needs before a window


class Tail:
    """The weights, laid out for `_Tail`. The batch norm is in ``pointwise`` and ``shift``."""

    def __init__(
        self,
        n_times: int,
        taps: Tensor,  # (16, 16), of the depthwise filter
        pointwise: Tensor,  # (16, 16)
        shift: Tensor,  # (16, 1)
        weight: Tensor,  # (K, 16 * (n_times // 32)), of the dense layer
        bias: Tensor,  # (K,)
    ) -> None:
        self.steps = n_times // 4
        self.length = 16 * (-(-self.steps // 16) + 1)  # a window's last block reaches no logit
        # (16, 16, 16) each: from a block, and from the next one, to the block's outputs.
        toeplitz = F.pad(taps / 4, (15, 16)).unfold(1, 32, 1).flip(1).mT
        self.own, self.next = (half.contiguous() for half in toeplitz.split(16, 1))
        self.pointwise = pointwise * LOG2E
        self.shift = (shift - pointwise @ taps.sum(1, keepdim=True)) * LOG2E
        unpooled = weight.unflatten(1, (16, -1)).repeat_interleave(8, 2) / 8
        unpooled = F.pad(unpooled, (0, self.length - unpooled.shape[2]))
        self.dense = unpooled.transpose(0, 1).contiguous()  # (16, K, length)
        self.bias = bias - weight.sum(1)

    def __call__(self, fronts: Tensor, added: Tensor) -> Tensor:
        """Logits (G, B, K) of fronts (B, 4, 16, steps) plus (G, 1 or B, 4, 16, steps).

        The axis of length 4 holds the samples of one pool.
        """
        return _Tail.apply(self, fronts, added)


def _elu(x: Tensor) -> Tensor:
    """Overwrite x with ELU(x / LOG2E) + 1, and return the ELU's slope there."""
    slope = x.clamp(-43, 0).exp2_()  # The floor keeps denormal numbers out.
    torch.add(slope, x.relu_(), alpha=1 / LOG2E, out=x)
    return slope


def _blocks(flat: Tensor) -> tuple[Tensor, Tensor]:
    """All blocks but the last, and all but the first, each (16, blocks, 16)."""
    return flat[:-16].view(16, -1, 16), flat[16:].view(16, -1, 16)


def _windows(rows: Tensor, tail: Tail) -> Tensor:
    """The view (windows, 16, steps) of the rows without their padding."""
    return rows.view(16, -1, tail.length).narrow(2, _BEFORE, tail.steps).transpose(0, 1)


class _Tail(Function):
    @staticmethod
    def forward(ctx: Any, tail: Tail, fronts: Tensor, added: Tensor) -> Tensor:
        x = (fronts + added).flatten(0, 1)
        first = _elu(x)
        # A pool is left as a sum of four ELUs plus 1, so padding with 4 is padding with zeros.
        own, following = _blocks(x.new_full((16 * len(x) * tail.length + 16,), 4))
        torch.sum(x, 1, out=_windows(own, tail))
        x = torch.bmm(own, tail.own).baddbmm_(following, tail.next)
        x = (tail.pointwise @ x.view(16, -1)).add_(tail.shift).view(16, -1, tail.length)
        ctx.save_for_backward(first, _elu(x))
        ctx.tail, ctx.shape = tail, added.shape
        logits = torch.bmm(x, tail.dense.mT).sum(0)
        return logits.view(len(added), len(fronts), -1) + tail.bias

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, None, Tensor]:
        tail, (first, second) = ctx.tail, ctx.saved_tensors
        grad = (grads[0] / LOG2E**2).flatten(0, 1)
        grad = torch.bmm(grad.expand(16, -1, -1), tail.dense).mul_(second)
        previous, own = _blocks(grad.new_zeros(grad.numel() + 16))
        torch.mm(tail.pointwise.T, grad.view(16, -1), out=own.view(16, -1))
        grad = torch.bmm(own, tail.own.mT).baddbmm_(previous, tail.next.mT)
        grad = first * _windows(grad, tail).contiguous().unsqueeze(1)
        return None, None, grad.unflatten(0, (ctx.shape[0], -1)).sum_to_size(ctx.shape)
