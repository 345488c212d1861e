"""The budget of adversarial training: a given one, or the largest that a stated cost allows.

There is no early stopping, since the clean loss is lowest long before a network is robust.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from ...core import Progress, in_parts
from ...core.measures import balanced_accuracy
from ...core.progress import part
from ..classifier import Classifier
from ..models.base import Fitted, Mask, Training
from ..models.network import Network
from .adversarial import BATCH_SIZE, Hardening

_STEPS, _MAX_STEPS = 750, 7500
_PASSES = 18  # over the windows, if they take more steps
_CLEAN_SHARE = 0.4  # of the steps, at the start, so that the attack wears down a good decoder
_BUDGETS = (0.03, 0.06, 0.1, 0.14, 0.2, 0.28, 0.4)  # xi, in the order in which they are climbed
_BUDGET_SHARE = 0.12  # of the steps, for each of those
_HOPELESS = 0.05  # over the stated cost; a smaller miss may be chance, so the climb goes on


class _Tried(NamedTuple):
    xi: float
    steps: int  # of the final network, at this budget
    cost: float  # in balanced accuracy
    folds: list[Classifier]


def _usual_steps(training: Training) -> int:
    n_windows = len(training.trials.windows_of(training.final))
    return max(_STEPS, _PASSES * n_windows // BATCH_SIZE)


def fit_at(model: type[Network], training: Training, xi: float) -> Fitted:
    """Clean steps, then the rest at one budget."""
    n_steps = min(_usual_steps(training), training.max_steps or _MAX_STEPS)

    def fit(fitted: Mask, progress: Progress) -> Classifier:
        hardening = Hardening(model, training, fitted)
        steps = math.ceil(n_steps * hardening.share)
        n_clean = int(_CLEAN_SHARE * steps)
        hardening.phase(n_clean, 0, part(progress, 0, _CLEAN_SHARE))
        hardening.phase(steps - n_clean, xi, part(progress, _CLEAN_SHARE, 1))
        return hardening.classifier()

    return training.cross_validate(fit, n_steps)


def fit_within(model: type[Network], training: Training, max_cost: float) -> Fitted:
    """The folds' networks climb through the budgets, and the final one as far as they could.

    The cost is the loss against the better of two networks that met no attack: the one that plain
    training gives, and this one after its clean steps.
    """
    shares = np.cumsum([_CLEAN_SHARE, *[_BUDGET_SHARE] * len(_BUDGETS)])
    total = min(_usual_steps(training) * shares[-1], training.max_steps or _MAX_STEPS)
    n_clean, *steps = np.diff(
        (round(total) * (shares / shares[-1])).astype(int), prepend=0
    ).tolist()
    ladder = [(xi, n_steps) for xi, n_steps in zip(_BUDGETS, steps, strict=True) if n_steps]

    plain = training.stop_folds(model, part(training.progress, 0, 0.2))
    best = _accuracy(training, [fit.classifier() for fit in plain.fits])
    del plain
    runs = [Hardening(model, training, fitted) for fitted, _ in training.splits]

    def advance(n_steps: int, xi: float, progress: Progress) -> list[Classifier]:
        for run, report in in_parts(progress, runs):
            run.phase(math.ceil(n_steps * run.share), xi, report)
        return [run.classifier() for run in runs]

    best = max(best, _accuracy(training, advance(n_clean, 0, part(training.progress, 0.2, 0.3))))
    tried: list[_Tried] = []
    for (xi, n_steps), progress in in_parts(part(training.progress, 0.3, 0.75), ladder):
        folds = advance(n_steps, xi, progress)
        tried.append(_Tried(xi, n_steps, best - _accuracy(training, folds), folds))
        if tried[-1].cost > max_cost + _HOPELESS:
            break
    allowed = [each for each in tried if each.cost <= max_cost]
    chosen = allowed[-1] if allowed else min(tried, key=lambda each: each.cost)
    training.origin["hardening"] = {
        "xi": chosen.xi,
        "cost": max(chosen.cost, 0.0),
        "max_cost": max_cost,
        "tried": [{"xi": each.xi, "cost": each.cost} for each in tried],
    }

    phases = [(0.0, n_clean), *((each.xi, each.steps) for each in tried if each.xi <= chosen.xi)]
    validation = training.validate(chosen.folds, sum(n_steps for _, n_steps in phases))
    if not training.final.all():
        return chosen.folds[0], validation
    final = Hardening(model, training, training.final)
    for (xi, n_steps), progress in in_parts(part(training.progress, 0.75, 1), phases):
        final.phase(n_steps, xi, progress)
    return final.classifier(), validation


def _accuracy(training: Training, folds: Sequence[Classifier]) -> float:
    """Balanced, on every window of the held-out trials. One window each would be too coarse."""
    trials, labels, decided = training.trials, [], []
    for classifier, (_, held_out) in zip(folds, training.splits, strict=True):
        index = trials.windows_of(held_out)
        logits = classifier(torch.from_numpy(trials.windows[index]).to(training.device))
        labels.append(trials.window_labels[index])
        decided.append(logits.argmax(1).numpy(force=True))
    return balanced_accuracy(np.concatenate(labels), np.concatenate(decided))
