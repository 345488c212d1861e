"""Accuracy, intervals and the test against chance, for labels of any comparable type."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Labels = Sequence[str] | Sequence[int] | NDArray[np.generic]

CHANCE_LEVEL = 0.05  # a decoder is above chance when its p-value is at most this
_Z_95 = 1.959963984540054
_N_PERMUTATIONS = 9999


def balanced_accuracy(labels: Labels, decisions: Labels) -> float:
    """BCA: the mean of the accuracies on each class that occurs in ``labels``."""
    truth = np.asarray(labels)
    right = truth == np.asarray(decisions)
    return float(np.mean([right[truth == name].mean() for name in np.unique(truth)]))


def chance_p_value(labels: Labels, decisions: Labels) -> float:
    """How often shuffling the decisions among the trials gives a BCA at least as high."""
    truth, decided = np.asarray(labels), np.asarray(decisions)
    classes, sizes = np.unique(truth, return_counts=True)
    # A shuffle deals the decisions out to the classes, so only their counts need drawing.
    counts = np.array([np.sum(decided == name) for name in classes])
    left = np.tile(np.append(counts, len(truth) - counts.sum()), (_N_PERMUTATIONS, 1))
    rng = np.random.default_rng(0)
    shuffled = np.zeros(_N_PERMUTATIONS)
    for row, size in enumerate(sizes):
        to_deal = np.full(_N_PERMUTATIONS, size)
        for column in range(left.shape[1]):
            dealt = rng.hypergeometric(left[:, column], left[:, column + 1 :].sum(1), to_deal)
            left[:, column] -= dealt
            to_deal -= dealt
            if column == row:
                shuffled += dealt / size / len(classes)
    as_high = np.sum(shuffled >= balanced_accuracy(truth, decided) - 1e-12)
    return float((1 + as_high) / (1 + _N_PERMUTATIONS))


def wilson_interval(share: float, n_trials: float) -> tuple[float, float]:
    """The 95% Wilson score interval of a share measured on independent trials."""
    weight = _Z_95**2 / n_trials
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, min(centre - half, share)), min(1.0, max(centre + half, share))
