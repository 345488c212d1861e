"""Where cells run: in processes on this machine, or on a Dask cluster."""

import os
import threading
import time
import traceback
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from ...core import InputError, Recording, option
from ...core.errors import Spelling, current_spelling, spelled
from ...core.extras import needs_extra
from ...core.memory import lack_of_memory
from ...core.network import check_reach
from ...core.workers import Worker
from ..cells import Cell, Context, Memo, Output
from .store import environment

MAX_DEFAULT_JOBS = 8  # each process holds its own torch and recordings
CONNECT_SECONDS = 15

# Torch's seed and thread count belong to the process, and a Dask worker may have many threads.
_ONE_AT_A_TIME = threading.Lock()
_MEMO = Memo()


@dataclass(frozen=True, eq=False)
class CellJob:
    """A cell and its inputs. With the recordings, it is all that a worker needs: no disk."""

    cell: Cell
    inputs: tuple[bytes, ...]
    device: str
    environment: Mapping[str, str] = field(default_factory=environment)  # the client's
    spelling: Spelling = field(default_factory=current_spelling)

    @property
    def digests(self) -> list[str]:
        return sorted({segment.digest for group in self.cell.data for segment in group})


@dataclass(frozen=True)
class CellOutcome:
    content: bytes | None  # the output, or None after an error
    seconds: float = 0.0  # of CPU time
    error: str = ""
    trace: str = ""  # given when the error is a fault of ours


@contextmanager
def one_thread() -> Iterator[None]:
    """How every cell runs, so that its result is the same wherever it does."""
    import torch
    from threadpoolctl import threadpool_limits

    with _ONE_AT_A_TIME, threadpool_limits(1):
        torch.set_num_threads(1)
        yield


def execute(job: CellJob, *recordings: Recording) -> CellOutcome:
    """Run a job. Whatever goes wrong is in its outcome."""
    try:
        _check_environment(job.environment)
        with one_thread(), spelled(job.spelling):
            start = time.thread_time()
            inputs = [Output.from_bytes(content) for content in job.inputs]
            by_digest = dict(zip(job.digests, recordings, strict=True))
            context = Context(inputs, by_digest, job.device, _MEMO)
            return CellOutcome(job.cell.run(context).to_bytes(), time.thread_time() - start)
    except Exception as error:
        if lack_of_memory(error):
            way_out = f"Lower {job.spelling('jobs', None)}, or give it more."
            return CellOutcome(None, error=f"The worker ran out of memory. {way_out}")
        if isinstance(error, InputError):
            return CellOutcome(None, error=str(error))
        trace = traceback.format_exc()
        return CellOutcome(None, error=f"{type(error).__name__}: {error}", trace=trace)


def _check_environment(wanted: Mapping[str, str]) -> None:
    for name, version in wanted.items():
        found = environment().get(name, "none")
        if found != version:
            raise InputError(
                f"The worker has {name} {found}, and the study was started with {version}. "
                "Install the same software on both."
            )


class LocalWorkers:
    """Up to ``n_jobs`` processes, each started when there is work. None or -1 is the default."""

    def __init__(self, n_jobs: int | None = None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.capacity = n_jobs if n_jobs and n_jobs > 0 else min(cores or 1, MAX_DEFAULT_JOBS)
        self._workers = [Worker() for _ in range(self.capacity)]
        self._idle = list(self._workers)  # a stack, so those that have started are taken first
        self._threads = ThreadPoolExecutor(self.capacity)

    def submit(self, job: CellJob, recordings: Sequence[Recording]) -> Future[CellOutcome]:
        """Start a job. The future fails only if its worker was lost."""
        return self._threads.submit(self._run, job, recordings)

    def _run(self, job: CellJob, recordings: Sequence[Recording]) -> CellOutcome:
        worker = self._idle.pop()
        try:
            return worker.call(execute, job, *recordings)
        finally:
            self._idle.append(worker)

    def check(self) -> str:
        """Called while waiting. Says what holds the work up, and raises if it cannot go on."""
        return ""

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._threads.shutdown()


class DaskWorkers:
    """The same on the cluster whose scheduler is at ``address``, such as ``tcp://10.0.0.5:8786``.

    Its workers need neurojam, but none of the client's files.
    """

    capacity = 512  # a backlog, from which an adaptive cluster sees how far to grow

    def __init__(self, address: str, *, network: bool) -> None:
        with needs_extra("cluster", option("scheduler")):
            from distributed import Client
            from distributed.comm import get_address_host
        try:
            if not network:
                check_reach(option("scheduler"), get_address_host(address), allowed=False)
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except InputError:
            raise
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address} ({error}). Start one with "
                f"`dask scheduler`, or leave {option('scheduler')} out to run on this machine."
            ) from error
        self._address = address
        self._executor = self._client.get_executor(pure=False)
        self._held: dict[str, Any] = {}

    def submit(self, job: CellJob, recordings: Sequence[Recording]) -> Future[CellOutcome]:
        if self._client.status != "running":
            raise self._lost()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # Each recording is sent once, as a task: scattered data would be lost with its worker.
            for digest, recording in zip(job.digests, recordings, strict=True):
                if digest not in self._held:
                    key = f"recording-{uuid.uuid4().hex}"
                    self._held[digest] = self._client.submit(lambda same: same, recording, key=key)
            return self._executor.submit(execute, job, *(self._held[d] for d in job.digests))

    def check(self) -> str:
        with suppress(OSError):
            if self._client.status == "running":
                return "" if self._client.nthreads() else "waiting for the cluster's workers"
        raise self._lost()

    def _lost(self) -> InputError:
        return InputError(
            f"The connection to the Dask scheduler at {self._address} was lost. Finished cells "
            "are kept: run the same command again to go on."
        )

    def close(self) -> None:
        self._client.close()
