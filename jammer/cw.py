"""The L2 attack of Carlini and Wagner (2017, arXiv 1608.04644), for inputs from 0 to 1.

It minimises ``|x' - x|^2 + c * max(lead, 0)`` over ``x' = (tanh(w) + 1) / 2``, where ``lead`` is
how far the logits still are from the aim. A binary search finds each input's ``c``.
"""

import torch
from torch import Tensor

from .pgd import Model


def carlini_wagner(
    model: Model,
    inputs: Tensor,
    labels: Tensor,
    *,
    n_searches: int,
    n_steps: int,
    learning_rate: float,
    targeted: bool = False,
    first_weight: float = 1e-3,
) -> Tensor:
    """The nearest inputs found that leave ``labels`` (B,), or reach them if ``targeted``.

    Where none is found, the input is returned as it was.
    """
    start = torch.atanh((2 * inputs - 1) * (1 - 1e-6))
    best, nearest = inputs.clone(), inputs.new_full((len(inputs),), torch.inf)
    weight, low, high = (
        torch.full_like(nearest, first_weight),
        torch.zeros_like(nearest),
        nearest.clone(),
    )
    for _ in range(n_searches):
        free = start.clone().requires_grad_()
        optimiser = torch.optim.Adam([free], learning_rate)
        worked = torch.zeros_like(labels, dtype=torch.bool)
        for _ in range(n_steps):
            attacked = (free.tanh() + 1) / 2
            logits = model(attacked)
            own = logits.gather(1, labels[:, None])[:, 0]
            other = logits.scatter(1, labels[:, None], -torch.inf).amax(1)
            lead = other - own if targeted else own - other
            distance = (attacked - inputs).square().flatten(1).sum(1)
            (free.grad,) = torch.autograd.grad((distance + weight * lead.relu()).sum(), free)
            optimiser.step()

            better = (lead < 0) & (distance < nearest)
            best[better], nearest[better] = attacked.detach()[better], distance.detach()[better]
            worked |= lead < 0
        low, high = torch.where(worked, low, weight), torch.where(worked, weight, high)
        weight = torch.where(high.isfinite(), (low + high) / 2, 10 * weight)
    return best
