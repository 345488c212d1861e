"""Trying crafted templates, and noise like them, on the test trials."""

from dataclasses import dataclass, replace

import numpy as np

from ...core import Inject, Template
from ...jammer import noise_like, on_stream
from ..study import Stretch
from .base import Cell, Context, Output
from .craft import Craft, load_template
from .decisions import Decisions, HeldOut
from .victim import Victim


@dataclass(frozen=True, eq=False)
class Score(Cell):
    """Gives ``attacked`` and ``noise`` choices (n_victims, n_goals, n_placements, n_trials),
    and ``spr_db`` (n_victims, n_goals), which is NaN where nothing was added."""

    craft: Craft
    victims: tuple[Victim, ...]
    added_to: Inject
    placements: int

    @property
    def needs(self) -> tuple[Cell, ...]:
        return self.craft, *self.victims

    @property
    def data(self) -> tuple[tuple[Stretch, ...], ...]:
        return (self.craft.source.split.test,)

    @property
    def settings(self) -> tuple[object, ...]:
        return self.added_to, self.placements, self.craft.source.seed

    @property
    def task(self) -> str:
        victims = ", ".join(victim.decoder.name for victim in self.victims)
        protocol = self.craft.source.split.protocol
        return f"score {self.craft.attack}, added to the {self.added_to} of {victims} ({protocol})"

    @property
    def place(self) -> str:
        return self.craft.place

    def run(self, context: Context) -> Output:
        crafted, *trained = context.inputs
        pairs = zip(self.victims, trained, strict=True)
        victims = [victim.load(output, context.device) for victim, output in pairs]
        held_out = HeldOut(victims, context.read(self.data[0]), self.craft.source.classes)

        def decide(template: Template, *, spr: bool = False) -> list[Decisions]:
            if template.inject != self.added_to:
                template = on_stream(template, victims[0].spec)
            placed = (replace(template, seed=k) for k in range(self.placements))
            return [held_out.decide(each, spr=spr) for each in placed]

        templates = [load_template(crafted, goal) for goal in range(len(self.craft.goals))]
        attacked = [decide(template, spr=True) for template in templates]
        # Noise has no aim, so the templates of one budget share it.
        by_budget = {template.xi: template for template in templates}
        seed = self.craft.source.seed
        noise = {xi: decide(noise_like(template, seed)) for xi, template in by_budget.items()}
        ratios = np.array([[each.spr_db for each in goal] for goal in attacked], float)
        return Output(
            {
                "attacked": _choices(attacked),
                "noise": _choices([noise[template.xi] for template in templates]),
                "spr_db": ratios.mean(1).T,
            }
        )


def _choices(goals: list[list[Decisions]]) -> np.ndarray:
    return np.array([[each.choices for each in goal] for goal in goals]).transpose(2, 0, 1, 3)
