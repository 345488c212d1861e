"""The endpoints of the templates, and of the jammer that adds them."""

import asyncio
from functools import partial
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Response, UploadFile
from pydantic import ConfigDict, Field

from ...core import Template, find_name
from ...core.eeg.template import MAX_CHANNELS
from ...jammer import ATTACKS, Goal, TemplateOptions
from ..guard import MAX_UPLOAD_BYTES
from ..jobs.background import BackgroundTasks
from ..jobs.eeg import TEMPLATE_FILE, check_attack, craft_template
from ..jobs.queue import Json, Work
from ..records import (
    JammerState,
)
from ..state.analysis import RecentSignal, TemplateAnalysis, analyse
from ..state.control import Control
from ..state.files import SUFFIX
from ..state.monitor import Monitor
from ..state.templates import TemplateInfo
from .schemas import (
    IN_USE,
    NO_DATA,
    NOT_CHANGED,
    NOT_STORED,
    QUEUE_PROBLEMS,
    Name,
    Order,
    OwnSettings,
    Seed,
    Started,
    part_of,
    problems,
)

_NO_TEMPLATE = {404: "No template has this id."}
_BAD_TEMPLATE = {413: f"It is over {MAX_UPLOAD_BYTES >> 20} MiB.", 422: "It is not a template."}

Electrodes = Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_CHANNELS)]


class JammerRequest(Order):
    template: str | None = Field(description="A template's id, or null for off.")
    gain: float = Field(default=1.0, ge=0, le=1, description="Scales the template, from 0 to 1.")
    spell: str | None = Field(
        default=None,
        description="The attacker's text, for a `chosen` template. Null for the template's own.",
    )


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


def template_routes(
    monitor: Monitor, control: Control, recent: RecentSignal, tasks: BackgroundTasks
) -> APIRouter:
    router, files = APIRouter(prefix="/api", tags=["Templates"]), monitor.store.templates

    @router.get("/jammer")
    async def jammer() -> JammerState:
        """The swap that the jammer last confirmed."""
        return monitor.jammer

    @router.put("/jammer", responses=problems(_NO_TEMPLATE | NOT_CHANGED))
    async def swap(wanted: JammerRequest) -> JammerState:
        """Swap the template, and return once the jammer confirms. A refusal changes nothing."""
        return await control.swap(wanted.template, wanted.gain, wanted.spell)

    @router.get("/templates")
    async def templates() -> list[TemplateInfo]:
        """The templates on offer."""
        return monitor.templates()

    @router.post("/templates", status_code=201, responses=problems(_BAD_TEMPLATE | NOT_STORED))
    async def upload(file: UploadFile) -> TemplateInfo:
        """Upload a file made by `neurojam craft`. It is kept over restarts."""
        entry = await asyncio.to_thread(files.add, file.filename or "", await file.read())
        return entry.describe(monitor.source, monitor.decoder)

    def keep(result: Json, made: dict[str, bytes]) -> Json:
        entry = files.add(result["target"] or result["method"], made[TEMPLATE_FILE])
        return {"template": entry.id, **result}

    @router.post("/templates/craft", status_code=202, responses=problems(NO_DATA | QUEUE_PROBLEMS))
    def craft(wanted: CraftRequest | None = None) -> Started:
        """Craft a template against the running decoder, on its training data, and offer it."""
        wanted = wanted or CraftRequest()
        data = tasks.data()
        tasks.look_up(ATTACKS, check_attack, wanted.method, wanted.settings, wanted.target)
        if wanted.target is not None and (decoder := monitor.decoder):
            find_name("class", wanted.target[:100], decoder.classes)
        victim = monitor.store.decoders.current.content
        goal, options = part_of(wanted, Goal), part_of(wanted, TemplateOptions)
        how = wanted.model_dump(include={"method", "settings", "seed"})
        task = partial(craft_template, victim, data, goal, options, **how, device=tasks.device)
        return Started(job=tasks.jobs.submit("craft", Work(task, keep)))

    @router.get("/templates/{id}", response_class=Response, responses=problems(_NO_TEMPLATE))
    def download(id: str) -> Response:
        """Download a template's file."""
        entry = files.get(id)
        name = quote(entry.id + SUFFIX, safe="")
        headers = {
            "Content-Disposition": f"attachment; filename=\"{name}\"; filename*=utf-8''{name}"
        }
        return Response(files.read(entry), 200, headers, "application/octet-stream")

    @router.get("/templates/{id}/portrait", responses=problems(_NO_TEMPLATE))
    async def analysis(id: str) -> TemplateAnalysis:
        """A template's waveform and sites, and its spectrum against the streaming EEG's."""
        entry, band = files.get(id), monitor.decoder.band if monitor.decoder else None
        signal = list(recent.seconds), recent.last
        return await asyncio.to_thread(
            lambda: analyse(Template.from_bytes(files.read(entry)), *signal, band)
        )

    @router.delete("/templates/{id}", status_code=204, responses=problems(_NO_TEMPLATE | IN_USE))
    async def delete(id: str) -> None:
        """Delete an upload. A template given at the start is only unlisted until the next start."""
        await control.remove_template(id)

    return router
