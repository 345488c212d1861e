"""Rates, their 95% intervals and the test against chance. Every interface reports through these.

The measures are those of Liu et al. 2021. Labels and decisions may be class names or numbers.
Seeds and placements repeat the same trials, so they are averaged within each trial first and add
nothing to the count.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Labels = Sequence[str] | Sequence[int] | NDArray[np.generic]

CHANCE_LEVEL = 0.05  # the largest p-value of a decoder that is above chance
_Z_95 = 1.959963984540054
_N_PERMUTATIONS = 9999


@dataclass(frozen=True)
class Estimate:
    """A share from 0 to 1, with its 95% interval."""

    value: float
    low: float
    high: float


Measures = Mapping[str, Estimate]


@dataclass(frozen=True)
class Trial:
    """One cue, its true class, and what the decoder said without and with the template."""

    recording: str
    sample: int  # the cue's position in the recording, from 0
    label: str
    clean: str
    attacked: str | None = None


def wilson_interval(share: float, n_trials: float) -> tuple[float, float]:
    """The 95% Wilson score interval of a share measured on independent trials."""
    weight = _Z_95**2 / n_trials
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, min(centre - half, share)), min(1.0, max(centre + half, share))


def count_overlap(recordings: ArrayLike, cues: ArrayLike, span: int) -> int:
    """How many of the following trials usually share samples with one: the median.

    ``recordings`` numbers each trial's recording, and ``cues`` is its position there. Both have
    shape (n_trials,). A trial is ``span`` samples long, at the rate of the cues.
    """
    places = np.sort(np.asarray(recordings, np.int64) * 2**40 + np.asarray(cues, np.int64))
    if not len(places):
        return 0
    following = np.searchsorted(places, places + span) - np.arange(len(places)) - 1
    return max(0, int(np.median(following)))


def share(scores: ArrayLike, overlap: int = 0) -> Estimate:
    """The mean of each trial's score from 0 to 1, in time order, with Wilson's interval.

    Each trial shares samples with the ``overlap`` that follow it. As far as their scores agree,
    they count as fewer trials (Kish's design effect, from the autocorrelation).
    """
    scores = np.asarray(scores, float)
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


def balanced_accuracy(labels: Labels, decisions: Labels) -> float:
    """BCA: the mean of the accuracies on each class that occurs in ``labels``."""
    return measure(labels, decisions)["bca"].value


def measure(
    labels: Labels,
    decisions: Labels,
    *,
    clean: Labels | None = None,
    target: str | int | None = None,
    overlap: int = 0,
) -> dict[str, Estimate]:
    """Every measure that applies to these trials, which are in time order.

    ``labels`` has shape (n_trials,) and ``decisions`` (..., n_trials), where the leading axes are
    repeats such as seeds. ``clean`` holds the decisions with nothing added, and broadcasts against
    ``decisions``. ``overlap`` comes from ``count_overlap``.

    - ``rca``: the share of trials that are decided rightly.
    - ``bca``: the mean of that share over the classes that occur.
    - ``fooling_rate``, given ``clean``: the share whose decision changed.
    - ``target_rate``, given a ``target``: the share of all trials that are decided as it.
    - ``target_rate_others``: the same over the trials of the other classes, if there are any.
    """
    truth, decided = np.asarray(labels), np.asarray(decisions)

    def per_trial(hits: NDArray[np.bool_]) -> NDArray[np.float64]:
        return hits.reshape(-1, len(truth)).mean(0)

    right = per_trial(decided == truth)
    recalls = [share(right[truth == name], overlap) for name in np.unique(truth)]
    found = {"rca": share(right, overlap), "bca": mean_over_trials(recalls)}
    if clean is not None:
        found["fooling_rate"] = share(per_trial(decided != np.asarray(clean)), overlap)
    if target is not None:
        hits, others = per_trial(decided == target), truth != target
        found["target_rate"] = share(hits, overlap)
        if others.any():
            found["target_rate_others"] = share(hits[others], overlap)
    return found


def measure_clean(
    trials: Sequence[Trial], target: str | None = None, overlap: int = 0
) -> dict[str, Estimate]:
    """``measure`` of the decisions with nothing added."""
    labels, clean = [trial.label for trial in trials], [trial.clean for trial in trials]
    return measure(labels, clean, target=target, overlap=overlap)


def measure_attacked(
    trials: Sequence[Trial], target: str | None = None, overlap: int = 0
) -> dict[str, Estimate]:
    """``measure`` of the decisions under the template."""
    labels, clean = [trial.label for trial in trials], [trial.clean for trial in trials]
    attacked = [str(trial.attacked) for trial in trials]
    return measure(labels, attacked, clean=clean, target=target, overlap=overlap)


def values_of(measures: Measures) -> dict[str, float]:
    return {name: each.value for name, each in measures.items()}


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


@dataclass(frozen=True)
class ChanceTest:
    """Whether a decoder does better than guessing. Only then can it be called robust."""

    bca: Estimate
    chance: float  # the BCA of guessing
    p_value: float  # of a BCA this high by chance

    @property
    def above_chance(self) -> bool:
        """The shuffles treat the trials as independent. The interval allows for their overlap."""
        return self.p_value <= CHANCE_LEVEL and self.bca.low > self.chance


def chance_level(labels: Labels) -> float:
    """The BCA of guessing among the classes that occur in ``labels``."""
    return 1 / len(np.unique(labels))


def compare_with_chance(labels: Labels, decisions: Labels, overlap: int = 0) -> ChanceTest:
    """Test the ``decisions`` on trials in time order. Both have shape (n_trials,)."""
    bca = measure(labels, decisions, overlap=overlap)["bca"]
    return ChanceTest(bca, chance_level(labels), chance_p_value(labels, decisions))
