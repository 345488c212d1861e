"""The forms of the image endpoints."""

from typing import Annotated, Literal

from fastapi import UploadFile
from pydantic import AfterValidator, Field
from pydantic.config import JsonDict
from pydantic.json_schema import SkipJsonSchema
from starlette.datastructures import UploadFile as ParsedFile

from ...core import InputError, Settings, option
from ...core.images.patch import Patch
from ...core.images.settings import PatchPlacement, PatchSettings, PixelSearch
from ..jobs.queue import Json
from .schemas import MAX_STEPS, Seed, at_most

Text = Annotated[str, Field(max_length=200)]
Ids = Annotated[list[Text], AfterValidator(lambda ids: [each for each in ids if each])]
OptionalFile = UploadFile | SkipJsonSchema[None]  # Or Swagger UI offers no file chooser.


def _example(**fields: str | int) -> JsonDict:
    return {"examples": [dict(fields)]}


class ImageForm(Settings, defer_build=False):
    image: OptionalFile = Field(
        default=None,
        description="PNG, JPEG, WebP, GIF, BMP, TIFF or PPM. By default none, and then `sample` or "
        "`image_of` must name the picture.",
    )
    sample: Text | None = Field(
        default=None,
        description="In place of `image`: a name from /api/images/samples, such as digit-3 or "
        "easy-1. By default none.",
    )
    image_of: Text | None = Field(
        default=None,
        description="In place of `image`: the id of a finished job, whose picture is taken again. "
        "By default none.",
    )
    model: Text | None = Field(
        default=None,
        description="An id from /api/images/models. By default `digits` for a digit, and for a "
        "photo the first pretrained model, or else `photos`.",
    )

    def check_picture(self) -> None:
        if [self.image, self.sample, self.image_of].count(None) != 2:
            raise InputError(
                f"Give one picture: a file as {option('image')}, a sample's name as "
                f"{option('sample')}, or a job's id as {option('image_of')}."
            )

    def as_asked(self) -> Json:
        """The fields that differ from their defaults, with its name for each file."""
        return {
            name: value.filename if isinstance(value, ParsedFile) else value
            for name, value in self
            if value != type(self).model_fields[name].default
        }

    @property
    def picture_name(self) -> str:
        if self.image:
            return self.image.filename or "a picture"
        return self.sample or "an earlier job's picture"


class PixelForm(PixelSearch, ImageForm, json_schema_extra=_example(sample="easy-1")):
    target: Text | None = Field(
        default=None,
        description="The class to force, by name or number. By default any other class will do.",
    )
    population: int = at_most(2000, PixelSearch, "population")
    generations: int = at_most(500, PixelSearch, "generations")
    control: bool = Field(default=False, description="Also run random search.")
    seed: Seed = 0


class PreviewForm(PatchPlacement, ImageForm, json_schema_extra=_example(sample="digit-3")):
    patch: UploadFile | Text | None = Field(
        default=None,
        description="A stored patch: its file, or the id of the job that made it. By default none.",
    )


class PatchTrainingForm(PatchSettings):
    ensemble: Ids = Field(default=[], max_length=4, description="More models to train on.")
    steps: int = at_most(MAX_STEPS, PatchSettings, "steps")
    mask: UploadFile | Literal["disc", "square"] = Field(
        default="disc",
        description="The shape: disc, square, or a picture that is white or opaque in it.",
    )
    disguise: OptionalFile = Field(
        default=None, description="A picture to look like. By default none."
    )


class PatchForm(
    PatchTrainingForm,
    PreviewForm,
    json_schema_extra=_example(sample="digit-3", target="7", steps=100),
):
    target: Text | None = Field(
        default=None,
        description="The class to force, by name or number. By default toaster, or else the "
        "image's second likeliest class. A stored patch has its own, and another is refused.",
    )
    control: OptionalFile = Field(
        default=None,
        description="A photo for the curve's control. By default a training image of the target, "
        "or else a flower.",
    )
    tries: int | None = Field(
        default=None,
        ge=0,
        le=1000,
        description="At each area of the curve. By default 100, 20 for a large model, and for a "
        "stored patch 0, which gives no curve.",
    )
    seed: Seed = 0

    def check_training(self) -> None:
        for name, field in PatchTrainingForm.model_fields.items():
            if self.patch is not None and getattr(self, name) != field.default:
                way_out = f"Leave out {option(name)}, or {option('patch')}."
                raise InputError(f"A stored patch is not trained. {way_out}")
        self.check_disguise(self.disguise)

    def check_target(self, stored: Patch) -> None:
        """Refuse a target that is not the stored patch's own."""
        if self.target is not None and not stored.aims_at(self.target):
            raise InputError(
                f"The stored patch aims at {stored.target!r:.100}, and is not trained again. Leave "
                f"out {option('target')}, or leave out {option('patch')} to train a new one."
            )
