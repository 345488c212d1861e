"""Universal perturbations of images: one v, of limited L2 norm, that is added to every image.

All three attacks are untargeted, and give v the shape (channels, height, width). The sum is not
clipped to the range of pixels, which can only help the attacker.
"""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..attacks.per_trial import margin
from ..attacks.problem import Model

_RIVALS = 3  # the likeliest other classes, among which DeepFool looks for the nearest
_OVERSHOOT = 0.02
_DEEPFOOL_STEPS = 10  # for one image, at most
_BATCH = 16
_COARSE = 7  # the side of the grid that the gradient-free search draws its directions on
_PAIRS, _PROBED = 4, 8  # its opposite directions in a round, and the images they are tried on


def _within(v: Tensor, radius: float) -> Tensor:
    return v * (radius / v.norm().clamp(min=radius))


def _deepfool(model: Model, image: Tensor, label: int) -> Tensor:
    """The move of one image over the nearest boundary. Zero if it is not given ``label``."""
    move = torch.zeros_like(image)
    for _ in range(_DEEPFOOL_STEPS):
        moved = (image + move).requires_grad_()
        logits = model(moved[None])[0]
        if logits.argmax() != label:
            break
        gaps = logits.topk(min(_RIVALS + 1, len(logits))).values[1:] - logits[label]
        slopes = torch.stack([torch.autograd.grad(g, moved, retain_graph=True)[0] for g in gaps])
        norms = slopes.flatten(1).norm(dim=1).clamp(min=1e-12)
        distances = (1e-4 - gaps.detach()) / norms
        nearest = distances.argmin()
        move += (1 + _OVERSHOOT) * distances[nearest] / norms[nearest] * slopes[nearest]
    return move.nan_to_num()


def deepfool_uap(model: Model, images: Tensor, decided: Tensor, radius: float) -> Tensor:
    """Moosavi-Dezfooli et al. 2017, in one pass: each image not yet fooled adds its DeepFool move.

    ``decided`` holds the model's clean decisions.
    """
    v = torch.zeros_like(images[0])
    for image, label in zip(images, decided.tolist(), strict=True):
        v = _within(v + _deepfool(model, image + v, label), radius)
    return v


def _loss(logits: Tensor, decided: Tensor) -> Tensor:
    """Each image's log odds of keeping its decision, levelling off once it is fooled."""
    return torch.nn.functional.softplus(margin(logits, decided))


def _start(images: Tensor, radius: float, generator: torch.Generator) -> Tensor:
    v = torch.randn(images.shape[1:], generator=generator).to(images)
    return v * (0.1 * radius / v.norm())


def descent_uap(
    model: Model,
    images: Tensor,
    decided: Tensor,
    radius: float,
    n_steps: int,
    generator: torch.Generator,
) -> Tensor:
    """Projected descent with momentum on random batches, from a random start."""
    v = _start(images, radius, generator)
    momentum = torch.zeros_like(v)
    for step in range(n_steps):
        batch = torch.randint(len(images), (_BATCH,), generator=generator)
        loss = _loss(model(images[batch] + v.requires_grad_()), decided[batch]).sum()
        (slope,) = torch.autograd.grad(loss, v)
        momentum.lerp_(slope / slope.norm().clamp(min=1e-20), 0.3)
        length = 0.3 * radius * (1 - step / n_steps)
        v = _within(v.detach() - length * momentum / momentum.norm().clamp(min=1e-20), radius)
    return v


@torch.no_grad()
def search_uap(
    model: Model,
    images: Tensor,
    decided: Tensor,
    radius: float,
    n_rounds: int,
    generator: torch.Generator,
) -> Tensor:
    """With no gradient: an evolution strategy over smooth directions (Ilyas et al. 2018)."""
    v = _start(images, radius, generator)
    for done in range(n_rounds):
        batch = torch.randint(len(images), (_PROBED,), generator=generator)
        coarse = torch.randn(_PAIRS, len(v), _COARSE, _COARSE, generator=generator).to(v)
        ways = interpolate(coarse, v.shape[1:], mode="bilinear")
        ways /= ways.flatten(1).norm(dim=1)[:, None, None, None]
        tried = v + 0.3 * radius * torch.cat([ways, -ways])
        logits = model((tried[:, None] + images[batch]).flatten(0, 1))
        ahead, behind = _loss(logits, decided[batch].repeat(len(tried))).view(2, _PAIRS, -1).sum(2)
        slope = torch.tensordot(ahead - behind, ways, 1)
        length = 0.4 * radius * (1 - 0.75 * done / n_rounds)
        v = _within(v - length * slope / slope.norm().clamp(min=1e-20), radius)
        v *= radius / v.norm()
    return v
