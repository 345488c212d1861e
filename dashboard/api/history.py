"""The endpoints of the History page: stored runs, and the reports that audits wrote."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import BaseModel, Field

from ..errors import NotFound, Refusal
from ..history.database import connect
from ..history.recorder import Recorder
from ..history.runs import Run, RunDetail, as_csv, as_json, find_run, list_runs, read_run
from .schemas import problems, sends

RunId = Annotated[int, Field(ge=0, lt=2**63)]
Export = Callable[[sqlite3.Connection, int], Iterator[str]]
_NO_DISK = {507: "The history cannot be read or written."}
_UNKNOWN = {404: "No run has this id."} | _NO_DISK
_MARK = ".neurojam-audit.json"  # lies in every folder that an audit has written
# The sandbox gives a report no scripts, and none of the dashboard's rights.
_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class ExportedDecision(BaseModel):
    """A line of decisions.csv. What is said of its swap is null if it counts for none."""

    swap: int | None = Field(description="The `number` of the swap that it counts for.")
    template: str | None
    target: str | None
    gain: float | None
    decoder: str | None
    simulated: bool | None
    made_from_replay: list[str] | None
    recording: str | None
    kind: Literal["trial", "window"]
    sample: int = Field(description="The index of its last sample.")
    segment: int = Field(description="It goes up with each recording and each loop.")
    cue: int | None = Field(description="The position of a trial's cue.")
    label: str | None = Field(description="The true class, where there is one.")
    clean: str
    jammed: str
    latency_ms: float
    clean_probabilities: list[float]
    jammed_probabilities: list[float]
    spell: str | None
    template_name: str | None
    condition: int | None = Field(description="Which of the run's `conditions` it counts for.")
    recording_id: str | None


class RunExport(RunDetail):
    decisions: list[ExportedDecision]


def history_routes(recorder: Recorder) -> APIRouter:
    router = APIRouter(prefix="/api/runs", tags=["History"])

    @contextmanager
    def snapshot() -> Iterator[sqlite3.Connection]:
        """All that has been heard so far, and unchanged while it is read."""
        recorder.flush()
        try:
            with closing(connect(recorder.path)) as database:
                database.execute("BEGIN")
                yield database
        except sqlite3.Error as error:
            raise Refusal(f"Cannot use the history: {error}. Check the disk.", 507) from error

    def download(run: int, name: str, media_type: str, write: Export) -> Response:
        def pieces() -> Iterator[str]:
            with snapshot() as database:
                yield from write(database, run)

        with snapshot() as database:
            find_run(database, run)
        headers = {"Content-Disposition": f'attachment; filename="neurojam-run-{run}-{name}"'}
        return StreamingResponse(pieces(), headers=headers, media_type=media_type)

    @router.get("", responses=problems(_NO_DISK))
    def runs() -> list[Run]:
        """The latest 500 runs, the newest first. A run lasts as long as its dashboard."""
        with snapshot() as database:
            return list_runs(database, recorder)

    @router.get("/{id}", responses=problems(_UNKNOWN))
    def run(id: RunId) -> RunDetail:
        """A run's swaps and alarms, and the measures of each swap and each condition."""
        with snapshot() as database:
            return read_run(database, id, recorder)

    @router.get(
        "/{id}/decisions.csv",
        response_class=Response,
        responses=problems(_UNKNOWN) | sends("text/csv"),
    )
    def table(id: RunId) -> Response:
        """Every decision of a run, one a line, with the swap that it counts for."""
        return download(id, "decisions.csv", "text/csv", as_csv)

    @router.get("/{id}/export.json", response_model=RunExport, responses=problems(_UNKNOWN))
    def everything(id: RunId) -> Response:
        """A run, with all its `decisions`."""
        write = partial(as_json, recorder=recorder)
        return download(id, "export.json", "application/json", write)

    @router.delete(
        "/{id}", status_code=204, responses=problems(_UNKNOWN | {409: "It is still being written."})
    )
    def delete(id: RunId) -> None:
        """Delete a run for good."""
        if recorder.is_live(id):
            raise Refusal(
                "This run is still being written. Delete it when its dashboard has stopped.", 409
            )
        with snapshot() as database:
            find_run(database, id)
            database.commit()  # A reader cannot turn into a writer while others write.
            with database:
                database.execute("DELETE FROM runs WHERE id = ?", [id])

    return router


class Report(BaseModel):
    id: str
    name: str = Field(description="Of its folder.")
    written: datetime


def report_routes(folders: Sequence[Path]) -> APIRouter:
    """Each of ``folders`` is the output of an audit, or holds such outputs."""
    router = APIRouter(prefix="/api/reports", tags=["History"])

    def find() -> dict[str, Path]:
        marks = [mark for each in folders for mark in (each / _MARK, *each.glob(f"*/{_MARK}"))]
        pages = [mark.absolute().with_name("report.html") for mark in marks if mark.is_file()]
        return {
            hashlib.sha256(bytes(page)).hexdigest()[:12]: page for page in pages if page.is_file()
        }

    @router.get("")
    def reports() -> list[Report]:
        """The audit reports in `reports/` in the home folder and in each `--reports` folder."""
        found = [
            Report(
                id=key,
                name=page.parent.name,
                written=datetime.fromtimestamp(page.stat().st_mtime, UTC),
            )
            for key, page in find().items()
        ]
        return sorted(found, key=lambda report: report.written, reverse=True)

    @router.get(
        "/{id}",
        response_class=Response,
        responses=problems({404: "No such report."}) | sends("text/html"),
    )
    def report(id: str) -> Response:
        """A report's page."""
        if (page := find().get(id)) is None:
            raise NotFound("No report has this id. GET /api/reports lists them.")
        return FileResponse(
            page, media_type="text/html", headers={"Content-Security-Policy": _POLICY}
        )

    return router
