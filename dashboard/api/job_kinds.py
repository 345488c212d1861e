"""Each kind of job with its result, for the OpenAPI document.

They check nothing: a result is served whole, as the release that made it stored it.
"""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field

from ..jobs.breaking import BreakingResult
from ..jobs.eeg_results import CraftResult, TrainResult
from ..jobs.image_results import PatchResult, PixelResult
from ..jobs.queue import Job

Scalar = bool | float | str | None
Request = dict[str, Scalar | list[Scalar] | dict[str, Scalar]]
Result = TypeVar("Result")


class _JobWith(Job, Generic[Result], frozen=True):
    request: Request = Field(description=Job.model_fields["request"].description)
    result: Result | None = Field(description="Null until it is done.")  # type: ignore[assignment]


class CraftJob(_JobWith[CraftResult], frozen=True):
    kind: Literal["craft"]


class TrainJob(_JobWith[TrainResult], frozen=True):
    kind: Literal["train"]


class BreakingJob(_JobWith[BreakingResult], frozen=True):
    kind: Literal["breaking-point"]


class PatchJob(_JobWith[PatchResult], frozen=True):
    kind: Literal["patch"]


class PixelJob(_JobWith[PixelResult], frozen=True):
    kind: Literal["one-pixel"]


AnyJob = Annotated[
    CraftJob | TrainJob | BreakingJob | PatchJob | PixelJob, Field(discriminator="kind")
]
