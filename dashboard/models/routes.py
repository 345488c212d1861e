"""The endpoints. The models run in a worker of their own, so no job or preview holds them up."""

import tempfile
import threading
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, File, Form, UploadFile
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from ...core.errors import unknown
from ..errors import NotFound
from ..guard import MAX_UPLOAD_BYTES
from ..images import Catalogue
from ..jobs import Worker
from ..routes import problems
from ..store import Store

DECODER = "decoder"  # its id, and the name of its file in the worker's folder
INPUTS = "inputs.npy"
MAX_INPUTS = 4096
MAX_WAITING = 8

_PROBLEMS = {404: "No model has this id.", 429: f"{MAX_WAITING} requests are waiting."}


class Answers(BaseModel):
    labels: list[int] = Field(description="Each input's class, as an index into `classes`.")
    probabilities: list[list[float]] | None = Field(description="Null with `labels_only`.")


class Predictions:
    def __init__(self, catalogue: Catalogue, device: str) -> None:
        self._catalogue, self._device = catalogue, device
        self._worker, self._turn = Worker(), threading.Lock()
        self._places = threading.Semaphore(MAX_WAITING)

    def close(self) -> None:
        self._worker.stop()

    def router(self, store: Store) -> APIRouter:
        router = APIRouter(prefix="/api/models", tags=["Predictions"])
        ids = list(dict.fromkeys([DECODER, *self._catalogue.models]))

        def run(task: str, name: str, files: dict[str, bytes], **arguments: Any) -> JSONResponse:
            if name not in ids:
                raise NotFound(str(unknown("model", name[:100], ids)))
            if name == DECODER:
                files[DECODER], model = store.decoders.current.content, {"device": self._device}
            else:
                model = self._catalogue.address(name)
            return self._run(task, files, arguments | {"model": model})

        @router.get("")
        async def models() -> list[str]:
            """The ids of the models that answer queries: `decoder`, and the image models."""
            return ids

        @router.post(
            "/{id:path}/predict",
            response_model=Answers,
            responses=problems(_PROBLEMS | {413: f"It is over {MAX_UPLOAD_BYTES >> 20} MiB."}),
        )
        def predict(
            id: str,
            inputs: Annotated[UploadFile, File(description="A .npy array: (n, *shape).")],
            labels_only: Annotated[bool, Form()] = False,
        ) -> JSONResponse:
            """Classify up to 4096 inputs: preprocessed EEG windows as floats, or uint8 images."""
            return run("predict", id, {INPUTS: inputs.file.read()}, labels_only=labels_only)

        @router.get("/{id:path}", responses=problems(_PROBLEMS))
        def describe(id: str) -> JSONResponse:
            """A model's `classes` and input `shape`. `neurojam substitute` takes this URL."""
            return run("describe", id, {})

        return router

    def _run(self, task: str, files: dict[str, bytes], arguments: dict[str, Any]) -> JSONResponse:
        if not self._places.acquire(blocking=False):
            detail = f"{_PROBLEMS[429]} Try again in a moment."
            return JSONResponse({"detail": detail}, 429, {"Retry-After": "2"})
        try:
            with self._turn, tempfile.TemporaryDirectory(prefix="neurojam-") as folder:
                for name, content in files.items():
                    Path(folder, name).write_bytes(content)
                self._worker.start()
                return JSONResponse(self._worker.run(task, Path(folder), arguments))
        finally:
            self._places.release()
