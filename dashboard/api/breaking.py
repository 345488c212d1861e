"""The endpoints that find where the running decoder and its twin break."""

from collections.abc import Sequence
from functools import partial

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from ... import audit
from ...core import listing
from ...decoder import DecoderSpec
from ..errors import Refusal
from ..jobs.background import MAX_TRAINED, BackgroundTasks
from ..jobs.breaking import find_breaking_points
from ..jobs.queue import Job, Work
from ..state.decoders import DecoderFiles, StoredDecoder
from .schemas import QUEUE_PROBLEMS, Name, Order, Started, problems

KIND = "breaking-point"
_PROBLEMS = {
    404: "No decoder has this id.",
    409: "There is no data to craft on or to test on, or a decoder is not ready.",
}


class BreakingRequest(Order):
    model_config = ConfigDict(json_schema_extra={"examples": [{}]})

    decoders: list[Name] | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_TRAINED,
        description="Ids from GET /api/decoders. Null for the running one and its twin.",
    )


class BreakingOffer(BaseModel):
    decoders: dict[str, str] = Field(
        description="Those that a job takes by default, the running one first: each id's SHA-256."
    )
    note: str | None = Field(description="Why there is no twin among them.")
    refusal: str | None = Field(description="Why no such job can start.")
    records_s: float | None = Field(description="If it first records the stream: for how long.")
    job: str | None = Field(
        description="The latest that is running or done on the same EEG, for these very files or "
        "the first alone."
    )


def _running(decoders: DecoderFiles) -> StoredDecoder:
    if not decoders.entries or (decoders.running and not decoders.find(decoders.running)):
        raise Refusal("The dashboard does not have the running decoder's file.", 409)
    return decoders.current


def _spec(entry: StoredDecoder) -> DecoderSpec:
    return DecoderSpec.from_bytes(entry.content, source=entry.id)


def _with_twin(decoders: DecoderFiles) -> tuple[list[StoredDecoder], str | None]:
    """The running decoder and its twin, or else why it is alone.

    A twin differs only in having a defence if the running one has none, or the reverse.
    """
    running = _running(decoders)
    others = [
        each
        for each in decoders.entries.values()
        if each.model == running.model and bool(each.defence) != bool(running.defence)
    ]
    kind = "plain" if running.defence else "hardened"
    note = f"The decoder {running.id} has no {kind} twin to compare it with."
    for other in others:
        if other.state == "ready":
            difference = audit.twin_difference(_spec(running), _spec(other))
            if not difference:
                return [running, other], None
            note += f" The decoder {other.id} differs in its {difference}."
    for other in others:
        if other.state == "preparing":
            return [running], f"The twin {other.id} is still being trained, and so is left out."
    return [running], note


def _is_for(job: Job, decoders: Sequence[StoredDecoder]) -> bool:
    """Whether it is about the first of them, and about no other file than theirs."""
    hashes = set(job.request.get("sha256", ()))
    return decoders[0].sha256 in hashes and hashes <= {each.sha256 for each in decoders}


def breaking_routes(decoders: DecoderFiles, tasks: BackgroundTasks) -> APIRouter:
    router = APIRouter(prefix="/api/decoders", tags=["Decoders"])

    @router.get("/breaking-point")
    def breaking_offer() -> BreakingOffer:
        """Which decoders a search for the breaking point would take, and their latest job."""
        chosen: list[StoredDecoder] = []
        note = records_s = None
        try:
            chosen, note = _with_twin(decoders)
            ability = tasks.abilities(decoders).breaking_point
            refusal, records_s = ability.reason, ability.records_s
        except Refusal as error:
            refusal = str(error)
        usable = (job for job in tasks.jobs.latest(KIND) if job.active or job.result)
        jobs = [job for job in usable if chosen and _is_for(job, chosen)]
        digest = tasks.data_digest() if jobs else None
        latest = next((job.id for job in jobs if job.request.get("data") == digest), None)
        hashes = {each.id: each.sha256 for each in chosen}
        return BreakingOffer(
            decoders=hashes, note=note, refusal=refusal, records_s=records_s, job=latest
        )

    @router.post("/breaking-point", status_code=202, responses=problems(_PROBLEMS | QUEUE_PROBLEMS))
    def find_breaking_point(wanted: BreakingRequest | None = None) -> Started:
        """Find how many microvolts break each decoder. The figures are those of `neurojam audit`.

        Templates are crafted against each on its training data, and scored on the held-out data.
        """
        if wanted and wanted.decoders:
            chosen = list(map(decoders.get, dict.fromkeys(wanted.decoders)))
        else:
            chosen, _ = _with_twin(decoders)
        tasks.abilities(decoders).breaking_point.require()
        if waiting := [each.id for each in chosen if each.state != "ready"]:
            raise Refusal(f"The decoder {waiting[0]} is not ready. Leave it out, or wait.", 409)
        contents = {each.id: each.content for each in chosen}
        work = Work(
            partial(find_breaking_points, contents, tasks.data(), tasks.device),
            lambda result, files: result,
            title=f"Breaking point of {listing(contents)}",
            request={
                "decoders": list(contents),
                "sha256": [each.sha256 for each in chosen],
                "data": tasks.data_digest(),
            },
        )
        return Started(job=tasks.jobs.submit(KIND, work))

    return router
