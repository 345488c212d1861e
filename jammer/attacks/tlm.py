"""TLM-UAP: total loss minimisation (Liu et al. 2021, arXiv 1912.01171).

Minimises the batch mean of ``loss(x + v) + alpha * penalty(v)`` over one ``v`` with ``|v| <= xi``.
The target loss is ``-log p_target``. The non-target loss is ``log p_y``, where ``y`` is the
decoder's own clean decision.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, field_validator

from ...core import InputError, Progress
from .base import Aim, Found, Pattern, TemplateAttack

if TYPE_CHECKING:
    from ..problem import Problem

PAPER_WEIGHTS = {"l1": 10.0, "l2": 100.0}  # the alpha of Liu et al.
_MOST = 10**7


class Tlm(TemplateAttack):
    """Projected Adam on the mean loss. Steps are optimiser steps."""

    name = "tlm"
    title = "Gradient descent (TLM-UAP)"
    summary = "TLM optimises one template on many trials at once."

    batch_size: int = Field(default=64, ge=1, le=_MOST, description="Windows in one step.")
    learning_rate: float = Field(default=0.3, gt=0, description="The first step, in units of xi.")
    decay_steps: float = Field(
        default=50.0, gt=0, description="The rate is divided by 1 + steps / decay_steps."
    )
    max_steps: int = Field(default=600, ge=1, le=_MOST, description="A cap on the steps.")
    check_every: int = Field(
        default=10, ge=1, le=_MOST, description="Steps between checks on the validation trials."
    )
    patience: int = Field(
        default=30, ge=0, le=_MOST, description="Steps without a gain before it stops."
    )
    min_gain: float = Field(
        default=0.01, description="What counts as a gain in the mean probability of success."
    )
    penalty: Literal["l1", "l2"] | None = Field(
        default=None, description="Makes the template sparse (l1) or small (l2)."
    )
    weight: float | None = Field(
        default=None, ge=0, le=1e9, description="The penalty's: by default 10 for l1, 100 for l2."
    )
    random_start: bool = Field(
        default=False, description="Start anywhere within the budget, and not at zero."
    )

    @field_validator("penalty", mode="before")
    @classmethod
    def _as_typed(cls, value: object) -> object:
        name = value.strip().casefold() if isinstance(value, str) else value
        return None if name == "none" else name

    def __init__(self, /, **settings: object) -> None:
        super().__init__(**settings)
        if self.weight and not self.penalty:
            raise InputError("A weight needs a penalty. Add the penalty l1 or l2.")

    @property
    def alpha(self) -> float:
        """The weight that the penalty gets."""
        if self.penalty is None:
            return 0.0
        return PAPER_WEIGHTS[self.penalty] if self.weight is None else self.weight

    def against_a_defence(self) -> Self:
        """A defence makes the gains slow, so it stops later."""
        later = {"check_every": 25, "patience": 100, "min_gain": 0.002}
        return type(self)(**later | self.model_dump(exclude_unset=True))

    def run(
        self,
        problem: "Problem",
        aims: Sequence[Aim],
        progress: Progress,
        starts: Sequence[Pattern] | None = None,
    ) -> list[Found]:
        """``starts`` holds a pattern for each aim, in spreads, from which the descent begins.

        From zero, the non-target loss follows whichever class is nearest and can end far from the
        strongest attack. So it is also led towards each class at first, and the best run is kept.
        """
        from ..descent import Run, minimise

        runs, owners = [], []
        for number, (target, xi) in enumerate(aims):
            for lead in [None, *range(problem.n_classes)] if target is None else [target]:
                runs.append(Run(xi, target, lead, starts[number] if starts else None))
                owners.append(number)
        results = minimise(runs, problem, self, progress)
        found = []
        for number in range(len(aims)):
            own = [result for result, owner in zip(results, owners, strict=True) if owner == number]
            best = max(own, key=lambda result: result.score)
            found.append(Found(best.pattern, {"steps": best.steps}))
        return found
