"""Taking cells through the store and the workers, in the order of their needs."""

import heapq
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from statistics import fmean

from ...core import InputError, Recording, option
from ...core.storage import file_hash
from ..cells import Cell, Output
from .store import CellStore, MemoryStore, cell_key
from .workers import CellJob, CellOutcome, DaskWorkers, LocalWorkers

ATTEMPTS = 3  # for a cell whose worker is lost
_TICK_SECONDS = 2.0
_MOST_UNKNOWN = 0.25  # the share of cells to come that may be of a kind not yet timed


@dataclass(frozen=True)
class RunStatus:
    done: int
    total: int
    seconds_left: float | None  # None until enough cells have been timed
    note: str


@dataclass(frozen=True)
class Failure:
    cell: str
    error: str
    trace: str  # empty unless the error is a fault of ours


@dataclass(eq=False)
class StudyRun:
    """What became of a study's cells. Outputs stay in the store until they are asked for."""

    store: CellStore | MemoryStore
    keys: dict[Cell, str] = field(default_factory=dict)  # of the finished cells
    failures: list[Failure] = field(default_factory=list)
    n_computed: int = 0
    n_reused: int = 0
    n_skipped: int = 0  # for want of a failed cell's output
    cpu_seconds: float = 0.0  # of the computed cells

    def content(self, cell: Cell) -> bytes:
        if (content := self.store.get(self.keys[cell])) is None:
            raise InputError("A stored cell vanished during the run. Run the same command again.")
        return content

    def output(self, cell: Cell) -> Output:
        return Output.from_bytes(self.content(cell))


class TimeEstimate:
    """Expects a cell to take as long as those with its task did, or else those of its kind."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._left = Counter((type(cell), cell.task) for cell in cells)
        self._seconds: dict[type | str, list[float]] = defaultdict(list)
        self._spent = 0.0
        self._start = time.monotonic()

    def time(self, cell: Cell, cpu_seconds: float) -> None:
        self._seconds[type(cell)].append(cpu_seconds)
        self._seconds[cell.task].append(cpu_seconds)
        self._spent += cpu_seconds

    def settle(self, cell: Cell) -> None:
        self._left[type(cell), cell.task] -= 1

    def seconds_left(self) -> float | None:
        means = {name: fmean(taken) for name, taken in self._seconds.items()}
        unknown = sum(count for (kind, _), count in self._left.items() if kind not in means)
        if not self._spent or unknown > max(1, _MOST_UNKNOWN * self._left.total()):
            return None
        to_come = sum(
            count * means.get(task, means.get(kind, 0.0))
            for (kind, task), count in self._left.items()
        )
        # The pace so far stands for the number of workers and their share of the machine.
        return (time.monotonic() - self._start) * to_come / self._spent


class _Runner:
    def __init__(self, cells: Sequence[Cell], store: CellStore, device: str) -> None:
        self.run = StudyRun(store)
        self.clock = TimeEstimate(cells)
        self._device = device
        self._rank = {cell: rank for rank, cell in enumerate(cells)}
        self._digests: dict[Cell, str] = {}
        self.n_settled = 0
        self._order = TopologicalSorter({cell: cell.needs for cell in cells})
        self._order.prepare()
        self.queue: list[tuple[int, str]] = []  # a heap, so that one split finishes before the next
        self.wanted: dict[str, list[Cell]] = {}  # cells that are the same work share a key
        self._losses: Counter[str] = Counter()  # of the workers that had each key
        self._advance()

    def lose(self, key: str) -> None:
        self._losses[key] += 1
        if self._losses[key] < ATTEMPTS:
            heapq.heappush(self.queue, (self._rank[self.wanted[key][0]], key))
        else:
            cause = f"Its worker died {ATTEMPTS} times, perhaps for want of memory."
            self.finish(key, CellOutcome(None, error=f"{cause} Lower {option('jobs')}."))

    def finish(self, key: str, outcome: CellOutcome) -> None:
        run = self.run
        cells = self.wanted.pop(key)
        if outcome.content is None:
            for name in dict.fromkeys(f"{cell.task}: {cell.place}" for cell in cells):
                run.failures.append(Failure(name, outcome.error, outcome.trace))
            for cell in cells:
                self._settle(cell)
        else:
            run.store.put(key, outcome.content)
            run.n_computed += 1
            run.n_reused += len(cells) - 1
            run.cpu_seconds += outcome.seconds
            self.clock.time(cells[0], outcome.seconds)
            for cell in cells:
                self._accept(cell, key, outcome.content)
        self._advance()

    def _advance(self) -> None:
        """Go on with each cell whose needs are settled. It is skipped if one of them has failed."""
        while ready := self._order.get_ready():
            for cell in ready:
                if all(need in self._digests for need in cell.needs):
                    self._offer(cell)
                else:
                    self.run.n_skipped += 1
                    self._settle(cell)

    def _offer(self, cell: Cell) -> None:
        """Take a cell whose needs are met from the store, or else queue it."""
        key = cell_key(cell, [self._digests[need] for need in cell.needs], self._device)
        if key in self.wanted:
            self.wanted[key].append(cell)
        elif (content := self.run.store.get(key)) is not None:
            self.run.n_reused += 1
            self._accept(cell, key, content)
        else:
            self.wanted[key] = [cell]
            heapq.heappush(self.queue, (self._rank[cell], key))

    def _accept(self, cell: Cell, key: str, content: bytes) -> None:
        self.run.keys[cell] = key
        self._digests[cell] = file_hash(content)
        self._settle(cell)

    def _settle(self, cell: Cell) -> None:
        self.n_settled += 1
        self._order.done(cell)
        self.clock.settle(cell)


def run_cells(
    cells: Sequence[Cell],
    recordings: Mapping[str, Recording],
    store: CellStore,
    workers: LocalWorkers | DaskWorkers,
    device: str,
    on_status: Callable[[RunStatus], None],
) -> StudyRun:
    """Finish every cell that can be finished. ``recordings`` are keyed by their digests."""
    runner = _Runner(cells, store, device)
    running: dict[Future[CellOutcome], str] = {}
    note = ""
    while runner.wanted:
        while runner.queue and len(running) < workers.capacity:
            _, key = heapq.heappop(runner.queue)
            cell = runner.wanted[key][0]
            job = CellJob(cell, tuple(map(runner.run.content, cell.needs)), device)
            running[workers.submit(job, [recordings[digest] for digest in job.digests])] = key
        oldest = next(iter(running.values()))
        note = note or runner.wanted[oldest][0].task
        on_status(RunStatus(runner.n_settled, len(cells), runner.clock.seconds_left(), note))
        done, _ = wait(running, _TICK_SECONDS, FIRST_COMPLETED)
        note = "" if done else workers.check()
        for future in done:
            key = running.pop(future)
            if future.cancelled() or future.exception():
                runner.lose(key)
            else:
                runner.finish(key, future.result())
    runner.run.failures.sort(key=lambda failure: failure.cell)
    return runner.run
