"""Attacks made for one input at a time, within an L-infinity limit.

FGSM (Goodfellow et al. 2015) is one step of the size of the limit. BIM (Kurakin et al. 2017) takes
several smaller ones, and PGD (Madry et al. 2018) does so from a random start.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Model = Callable[[Tensor], Tensor]  # inputs (B, ...) to logits (B, n_classes), differentiable


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """The log odds (B,) of each input's label.

    Its gradient points where cross-entropy's does, but does not vanish for a confident model.
    """
    own = logits.gather(1, labels[:, None])
    return own[:, 0] - logits.scatter(1, labels[:, None], -torch.inf).logsumexp(1)


def pgd(
    model: Model,
    inputs: Tensor,
    labels: Tensor,
    limit: float,
    *,
    n_steps: int,
    step_size: float,
    targeted: bool = False,
    random_start: torch.Generator | None = None,
    bounds: tuple[float, float] | None = None,
) -> Tensor:
    """``inputs`` (B, ...) pushed away from ``labels`` (B,), or towards them if ``targeted``.

    ``random_start`` is a CPU generator that draws the start. ``bounds`` is the inputs' range.
    """
    low, high = inputs - limit, inputs + limit
    if bounds:
        low, high = low.clamp(*bounds), high.clamp(*bounds)
    attacked = inputs
    if random_start:
        attacked = low.lerp(high, torch.rand(inputs.shape, generator=random_start).to(inputs))
    for _ in range(n_steps):
        attacked = attacked.detach().requires_grad_()
        (slope,) = torch.autograd.grad(margin(model(attacked), labels).sum(), attacked)
        step = slope.sign() * (step_size if targeted else -step_size)
        attacked = (attacked.detach() + step).clamp(low, high)
    return attacked
