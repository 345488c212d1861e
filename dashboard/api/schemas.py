"""What requests may hold. Settings that the library has are its own models, with their checks."""

from typing import Annotated, Any, Literal, TypeVar

from fastapi import UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from ...audit import TrainingOptions
from ...core import InputError, Settings, option
from ...core.eeg.template import MAX_CHANNELS
from ...core.images.settings import PatchPlacement, PatchSettings, PixelSearch
from ...core.live.messages import MAX_SPEED, MIN_SPEED
from ...jammer import Goal, TemplateOptions
from ..jobs.queue import MAX_WAITING

MAX_STEPS = 20_000  # of training a network or a patch
QUEUE_PROBLEMS = {429: f"{MAX_WAITING} jobs are waiting.", 507: "The job could not be stored."}

Seed = Annotated[int, Field(ge=0, lt=2**32, description="Makes the result repeatable.")]
Name = Annotated[str, Field(max_length=100)]
ClassName = Annotated[str, Field(max_length=200)]
Electrodes = Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_CHANNELS)]
OwnSettings = Annotated[dict[Name, bool | int | float | Name | None], Field(max_length=50)]
Ids = Annotated[list[str], AfterValidator(lambda ids: [each for each in ids if each])]
Part = TypeVar("Part", bound=Settings)


class ErrorResponse(BaseModel):
    detail: str = Field(description="The cause and the way out.")


class Started(BaseModel):
    job: str = Field(description="Follow it at /api/jobs/{id}.")


def problems(meanings: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    """An endpoint's ``responses``, from what each status means."""
    meanings = {422: "The request is malformed."} | meanings
    return {code: {"model": ErrorResponse, "description": text} for code, text in meanings.items()}


def part_of(request: Settings, kind: type[Part]) -> Part:
    """The given fields of ``kind`` alone, which a worker can take without the web server."""
    names = request.model_fields_set & kind.model_fields.keys()
    return kind(**{name: value for name, value in request if name in names and value is not None})


def _at_most(limit: int, kind: type[Settings], name: str) -> Any:
    """A setting whose cost a request may raise less than the command line can."""
    field = kind.model_fields[name]
    (least,) = (rule.ge for rule in field.metadata if hasattr(rule, "ge"))
    return Field(default=field.default, description=field.description, ge=least, le=limit)


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class JammerRequest(Order):
    template: str | None = Field(description="A template's id, or null for off.")
    gain: float = Field(default=1.0, ge=0, le=1, description="Scales the template, from 0 to 1.")
    spell: str | None = Field(
        default=None,
        description="The attacker's text, for a `chosen` template. Null for the template's own.",
    )


class DecoderRequest(Order):
    decoder: str = Field(description="An id from GET /api/decoders.")


class PlaybackRequest(Order):
    paused: bool | None = None
    speed: float | None = Field(default=None, ge=MIN_SPEED, le=MAX_SPEED)
    restart: bool = Field(default=False, description="Go back to the recording's start.")
    recording: str | None = Field(default=None, description="An id from GET /api/recordings.")


# FastAPI needs each of these models built at once, and not on first use as other settings are.
class CraftRequest(TemplateOptions, Goal, defer_build=False):
    """The options of `neurojam craft`. GET /api/attacks lists the methods and their settings."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"xi": 0.3}]})

    method: Name | None = Field(default=None, description="Null for the first with the `settings`.")
    settings: OwnSettings = Field(default={}, description="Those of the method.")
    electrodes: Annotated[int, Field(ge=1, le=MAX_CHANNELS)] | Electrodes | None = Field(
        default=None, description=TemplateOptions.model_fields["electrodes"].description
    )
    seed: Seed = 0


class TrainRequest(TrainingOptions, defer_build=False):
    """What is left out is as in the first decoder, but for the defence. See GET /api/registry."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"seed": 1}]})

    paradigm: Name | None = None
    defence: Name | None = None
    settings: OwnSettings = Field(default={}, description="Those of the defence.")
    max_steps: int | None = _at_most(MAX_STEPS, TrainingOptions, "max_steps")
    seed: Seed = 0


def _left_empty(schema: dict[str, Any]) -> None:
    """Or Swagger UI fills each optional field of a form with a made-up value."""
    for field in schema["properties"].values():
        if {"type": "null"} in field.get("anyOf", ()):
            field["examples"] = [""]


class ImageForm(Settings, defer_build=False, json_schema_extra=_left_empty):
    image: UploadFile = Field(description="PNG, JPEG, WebP, GIF, BMP, TIFF or PPM.")
    model: str = Field(default="digits", description="An id from /api/images/models.")


class PixelForm(PixelSearch, ImageForm):
    target: ClassName | None = Field(
        default=None, description="Without it, any other class will do."
    )
    population: int = _at_most(2000, PixelSearch, "population")
    generations: int = _at_most(500, PixelSearch, "generations")
    control: bool = Field(default=False, description="Also run random search.")
    seed: Seed = 0


class PreviewForm(PatchPlacement, ImageForm):
    patch: UploadFile | str | None = Field(
        default=None, description="A stored patch: its file, or the id of the job that made it."
    )


class PatchTrainingForm(PatchSettings):
    target: ClassName | None = Field(
        default=None, description="By default toaster, or the image's second likeliest class."
    )
    ensemble: Ids = Field(default=[], max_length=4, description="More models to train on.")
    steps: int = _at_most(MAX_STEPS, PatchSettings, "steps")
    mask: UploadFile | Literal["disc", "square"] = Field(
        default="disc", description="Or a picture that is white or opaque in the shape."
    )
    disguise: UploadFile | None = Field(default=None, description="A picture to look like.")


class PatchForm(PatchTrainingForm, PreviewForm):
    control: UploadFile | None = Field(default=None, description="A photo for the curve's control.")
    tries: int | None = Field(
        default=None, ge=0, le=1000, description="At each area of the curve; 0 for no curve."
    )
    seed: Seed = 0

    def check_training(self) -> None:
        for name, field in PatchTrainingForm.model_fields.items():
            if self.patch is not None and getattr(self, name) != field.default:
                way_out = f"Leave out {option(name)}, or {option('patch')}."
                raise InputError(f"A stored patch is not trained. {way_out}")
        self.check_disguise(self.disguise)
