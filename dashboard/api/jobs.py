"""The endpoints that list, follow and cancel jobs, and give their files."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse

from ...core import find_name
from ...core.images.patch import Patch
from ..jobs.images import PATCH_FILE
from ..jobs.queue import JOB_FILE, KINDS, Job, Jobs
from .schemas import problems

MAX_LISTED = 100


def job_routes(jobs: Jobs) -> APIRouter:
    router, missing = APIRouter(tags=["Jobs"]), problems({404: "No such job or file."})

    @router.get("/api/jobs", responses=problems({}))
    async def latest(
        kind: Annotated[str | None, Query(max_length=100, description="Only this kind.")] = None,
    ) -> list[Job]:
        """The latest 100 jobs, the newest first."""
        return jobs.latest(kind and find_name("kind", kind, KINDS))[:MAX_LISTED]

    @router.get("/api/jobs/{id}", responses=missing)
    async def job(id: str) -> Job:
        """A job's state, progress and result. They are kept over restarts."""
        return jobs.get(id)

    @router.delete("/api/jobs/{id}", responses=missing)
    def cancel(id: str) -> Job:
        """Cancel a job. One that has ended stays as it is."""
        return jobs.cancel(id)

    @router.get("/api/jobs/{id}/files/patch.pdf", response_class=Response, responses=missing)
    def printable(id: str, size_cm: float = 10) -> Response:
        """A job's patch, to print `size_cm` wide."""
        content = Patch.load(jobs.file(id, PATCH_FILE)).to_pdf(size_cm)
        return Response(content, media_type="application/pdf")

    @router.get(JOB_FILE, response_class=Response, responses=missing)
    def file(id: str, name: str) -> Response:
        """One of the `files` in a job's result."""
        path = jobs.file(id, name)
        return FileResponse(path, filename=path.name, content_disposition_type="inline")

    return router
