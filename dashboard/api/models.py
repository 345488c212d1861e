"""The endpoints at which a model answers queries, as a black box."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Form, Path, UploadFile
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from ...decoder import Paradigm, Preprocessing, Scaling
from ..errors import NotFound
from ..jobs.background import BackgroundTasks
from ..jobs.predictions import describe_model, predict
from ..state.decoders import DecoderFiles
from .schemas import BUSY, TOO_LARGE, problems

DECODER = "decoder"  # the id of the one that is running
_NO_MODEL = {404: "No model has this id."} | BUSY


ModelId = Annotated[str, Path(description="An id from GET /api/models.", examples=[DECODER])]


class BlackBox(BaseModel):
    classes: list[str]
    fingerprint: str = Field(description="It changes when the model does.")


class ImageBlackBox(BlackBox):
    """What an attacker knows of an image model."""

    kind: Literal["images"]
    name: str
    shape: tuple[int, int, int] = Field(description="An input's height, width and channels.")


class DecoderBlackBox(BlackBox):
    """What an attacker knows of a decoder: nothing of its network, defence or training."""

    kind: Literal["eeg"]
    shape: tuple[int, int] = Field(description="An input's channels and samples.")
    ch_names: list[str]
    spread_uv: list[float] = Field(description="Of each channel. Inputs are divided by it.")
    preprocessing: Preprocessing
    scaling: Scaling
    paradigm: str
    paradigm_values: Paradigm
    event_map: dict[str, str] = Field(description="Each event's label with its class.")
    simulated: bool


class Answers(BaseModel):
    labels: list[int] = Field(description="Each input's class, as an index into `classes`.")
    probabilities: list[list[float]] | None = Field(description="Null with `labels_only`.")


def model_routes(decoders: DecoderFiles, tasks: BackgroundTasks) -> APIRouter:
    router = APIRouter(prefix="/api/models", tags=["Predictions"])
    ids = list(dict.fromkeys([DECODER, *tasks.catalogue.models]))

    def ask(task: Callable[..., Any], name: str, *arguments: Any) -> JSONResponse:
        if name not in ids:
            raise NotFound.among("model", name, ids)
        model = decoders.current.content if name == DECODER else tasks.catalogue.find(name)
        return JSONResponse(tasks.predictions.call(task, model, tasks.device, *arguments))

    @router.get("")
    async def models() -> list[str]:
        """The ids of the models that answer queries: `decoder`, and the image models."""
        return ids

    @router.post(
        "/{id:path}/predict", response_model=Answers, responses=problems(_NO_MODEL | TOO_LARGE)
    )
    def answers(
        id: ModelId,
        inputs: Annotated[UploadFile, File(description="A .npy array: (n, *shape).")],
        labels_only: Annotated[bool, Form(description="Leave out the probabilities.")] = False,
    ) -> JSONResponse:
        """Classify up to 4096 inputs: preprocessed EEG windows as floats, or uint8 images."""
        return ask(predict, id, inputs.file.read(), labels_only)

    @router.get(
        "/{id:path}", response_model=DecoderBlackBox | ImageBlackBox, responses=problems(_NO_MODEL)
    )
    def describe(id: ModelId) -> JSONResponse:
        """A model's `classes` and input `shape`. `neurojam substitute` takes this URL."""
        return ask(describe_model, id)

    return router
