"""The endpoints that list what a request can name."""

from fastapi import APIRouter

from ...audit import REGISTRIES, Registered
from ...core import unknown
from ..errors import NotFound
from ..jobs.background import BackgroundTasks
from .schemas import problems


class AttackInfo(Registered, defer_build=False, json_schema_serialization_defaults_required=True):
    can_target: bool
    needs_gradient: bool


def registry_routes(tasks: BackgroundTasks) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Registry"])

    @router.get("/registry")
    def registry() -> dict[str, list[Registered]]:
        """All attacks, models, paradigms, defences and readers, with those of installed plugins."""
        return {kind: tasks.registered(kind) for kind in REGISTRIES}

    @router.get("/registry/{kind}", responses=problems({404: "No such kind."}))
    def of_kind(kind: str) -> list[Registered]:
        """One of those five lists."""
        if kind not in REGISTRIES:
            raise NotFound(str(unknown("kind", kind[:100], REGISTRIES)))
        return tasks.registered(kind)

    @router.get("/attacks")
    def attacks() -> list[AttackInfo]:
        """The methods that a template can be crafted with. The first is the default."""
        listed = map(dict, tasks.registered("attacks"))
        return [AttackInfo(**traits) for traits in listed if traits.get("makes_template")]

    return router
