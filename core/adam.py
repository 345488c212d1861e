"""Adam (Kingma and Ba 2015) on torch's fused kernel.

Any optimiser of ``torch.optim`` imports torch's compiler and sympy, which takes about a second.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor


class Moments(NamedTuple):
    """What Adam keeps for one weight, under torch's names."""

    step: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor


class Adam:
    """Gives the numbers of ``torch.optim.Adam(fused=True)``, or of ``AdamW`` with a weight decay.

    A gradient must be laid out in memory as its weight is, which ``backward`` sees to.

    Attributes:
        lr: The learning rate. It may be changed between steps.
        weights: All that it changes.
        moments: Those of each weight, in the same order.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
    ) -> None:
        self.lr, self._betas, self._weight_decay = lr, betas, weight_decay
        self.weights: list[Tensor] = []
        self.moments: list[Moments] = []
        self._groups: list[tuple[float, list[tuple[Tensor, Moments]]]] = []
        self.add(parameters)

    def add(self, parameters: Iterable[Tensor], scale: float = 1.0) -> None:
        """Take on more weights, which learn at ``scale`` times the learning rate."""
        weights = list(parameters)
        moments = [
            Moments(torch.zeros((), device=w.device), torch.zeros_like(w), torch.zeros_like(w))
            for w in weights
        ]
        self.weights += weights
        self.moments += moments
        self._groups.append((scale, list(zip(weights, moments, strict=True))))

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    def step(self) -> None:
        """Move every weight that has a gradient."""
        for scale, group in self._groups:
            rows = [(w, grad, *moments) for w, moments in group if (grad := w.grad) is not None]
            if not rows:
                continue
            weights, grads, steps, means, squares = zip(*rows, strict=True)
            with torch.no_grad():
                torch._foreach_add_(steps, 1)
                torch._fused_adamw_(
                    weights,
                    grads,
                    means,
                    squares,
                    (),
                    steps,
                    lr=self.lr * scale,
                    beta1=self._betas[0],
                    beta2=self._betas[1],
                    weight_decay=self._weight_decay,
                    eps=1e-8,
                    amsgrad=False,
                    maximize=False,
                )

    def restore(self, index: int, stored: Mapping[str, Tensor]) -> None:
        """Set the moments of one weight from what their ``_asdict`` gave."""
        for name, moment in self.moments[index]._asdict().items():
            moment.copy_(stored[name])
