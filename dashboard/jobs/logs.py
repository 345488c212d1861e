"""A job's progress in the dashboard's log, from which `demo` prints it."""

import logging

from ...core import Progress
from ...core.progress import in_lines
from .queue import Job

log = logging.getLogger(__name__)


class JobLog:
    """Watches one job."""

    _report: Progress | None = None

    def __call__(self, job: Job) -> None:
        if job.state == "running":
            self._report = self._report or in_lines(job.title, _write)
            self._report(job.progress, job.note)
        elif not job.active:
            _write(f"{job.title}: {job.state}. {job.error or ''}".rstrip(". "))


def _write(line: str) -> None:
    log.info("%s", line, extra={"event": "job"})
