"""ONNX's arithmetic and its operators on shapes, in torch.

Parameters are named as the standard names them. What older versions of an operator take as an
attribute and newer ones as an input thus arrives in the same place.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional

Ints = Tensor | Sequence[int] | None

TYPES: dict[int, torch.dtype] = {
    TensorProto.FLOAT16: torch.float32,  # A CPU is quicker in single precision.
    TensorProto.FLOAT: torch.float32,
    TensorProto.DOUBLE: torch.float64,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
    TensorProto.BOOL: torch.bool,
}


def ints(values: Ints) -> list[int]:
    if isinstance(values, Tensor):
        return values.reshape(-1).tolist()
    return list(values or [])


def _constant(**attributes: Any) -> Tensor:
    (value,) = attributes.values()
    return torch.as_tensor(value)


def _filled(shape: Tensor, value: Tensor | None = None) -> Tensor:
    return (torch.zeros(1) if value is None else value).reshape(()).expand(ints(shape))


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else x.clamp(min=min)
    return x if max is None else x.clamp(max=max)


def _softmax(function: Any, x: Tensor, axis: int = -1, jointly: bool = False) -> Tensor:
    """Before version 13, it works ``jointly`` on all axes from ``axis`` on."""
    return function(x.flatten(axis), -1).reshape(x.shape) if jointly else function(x, axis)


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = alpha * ((a.T if transA else a) @ (b.T if transB else b))
    return product if c is None else product + beta * c


def _reduce(
    function: Any, x: Tensor, axes: Ints = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    if noop_with_empty_axes and not ints(axes):
        return x
    return function(x, ints(axes) or list(range(x.ndim)), bool(keepdims))


def _product(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    for axis in axes:
        x = x.prod(axis, keepdim=True)
    return x if keep else x.squeeze(axes)


def _shape(x: Tensor, start: int = 0, end: int | None = None) -> Tensor:
    return torch.tensor(x.shape[start:end], dtype=torch.int64)


def _reshape(x: Tensor, shape: Ints, allowzero: int = 0) -> Tensor:
    sizes = ints(shape)
    if not allowzero:
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return x.reshape(sizes)


def _unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    n_axes = x.ndim + len(ints(axes))
    for axis in sorted(axis % n_axes for axis in ints(axes)):
        x = x.unsqueeze(axis)
    return x


def _split(x: Tensor, split: Ints = None, *, axis: int = 0, num_outputs: int) -> tuple[Tensor, ...]:
    return x.split(ints(split), axis) if ints(split) else x.chunk(num_outputs, axis)


def _slice(x: Tensor, starts: Ints, ends: Ints, axes: Ints = None, steps: Ints = None) -> Tensor:
    first, last = ints(starts), ints(ends)
    along, strides = ints(axes) or range(len(first)), ints(steps) or [1] * len(first)
    for axis, start, end, step in zip(along, first, last, strides, strict=True):
        kept = range(x.shape[axis])[start:end:step]
        if step == 1:
            x = x.narrow(axis, kept.start, len(kept))
        else:
            x = x.index_select(axis, torch.tensor(kept, dtype=torch.int64))
    return x


def _gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    axis %= x.ndim
    taken = x.index_select(axis, indices.reshape(-1) % x.shape[axis])
    return taken.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def pad(
    x: Tensor, pads: Ints, value: Any = None, axes: Ints = None, mode: str = "constant"
) -> Tensor:
    """``pads`` has the amount before each of the ``axes``, and then the amount after each."""
    amounts, along = ints(pads), ints(axes) or range(x.ndim)
    for axis, before, after in zip(along, amounts, amounts[len(along) :], strict=False):
        if not before and not after:
            continue
        axis %= x.ndim
        size = x.shape[axis]
        if mode == "constant":
            later_axes = [0, 0] * (x.ndim - 1 - axis)
            x = functional.pad(x, [*later_axes, before, after], value=float(value or 0))
        else:
            places = torch.arange(-before, size + after)
            sources = {
                "edge": places.clamp(0, size - 1),
                "reflect": size - 1 - (size - 1 - places.abs()).abs(),
                "wrap": places % size,
            }
            x = x.index_select(axis, sources[mode])
    return x


def _selu(x: Tensor, alpha: float = 1.6732632, gamma: float = 1.0507010) -> Tensor:
    return gamma * functional.elu(x, alpha)


_SAME_NAME = (
    *("Abs", "Neg", "Exp", "Log", "Sqrt", "Reciprocal", "Erf", "Sin", "Cos", "Tanh", "Sigmoid"),
    *("Relu", "Floor", "Ceil", "Round", "Sign", "IsNaN", "Add", "Sub", "Mul", "MatMul", "Where"),
    *("Less", "Greater"),
)
_REDUCTIONS = {
    "ReduceMean": torch.mean,
    "ReduceSum": torch.sum,
    "ReduceMax": torch.amax,
    "ReduceMin": torch.amin,
    "ReduceProd": _product,
    "ReduceLogSumExp": torch.logsumexp,
    "ReduceSumSquare": lambda x, axes, keep: x.square().sum(axes, keep),
    "ReduceL1": lambda x, axes, keep: x.abs().sum(axes, keep),
    "ReduceL2": lambda x, axes, keep: torch.linalg.vector_norm(x, 2, axes, keep),
}
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name.lower()) for name in _SAME_NAME},
    **{name: partial(_reduce, function) for name, function in _REDUCTIONS.items()},
    # Arithmetic and logic
    "Div": _divide,
    "Pow": lambda x, power: x ** (power.item() if power.numel() == 1 else power),
    "Mod": lambda a, b, fmod=0: a.fmod(b) if fmod else a.remainder(b),
    "Sum": lambda *terms: reduce(torch.add, terms),
    "Max": lambda *terms: reduce(torch.maximum, terms),
    "Min": lambda *terms: reduce(torch.minimum, terms),
    "Clip": _clip,
    "Gemm": _gemm,
    "Einsum": lambda *terms, equation: torch.einsum(equation, *terms),
    "Equal": torch.eq,
    "LessOrEqual": torch.le,
    "GreaterOrEqual": torch.ge,
    "And": torch.logical_and,
    "Or": torch.logical_or,
    "Not": torch.logical_not,
    # Activations
    "Elu": functional.elu,
    "Selu": _selu,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "PRelu": lambda x, slope: torch.where(x < 0, slope * x, x),
    "Gelu": functional.gelu,
    "Mish": functional.mish,
    "Softplus": functional.softplus,
    "Softsign": functional.softsign,
    "Swish": lambda x, alpha=1.0: x * torch.sigmoid(alpha * x),
    "HardSwish": functional.hardswish,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "Softmax": partial(_softmax, torch.softmax),
    "LogSoftmax": partial(_softmax, torch.log_softmax),
    # Values and shapes
    "Identity": lambda x: x,
    "Dropout": lambda x, *_, **__: x,
    "Cast": lambda x, to, **_: x.to(TYPES[to]),
    "CastLike": lambda x, like, **_: x.to(like.dtype),
    "Constant": _constant,
    "ConstantOfShape": _filled,
    "Range": lambda start, limit, delta: torch.arange(start, limit, delta, dtype=start.dtype),
    "Shape": _shape,
    "Size": lambda x: torch.tensor(x.numel()),
    "Reshape": _reshape,
    "Flatten": lambda x, axis=1: x.reshape(x.shape[:axis].numel(), -1),
    "Transpose": lambda x, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Squeeze": lambda x, axes=None: x.squeeze(ints(axes)) if ints(axes) else x.squeeze(),
    "Unsqueeze": _unsqueeze,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, ints(shape))),
    "Tile": lambda x, repeats: x.repeat(ints(repeats)),
    "Trilu": lambda x, k=0, upper=1: x.triu(int(k)) if upper else x.tril(int(k)),
    "Pad": pad,
}
