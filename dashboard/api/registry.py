"""The endpoints that list what a request can name."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import BaseModel, Field

from ...audit import REGISTRIES, Registered
from ..errors import NotFound
from ..jobs.background import BackgroundTasks
from .schemas import BUSY, problems

Kind = Annotated[str, Path(description="Which list.", json_schema_extra={"enum": [*REGISTRIES]})]


class SettingSchema(BaseModel, extra="allow"):
    """A setting's JSON Schema, which also has its `default`, its limits and its choices."""

    title: str = ""
    description: str = ""
    type: str = Field(default="", description="Absent if it has several, in `anyOf`.")


class Entry(Registered, defer_build=False):
    """One thing that a request can name. It has only the traits of its kind."""

    settings: dict[str, SettingSchema] = Field(default={}, description="Each by its name.")
    can_target: bool = Field(default=False, description="An attack that can force a class.")
    needs_gradient: bool = Field(default=False, description="An attack on white boxes only.")
    is_control: bool = Field(default=False, description="An attack that is only for comparison.")
    makes_template: bool = Field(default=False, description="An attack that can be crafted here.")
    is_network: bool = Field(default=False, description="A model that is a neural network.")
    needs_network: bool = Field(default=False, description="A defence for such models only.")
    evoked: bool = Field(default=False, description="A paradigm of responses locked to a cue.")
    flicker: bool = Field(default=False, description="A paradigm that takes `frequencies`.")
    band: list[float] = Field(default=[], description="A paradigm's band-pass, in Hz.")
    window: list[float] = Field(default=[], description="Its trial, in seconds from the cue.")
    layout: list[str] = Field(default=[], description="A speller's rows of keys.")
    suffixes: list[str] = Field(default=[], description="The endings of a reader's files.")
    uploads: list[str] = Field(default=[], description="Those that can be uploaded.")


def registry_routes(tasks: BackgroundTasks) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Registry"], responses=problems(BUSY))

    def entries(kind: str) -> list[Entry]:
        return [Entry(**dict(each)) for each in tasks.registered(kind)]

    @router.get("/registry", response_model_exclude_unset=True)
    def registry() -> dict[str, list[Entry]]:
        """All attacks, models, paradigms, defences and readers, with those of installed plugins."""
        return {kind: entries(kind) for kind in REGISTRIES}

    @router.get(
        "/registry/{kind}",
        response_model_exclude_unset=True,
        responses=problems({404: "No such kind."}),
    )
    def of_kind(kind: Kind) -> list[Entry]:
        """One of those five lists."""
        if kind not in REGISTRIES:
            raise NotFound.among("kind", kind, REGISTRIES)
        return entries(kind)

    @router.get("/attacks", response_model_exclude_unset=True)
    def attacks() -> list[Entry]:
        """The methods that a template can be crafted with. The first is the default."""
        return [each for each in entries("attacks") if each.makes_template]

    return router
