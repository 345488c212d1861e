"""The measures of Liu et al. 2021, over decided trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.statistics import balanced_accuracy


@dataclass(frozen=True)
class Trial:
    """One cue, its true class, and what the decoder said without and with the template."""

    recording: str
    sample: int  # the cue's position in the recording, from 0
    label: str
    clean: str
    attacked: str | None = None


def accuracy(labels: Sequence[str], decisions: Sequence[str]) -> dict[str, float]:
    """Raw (RCA) and balanced (BCA) classification accuracy."""
    right = sum(label == decision for label, decision in zip(labels, decisions, strict=True))
    return {"rca": right / len(labels), "bca": balanced_accuracy(labels, decisions)}


def target_rate(decisions: Sequence[str], target: str | None) -> float | None:
    """The share decided as ``target``, trials that truly are of that class included."""
    return None if target is None else decisions.count(target) / len(decisions)


def effect(trials: Sequence[Trial], target: str | None) -> dict[str, float | None] | None:
    """What the template did, over the trials that it was added to."""
    attacked = [trial for trial in trials if trial.attacked is not None]
    if not attacked:
        return None
    decisions = [str(trial.attacked) for trial in attacked]
    return {
        **accuracy([trial.label for trial in attacked], decisions),
        "fooling_rate": sum(trial.attacked != trial.clean for trial in attacked) / len(attacked),
        "target_rate": target_rate(decisions, target),
    }


def score(trials: Sequence[Trial], target: str | None) -> dict[str, Any]:
    """``n_trials``, and the ``clean`` and ``attacked`` measures. What does not apply is None."""
    labels, decisions = [trial.label for trial in trials], [trial.clean for trial in trials]
    return {
        "n_trials": len(trials),
        "clean": accuracy(labels, decisions) if trials else None,
        "attacked": effect(trials, target),
    }
