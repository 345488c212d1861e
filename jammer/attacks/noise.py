"""The baseline that tells an attack from a mere disturbance."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...core import Progress, Template
from .base import Aim, Found, Pattern, TemplateAttack

if TYPE_CHECKING:
    from ..problem import Problem


class Noise(TemplateAttack):
    """xi times a normal draw clipped to 1."""

    name = "noise"
    title = "Random noise, as a control"
    summary = "Noise is a random template."
    needs_gradient = False
    is_control = True

    def run(self, problem: "Problem", aims: Sequence[Aim], progress: Progress) -> list[Found]:
        return [Found(aim.xi * _draw(problem.shape, problem.seed)) for aim in aims]


def _draw(shape: tuple[int, ...], seed: int) -> Pattern:
    return np.random.default_rng([seed, 2]).standard_normal(shape, np.float32).clip(-1, 1)


def noise_like(template: Template, seed: int = 0) -> Template:
    """Noise with a template's shape, timing and budget."""
    pattern = template.xi * _draw(template.pattern.shape, seed)
    return replace(template, pattern=pattern, method=Noise.name, crafted_on=(), origin={})
