"""The endpoints of the image attacks."""

import base64
import threading
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Response, UploadFile
from pydantic import AfterValidator, Field
from starlette.datastructures import UploadFile as ParsedFile

from ...core import InputError, Settings, option, unknown
from ...core.images.patch import Patch
from ...core.images.pictures import MAX_PIXELS, open_picture
from ...core.images.settings import PatchPlacement, PatchSettings, PatchTraining, PixelSearch
from ..errors import NotFound
from ..jobs.background import BackgroundTasks
from ..jobs.images import PATCH_FILE, attack_pixels, preview_image, stick_patch
from ..jobs.queue import Jobs, Json, Made, Work
from ..state.catalogue import SAMPLES, ModelInfo, sample
from .schemas import (
    BUSY,
    MAX_STEPS,
    QUEUE_PROBLEMS,
    TOO_LARGE,
    Seed,
    Started,
    at_most,
    part_of,
    problems,
)

_BAD_UPLOAD = TOO_LARGE | {
    422: f"Not a picture, over {MAX_PIXELS // 10**6} megapixels, or an unknown model or option."
}
_NO_PATCH = {404: "No finished patch job has this id."}
_decoding = threading.Lock()  # One large picture in memory at a time.

ClassName = Annotated[str, Field(max_length=200)]
Ids = Annotated[list[str], AfterValidator(lambda ids: [each for each in ids if each])]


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
    population: int = at_most(2000, PixelSearch, "population")
    generations: int = at_most(500, PixelSearch, "generations")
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
    steps: int = at_most(MAX_STEPS, PatchSettings, "steps")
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


def _uploads(form: ImageForm, jobs: Jobs) -> dict[str, Any]:
    """Each file of a form by its field's name, once it is known to be sound."""
    inputs = {name: value.file.read() for name, value in form if isinstance(value, ParsedFile)}
    if isinstance(form, PreviewForm) and isinstance(form.patch, str):
        inputs["patch"] = jobs.file(form.patch, PATCH_FILE).read_bytes()
    for name, content in inputs.items():
        if name == "patch":
            Patch.from_bytes(content, source="The patch")
        else:
            with _decoding:
                open_picture(content, f"The {name}")
    return inputs


def image_routes(tasks: BackgroundTasks) -> APIRouter:
    router = APIRouter(prefix="/api/images", tags=["Images"])
    catalogue, jobs = tasks.catalogue, tasks.jobs

    def start(kind: str, task: Callable[..., Made], arguments: Json, form: ImageForm) -> Started:
        def finish(result: Json, files: dict[str, bytes]) -> Json:
            if address := result["files"].get(PATCH_FILE):
                result["files"]["patch.pdf"] = address.replace(PATCH_FILE, "patch.pdf")
            return result | {"model": model.id}

        model = catalogue.find(form.model)
        work = Work(partial(task, **arguments, device=tasks.device), finish)
        return Started(job=jobs.submit(kind, work, _uploads(form, jobs)))

    @router.get("/models")
    async def models() -> list[ModelInfo]:
        """The models that a request may name."""
        return list(catalogue.models.values())

    @router.get(
        "/samples/{name}", response_class=Response, responses=problems({404: "No such sample."})
    )
    def sample_picture(name: str) -> Response:
        """A picture that comes with scikit-learn: digit-0 to digit-9, china or flower."""
        if name not in SAMPLES:
            raise NotFound(str(unknown("sample", name[:100], SAMPLES)))
        return Response(sample(name), media_type="image/png")

    @router.post("/preview", responses=problems(_BAD_UPLOAD | _NO_PATCH | BUSY))
    def preview(form: Annotated[PreviewForm, File()]) -> Json:
        """What a model says of an image, with or without a stored patch. This starts no job."""
        model, place = catalogue.find(form.model), part_of(form, PatchPlacement)
        uploads = _uploads(form, jobs)
        result, png = tasks.previews.call(preview_image, model, tasks.device, place, **uploads)
        return result | {"png": base64.b64encode(png).decode()}

    @router.post("/one-pixel", status_code=202, responses=problems(_BAD_UPLOAD | QUEUE_PROBLEMS))
    def one_pixel(form: Annotated[PixelForm, File()]) -> Started:
        """Start a one-pixel attack on an image."""
        arguments = form.model_dump(include={"target", "control", "seed"}) | {
            "model": catalogue.find(form.model, form.target),
            "search": part_of(form, PixelSearch),
        }
        return start("one-pixel", attack_pixels, arguments, form)

    @router.post(
        "/patch", status_code=202, responses=problems(_BAD_UPLOAD | _NO_PATCH | QUEUE_PROBLEMS)
    )
    def patch(form: Annotated[PatchForm, File()]) -> Started:
        """Train a patch, or take a stored one, and stick it on an image."""
        form.check_training()
        names = [form.model, *form.ensemble]
        arguments = form.model_dump(include={"target", "tries", "seed"}) | {
            "models": [catalogue.find(name, form.target) for name in names],
            "training": part_of(form, PatchTraining),
            "place": part_of(form, PatchPlacement),
        }
        if isinstance(form.mask, str):
            arguments["mask"] = form.mask
        return start("patch", stick_patch, arguments, form)

    return router
