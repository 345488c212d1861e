"""What a copy is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ...classifiers import Stage


class NoGradient(Exception):
    """Why a model has no gradient, as a clause that follows "There is no gradient:"."""


@dataclass(frozen=True)
class Copy:
    """A model as ``tail(front(inputs))``. The front is affine, so its output can be cached."""

    front: Stage
    tail: Stage


@dataclass(frozen=True)
class Step:
    """One operation of a pipeline. It works in the precision of its input."""

    apply: Stage
    affine: bool = False


Convert = Callable[[Any], list[Step]]  # from a fitted estimator


def kind_of(estimator: Any) -> str:
    """The package and name of its exact type, as in ``mne.CSP``. A subclass is another kind."""
    package = type(estimator).__module__.partition(".")[0]
    return f"{package}.{type(estimator).__name__}"


def unsupported(estimator: Any, setting: str = "") -> NoGradient:
    name = type(estimator).__name__
    if setting:
        name += f" with {setting}"
    return NoGradient(f"the step {name} has no torch copy")


def chain(steps: Sequence[Step]) -> Stage:
    def run(values: Tensor) -> Tensor:
        for step in steps:
            values = step.apply(values)
        return values

    return run


def constant(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, np.float64))


def scaled(gain: ArrayLike, shift: ArrayLike = 0.0) -> Step:
    """``values * gain + shift``, along the last axis."""
    gains, shifts = constant(gain), constant(shift)
    return Step(lambda x: torch.addcmul(shifts.to(x), x, gains.to(x)), affine=True)


def dense(weight: ArrayLike, bias: ArrayLike = 0.0) -> Step:
    """A map of the last axis, with ``weight`` of shape (n_outputs, n_inputs)."""
    weights, biases = constant(weight), constant(bias)
    return Step(lambda x: x @ weights.to(x).T + biases.to(x), affine=True)


def spatial(filters: ArrayLike) -> Step:
    """Filters (n_filters, n_channels) on signals (B, n_channels, n_times)."""
    weights = constant(filters)
    return Step(lambda x: weights.to(x) @ x, affine=True)
