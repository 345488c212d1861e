"""The units of a study's work, one kind a file, and the plan that lists them.

Torch is imported only when a cell runs, so that a Dask scheduler can handle cells without it.
"""

from .base import Cell, Context, Output
from .measurements import Condition, Measurement
from .plan import Plan, make_plan

__all__ = ["Cell", "Condition", "Context", "Measurement", "Output", "Plan", "make_plan"]
