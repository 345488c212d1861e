"""The baseline that tells an attack from a mere disturbance."""

from dataclasses import replace

import numpy as np

from ..core import Template


def noise_like(template: Template, seed: int = 0) -> Template:
    """Noise with a template's shape, timing and budget: xi times a normal draw clipped to 1."""
    draw = np.random.default_rng([seed, 2]).standard_normal(template.pattern.shape, np.float32)
    pattern = template.xi * draw.clip(-1, 1)
    return replace(template, pattern=pattern, method="noise", crafted_on=(), origin={})
