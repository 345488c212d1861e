"""What requests and answers share. The library's own settings bring their checks with them."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from ...core import Settings
from ..guard import MAX_UPLOAD_BYTES
from ..jobs.background import MAX_CALLS
from ..jobs.queue import MAX_WAITING
from ..state.control import ANSWER_S

MAX_STEPS = 20_000  # of training a network or a patch
BINARY = "application/octet-stream"
QUEUE_PROBLEMS = {429: f"{MAX_WAITING} jobs are waiting.", 507: "The job could not be stored."}
NO_DATA = {409: "The dashboard has no training data."}
IN_USE = {409: "It is in use."}
NOT_STORED = {507: "The file could not be written to disk."}
NOT_CHANGED = {
    422: "The choice does not fit the stream or the decoder, or the body is wrong.",
    503: f"A service is not ready, could not fetch the file, or gave no answer in {ANSWER_S:g} s.",
}
TOO_LARGE = {413: f"The request is over {MAX_UPLOAD_BYTES >> 20} MiB."}
BUSY = {
    429: f"{MAX_CALLS} requests are waiting.",
    503: "The worker process has ended, perhaps for lack of memory.",
}

Seed = Annotated[int, Field(ge=0, lt=2**32, description="Makes the result repeatable.")]
Name = Annotated[str, Field(max_length=100)]
OwnSettings = Annotated[dict[Name, bool | int | float | Name | None], Field(max_length=50)]
Part = TypeVar("Part", bound=Settings)


class ErrorResponse(BaseModel):
    detail: str = Field(description="The cause and the way out.")


class Started(BaseModel):
    job: str = Field(description="Follow it at /api/jobs/{id}.")


def problems(meanings: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    """An endpoint's ``responses``, from what each status means."""
    return {code: {"model": ErrorResponse, "description": text} for code, text in meanings.items()}


def sends(*media_types: str) -> dict[int | str, dict[str, Any]]:
    """A download's part of its ``responses``."""
    content = {each: {"schema": {"type": "string", "format": "binary"}} for each in media_types}
    return {200: {"description": "The file.", "content": content}}


def part_of(request: Settings, kind: type[Part]) -> Part:
    """The given fields of ``kind`` alone, which a worker can take without the web server."""
    names = request.model_fields_set & kind.model_fields.keys()
    return kind(**{name: value for name, value in request if name in names and value is not None})


def at_most(limit: int, kind: type[Settings], name: str) -> Any:
    """A setting whose cost a request may raise less than the command line can."""
    field = kind.model_fields[name]
    (least,) = (rule.ge for rule in field.metadata if hasattr(rule, "ge"))
    return Field(default=field.default, description=field.description, ge=least, le=limit)


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)
