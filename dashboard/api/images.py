"""The endpoints of the image attacks."""

import base64
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import APIRouter, File, Path, Query, Response
from starlette.datastructures import UploadFile as ParsedFile

from ...core.images.patch import Patch
from ...core.images.pictures import MAX_PIXELS, decode_picture, open_picture
from ...core.images.settings import PatchPlacement, PatchTraining, PixelSearch
from ...streamer.images import BUNDLED
from ..errors import NotFound
from ..jobs.background import BackgroundTasks
from ..jobs.image_results import Preview
from ..jobs.images import PATCH_FILE, attack_pixels, easy_digits, preview_image, stick_patch
from ..jobs.loading import Downloads
from ..jobs.queue import Json, Made, Work
from ..state.catalogue import EASY_SAMPLES, SAMPLES, ImageModel, ModelInfo, Sample, sample
from .image_forms import ImageForm, PatchForm, PixelForm, PreviewForm
from .schemas import BUSY, QUEUE_PROBLEMS, TOO_LARGE, Started, part_of, problems, sends

_BAD_REQUEST = TOO_LARGE | {
    404: "No sample has this name, or no finished job has this id.",
    422: f"Not a picture, over {MAX_PIXELS // 10**6} megapixels, or an unknown model or option.",
}
_ALL_SAMPLES = SAMPLES | EASY_SAMPLES
_decoding = threading.Lock()  # One large picture in memory at a time.


@dataclass(frozen=True)
class Inputs:
    """What a form names, once it is known to be sound."""

    files: dict[str, bytes]  # by their fields' names
    model: ImageModel
    patch: Patch | None


class InputFinder:
    """Finds the pictures, the patch and the model that a form names or implies."""

    def __init__(self, tasks: BackgroundTasks) -> None:
        self._tasks = tasks
        self._easy: dict[str, bytes] = {}
        self._picking = threading.Lock()

    def easy_samples(self) -> dict[str, bytes]:
        """The model picks them, so the first call may have to train it."""
        with self._picking:
            if not self._easy:
                tasks = self._tasks
                pngs = tasks.previews.call(
                    easy_digits, tasks.catalogue.find("digits"), tasks.device
                )
                self._easy = dict(zip(EASY_SAMPLES, pngs, strict=True))
        return self._easy

    def sample(self, name: str) -> bytes:
        if name not in _ALL_SAMPLES:
            raise NotFound.among("sample", name, _ALL_SAMPLES)
        return sample(name) if name in SAMPLES else self.easy_samples()[name]

    def find(self, form: ImageForm, target: str | None = None) -> Inputs:
        form.check_picture()
        jobs = self._tasks.jobs
        files = {name: value.file.read() for name, value in form if isinstance(value, ParsedFile)}
        for name in [name for name in files if name != "patch"]:
            with _decoding:
                open_picture(files[name], f"The {name}")
        if form.sample:
            files["image"] = self.sample(form.sample)
        if form.image_of:
            files["image"] = jobs.file(form.image_of, "before.png").read_bytes()
        if patch_job := _patch_job(form):
            files["patch"] = jobs.file(patch_job, PATCH_FILE).read_bytes()
        patch = Patch.from_bytes(files["patch"], source="The patch") if "patch" in files else None
        name = form.model or self._implied(form, files["image"], patch.target if patch else target)
        return Inputs(files, self._tasks.catalogue.find(name), patch)

    def _implied(self, form: ImageForm, image: bytes, target: str | None) -> str:
        """The id of the model for a form that names none."""
        job = _patch_job(form) or form.image_of
        if job and (result := self._tasks.jobs.get(job).result):
            return result["model"]
        for name, classes in BUNDLED.items():
            if target in classes:
                return name
        if form.sample in _ALL_SAMPLES:
            return _ALL_SAMPLES[form.sample].model
        with _decoding:
            return self._tasks.catalogue.for_picture(decode_picture(image)).id


def _patch_job(form: ImageForm) -> str | None:
    return form.patch if isinstance(form, PreviewForm) and isinstance(form.patch, str) else None


def image_routes(tasks: BackgroundTasks) -> APIRouter:
    router = APIRouter(prefix="/api/images", tags=["Images"])
    catalogue, finder, downloads = tasks.catalogue, InputFinder(tasks), Downloads()

    def start(
        kind: str, what: str, task: Callable[..., Made], form: ImageForm, inputs: Inputs
    ) -> Started:
        def finish(result: Json, files: dict[str, bytes]) -> Json:
            if address := result["files"].get(PATCH_FILE):
                result["files"]["patch.pdf"] = address.replace(PATCH_FILE, "patch.pdf")
            return result | {"model": inputs.model.id}

        work = Work(
            partial(task, device=tasks.device),
            finish,
            title=f"{what} on {form.picture_name[:60]}, against {inputs.model.id}",
            request=form.as_asked() | {"model": inputs.model.id},
        )
        return Started(job=tasks.jobs.submit(kind, work, inputs.files))

    @router.get("/models")
    async def models() -> list[ModelInfo]:
        """The models that a request may name."""
        return list(catalogue.models.values())

    @router.get("/samples", responses=problems(BUSY))
    def samples(
        easy: Annotated[
            bool, Query(description="Those that were picked as easy for the one-pixel attack.")
        ] = False,
    ) -> list[Sample]:
        """The sample pictures that a request may name."""
        if easy:
            return [EASY_SAMPLES[name] for name in finder.easy_samples()]
        return list(SAMPLES.values())

    @router.get(
        "/samples/{name}",
        response_class=Response,
        responses=problems(BUSY | {404: "No such sample."}) | sends("image/png"),
    )
    def sample_picture(
        name: Annotated[
            str,
            Path(
                description="digit-0 to digit-9, china, flower, or easy-1 to easy-12.",
                max_length=200,
                examples=["digit-3"],
            ),
        ],
    ) -> Response:
        """A sample picture. They come with scikit-learn."""
        return Response(finder.sample(name), media_type="image/png")

    @router.post(
        "/preview", response_model_exclude_unset=True, responses=problems(_BAD_REQUEST | BUSY)
    )
    def preview(form: Annotated[PreviewForm, File()]) -> Preview:
        """What a model says of an image, with or without a stored patch. This starts no job."""
        inputs, place = finder.find(form), part_of(form, PatchPlacement)
        downloads.wait_for(inputs.model)
        image, stored = inputs.files["image"], inputs.files.get("patch")
        answer, png = tasks.previews.call(
            preview_image, inputs.model, tasks.device, place, image, stored
        )
        return Preview(**answer, png=base64.b64encode(png).decode())

    @router.post("/one-pixel", status_code=202, responses=problems(_BAD_REQUEST | QUEUE_PROBLEMS))
    def one_pixel(form: Annotated[PixelForm, File()]) -> Started:
        """Start a one-pixel attack on an image."""
        inputs = finder.find(form, form.target)
        task = partial(
            attack_pixels,
            model=catalogue.find(inputs.model.id, form.target),
            search=part_of(form, PixelSearch),
            **form.model_dump(include={"target", "control", "seed"}),
        )
        what = "1 pixel" if form.pixels == 1 else f"{form.pixels} pixels"
        return start("one-pixel", _towards(what, form.target), task, form, inputs)

    @router.post("/patch", status_code=202, responses=problems(_BAD_REQUEST | QUEUE_PROBLEMS))
    def patch(form: Annotated[PatchForm, File()]) -> Started:
        """Train a patch, or take a stored one, and stick it on an image."""
        form.check_training()
        inputs = finder.find(form, form.target)
        what = _towards("Patch", form.target)
        if inputs.patch:
            form.check_target(inputs.patch)
            what = _towards("Stored patch", inputs.patch.target)
            if inputs.model.classes:
                inputs.patch.target_in(inputs.model.classes)
        task = partial(
            stick_patch,
            models=[
                catalogue.find(name, form.target) for name in (inputs.model.id, *form.ensemble)
            ],
            training=part_of(form, PatchTraining),
            place=part_of(form, PatchPlacement),
            **form.model_dump(include={"target", "tries", "seed"}),
        )
        if isinstance(form.mask, str):
            task = partial(task, mask=form.mask)
        return start("patch", what, task, form, inputs)

    return router


def _towards(what: str, target: str | None) -> str:
    return f"{what} for {target.partition(',')[0][:40]}" if target else what
