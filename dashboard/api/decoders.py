"""The endpoints of the decoders: listing, running, training and deleting them."""

from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import ConfigDict, Field

from ...audit import TrainingOptions
from ...core import InputError, option
from ...decoder import DEFENCES, MODELS, PARADIGMS, Scaling
from ..jobs.abilities import Abilities
from ..jobs.background import MAX_TRAINED, BackgroundTasks
from ..jobs.eeg import check_defence
from ..records import DecoderState
from ..state.control import Control
from ..state.decoders import DecoderStatus
from ..state.monitor import Monitor
from .schemas import (
    MAX_STEPS,
    NOT_CHANGED,
    QUEUE_PROBLEMS,
    Name,
    Order,
    OwnSettings,
    Seed,
    Started,
    part_of,
    problems,
)

_NO_DECODER = {404: "No decoder has this id."}
_FULL = {409: f"GET /api/abilities says why not, or {MAX_TRAINED} trained decoders are listed."}
_NOT_READY = {409: "It is not ready, or the service runs a file of its own."}
_NEEDED = {409: "It is the first, is running, or is being trained."}


Events = Annotated[dict[Name, Name], Field(max_length=256)]


def _as_first(description: str) -> Any:
    return Field(default=None, description=f"{description} By default the first decoder's.")


class DecoderRequest(Order):
    model_config = ConfigDict(json_schema_extra={"examples": [{"decoder": "plain"}]})

    decoder: str = Field(max_length=300, description="An id from GET /api/decoders.")


class TrainRequest(TrainingOptions, defer_build=False):
    """What is left out is as in the first decoder, but for the defence. See GET /api/registry."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"seed": 1}]})

    model: Name | None = _as_first("A name from GET /api/registry/models.")  # type: ignore[assignment]
    paradigm: Name | None = _as_first("A name from GET /api/registry/paradigms.")
    events: Events | None = _as_first("Each event's label with its class.")
    scaling: Scaling | None = _as_first("By the training data, each window, or the recent past.")  # type: ignore[assignment]
    defence: Name | None = Field(
        default=None, description="A name from GET /api/registry/defences. By default none."
    )
    settings: OwnSettings = Field(default={}, description="Those of the defence.")
    max_steps: int | None = Field(
        default=None,
        ge=1,
        le=MAX_STEPS,
        description="The most steps of each fit. By default the model's own schedule.",
    )
    seed: Seed | None = _as_first("Makes the result repeatable.")  # type: ignore[assignment]


def decoder_routes(monitor: Monitor, control: Control, tasks: BackgroundTasks) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Decoders"])

    @router.get("/decoders")
    async def decoders() -> list[DecoderStatus]:
        """The decoders on offer, and any that is being trained."""
        return list(monitor.store.decoders.entries.values())

    @router.get("/abilities")
    async def abilities() -> Abilities:
        """Whether this bench can craft, train and find a breaking point, and if not why."""
        return tasks.abilities(monitor.store.decoders)

    @router.get("/decoder")
    async def decoder() -> DecoderState:
        """The decoder that the service last confirmed."""
        return monitor.running()

    @router.put("/decoder", responses=problems(_NO_DECODER | _NOT_READY | NOT_CHANGED))
    async def run_decoder(wanted: DecoderRequest) -> DecoderState:
        """Swap the decoder, and return once it runs. The template stays, and no sample is lost."""
        return await control.run_decoder(wanted.decoder)

    @router.post("/decoders/train", status_code=202, responses=problems(_FULL | QUEUE_PROBLEMS))
    def train(wanted: TrainRequest) -> Started:
        """Train another decoder on the first one's training data, and offer it. It is kept."""
        changes = part_of(wanted, TrainingOptions)
        for registry in (MODELS, PARADIGMS, DEFENCES):
            if registry.kind in changes.model_fields_set:
                name = registry.find(getattr(changes, registry.kind))
                changes = changes.replace(**{registry.kind: name})
        if changes.defence:
            tasks.look_up(DEFENCES, check_defence, changes.defence, wanted.settings)
        elif wanted.settings:
            raise InputError(f"{option('settings')} are a defence's. Add {option('defence')}.")
        return Started(job=tasks.train(monitor.store.decoders, changes, wanted.settings))

    @router.delete("/decoders/{id}", status_code=204, responses=problems(_NO_DECODER | _NEEDED))
    async def delete(id: str) -> None:
        """Delete a decoder that was trained here. A given one is unlisted until the next start."""
        await control.remove_decoder(id)

    return router
