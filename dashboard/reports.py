"""Opening audit reports from the dashboard. Only a `report.html` that an audit wrote is served."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from .errors import NotFound
from .routes import problems

_MARK = ".neurojam-audit.json"  # lies in every folder that an audit has written
# The sandbox gives a report no scripts, and none of the dashboard's rights.
_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"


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

    @router.get("/{id}", response_class=Response, responses=problems({404: "No such report."}))
    def report(id: str) -> Response:
        """A report's page."""
        if (page := find().get(id)) is None:
            raise NotFound("No report has this id. GET /api/reports lists them.")
        return FileResponse(page, headers={"Content-Security-Policy": _POLICY})

    return router
