"""The endpoints of the templates, and of the jammer that adds them."""

import asyncio
from functools import partial
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, File, Response, UploadFile
from pydantic import AfterValidator, ConfigDict, Field

from ...core import Template, find_name
from ...core.eeg.speller import MAX_TEXT
from ...core.eeg.template import MAX_CHANNELS
from ...jammer import ATTACKS, Goal, TemplateOptions
from ..guard import MAX_UPLOAD_BYTES
from ..jobs.background import BackgroundTasks
from ..jobs.eeg import TEMPLATE_FILE, check_attack, craft_template
from ..jobs.queue import Json, Work
from ..records import JammerState
from ..state.analysis import RecentSignal, TemplateAnalysis, analyse
from ..state.control import Control
from ..state.files import SUFFIX
from ..state.monitor import Monitor
from ..state.names import MAX_NAME, one_line
from ..state.templates import StoredTemplate, TemplateInfo
from .schemas import (
    BINARY,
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
    sends,
)

_NO_TEMPLATE = {404: "No template has this id."}
_BAD_TEMPLATE = {413: f"It is over {MAX_UPLOAD_BYTES >> 20} MiB.", 422: "It is not a template."}
_NAME_TAKEN = {409: "Another template has this name."}
_A_FILE = problems(_NO_TEMPLATE) | sends(BINARY)
_FILE = File(description="A template's .safetensors file.")

Electrodes = Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_CHANNELS)]


def _shown(name: str) -> str:
    if not (line := one_line(name)):
        raise ValueError("a name needs a character that can be seen")
    return line


TemplateName = Annotated[str, Field(min_length=1, max_length=MAX_NAME), AfterValidator(_shown)]


class JammerRequest(Order):
    model_config = ConfigDict(json_schema_extra={"examples": [{"template": None}]})

    template: str | None = Field(
        description="A template's id, or null for off.", json_schema_extra={"maxLength": 100}
    )
    gain: float = Field(default=1.0, ge=0, le=1, description="Scales the template, from 0 to 1.")
    spell: str | None = Field(
        default=None,
        json_schema_extra={"maxLength": MAX_TEXT},  # The speller checks it, and says more.
        description=f"The attacker's text, for a `chosen` template: 1 to {MAX_TEXT:,} keys. Null "
        "for the template's own.",
    )


class RenameRequest(Order):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "My first try"}]})

    name: TemplateName = Field(description="What the pages call it. Its id stays.")


# FastAPI needs each of these models built at once, and not on first use as other settings are.
class CraftRequest(TemplateOptions, Goal, defer_build=False):
    """The options of `neurojam craft`. GET /api/attacks lists the methods and their settings."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"xi": 0.3}]})

    name: TemplateName | None = Field(
        default=None,
        description="What the pages call it. By default its target, or else its method. A name "
        "that is taken gets a number.",
    )
    method: Name | None = Field(default=None, description="Null for the first with the `settings`.")
    settings: OwnSettings = Field(default={}, description="Those of the method.")
    electrodes: Annotated[int, Field(ge=1, le=MAX_CHANNELS)] | Electrodes | None = Field(
        default=None, description=TemplateOptions.model_fields["electrodes"].description
    )
    seed: Seed = 0


def _title(wanted: CraftRequest, decoder: str) -> str:
    if wanted.name:
        return f"Template “{wanted.name}” for {decoder}"
    if wanted.target:
        return f"Template towards “{wanted.target[:100]}” for {decoder}"
    return f"Template for {decoder}"


def template_routes(
    monitor: Monitor, control: Control, recent: RecentSignal, tasks: BackgroundTasks
) -> APIRouter:
    router, files = APIRouter(prefix="/api", tags=["Templates"]), monitor.store.templates

    def described(entry: StoredTemplate) -> TemplateInfo:
        return entry.describe(monitor.source, monitor.decoder, monitor.store.decoders)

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
    async def upload(file: Annotated[UploadFile, _FILE]) -> TemplateInfo:
        """Upload a file made by `neurojam craft`. It is kept over restarts."""
        content = await file.read()
        return described(await asyncio.to_thread(files.add, file.filename or "", content))

    def keep(name: str | None, result: Json, made: dict[str, bytes]) -> Json:
        entry = files.add(result["target"] or result["method"], made[TEMPLATE_FILE], name)
        return {"template": entry.id, **result}

    @router.post("/templates/craft", status_code=202, responses=problems(NO_DATA | QUEUE_PROBLEMS))
    def craft(wanted: CraftRequest | None = None) -> Started:
        """Craft a template against the running decoder, on its training data, and offer it."""
        wanted = wanted or CraftRequest()
        data = tasks.data()
        tasks.look_up(ATTACKS, check_attack, wanted.method, wanted.settings, wanted.target)
        if wanted.target is not None and (decoder := monitor.decoder):
            find_name("class", wanted.target[:100], decoder.classes)
        victim = monitor.store.decoders.current
        goal, options = part_of(wanted, Goal), part_of(wanted, TemplateOptions)
        how = wanted.model_dump(include={"method", "settings", "seed"})
        task = partial(
            craft_template, victim.content, data, goal, options, **how, device=tasks.device
        )
        work = Work(
            task,
            partial(keep, wanted.name),
            title=_title(wanted, victim.id),
            request=wanted.model_dump(mode="json", exclude_unset=True),
        )
        return Started(job=tasks.jobs.submit("craft", work))

    @router.patch("/templates/{id}", responses=problems(_NO_TEMPLATE | _NAME_TAKEN | NOT_STORED))
    async def rename(id: str, wanted: RenameRequest) -> TemplateInfo:
        """Name a template. The name is kept over restarts, and its id and its file stay."""
        entry = await asyncio.to_thread(files.rename, id, wanted.name)
        monitor.on_renamed(entry)
        return described(entry)

    @router.get("/templates/{id}", response_class=Response, responses=_A_FILE)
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
        stop_bands = monitor.decoder.stop_bands if monitor.decoder else ()
        signal = list(recent.seconds), recent.last
        return await asyncio.to_thread(
            lambda: analyse(Template.from_bytes(files.read(entry)), *signal, band, stop_bands)
        )

    @router.delete("/templates/{id}", status_code=204, responses=problems(_NO_TEMPLATE | IN_USE))
    async def delete(id: str) -> None:
        """Delete an upload. A template given at the start is only unlisted until the next start."""
        await control.remove_template(id)

    return router
