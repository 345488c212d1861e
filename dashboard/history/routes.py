"""The endpoints of the history."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Annotated

from fastapi import APIRouter, Path, Response
from fastapi.responses import StreamingResponse

from ..errors import Refusal
from ..routes import problems
from .database import connect
from .export import as_csv, as_json
from .recorder import Recorder
from .runs import Run, RunDetail, find_run, list_runs, read_run

RunId = Annotated[int, Path(ge=0, lt=2**63)]
_UNKNOWN = {404: "No run has this id."}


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
            raise Refusal(f"Cannot use {recorder.path}: {error}. Check the disk.", 507) from error

    def download(
        run: int, name: str, media_type: str, write: Callable[[sqlite3.Connection], Iterator[str]]
    ) -> Response:
        def pieces() -> Iterator[str]:
            with snapshot() as database:
                yield from write(database)

        with snapshot() as database:
            find_run(database, run)
        headers = {"Content-Disposition": f'attachment; filename="neurojam-run-{run}-{name}"'}
        return StreamingResponse(pieces(), headers=headers, media_type=media_type)

    @router.get("")
    def runs() -> list[Run]:
        """The latest 500 runs, the newest first. A run lasts as long as its dashboard."""
        with snapshot() as database:
            return list_runs(database, recorder.run)

    @router.get("/{id}", responses=problems(_UNKNOWN))
    def run(id: RunId) -> RunDetail:
        """A run's swaps and alarms, and the measures of each swap and each condition."""
        with snapshot() as database:
            return read_run(database, id, recorder.run)

    @router.get("/{id}/decisions.csv", response_class=Response, responses=problems(_UNKNOWN))
    def table(id: RunId) -> Response:
        """Every decision of a run, one a line, with the swap that it counts for."""
        return download(id, "decisions.csv", "text/csv", lambda database: as_csv(database, id))

    @router.get("/{id}/export.json", response_class=Response, responses=problems(_UNKNOWN))
    def everything(id: RunId) -> Response:
        """A run, with all its `decisions`."""
        return download(
            id, "export.json", "application/json", lambda opened: as_json(opened, id, recorder.run)
        )

    @router.delete(
        "/{id}", status_code=204, responses=problems(_UNKNOWN | {409: "It is still being written."})
    )
    def delete(id: RunId) -> None:
        """Delete a run for good."""
        if id == recorder.run:
            raise Refusal("This run is still being written. Delete it after a restart.", 409)
        with snapshot() as database:
            find_run(database, id)
            database.commit()  # A reader cannot turn into a writer while others write.
            with database:
                database.execute("DELETE FROM runs WHERE id = ?", [id])

    return router
