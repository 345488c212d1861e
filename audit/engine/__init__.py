"""Running cells: in local processes or on a Dask cluster, each at most once."""

from .environment import environment
from .runner import Failure, Run, Status, run_cells
from .store import Store
from .workers import LocalWorkers, Workers

__all__ = [
    "Failure",
    "LocalWorkers",
    "Run",
    "Status",
    "Store",
    "Workers",
    "environment",
    "run_cells",
]
