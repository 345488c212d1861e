"""Which electrodes an attack needs most."""

from dataclasses import replace

import numpy as np

from ..core import Template
from ..core.progress import silent
from .attacks import Aim, Search, Tlm
from .attacks.base import Pattern
from .blanks import on_electrodes
from .problem import Problem

_PLACES, _WINDOWS = 8, 8  # on which an electrode's harm is measured


def most_harmful(problem: Problem, aim: Aim, count: int) -> Template:
    """The problem's blank on ``count`` electrodes, by backward elimination.

    A template is crafted, the less harmful half of its electrodes is dropped, and so on. Crafting
    anew lets those that are left make up for the others.
    """
    problem = problem.tempered()
    attack = Tlm() if problem.examples.has_gradient else Search(rounds=16)
    while (n_left := len(problem.blank.ch_names)) > count:
        (found,) = attack.run(problem, [aim], silent)
        kept = ranked(problem, aim, found.pattern)[: max(count, n_left // 2)]
        problem = replace(problem, blank=on_electrodes(problem.blank, kept))
    return problem.blank


def ranked(problem: Problem, aim: Aim, pattern: Pattern) -> list[str]:
    """The pattern's electrodes, from the one without which it loses most to the one with least."""
    n_rows, rng = len(pattern), np.random.default_rng([problem.seed, 7])
    masks = np.vstack([np.zeros(n_rows), np.ones(n_rows), 1 - np.eye(n_rows)])
    patterns = (masks[..., None] * pattern / aim.xi).astype(np.float32)
    batches = rng.integers(len(problem.examples.trial), size=(_PLACES, _WINDOWS))
    odds = [problem.odds(patterns, aim.xi, batch, place) for place, batch in enumerate(batches)]
    clean, whole, *without = np.mean(odds, axis=(0, 2))  # each (n_classes,)
    target = int((whole - clean).argmax()) if aim.target is None else aim.target
    order = np.argsort([each[target] for each in without], kind="stable")
    return [problem.blank.ch_names[row] for row in order]
