"""What users choose of the image attacks. Commands and forms take their defaults from here."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from ..errors import InputError, option
from ..settings import Settings
from . import ImageSpec

AREAS = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)  # of a patch's curve
DEFAULT_TARGET = "toaster"  # of a patch, as in Brown et al.
MAX_ANGLE = 22.5  # degrees either way, as in Brown et al.
MAX_SIDE = 1024  # of a patch, in pixels
MAX_QUERIES = 2_000_000
MIN_AREA = 1e-4
N_IMAGES = 100  # that the one-pixel attack takes from a set
N_TRIES = 100  # of a patch, at each area
DISGUISE_LIMIT = 0.25

Area = Annotated[float, Field(ge=MIN_AREA, le=1)]
PixelMethod = Literal["evolution", "random"]


class PatchPlacement(Settings):
    """Where a patch lies in the model's view."""

    x: float = Field(default=0.4, ge=0, le=1, description="The centre: 0 is left, 1 is right.")
    y: float = Field(default=0.6, ge=0, le=1, description="The centre: 0 is top, 1 is bottom.")
    angle: float = Field(default=0.0, ge=-360, le=360, description="Degrees, clockwise.")
    area: Area | None = Field(
        default=None, description="The share covered. By default 0.1, and more of a thumbnail."
    )


class PatchSettings(Settings):
    """What a patch is trained for. This part of ``PatchTraining`` is open to HTTP requests."""

    steps: int = Field(default=500, ge=1, description="An ensemble's models take turns.")
    min_area: Area | None = Field(
        default=None,
        description="The least share covered in training. By default 0.05, or more of a thumbnail.",
    )
    max_area: Area | None = Field(
        default=None, description="The largest such share. By default 0.2, and more of a thumbnail."
    )
    max_angle: float = Field(
        default=MAX_ANGLE, ge=0, le=180, description="Degrees either way in training; 180 for any."
    )
    lighting: float = Field(default=0.1, ge=0, le=1, description="How much its brightness varies.")
    weight: float | None = Field(
        default=None,
        ge=0,
        description="Hold a disguise by an L2 weight. By default the limit holds it.",
    )
    limit: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description=f"Hold it by an L-infinity limit, 0 to 1. By default {DISGUISE_LIMIT}, "
        "or none beside a weight.",
    )

    def model_post_init(self, context: Any) -> None:
        if (self.min_area or 0) > (self.max_area or 1):
            raise InputError(f"{option('min_area')} is above {option('max_area')}. Swap them.")

    def check_disguise(self, disguise: object) -> None:
        """Refuse a weight or a limit where there is no ``disguise`` to hold."""
        if disguise is None and (self.weight, self.limit) != (None, None):
            raise InputError(
                f"{option('weight')} and {option('limit')} hold a disguise. "
                f"Add a picture as {option('disguise')}."
            )


class PatchTraining(PatchSettings):
    """How a patch is trained. What is left as None follows from the first model's input size.

    Areas are drawn log-uniformly. The patch's gain varies by ``lighting``, and its offset by half
    of it. ``weight`` multiplies the mean squared difference from the disguise, with pixels from 0
    to 1, and ``limit`` is on the same scale.
    """

    batch_size: int | None = Field(default=None, ge=1, le=1024, description="Images in a step.")
    learning_rate: float = Field(default=0.25, gt=0, description="Adam's, which falls to 0.")
    side: int | None = Field(default=None, ge=2, le=MAX_SIDE, description="The patch's own pixels.")

    def complete(self, spec: ImageSpec) -> Self:
        """A copy with the areas, the side and the batch size that suit a model."""
        area, view = spec.patch_area, min(spec.view[:2])
        low = self.min_area or min(area, self.max_area or 1) / 2
        high = self.max_area or max(min(2 * area, 0.6), low)
        side = self.side or max(round(view * math.sqrt(area / (math.pi / 4))), min(view, 16))
        batch_size = self.batch_size or (4 if spec.is_large else 32)
        chosen = {"batch_size": batch_size, "side": side, "min_area": low, "max_area": high}
        return self.model_copy(update=chosen)

    def usual_area(self, spec: ImageSpec) -> float:
        """The model's default area, or the nearest that this training covers."""
        return min(max(spec.patch_area, self.min_area or 0), self.max_area or 1)


class PixelSearch(Settings):
    """How the one-pixel attack searches. The defaults are those of Su et al. 2017."""

    pixels: int = Field(
        default=1, ge=1, le=32, description="How many to change: 1, 3 or 5 in the paper."
    )
    population: int = Field(default=400, ge=4, le=10_000, description="Candidates at a time.")
    generations: int = Field(default=100, ge=0, description="The most that they evolve for.")
    max_queries: int | None = Field(
        default=None,
        ge=2,
        description="The budget of one attack. By default all of its generations.",
    )
    stop: Literal["paper", "label"] = Field(
        default="paper",
        description="paper: the target above 0.9, or the original below 0.05. label: any success.",
    )

    def model_post_init(self, context: Any) -> None:
        if self.budget > MAX_QUERIES:
            raise InputError(f"Cannot make {self.budget} queries. Allow 2 to {MAX_QUERIES:,}.")

    @property
    def budget(self) -> int:
        """The most images that the model is asked about, the clean one included."""
        planned = 1 + self.population * (self.generations + 1)
        return planned if self.max_queries is None else min(planned, self.max_queries)
