"""FGSM or PGD on each test trial."""

from dataclasses import dataclass, replace

import numpy as np

from ...jammer import Goal, noise_like
from ...jammer.crafting import blank_template
from ..study import Stretch
from .base import Cell, Context, Output
from .decisions import HeldOut
from .substitute import Substitute
from .victim import Victim


@dataclass(frozen=True, eq=False)
class PerTrial(Cell):
    """Gives what ``Score`` does, for one victim and one placement."""

    victim: Victim
    method: str
    goals: tuple[Goal, ...]
    substitute: Substitute | None = None  # gives the gradient, if the victim has none

    @property
    def needs(self) -> tuple[Cell, ...]:
        return (self.victim, self.substitute) if self.substitute else (self.victim,)

    @property
    def data(self) -> tuple[tuple[Stretch, ...], ...]:
        return (self.victim.split.test,)

    @property
    def settings(self) -> tuple[object, ...]:
        return self.method, self.goals, self.victim.seed

    @property
    def task(self) -> str:
        return f"run {self.method} on {self.victim.decoder.name} ({self.victim.split.protocol})"

    @property
    def place(self) -> str:
        return self.victim.place

    def run(self, context: Context) -> Output:
        from ..per_trial import evaluate_per_trial

        decoder = guide = self.victim.load(context.inputs[0], context.device)
        if self.substitute:
            count = max(self.substitute.counts)
            guide = self.substitute.load(context.inputs[1], count, context.device)
        test, seed = context.read(self.data[0]), self.victim.seed
        held_out = HeldOut([decoder], test, self.victim.classes)
        blank = blank_template(decoder.spec, "locked", "epoch")
        attacked, noise, ratios = [], [], []
        for goal in self.goals:
            result = evaluate_per_trial(
                decoder,
                test,
                method=self.method,
                xi=goal.xi,
                target=goal.target,
                guide=guide,
                seed=seed,
            )
            attacked.append([self.victim.classes.index(t.attacked) for t in result.trials])
            noise.append(held_out.decide(noise_like(replace(blank, xi=goal.xi), seed)).choices[0])
            ratios.append(result.spr_db)
        return Output(
            {
                "attacked": np.array(attacked, np.uint8)[None, :, None],
                "noise": np.array(noise)[None, :, None],
                "spr_db": np.array([ratios], float),
            }
        )
