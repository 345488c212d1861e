"""The statistics of paired differences, one for each subject."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...core.measures import Estimate

ALPHA = 0.05
_DECIMALS = 9  # so that differences that are equal but for rounding tie


def signed_rank_p_value(differences: ArrayLike) -> float:
    """Wilcoxon's two-sided test, exact for any number. Zeros are dropped, and ties share a rank.

    With ties, which accuracies on few trials always have, ``scipy.stats.wilcoxon`` is exact only up
    to 13 pairs, and takes a second for those. So the sums of all sign patterns are counted here.
    """
    from scipy.stats import rankdata

    values = np.round(np.asarray(differences, float), _DECIMALS)
    values = values[values != 0]
    ranks = np.rint(2 * rankdata(abs(values))).astype(int)  # doubled, so that shared ones are whole
    chances = np.ones(1)  # of each sum of the positive ranks
    for rank in ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    smaller = min(ranks[values > 0].sum(), ranks[values < 0].sum())
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def mean_difference(differences: ArrayLike) -> Estimate:
    """With Student's 95% interval. It takes at least two."""
    from scipy.stats import sem, t

    values = np.asarray(differences, float)
    mean, margin = float(values.mean()), float(t.isf(ALPHA / 2, len(values) - 1) * sem(values))
    return Estimate(mean, mean - margin, mean + margin)


def cohens_dz(differences: ArrayLike) -> Estimate | None:
    """The mean in standard deviations of the differences, or None if they are all the same.

    The 95% interval inverts the noncentral t distribution (Steiger and Fouladi 1997).
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr
    from scipy.stats import chi

    values = np.round(np.asarray(differences, float), _DECIMALS)
    if not np.ptp(values):
        return None
    size, root = float(values.mean() / values.std(ddof=1)), math.sqrt(len(values))
    # t = (z + noncentrality) / scale. Averaging over the scale holds for any t, where nct.cdf
    # gives NaN far in its tails.
    scales = chi.ppf((np.arange(4000) + 0.5) / 4000, len(values) - 1) / math.sqrt(len(values) - 1)
    reach = 10 * (1 + abs(size))

    def bound(tail: float) -> float:
        return brentq(lambda d: ndtr(root * (size * scales - d)).mean() - tail, -reach, reach)

    return Estimate(size, bound(1 - ALPHA / 2), bound(ALPHA / 2))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) adjusted p-values. They bound the chance of any false finding."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)].tolist()


def subjects_needed(n_tests: int) -> int:
    """The fewest with which one of so many tests can be significant, if all of them agree.

    Of n subjects the least p-value is 2 / 2^n, and Holm multiplies the least by ``n_tests``.
    """
    return math.ceil(math.log2(2 * n_tests / ALPHA))
