"""95% intervals over independent trials or subjects.

Seeds and placements repeat the same trials. They are averaged within each trial first, and add
nothing to the count.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...core.statistics import wilson_interval


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def share(scores: NDArray[np.float64], overlap: int = 0) -> Estimate:
    """The mean of each trial's score from 0 to 1, in time order, with Wilson's interval.

    Each trial shares samples with the ``overlap`` that follow it. As far as their scores agree,
    they count as fewer trials (Kish's design effect, from the autocorrelation).
    """
    value, effect = float(scores.mean()), 1.0
    centred = scores - value
    if (variance := float(centred @ centred)) > 1e-12:
        lags = range(1, min(overlap + 1, len(scores)))
        shared = sum(float(centred[lag:] @ centred[:-lag]) for lag in lags)
        effect += max(0.0, 2 * shared / variance)
    return Estimate(value, *wilson_interval(value, len(scores) / effect))


def mean_over_trials(parts: Sequence[Estimate]) -> Estimate:
    """The mean of shares from separate trials, such as the classes' accuracies.

    The margins add in squares (MOVER; Zou and Donner 2008), which keeps Wilson's asymmetry.
    """
    value = sum(part.value for part in parts) / len(parts)
    below = math.hypot(*(part.value - part.low for part in parts)) / len(parts)
    above = math.hypot(*(part.high - part.value for part in parts)) / len(parts)
    return Estimate(value, max(0.0, value - below), min(1.0, value + above))


def mean_over_subjects(parts: Sequence[Estimate]) -> Estimate:
    """Student's interval over subjects, but never narrower than their trials allow."""
    from scipy.special import stdtrit

    mean, count = mean_over_trials(parts), len(parts)
    if count < 2:
        return mean
    deviation = np.std([part.value for part in parts], ddof=1)
    margin = float(stdtrit(count - 1, 0.975) * deviation / math.sqrt(count))
    low, high = min(mean.low, mean.value - margin), max(mean.high, mean.value + margin)
    return Estimate(mean.value, max(0.0, low), min(1.0, high))
