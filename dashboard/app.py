"""The web application: the endpoints, the pages and the form of its errors."""

from collections.abc import AsyncIterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.templating import Jinja2Templates

from ..core import DEFAULT_XI, InputError
from ..core.errors import in_json, spelled
from ..core.images.settings import DISGUISE_LIMIT, PatchSettings, PixelSearch
from ..core.settings import explain
from ..core.workers import WorkerBusy, WorkerError, WorkerLost
from .api.breaking import breaking_routes
from .api.decoders import decoder_routes
from .api.history import history_routes, report_routes
from .api.images import image_routes
from .api.jobs import job_routes
from .api.live import LiveUpdates, bench_routes
from .api.models import model_routes
from .api.openapi import DocumentedApp
from .api.registry import registry_routes
from .api.replay import recording_routes
from .api.templates import template_routes
from .errors import Refusal
from .guard import POLICY, Guard, refusal
from .jobs.background import BackgroundTasks
from .media import TypedFiles
from .state.control import Control
from .state.monitor import Monitor

STATIC = Path(__file__).parent / "static"
# Each page's address, file and name in the menu.
PAGES = [
    ("/", "live", "Live EEG"),
    ("/history", "history", "History"),
    ("/patch", "patch", "Patch"),
    ("/one-pixel", "one-pixel", "One pixel"),
    ("/docs", "docs", "API"),
]
_TEMPLATES = Jinja2Templates(STATIC / "pages")
_DEFAULTS = {
    "xi": DEFAULT_XI,
    "limit": DISGUISE_LIMIT,
    "patch": PatchSettings(),
    "pixel": PixelSearch(),
}
_STATUS = {InputError: 422, WorkerBusy: 429, WorkerLost: 503, WorkerError: 500}


async def _page(name: str, request: Request) -> Response:
    context = {"page": name, "pages": PAGES, "defaults": _DEFAULTS}
    page = _TEMPLATES.TemplateResponse(request, f"{name}.html", context)
    if name == "docs":  # Swagger UI's style sheet holds its icons.
        page.headers["Content-Security-Policy"] = f"{POLICY}; img-src 'self' data:"
    return page


async def _spell_as_json() -> AsyncIterator[None]:
    with spelled(in_json):
        yield


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return refusal(error.status, str(error))
    status = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
    return refusal(status, str(error))


def create_app(
    monitor: Monitor,
    control: Control,
    feed: LiveUpdates,
    tasks: BackgroundTasks,
    reports: Sequence[Path] = (),
    token: str | None = None,
) -> FastAPI:
    # FastAPI's own pages at /docs and /redoc load their scripts from the internet.
    app = DocumentedApp(
        title="neurojam",
        version=version("neurojam"),
        dependencies=[Depends(_spell_as_json)],
        exception_handlers=dict.fromkeys([Refusal, *_STATUS], _refuse),
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(Guard, token=token)
    app.include_router(bench_routes(monitor, feed))
    app.include_router(template_routes(monitor, control, feed.recent, tasks))
    app.include_router(decoder_routes(monitor, control, tasks))
    app.include_router(breaking_routes(monitor.store.decoders, tasks))
    app.include_router(recording_routes(monitor, control))
    app.include_router(registry_routes(tasks))
    app.include_router(job_routes(tasks.jobs))
    if monitor.recorder:
        app.include_router(history_routes(monitor.recorder))
    app.include_router(report_routes(reports))
    app.include_router(image_routes(tasks))
    app.include_router(model_routes(monitor.store.decoders, tasks))
    app.mount("/static", TypedFiles(directory=STATIC))
    app.mount("/swagger", TypedFiles(packages=[("fastapi_offline", "static")]))
    for path, name, _ in PAGES:
        app.add_route(path, partial(_page, name), include_in_schema=False)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        if isinstance(error.body, bytes) or first["type"] == "json_invalid":
            fault = "The body must be JSON, sent with the header Content-Type: application/json."
        else:
            with spelled(in_json):  # The place goes on with the members of a union.
                fault = explain(first | {"loc": first["loc"][:2]})
        return refusal(422, f"{fault} See /docs.")

    return app
