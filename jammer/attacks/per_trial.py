"""Attacks made for one input at a time.

FGSM (Goodfellow et al. 2015) is one step of the size of the limit. BIM (Kurakin et al. 2017) takes
several smaller ones, and PGD (Madry et al. 2018) does so from a random start.
"""

import math
from typing import TYPE_CHECKING

from pydantic import Field

from .base import Count, TrialAttack
from .problem import Model, TrialBatch

if TYPE_CHECKING:
    from torch import Generator, Tensor


class Fgsm(TrialAttack):
    """One step of the size of the budget. It has no settings."""

    name = "fgsm"
    title = "One step on each trial (FGSM)"
    summary = "FGSM tailors a perturbation to each trial in one step, which no live attacker could."

    def run(self, batch: TrialBatch) -> "Tensor":
        return pgd(batch, n_steps=1, step_size=batch.xi)


class Pgd(TrialAttack):
    """Small steps from a random start.

    Args:
        steps: Steps for each trial.
        step_size: As a share of the budget.
    """

    name = "pgd"
    title = "Many steps on each trial (PGD)"
    summary = (
        "PGD tailors a perturbation to each trial in many steps, which no live attacker could."
    )

    steps: Count = Field(default=20, description="Steps for each trial.")
    step_size: float = Field(default=0.125, ge=1e-9, le=2, description="As a share of the budget.")

    def run(self, batch: TrialBatch) -> "Tensor":
        import torch

        generator = torch.Generator().manual_seed(batch.seed)
        return pgd(batch, self.steps, self.step_size * batch.xi, random_start=generator)


def margin(logits: "Tensor", labels: "Tensor") -> "Tensor":
    """The log odds (B,) of each input's label.

    Its gradient points where cross-entropy's does, but does not vanish for a confident model.
    """
    own = logits.gather(1, labels[:, None])
    return own[:, 0] - logits.scatter(1, labels[:, None], -math.inf).logsumexp(1)


def pgd(
    batch: TrialBatch,
    n_steps: int,
    step_size: float,
    random_start: "Generator | None" = None,
    bounds: tuple[float, float] | None = None,
) -> "Tensor":
    """Projected descent along the gradient's sign, within an L-infinity limit.

    Args:
        batch: The model, its inputs of any shape (B, ...), their labels and the limit ``xi``.
        n_steps: The number of steps.
        step_size: Of each, in the inputs' unit.
        random_start: A CPU generator that draws the start. Without one, it starts at the inputs.
        bounds: The range of valid inputs.

    Returns:
        The perturbed inputs.
    """
    import torch

    low, high = batch.inputs - batch.xi, batch.inputs + batch.xi
    if bounds:
        low, high = low.clamp(*bounds), high.clamp(*bounds)
    attacked = batch.inputs
    if random_start:
        attacked = low.lerp(high, torch.rand(low.shape, generator=random_start).to(low))
    for _ in range(n_steps):
        attacked = attacked.detach().requires_grad_()
        (slope,) = torch.autograd.grad(margin(batch.model(attacked), batch.labels).sum(), attacked)
        step = slope.sign() * (step_size if batch.targeted else -step_size)
        attacked = (attacked.detach() + step).clamp(low, high)
    return attacked


def carlini_wagner(
    model: Model,
    inputs: "Tensor",
    labels: "Tensor",
    *,
    n_searches: int,
    n_steps: int,
    learning_rate: float,
    targeted: bool = False,
) -> "Tensor":
    """The L2 attack of Carlini and Wagner (2017, arXiv 1608.04644), for inputs from 0 to 1.

    It minimises ``|x' - x|^2 + c * max(lead, 0)`` over ``x' = (tanh(w) + 1) / 2``, where ``lead``
    is how far the logits still are from the aim. A binary search finds each input's ``c``.

    Args:
        model: From inputs to logits (B, n_classes), with their gradient.
        inputs: Shape (B, ...), from 0 to 1.
        labels: Shape (B,): the classes to leave, or to reach if ``targeted``.
        n_searches: Steps of the binary search for each input's weight ``c``.
        n_steps: Steps of Adam in each of those.
        learning_rate: Adam's.
        targeted: Whether the labels are targets.

    Returns:
        The perturbed inputs. Where none is found, the input as it was.
    """
    import torch

    from ...core.adam import Adam

    start = torch.atanh((2 * inputs - 1) * (1 - 1e-6))
    best, nearest = inputs.clone(), inputs.new_full((len(inputs),), torch.inf)
    weight = torch.full_like(nearest, 1e-3)  # the `c` from which the search starts
    low, high = torch.zeros_like(nearest), nearest.clone()
    for _ in range(n_searches):
        free = start.clone().requires_grad_()
        optimiser = Adam([free], learning_rate)
        worked = torch.zeros_like(labels, dtype=torch.bool)
        for _ in range(n_steps):
            attacked = (free.tanh() + 1) / 2
            logits = model(attacked)
            own = logits.gather(1, labels[:, None])[:, 0]
            other = logits.scatter(1, labels[:, None], -torch.inf).amax(1)
            lead = other - own if targeted else own - other
            distance = (attacked - inputs).square().flatten(1).sum(1)
            optimiser.zero_grad()
            (distance + weight * lead.relu()).sum().backward(inputs=[free])
            optimiser.step()

            better = (lead < 0) & (distance < nearest)
            best[better], nearest[better] = attacked.detach()[better], distance.detach()[better]
            worked |= lead < 0
        low, high = torch.where(worked, low, weight), torch.where(worked, weight, high)
        weight = torch.where(high.isfinite(), (low + high) / 2, 10 * weight)
    return best
