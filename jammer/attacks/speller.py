"""A speller as an attack sees it: the attacker's flashes must outscore those that were meant.

A template at every flash moves all scores together, and so changes no selection. What counts is a
difference, so each example is a pair of flashes. One lights the attacker's key, and a copy starts
there. Its rival lit the person's key, and meets only the copies that start around it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from ...core import Template
from ...core.eeg.victim import target_class
from .problem import Aim, Problem, Score, Windows

if TYPE_CHECKING:
    from torch import Tensor

    from ..placement import ChosenCues


@dataclass(frozen=True, eq=False)
class SpellerProblem(Problem):
    """The log odds of the class `target` are by how much a window outscores its rival.

    Keys and rivals are drawn at random, so one pattern serves any text.
    """

    @cached_property
    def placement(self) -> "ChosenCues":
        from ..placement import ChosenCues

        return ChosenCues(self.template, self.spec, self.examples, self.recordings)

    @cached_property
    def _target(self) -> int:
        return target_class(self.spec)

    @cached_property
    def _rivals(self) -> Windows:
        meant = np.flatnonzero(self.examples.labels[self.examples.trial] == self._target)
        return meant if len(meant) else np.arange(self.n_windows)

    def logits(
        self, patterns: "Tensor", xi: "float | Tensor", windows: Windows, seed: Any
    ) -> "Tensor":
        rng = np.random.default_rng(seed)
        both = np.concatenate([windows, rng.choice(self._rivals, len(windows))])
        is_chosen = np.arange(len(both)) < len(windows)
        delta, which = self.placement.at(patterns, self.examples.trial[both], is_chosen, rng)
        logits = self.examples.logits(self.examples.tensor(both), delta * xi, which)
        chosen, rivals = logits.chunk(2, dim=1)
        return chosen - rivals

    @property
    def chance(self) -> float:
        assert self.spec.speller
        return 1 / len(self.spec.speller.keys)

    def aim_of(self, template: Template) -> Aim:
        return Aim(self._target, template.xi)

    def targeted(self, *aims: Aim) -> list[Aim]:
        return list(dict.fromkeys(Aim(self._target, xi) for _, xi in aims))

    @cached_property
    def clean_decisions(self) -> "Tensor":
        """With nothing added, the attacker's flash loses."""
        return self.examples.tensor(np.full(self.n_windows, 1 - self._target))

    def score_odds(self, scored_odds: np.ndarray, target: int | None) -> Score:
        """An estimate for whole characters, from the normal law of the pairs' sum.

        The attacker's key is selected if each of its groups beats the person's, such as its row
        and its column. With no target, any one will do.
        """
        speller = self.spec.speller
        assert speller
        margins = scored_odds[:, self._target].astype(float)
        z = margins.mean() / (margins.std() + 1e-12) * math.sqrt(speller.repetitions)
        n_contests = max(1, round(speller.n_groups * self.placement.share_lit))
        won = scipy.special.ndtr(z)
        rate = 1 - (1 - won) ** n_contests if target is None else won**n_contests
        return Score(float(scipy.special.expit(z / 2)), float(rate))
