"""The endpoints that list, follow, cancel and remove jobs, and give their files."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from ...core import find_name
from ...core.images.patch import MAX_PRINT_CM, MIN_PRINT_CM, Patch
from ..errors import hiding_folders
from ..jobs.images import PATCH_FILE
from ..jobs.queue import JOB_FILE, KINDS, Job, Jobs, JobStatus
from ..media import media_type
from .job_kinds import AnyJob
from .schemas import BINARY, problems, sends

MAX_LISTED = 100
_NO_JOB = {404: "No job has this id.", 409: "Another dashboard with the same home is running it."}
_A_JOB = problems(_NO_JOB) | {200: {"model": AnyJob}}
_NO_FILE = _NO_JOB | {404: "No such job or file."}
_NOT_REMOVED = _NO_JOB | {409: "It has not ended.", 507: "It could not be deleted from the disk."}

Kind = Annotated[
    str | None,
    Query(
        description="Only jobs of this kind. By default all.", json_schema_extra={"enum": [*KINDS]}
    ),
]
Offset = Annotated[int, Query(ge=0, description="How many newer jobs to leave out.")]
Width = Annotated[float, Query(ge=MIN_PRINT_CM, le=MAX_PRINT_CM, description="In centimetres.")]
FileName = Annotated[str, Path(description="A key of the result's `files`.")]


class Queue(BaseModel):
    jobs: list[JobStatus] = Field(description="Those that run or wait, the oldest first.")
    revision: int = Field(description="It changes when a job comes, ends or is removed.")


def job_routes(jobs: Jobs) -> APIRouter:
    router = APIRouter(tags=["Jobs"])

    @router.get("/api/jobs", response_model=None, responses={200: {"model": list[AnyJob]}})
    def latest(kind: Kind = None, offset: Offset = 0) -> list[Job]:
        """The latest 100 jobs, the newest first."""
        found = jobs.latest(find_name("kind", kind[:100], KINDS) if kind else None)
        return found[offset : offset + MAX_LISTED]

    @router.get("/api/queue")
    def queue() -> Queue:
        """The jobs that run or wait. It holds no result, so it is light enough to poll."""
        return Queue(revision=jobs.revision, jobs=[*jobs.active()])

    @router.get("/api/jobs/{id}", response_model=None, responses=_A_JOB)
    def job(id: str) -> Job:
        """A job's state, progress and result. They are kept over restarts."""
        return jobs.get(id)

    @router.delete("/api/jobs/{id}", response_model=None, responses=_A_JOB)
    def cancel(id: str) -> Job:
        """Cancel a job. One that has ended stays as it is."""
        return jobs.cancel(id)

    @router.delete("/api/jobs/{id}/record", status_code=204, responses=problems(_NOT_REMOVED))
    def remove(id: str) -> None:
        """Delete an ended job and its files for good. Its template or decoder stays on offer."""
        jobs.remove(id)

    @router.get(
        "/api/jobs/{id}/files/patch.pdf",
        response_class=Response,
        responses=problems(_NO_FILE) | sends("application/pdf"),
    )
    def printable(id: str, size_cm: Width = 10) -> Response:
        """A job's patch, to print `size_cm` wide."""
        with hiding_folders(path := jobs.file(id, PATCH_FILE)):
            patch = Patch.load(path)
        return Response(patch.to_pdf(size_cm), media_type="application/pdf")

    @router.get(
        JOB_FILE, response_class=Response, responses=problems(_NO_FILE) | sends(BINARY, "image/png")
    )
    def file(id: str, name: FileName) -> Response:
        """One of the `files` in a job's result."""
        path = jobs.file(id, name)
        return FileResponse(
            path, media_type=media_type(path), filename=path.name, content_disposition_type="inline"
        )

    return router
