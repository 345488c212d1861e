"""The budget of adversarial training: a given one, or the largest that a stated cost allows.

There is no early stopping, since the clean loss is lowest long before a network is robust.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core import Progress, in_parts
from ...core.measures import balanced_accuracy
from ...core.progress import part
from ..classifier import Classifier
from ..models.base import Fitted, Training
from ..models.network import Network
from .adversarial import Hardening, phase_steps

_MAX_STEPS = 7500
_BUDGETS = (0.03, 0.06, 0.1, 0.14, 0.2, 0.28, 0.4)  # xi, in the order in which they are climbed
_BUDGET_PHASES = 0.28  # at each of those
_AFTER_THE_CLIMB = 1.25  # phases on all trials
_IN_A_FOLD, _AFTER_THE_FOLDS = 0.75, 2  # phases at a given budget
_HOPELESS = 0.05  # over the stated cost; a smaller miss may be chance, so the climb goes on


class _Tried(NamedTuple):
    xi: float
    steps: int  # so far
    cost: float  # in balanced accuracy
    folds: list[Classifier]


def _steps(training: Training, phases: Sequence[float]) -> list[int]:
    """The steps of parts that each last so many phases, shortened to the most that a fit takes."""
    ends = np.cumsum(phases)
    total = min(round(phase_steps(training) * ends[-1]), training.max_steps or _MAX_STEPS)
    return np.diff((total * (ends / ends[-1])).astype(int), prepend=0).tolist()


def _finish(
    model: type[Network],
    training: Training,
    fold: Classifier,
    xi: float,
    phases: float,
    progress: Progress,
) -> Classifier:
    """A fold's network goes on under the attack, with all the trials that it may learn from."""
    assert fold.network is not None
    final = Hardening(model, training, training.final)
    final.network.load_state_dict(fold.network.state_dict())
    (n_steps,) = _steps(training, [phases])
    final.phase(n_steps, xi, progress)
    return final.classifier()


def fit_at(model: type[Network], training: Training, xi: float) -> Fitted:
    """A clean phase, so that the attack wears down a good decoder, then the rest at this budget."""
    # With validation recordings there is no last fit, since they score the decoder itself.
    is_last = not training.final.all()
    n_clean, n_attacked = _steps(training, [1, _IN_A_FOLD + (_AFTER_THE_FOLDS if is_last else 0)])
    folds, share = [], 1.0 if is_last else 0.7
    for (fitted, _), progress in in_parts(part(training.progress, 0, share), training.splits):
        hardening = Hardening(model, training, fitted)
        hardening.phase(n_clean, 0, part(progress, 0, 0.3))
        hardening.phase(n_attacked, xi, part(progress, 0.3, 1))
        folds.append(hardening.classifier())
    validation = training.validate(folds, n_clean + n_attacked)
    if is_last:
        return folds[0], validation
    progress = part(training.progress, share, 1)
    return _finish(model, training, folds[-1], xi, _AFTER_THE_FOLDS, progress), validation


def fit_within(model: type[Network], training: Training, max_cost: float) -> Fitted:
    """The folds' networks climb through the budgets, and one goes on at the chosen budget.

    The cost is the loss against the better of two networks that met no attack: the one that plain
    training gives, and this one after its clean steps.
    """
    n_clean, *steps = _steps(training, [1, *[_BUDGET_PHASES] * len(_BUDGETS)])
    ladder = [(xi, n_steps) for xi, n_steps in zip(_BUDGETS, steps, strict=True) if n_steps]

    plain = training.stop_folds(model, part(training.progress, 0, 0.2))
    best = _accuracy(training, [fit.classifier() for fit in plain.fits])
    del plain
    runs = [Hardening(model, training, fitted) for fitted, _ in training.splits]

    def advance(n_steps: int, xi: float, progress: Progress) -> list[Classifier]:
        for run, report in in_parts(progress, runs):
            run.phase(n_steps, xi, report)
        return [run.classifier() for run in runs]

    best = max(best, _accuracy(training, advance(n_clean, 0, part(training.progress, 0.2, 0.3))))
    tried: list[_Tried] = []
    for (xi, n_steps), progress in in_parts(part(training.progress, 0.3, 0.85), ladder):
        folds = advance(n_steps, xi, progress)
        so_far = n_steps + (tried[-1].steps if tried else n_clean)
        tried.append(_Tried(xi, so_far, best - _accuracy(training, folds), folds))
        if tried[-1].cost > max_cost + _HOPELESS:
            break
    allowed = [each for each in tried if each.cost <= max_cost]
    chosen = allowed[-1] if allowed else min(tried, key=lambda each: each.cost)
    progress = part(training.progress, 0.85, 1)
    final = _finish(model, training, chosen.folds[-1], chosen.xi, _AFTER_THE_CLIMB, progress)
    if not training.final.all():  # Validation recordings can tell what that last phase cost.
        cost = best - _accuracy(training, [final])
        if cost <= max(max_cost, chosen.cost):
            chosen = chosen._replace(cost=cost, folds=[final])
        (final,) = chosen.folds
    training.origin["hardening"] = {
        "xi": chosen.xi,
        "cost": max(chosen.cost, 0.0),
        "max_cost": max_cost,
        "tried": [{"xi": each.xi, "cost": each.cost} for each in tried],
    }
    return final, training.validate(chosen.folds, chosen.steps)


def _accuracy(training: Training, folds: Sequence[Classifier]) -> float:
    """Balanced, on every window of the held-out trials. One window each would be too coarse."""
    trials, labels, decided = training.trials, [], []
    for classifier, (_, held_out) in zip(folds, training.splits, strict=True):
        index = trials.windows_of(held_out)
        labels.append(trials.window_labels[index])
        decided.append(training.logits_of(classifier, index).argmax(1))
    return balanced_accuracy(np.concatenate(labels), np.concatenate(decided))
