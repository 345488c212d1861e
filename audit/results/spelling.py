"""What a speller writes over a study's folds, seeds and subjects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median_high

import numpy as np
from numpy.typing import NDArray

from ...core.eeg.spelling import Characters, Keys, flash_scores, measure_spelling, spelling_p_value
from ...core.measures import CHANCE_LEVEL, Estimate, Measures, measure
from ..spelling import Repetitions, SpellerResult

Scores = NDArray[np.float32]  # class probabilities, (n_seeds, n_placements, n_trials, n_classes)
Combine = Callable[[Sequence[Estimate]], Estimate]

ACCURACY = "character_accuracy"
_TARGET = 1  # among a speller's `Study.classes`
_MOST_BITS = 2**20  # a minute; far more than any speller's


@dataclass(frozen=True, eq=False)
class PooledCharacters:
    """The characters among one subject's test trials, as one decoder meets them."""

    found: Characters
    clean_scores: Scores
    most_repetitions: int | None  # after which it is judged

    @property
    def n_keys(self) -> int:
        return len(self.found.speller.keys)

    @property
    def repetitions(self) -> int:
        return min(self.most_repetitions or self.found.repetitions, self.found.repetitions)

    @cached_property
    def clean(self) -> Keys:
        return self.select(self.clean_scores)

    def select(self, scores: Scores) -> Keys:
        """The keys that are written, shape (n_seeds, n_placements, n_characters)."""
        return self.found.selections(flash_scores(scores, _TARGET))[..., self.repetitions - 1, :]

    def of_trials(self, wanted: Keys | None) -> Keys | None:
        """The attacker's keys for each character, if there are any for each trial."""
        return None if wanted is None else self.found.of_flashes(wanted)

    def measure(self, selected: Keys, wanted: Keys | None = None) -> dict[str, Estimate]:
        """The measures of the keys ``selected``, under the names that they have in a row."""
        meant, seconds = self.found.meant, self.found.seconds(self.repetitions)
        own = measure_spelling(meant, selected, wanted, self.n_keys, seconds)
        found = {ACCURACY: own.pop("accuracy"), **own}
        if selected is not self.clean:
            changed = measure(meant, selected, clean=self.clean)["fooling_rate"]
            found["character_fooling_rate"] = changed
        return found

    def worst(self, selected: Keys, wanted: Keys | None) -> NDArray[np.intp]:
        """For each seed, the attack that most turns the person's text into the attacker's.

        ``selected`` has shape (n_seeds, n_attacks, n_placements, n_characters).
        """
        harm = (selected != self.found.meant).sum((2, 3))
        if wanted is not None:
            harm += (selected == wanted).sum((2, 3))
        return harm.argmax(1)

    def result(self, noise: Scores, attacked: Scores, wanted: Keys | None) -> SpellerResult:
        """As ``evaluate`` gives it. ``wanted`` has shape (n_texts, n_trials)."""
        n_seeds, n_placements, n_trials, _ = attacked.shape
        states = {"clean": self.clean_scores, "noise": noise, "attacked": attacked}
        scores = {
            state: flash_scores(np.broadcast_to(each, attacked.shape), _TARGET).reshape(
                -1, n_trials
            )
            for state, each in states.items()
        }
        repeated = None if wanted is None else np.tile(wanted, (n_seeds, 1))
        whole = SpellerResult.of(self.found, scores, repeated)
        judged = whole.by_repetitions[self.repetitions - 1]
        measures = {state: whole.measures[state] | judged.measures[state] for state in states}
        n_texts = 1 if wanted is None else n_placements
        above_chance = guessing_p_value([self]) <= CHANCE_LEVEL
        changes = {"measures": measures, "n_texts": n_texts, "above_chance": above_chance}
        return whole.model_copy(update=judged.texts | changes)


def guessing_p_value(subjects: Sequence[PooledCharacters]) -> float:
    """Of so many right characters by guessing. It is the median over seeds."""
    meant = np.concatenate([each.found.meant for each in subjects])
    seeds = np.concatenate([each.clean[:, 0] for each in subjects], axis=1)
    return median_high(spelling_p_value(meant, own, subjects[0].n_keys) for own in seeds)


def combined(parts: Sequence[Measures], combine: Combine) -> dict[str, Estimate]:
    """Each measure's mean over the subjects that have it."""

    def scaled(each: Estimate, factor: float) -> Estimate:
        return Estimate(each.value * factor, each.low * factor, each.high * factor)

    found = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        unit = _MOST_BITS if name.endswith("itr") else 1  # `combine` is for shares up to 1.
        shares = [scaled(part[name], 1 / unit) for part in parts if name in part]
        found[name] = scaled(combine(shares), unit)
    return found


def mean_result(
    subjects: Sequence[SpellerResult], combine: Combine, above_chance: bool
) -> SpellerResult:
    """Their measures' means, and their texts with spaces between.

    A subject with fewer repetitions than the others keeps its last.
    """

    def mean(parts: Sequence[Mapping[str, Measures]]) -> dict[str, dict[str, Estimate]]:
        return {state: combined([part[state] for part in parts], combine) for state in parts[0]}

    curve = []
    for count in range(1, max(len(each.by_repetitions) for each in subjects) + 1):
        own = [each.by_repetitions[:count][-1] for each in subjects]
        step = Repetitions(
            repetitions=count,
            seconds=fmean(each.seconds for each in own),
            texts={state: " ".join(each.texts[state] for each in own) for state in own[0].texts},
            measures=mean([each.measures for each in own]),
        )
        curve.append(step)
    lines = {
        name: " ".join(getattr(each, name) or "" for each in subjects).strip() or None
        for name in ("meant", "clean", "noise", "attacked", "wanted")
    }
    changes = {
        "n_texts": min(each.n_texts for each in subjects),
        "n_characters": sum(each.n_characters for each in subjects),
        "n_left_out": sum(each.n_left_out for each in subjects),
        "above_chance": above_chance,
        "measures": mean([each.measures for each in subjects]),
        "by_repetitions": curve,
    }
    return subjects[0].model_copy(update=lines | changes)
