"""Background jobs. Their work runs in a worker process, which alone loads torch."""

from .queue import Job, Jobs
from .worker import Worker

__all__ = ["Job", "Jobs", "Worker"]
