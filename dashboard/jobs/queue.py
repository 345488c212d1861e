"""The queue of jobs, and their records on disk."""

import json
import logging
import secrets
import shutil
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, Field

from ...core import InputError
from ...core.errors import in_json, spelled
from ...core.progress import RateNote
from ...core.storage import write_atomically
from ...core.workers import Worker
from ..claims import Claims
from ..disk import on_disk
from ..errors import NotFound, Refusal

FORMAT_VERSION = 1
MAX_WAITING = 16
JOB_FILE = "/api/jobs/{id}/files/{name}"
_INPUTS = "inputs"  # the folder, within a job's, where uploads wait
_RECORD = "job.json"
_INTERRUPTED = {"state": "failed", "error": "The dashboard stopped. Start the job again."}
# Each kind, with the title of a job that has none of its own.
KINDS = {
    "craft": "Craft a template",
    "train": "Train a decoder",
    "breaking-point": "Find the breaking point",
    "patch": "Patch attack",
    "one-pixel": "One-pixel attack",
}

log = logging.getLogger(__name__)

Json = dict[str, Any]
Made = tuple[Json, dict[str, bytes]]
"""What a job's task gives: its result, and its files by name."""


class JobStatus(BaseModel, frozen=True):
    id: str
    kind: str = Field(description=f"One of {', '.join(KINDS)}.")
    title: str = Field(description="A short line for people.")
    created: AwareDatetime
    state: Literal["queued", "running", "done", "failed", "cancelled"] = "queued"
    progress: float = Field(default=0, description="From 0 to 1.")
    note: str = Field(default="", description="What it is doing.")
    waits_for: str | None = Field(default=None, description="The job that holds up a queued one.")

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")


class Job(JobStatus, frozen=True):
    request: Json = Field(default={}, description="The settings as they were asked for.")
    rates: tuple[float, ...] = Field(
        default=(), description="Crafting's best rate at each check. It shows convergence only."
    )
    result: Json | None = Field(default=None, description="Null until it is done.")
    error: str | None = Field(default=None, description="Why it failed.")


class Lane:
    """Runs its jobs in order, one at a time. Its worker keeps models loaded between them."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "jobs")
        self.worker = Worker(low_priority=True)

    def interrupt(self) -> None:
        self.worker.close()
        self.worker = Worker(low_priority=True)


@dataclass(frozen=True)
class Work:
    """What a job does.

    Attributes:
        task: What the worker calls, with ``progress`` and the uploads as keywords.
        finish: Takes what the task has made, in the dashboard, and gives the job's result.
        watch: Is told of each change of the job.
        title: A short line for people, by which they tell it from other jobs.
        request: The settings as they were asked for, from which a page fills its form again.
    """

    task: Callable[..., Made]
    finish: Callable[[Json, dict[str, bytes]], Json]
    watch: Callable[[Job], None] = lambda job: None
    _: KW_ONLY
    title: str = ""
    request: Json = field(default_factory=dict)


class Jobs:
    """Each job has a folder in ``home/jobs``. Training has a lane apart, and holds up no attack.

    The job of another dashboard with the same home is listed once it has ended.

    Attributes:
        revision: It grows whenever a job comes, ends or is removed.
    """

    def __init__(self, home: Path) -> None:
        self.revision = 0
        self._root = home.absolute() / "jobs"
        self._claims = Claims(home)
        self._attacks, self._training = Lane(), Lane()
        self._lock = threading.RLock()
        self._active: dict[str, tuple[Lane, Work]] = {}  # in the order of their coming
        self._jobs: dict[str, Job] = {}
        self._left_out: set[str] = set()  # for good, since their records cannot be read
        self._scan()

    def get(self, job_id: str) -> Job:
        with self._lock:
            if job_id not in self._jobs and job_id in self._scan():
                raise Refusal(
                    "Another dashboard with the same --home is running this job. "
                    "Use that one, or wait until the job has ended.",
                    409,
                )
            if job_id not in self._jobs:
                raise NotFound("No job has this id. GET /api/jobs lists them.")
            return self._jobs[job_id]

    def latest(self, kind: str | None = None) -> list[Job]:
        """All jobs, or those of one kind, the newest first."""
        with self._lock:
            self._scan()
            found = [job for job in self._jobs.values() if kind in (None, job.kind)]
        return sorted(found, key=lambda job: job.created, reverse=True)

    def active(self) -> list[Job]:
        """The jobs that run or wait, the oldest first."""
        with self._lock:
            return [self._jobs[job_id] for job_id in self._active]

    def file(self, job_id: str, name: str) -> Path:
        """A file that a job has made."""
        if self.get(job_id).state == "done":
            for path in (self._root / job_id).glob("*.*"):
                if path.name == name:
                    return path
        raise NotFound(f"The job has no file {name[:100]!r}. Its result lists those that it has.")

    def submit(self, kind: str, work: Work, uploads: Mapping[str, bytes] = {}) -> str:
        """Gives the job's id. The ``uploads`` wait on disk, and are keywords of the task."""
        job = Job(
            id=secrets.token_hex(8),
            kind=kind,
            title=work.title or KINDS[kind],
            request=work.request,
            created=datetime.now(UTC),
        )
        lane = self._training if kind == "train" else self._attacks
        with self._lock:
            if sum(each.state == "queued" for each in self.active()) >= MAX_WAITING:
                raise Refusal(f"{MAX_WAITING} jobs are waiting. Wait for one, or cancel one.", 429)
            self._claims.add(f"job {job.id}")
            try:
                with on_disk("The job could not be stored"):
                    self._write(self._root / job.id / _INPUTS, uploads)
                    self._save(job)
            except Refusal:
                shutil.rmtree(self._root / job.id, ignore_errors=True)
                self._claims.drop(f"job {job.id}")
                raise
            self._jobs[job.id] = job
            self._active[job.id] = lane, work
            self._line_up(lane)
            work.watch(job)
            lane.thread.submit(self._run, job.id)
        return job.id

    def cancel(self, job_id: str) -> Job:
        """Stop a job at once. One that has ended stays as it is."""
        with self._lock:
            self._update(self.get(job_id).id, state="cancelled")
            return self._jobs[job_id]

    def remove(self, job_id: str) -> None:
        """Delete a job that has ended, with its files."""
        with self._lock:
            if self.get(job_id).active:
                raise Refusal("This job has not ended. Cancel it first.", 409)
            with on_disk("The job could not be deleted"):
                (self._root / job_id / _RECORD).unlink(missing_ok=True)
            shutil.rmtree(self._root / job_id, ignore_errors=True)
            self._scan()

    def close(self) -> None:
        with self._lock:
            for job_id in list(self._active):
                self._update(job_id, **_INTERRUPTED)
            for lane in (self._attacks, self._training):
                lane.worker.close()
                lane.thread.shutdown(wait=False)

    def _scan(self) -> set[str]:
        """Take in what has come to the disk or left it. Gives the ids that others are running."""
        stored = {path.parent.name for path in self._root.glob(f"*/{_RECORD}")} - self._left_out
        known = set(self._jobs)
        for job_id in known - stored - self._active.keys():
            del self._jobs[job_id]
        others = {job_id for job_id in stored - known if self._claims.is_others(f"job {job_id}")}
        for job_id in stored - known - others:
            if job := self._read(job_id):
                self._jobs[job_id] = job.model_copy(update=_INTERRUPTED if job.active else None)
            else:
                self._left_out.add(job_id)
        if self._jobs.keys() != known:
            self.revision += 1
        return others

    def _read(self, job_id: str) -> Job | None:
        path = self._root / job_id / _RECORD
        try:
            record = json.loads(path.read_bytes())
            if (found := record["format"]) <= FORMAT_VERSION:
                return Job(**{"title": KINDS.get(record["kind"]), **record, "id": job_id})
            log.warning("Left out %s, which has job format %s. Upgrade neurojam.", path, found)
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            log.warning("Left out the job in %s, whose record is damaged.", path.parent)
        return None

    def _line_up(self, lane: Lane) -> None:
        """A job has joined the lane or left it. Each that is behind its first says so."""
        self.revision += 1
        line = [job for job in self.active() if self._active[job.id][0] is lane]
        for job in line[1:]:
            waiting = {"waits_for": line[0].id, "note": f"waiting for “{line[0].title}”"}
            self._jobs[job.id] = job.model_copy(update=waiting)

    def _write(self, folder: Path, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            write_atomically(folder / name, content)

    def _save(self, job: Job) -> None:
        record = {"format": FORMAT_VERSION, **job.model_dump(mode="json")}
        write_atomically(self._root / job.id / _RECORD, json.dumps(record, indent=2).encode())

    def _update(self, job_id: str, **changes: Any) -> None:
        """Change a job, unless it has ended."""
        with self._lock:
            if job_id not in self._active:
                return
            lane, work = self._active[job_id]
            job = self._jobs[job_id].model_copy(update={"note": "", "waits_for": None, **changes})
            if not job.active:
                del self._active[job_id]
                shutil.rmtree(self._root / job_id / _INPUTS, ignore_errors=True)
                try:
                    self._save(job)
                except InputError as error:
                    log.warning("The job %s will not survive a restart. %s", job_id, error)
                self._claims.drop(f"job {job_id}")
                self._line_up(lane)
            ends_its_run = self._jobs[job_id].state == "running" and not job.active
            # Training is rare, so its process gives its memory back.
            if ends_its_run and (job.state == "cancelled" or lane is self._training):
                lane.interrupt()
            work.watch(job)
            self._jobs[job_id] = job

    def _report(self, job_id: str, done: float, note: str) -> None:
        with self._lock:
            if job_id in self._active:
                rates = self._jobs[job_id].rates
                if isinstance(note, RateNote):
                    rates = (*rates, note.rate)
                self._update(job_id, progress=done, note=str(note), rates=rates)

    def _run(self, job_id: str) -> None:
        with self._lock:  # So that a cancel either comes first, or closes this very worker.
            if job_id not in self._active:
                return
            lane, work = self._active[job_id]
            worker = lane.worker
            self._update(job_id, state="running", note="starting")
        folder, progress = self._root / job_id, partial(self._report, job_id)
        try:
            with on_disk("The job's uploads could not be read"):
                uploads = {path.name: path.read_bytes() for path in folder.glob(f"{_INPUTS}/*")}
            with spelled(in_json):
                result, files = worker.call(work.task, progress=progress, **uploads)
            with self._lock:  # From here on a cancel is too late, so what was made is kept.
                if job_id in self._active:
                    json.dumps(result, allow_nan=False)  # Or no list of jobs could be sent.
                    with on_disk("The job's files could not be stored"):
                        self._write(folder, files)
                    result["files"] = {
                        name: JOB_FILE.format(id=job_id, name=name) for name in files
                    }
                    result = work.finish(result, files)
                    self._update(job_id, state="done", progress=1.0, result=result)
        except Exception as error:  # Whatever went wrong, the job must end.
            self._update(job_id, state="failed", error=str(error))
