"""Running cells: in local processes or on a Dask cluster, each at most once."""

from .local import LocalRun
from .runner import RunStatus, StudyRun, run_cells
from .store import CellStore, environment
from .workers import DaskWorkers, LocalWorkers

__all__ = [
    "CellStore",
    "DaskWorkers",
    "LocalRun",
    "LocalWorkers",
    "RunStatus",
    "StudyRun",
    "environment",
    "run_cells",
]
