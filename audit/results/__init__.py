"""From the cells' outputs to measures with intervals, gates and a verdict."""

from ...core.measures import Estimate
from .gather import Results, gather
from .rows import Baseline, Row

__all__ = ["Baseline", "Estimate", "Results", "Row", "gather"]
