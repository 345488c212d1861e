"""From the cells' outputs to measures with intervals, gates and a verdict."""

from .gather import Results, gather
from .intervals import Estimate
from .rows import Baseline, Row

__all__ = ["Baseline", "Estimate", "Results", "Row", "gather"]
