"""The measures of one decoder, clean and under one condition, and against the budget."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cache
from statistics import median_high
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, InstanceOf, PlainSerializer

from ...core import Result, Unlisted
from ...core.eeg.quality import Cause, too_many_left_out
from ...core.eeg.spelling import Keys
from ...core.measures import (
    CHANCE_LEVEL,
    ChanceTest,
    Estimate,
    Measures,
    chance_level,
    chance_p_value,
    measure,
)
from ...jammer import ATTACKS
from ...jammer.attacks import MASKING_GAP
from ..cells import Condition, Output
from ..spelling import SpellerResult
from ..study import Budget
from .spelling import ACCURACY, Combine, PooledCharacters, Scores, combined, guessing_p_value

_CONDITION_FIELDS = (
    *("protocol", "attack", "variant", "added_to", "crafted_on", "decoder", "target", "is_added"),
)
_CONFIG_FIELDS = ("method", "inject", "timing", "n_channels", "n_samples", "electrodes", "n_trials")
_SUCCESSES = ("attacker_score", "character_fooling_rate", "target_rate_others", "fooling_rate")
Choices = NDArray[np.uint8]  # indices into the classes

T = TypeVar("T")
Key = TypeVar("Key")
OrNull = Annotated[T, PlainSerializer(lambda value: value or None)]
Confusion = Annotated[InstanceOf[np.ndarray], PlainSerializer(lambda each: each.round(3).tolist())]


@cache
def _setting_names() -> list[str]:
    """The settings of all attacks. This loads the plugins."""
    return [name for kind in ATTACKS.usable().values() for name in kind.model_fields]


def condition_fields(condition: Condition) -> dict[str, Any]:
    """The same keys for every attack: a setting that it lacks is None."""
    config, settings = condition.config, dict(condition.config.settings)
    own = {name: getattr(condition, name) for name in _CONDITION_FIELDS} | condition.budget.keys
    own |= {name: getattr(config, name) for name in _CONFIG_FIELDS}
    names = {"queries": "count", "answers": "answers", "substitute": "model"}
    return {
        **own,
        **{name: settings.get(name) for name in _setting_names() if name not in own},
        **{key: getattr(config.queries, name, None) for key, name in names.items()},
        "black_box": config.is_black_box,
        **({"spell": config.spell} if config.spells else {}),
    }


@dataclass(frozen=True, eq=False)
class PooledTrials:
    """One subject's test trials in time order, over all folds, with one decoder's clean choices."""

    recording: NDArray[np.intp]  # (n_trials,), index into the subject's recordings
    cue: NDArray[np.int64]  # (n_trials,), position in that recording
    fold: NDArray[np.intp]  # (n_trials,), from 1
    label: NDArray[np.int64]  # (n_trials,)
    clean: Choices  # (n_seeds, 1, n_trials)
    overlap: int  # how many of the following trials usually share samples with one
    characters: PooledCharacters | None = None  # of a speller
    left_out: Counter[Cause] = field(default_factory=Counter)  # test trials with a bad signal

    @property
    def is_too_bad(self) -> bool:
        """Whether so much is left out that the rest cannot speak for the subject."""
        found = self.characters.found if self.characters else None
        characters = (found.n_left_out, len(found)) if found else None
        return bool(too_many_left_out((self.left_out.total(), len(self.label)), characters))

    def measure(self, choices: Choices, target: int | None) -> dict[str, Estimate]:
        """The measures of ``choices``, shape (n_seeds, n_placements, n_trials)."""
        clean = None if choices is self.clean else self.clean
        return measure(self.label, choices, clean=clean, target=target, overlap=self.overlap)

    def worst(self, choices: Choices, target: int | None) -> NDArray[np.intp]:
        """For each seed, the most successful of the attacks (n_seeds, n_attacks, n_trials)."""
        hits = choices != self.clean if target is None else choices == target
        return hits[..., self.label != target].sum(2).argmax(1)

    def lowest_accuracy(self, choices: Choices) -> dict[str, Estimate]:
        """Each accuracy under whichever attack (n_seeds, n_attacks, n_trials) leaves least of it.

        That need not be the most successful one, which may also change wrong decisions to right.
        """
        is_right, lowest = choices == self.label, {}
        for name, weights in ("rca", 1), ("bca", 1 / np.bincount(self.label)[self.label]):
            attack = (is_right * weights).sum(2).argmin(1)
            lowest[name] = self.measure(choices[range(len(choices)), attack, None], None)[name]
        return lowest

    def confusion(self, choices: Choices, n_classes: int) -> NDArray[np.float64]:
        """Trials of each true class (rows) by decision, averaged over seeds and placements."""
        counts = np.bincount((self.label * n_classes + choices).ravel(), minlength=n_classes**2)
        return counts.reshape(n_classes, -1) * len(self.label) / choices.size


@dataclass(frozen=True, eq=False)
class Decided:
    """The choices behind one subject's row, each of shape (n_seeds, n_placements, n_trials).

    The placements of a template that spells are the attacker's texts.
    """

    trials: PooledTrials
    attacked: Choices
    noise: Choices
    scores: Callable[[str], Scores]  # of a state; from the store, since they are many
    worst_attacks: tuple[str, ...]  # of an adaptive row: whose choices these are
    written: Mapping[str, Keys]  # by a speller in each state, (n_seeds, n_placements, n_characters)
    wanted: Keys | None  # by its attacker, (n_placements, n_trials)
    lowest: Mapping[str, Estimate]  # of an adaptive row: the accuracies that any attack leaves


class Baseline(Result):
    """A decoder with nothing added. Only one that is above chance can be called robust."""

    protocol: str
    decoder: str
    subject: str | None  # None: the mean over subjects
    n_trials: int
    rca: Estimate
    bca: Estimate
    character_accuracy: Estimate | None = None  # of a speller, which is judged on that
    n_characters: int | None = None
    n_left_out: int | None = None
    left_out: dict[Cause, int] = Field(default_factory=dict)  # trials with a bad signal
    bad_signal: OrNull[tuple[str, ...]] = ()  # the subjects of whom too many are left out
    chance: float  # the `accuracy` of guessing
    p_value: float  # of one this high by chance; the median over seeds
    above_chance: bool
    valid: bool  # above chance, with a good signal and no subject missing; all outputs go by it
    mean_of: str | None = None  # of a mean: `all` subjects, or those `included` by the rule
    subjects: OrNull[tuple[str, ...]] = ()  # of a mean
    at_chance: OrNull[tuple[str, ...]] = ()  # those of them for whom it is no better than guessing

    @property
    def accuracy(self) -> Estimate:
        """The one that it is judged on."""
        return self.character_accuracy or self.bca


def baseline(
    who: tuple[str, str, str | None], subjects: Sequence[PooledTrials], combine: Combine
) -> Baseline:
    """The clean measures over these subjects. ``who`` is the protocol, decoder and subject."""
    labels = np.concatenate([trials.label for trials in subjects])
    measures = combined([trials.measure(trials.clean, None) for trials in subjects], combine)
    facts: dict[str, Any] = {}
    if spellers := [trials.characters for trials in subjects if trials.characters]:
        chance, p_value = 1 / spellers[0].n_keys, guessing_p_value(spellers)
        above_chance = p_value <= CHANCE_LEVEL
        facts[ACCURACY] = combine([each.measure(each.clean)[ACCURACY] for each in spellers])
        facts["n_characters"] = sum(len(each.found) for each in spellers)
        facts["n_left_out"] = sum(each.found.n_left_out for each in spellers)
    else:
        seeds = np.concatenate([trials.clean[:, 0] for trials in subjects], axis=1)
        p_value = median_high(chance_p_value(labels, choices) for choices in seeds)
        chance = float(np.mean([chance_level(trials.label) for trials in subjects]))
        above_chance = ChanceTest(measures["bca"], chance, p_value).above_chance
    protocol, decoder, subject = who
    bad_signal = (subject,) if subject and subjects[0].is_too_bad else ()
    return Baseline(
        protocol=protocol,
        decoder=decoder,
        subject=subject,
        n_trials=len(labels),
        rca=measures["rca"],
        bca=measures["bca"],
        chance=chance,
        p_value=p_value,
        above_chance=above_chance,
        left_out=dict(sum((trials.left_out for trials in subjects), Counter())),
        bad_signal=bad_signal,
        valid=above_chance and not bad_signal,
        **facts,
    )


class Row(Result):
    """One condition's measures, beside those with nothing added and with noise."""

    condition: Unlisted[Condition]
    subject: str | None  # None: the mean over subjects
    n_trials: int = Field(serialization_alias="n_test_trials")
    valid: bool  # as in its `Baseline`
    mean_of: str | None = None  # these three are as in a `Baseline`
    subjects: OrNull[tuple[str, ...]] = ()
    at_chance: OrNull[tuple[str, ...]] = ()
    xi: Unlisted[float]  # the budget; of the median spread, if it is given in microvolts
    max_uv: float  # the budget on the largest channel of any fold
    max_uv_subject: str  # whose that is
    least_max_uv: float  # that of the subject for whom it is least
    median_uv: float  # the budget on a typical channel
    spr_db: float | None  # the mean over folds
    clean: Measures
    noise: Measures
    attacked: Measures
    confusion: Mapping[str, Confusion]  # for "clean", "noise" and "attacked"
    shape: OrNull[Mapping[str, float]]  # of the templates, averaged
    worst_attacks: OrNull[tuple[str, ...]]  # of an adaptive row: the strongest, for each seed
    chosen: OrNull[tuple[str, ...]]  # of `auto`: the member that did best, for each template
    # Of each template, if the attack was to find them.
    electrodes: OrNull[tuple[tuple[str, ...], ...]] = Field(serialization_alias="chosen_electrodes")
    speller: SpellerResult | None  # what a speller writes, also after fewer repetitions
    chance: Unlisted[float]  # the accuracy of guessing
    seconds: Unlisted[tuple[float, ...]]  # the length of each template
    validation_accuracy: Unlisted[float | None]  # under the templates, on trials not tested
    shortfall: Unlisted[float]  # by which auto's search beat its descents, on average

    def _about(self) -> dict[str, Any]:
        return condition_fields(self.condition)

    @property
    def masks_gradient(self) -> bool:
        return self.subject is None and self.shortfall > MASKING_GAP

    @property
    def accuracy_measure(self) -> str:
        """What the decoder is judged on."""
        return ACCURACY if self.speller else "bca"

    def accuracy(self, state: str) -> Estimate:
        """Under `clean`, `noise` or `attacked`."""
        return getattr(self, state)[self.accuracy_measure]

    @property
    def has_aim(self) -> bool:
        """Whether the attacker is after a class, or on a speller after a text."""
        return self.condition.config.spells if self.speller else self.condition.target is not None

    @property
    def success_measure(self) -> str:
        """What the attacker wants, counted so that it starts near zero."""
        return next(name for name in _SUCCESSES if name in self.attacked)

    @property
    def success(self) -> Estimate:
        return self.attacked[self.success_measure]

    @property
    def noise_success(self) -> Estimate:
        return self.noise[self.success_measure]

    @property
    def beats_noise(self) -> bool:
        return self.success.low > self.noise_success.high


def by_seed(parts: Sequence[np.ndarray], n_seeds: int) -> np.ndarray:
    """Join arrays (n_placements, n_trials, ...), given fold by fold for one seed after another."""
    n_folds = len(parts) // n_seeds
    return np.stack([np.hstack(parts[n : n + n_folds]) for n in range(0, len(parts), n_folds)])


def pooled_wanted(outputs: Sequence[Output], n_seeds: int) -> Keys:
    """The attacker's keys (n_texts, n_trials) over the folds. They are the same for each seed."""
    return by_seed([each.arrays["wanted"] for each in outputs], n_seeds)[0]


def _size(row: Row | None) -> dict[str, float | str | None]:
    return {name: getattr(row, name, None) for name in ("xi", "max_uv", "max_uv_subject")}


_AS_SIZE = PlainSerializer(_size)


class SmallestBudget(Result):
    """Among the budgets tried, with nothing interpolated. None: not reached by the largest."""

    rate: float
    reached: Unlisted[Row | None]  # the first row whose success rate is at least that
    low: Annotated[Row | None, _AS_SIZE]  # the first whose interval reaches it
    high: Annotated[Row | None, _AS_SIZE]  # the first whose whole interval does
    noise: Annotated[Row | None, _AS_SIZE]  # the first at which noise reaches it
    largest_tried: Annotated[Row, _AS_SIZE]

    def _about(self) -> dict[str, Any]:
        row = self.largest_tried
        measure = row.success_measure if row.has_aim else "accuracy_lost"
        facts = {"subject": row.subject, "mean_of": row.mean_of, "valid": row.valid}
        facts["measure"] = measure
        return condition_fields(row.condition) | facts | _size(self.reached)


def reach(row: Row, *, noise: bool = False) -> Estimate:
    """The success that a smallest budget is sought for.

    A template that leaves a decoder guessing changes only about half of its decisions. So with no
    target it is the share of the clean accuracy above chance that is lost.
    """
    state = row.noise if noise else row.attacked
    if row.has_aim:
        return state[row.success_measure]
    clean, left = row.accuracy("clean").value, state[row.accuracy_measure]
    lost = (clean - np.array([left.value, left.high, left.low])) / max(clean - row.chance, 1e-9)
    return Estimate(*lost.clip(0, 1).tolist())


def budget_curves(rows: Iterable[Row]) -> list[list[Row]]:
    """Rows that differ in nothing but their budget, in rising order of it."""
    curves = defaultdict(list)
    for row in rows:
        any_size = Budget(0, row.condition.budget.in_uv)
        curves[replace(row.condition, budget=any_size), row.subject, row.mean_of].append(row)
    return [sorted(curve, key=lambda row: row.condition.budget) for curve in curves.values()]


def smallest_budgets(rows: Iterable[Row], rate: float) -> list[SmallestBudget]:
    """For each curve of the rows, the smallest budget at which the attack reaches ``rate``."""
    least = rate - 1e-9  # a mean of 0.8 may be stored as 0.7999...
    return [
        SmallestBudget(
            rate=rate,
            reached=next((row for row in curve if reach(row).value >= least), None),
            low=next((row for row in curve if reach(row).high >= least), None),
            high=next((row for row in curve if reach(row).low >= least), None),
            noise=next((row for row in curve if reach(row, noise=True).value >= least), None),
            largest_tried=curve[-1],
        )
        for curve in budget_curves(rows)
    ]


def as_columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    """An estimate under its three headings in a CSV file."""
    values = astuple(estimate) if estimate else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def group_by(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def grouped(rows: Iterable[Row], key: Callable[[Condition], Key]) -> dict[Key, list[Row]]:
    """The rows by a ``key`` of their condition, in their order."""
    return group_by(rows, lambda row: key(row.condition))
