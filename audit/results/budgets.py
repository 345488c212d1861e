"""The smallest budget that reaches a given rate."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...core.measures import Estimate
from ..study import Budget
from .rows import Row


@dataclass(frozen=True, eq=False)
class SmallestBudget:
    """Among the budgets tried, with nothing interpolated. None: not reached by the largest."""

    largest: Row  # the row of the largest budget
    reached: Row | None  # the first whose success rate is at least the given one
    earliest: Row | None  # the first whose interval reaches it
    certain: Row | None  # the first whose whole interval does
    noise: Row | None  # the first at which noise reaches it


def reach(row: Row, *, noise: bool = False) -> Estimate:
    """The success that a smallest budget is sought for. With no target it is the accuracy lost.

    A template that leaves a decoder guessing changes only about half of its decisions.
    """
    if row.condition.target is None:
        return row.accuracy_lost(row.noise if noise else row.attacked)
    return row.noise_success if noise else row.success


def budget_curves(rows: Iterable[Row]) -> list[list[Row]]:
    """Rows that differ in nothing but their budget, in rising order of it."""
    curves = defaultdict(list)
    for row in rows:
        curves[
            replace(row.condition, budget=Budget(0, row.condition.budget.in_uv)), row.subject
        ].append(row)
    return [sorted(curve, key=lambda row: row.condition.budget) for curve in curves.values()]


def smallest_budgets(rows: Iterable[Row], rate: float) -> list[SmallestBudget]:
    rate -= 1e-9  # a mean of 0.8 may be stored as 0.7999...
    return [
        SmallestBudget(
            largest=curve[-1],
            reached=next((row for row in curve if reach(row).value >= rate), None),
            earliest=next((row for row in curve if reach(row).high >= rate), None),
            certain=next((row for row in curve if reach(row).low >= rate), None),
            noise=next((row for row in curve if reach(row, noise=True).value >= rate), None),
        )
        for curve in budget_curves(rows)
    ]
