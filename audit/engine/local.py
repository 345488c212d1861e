"""Running a few cells in this very process, for a caller that picks them as it goes."""

from collections.abc import Iterable, Mapping

from ...core import Progress, Recording, in_parts
from ..cells import Cell, Context, Memo, after_needs
from .runner import StudyRun
from .store import MemoryStore
from .workers import one_thread


class LocalRun:
    """It starts no process and writes no file, and a cell's error is raised.

    Args:
        recordings: By their digests.
        device: `cpu`, `cuda` or `cuda:N`.
    """

    def __init__(self, recordings: Mapping[str, Recording], device: str) -> None:
        self.run = StudyRun(MemoryStore())
        self._recordings, self._device, self._memo = recordings, device, Memo()

    def finish(self, cells: Iterable[Cell], progress: Progress) -> None:
        """Run these cells and what they need, but for those that are finished."""
        run = self.run
        missing = [cell for cell in dict.fromkeys(after_needs(cells)) if cell not in run.keys]
        for cell, report in in_parts(progress, missing):
            report(0, "")
            inputs = list(map(run.output, cell.needs))
            with one_thread():
                context = Context(inputs, self._recordings, self._device, self._memo, report)
                content = cell.run(context).to_bytes()
            run.keys[cell] = str(len(run.keys))
            run.store.put(run.keys[cell], content)
