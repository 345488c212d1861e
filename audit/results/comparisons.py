"""Paired tests over subjects: each attack against noise, and decoder against decoder.

A subject gives one pair. Its folds are pooled and its seeds averaged first, since they share
trials or training data and are no new evidence.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import combinations
from statistics import fmean
from typing import Any, Literal

from ...core import Result, Unlisted
from ...core.measures import Estimate
from ..cells import Condition
from .breaking import BreakingPoint
from .paired import ALPHA, cohens_dz, holm, mean_difference, signed_rank_p_value, subjects_needed
from .rows import Baseline, Row, as_columns, group_by

Family = Literal["noise", "decoders"]
Kind = Literal["noise", "clean", "attacked", "breaking_point"]
Pairs = Mapping[str, tuple[float, float]]  # by subject


class Comparison(Result):
    """One paired test over subjects. A difference is the first less the second.

    Attributes:
        family: `noise` or `decoders`. Holm's correction is over a family's tests of one mean.
        kind: `noise` for an attack (first) against noise on one decoder. For two decoders,
            `clean`, `attacked` or `breaking_point`.
        mean_of: `all` subjects, or those `included` by the study's rule.
        subjects: Those who give a pair.
        valid: Whether the decoders are above chance on average, with no subject missing.
        first_mean: Over the pairs, as is ``second_mean``. Of breaking points it is geometric.
        difference: The mean difference with its 95% interval. None for breaking points.
        ratio: Of breaking points, the geometric mean of first over second, with its interval.
        effect_size: Cohen's d_z with its interval. None if every subject differs alike.
        p_value: Of Wilcoxon's signed-rank test, exact and two-sided.
        p_holm: The same after Holm's correction for ``n_tests``.
        subjects_needed: With fewer pairs, no test of this family can be the first significant one.
        n_unbroken: The pairs in which a decoder never broke, and counts with the largest budget.
    """

    family: Family
    kind: Kind
    protocol: str
    first: str
    second: str
    condition: Unlisted[Condition | None]
    measure: str
    mean_of: str
    subjects: tuple[str, ...]
    valid: bool
    first_mean: float
    second_mean: float
    difference: Estimate | None
    ratio: Estimate | None
    effect_size: Estimate | None
    p_value: float
    p_holm: float
    significant: bool
    n_tests: int
    subjects_needed: int
    n_unbroken: int

    def _about(self) -> dict[str, Any]:
        c = self.condition
        names = ("attack", "variant", "added_to", "target")
        about = {name: getattr(c, name, None) for name in names}
        about["decoder"] = c.decoder if c and self.kind == "noise" else None
        about["crafted_on"] = c.crafted_on if c and self.kind == "noise" else None
        return about | (c.budget.keys if c else {"xi": None, "budget_uv": None})

    def record(self) -> dict[str, Any]:
        """Flat values, under the headings of comparisons.csv."""
        record = self.model_dump()
        record["n_subjects"] = len(record.pop("subjects"))
        for name in ("difference", "ratio", "effect_size"):
            del record[name]
            record |= as_columns(name, getattr(self, name))
        return record


@dataclass(frozen=True)
class _Question:
    kind: Kind
    protocol: str
    names: tuple[str, str]
    measure: str
    pairs: Pairs
    valid: bool
    condition: Condition | None = None
    unbroken: frozenset[str] = frozenset()

    @property
    def family(self) -> Family:
        return "noise" if self.kind == "noise" else "decoders"

    @property
    def differences(self) -> list[float]:
        if self.kind == "breaking_point":
            return [math.log(first / second) for first, second in self.pairs.values()]
        return [first - second for first, second in self.pairs.values()]


def compare(
    mean_of: str,
    subjects: Sequence[str],
    baselines: Sequence[Baseline],
    rows: Sequence[Row],
    points: Sequence[BreakingPoint],
) -> list[Comparison]:
    """Every test over these ``subjects``, whose means are called ``mean_of``. Each needs two."""
    baselines = [b for b in baselines if b.mean_of == mean_of or b.subject in subjects]
    rows = [row for row in rows if row.mean_of == mean_of or row.subject in subjects]
    by_condition = {
        condition: {row.subject: row for row in own}
        for condition, own in group_by(rows, lambda row: row.condition).items()
    }
    questions = [
        *_against_noise(by_condition),
        *_clean(baselines),
        *_attacked(by_condition),
        *_breaking(baselines, [each for each in points if each.subject in subjects]),
    ]
    found = []
    for family in group_by((q for q in questions if len(q.pairs) > 1), lambda q: q.family).values():
        p_values = [signed_rank_p_value(each.differences) for each in family]
        for question, p_value, p_holm in zip(family, p_values, holm(p_values), strict=True):
            found.append(_answer(question, mean_of, p_value, p_holm, len(family)))
    return found


def _answer(
    question: _Question, mean_of: str, p_value: float, p_holm: float, n_tests: int
) -> Comparison:
    is_ratio = question.kind == "breaking_point"
    difference = mean_difference(question.differences)
    first_mean, second_mean = (
        math.exp(fmean(map(math.log, side))) if is_ratio else fmean(side)
        for side in zip(*question.pairs.values(), strict=True)
    )
    return Comparison(
        family=question.family,
        kind=question.kind,
        protocol=question.protocol,
        first=question.names[0],
        second=question.names[1],
        condition=question.condition,
        measure=question.measure,
        mean_of=mean_of,
        subjects=tuple(question.pairs),
        valid=question.valid,
        first_mean=first_mean,
        second_mean=second_mean,
        difference=None if is_ratio else difference,
        ratio=Estimate(*map(math.exp, astuple(difference))) if is_ratio else None,
        effect_size=cohens_dz(question.differences),
        p_value=p_value,
        p_holm=p_holm,
        significant=p_holm <= ALPHA,
        n_tests=n_tests,
        subjects_needed=subjects_needed(n_tests),
        n_unbroken=len(question.unbroken),
    )


_Rows = Mapping[Condition, Mapping[str | None, Row]]  # by subject, and the mean under None


def _measure(mean: Row) -> str:
    """The attacker's success if they have an aim, or else the accuracy that is left."""
    return mean.success_measure if mean.has_aim else mean.accuracy_measure


def _values(rows: Mapping[str | None, Row], state: str, measure: str) -> dict[str, float]:
    found = {name: getattr(row, state).get(measure) for name, row in rows.items() if name}
    return {name: estimate.value for name, estimate in found.items() if estimate}


def _paired(first: Mapping[str, float], second: Mapping[str, float]) -> Pairs:
    return {name: (first[name], second[name]) for name in first if name in second}


def _against_noise(rows: _Rows) -> Iterator[_Question]:
    for condition, own in rows.items():
        # An adaptive row is the worst on the test trials of attacks that include noise itself, so
        # it would win even against a decoder that nothing moves.
        if condition.is_adaptive or condition.config.method == "noise":
            continue
        measure = _measure(own[None])
        pairs = _paired(_values(own, "attacked", measure), _values(own, "noise", measure))
        names = "attack", "noise"
        yield _Question(
            "noise", condition.protocol, names, measure, pairs, own[None].valid, condition
        )


def _attacked(rows: _Rows) -> Iterator[_Question]:
    """Each decoder under the attack that was made for it, or both under one template's file."""

    def alike(c: Condition) -> Condition:
        # Only a decoder with no gradient may have needed a substitute.
        return replace(c, decoder="", crafted_on="", config=c.config.replace(queries=None))

    for conditions in group_by((c for c in rows if not c.is_transfer), alike).values():
        for a, b in combinations(conditions, 2):
            measure, valid = _measure(rows[a][None]), rows[a][None].valid and rows[b][None].valid
            pairs = _paired(*(_values(rows[c], "attacked", measure) for c in (a, b)))
            yield _Question(
                "attacked", a.protocol, (a.decoder, b.decoder), measure, pairs, valid, a
            )


def _decoder_pairs(baselines: Sequence[Baseline]) -> Iterator[tuple[Baseline, Baseline]]:
    means = (each for each in baselines if each.subject is None)
    for own in group_by(means, lambda each: each.protocol).values():
        yield from combinations(own, 2)


def _clean(baselines: Sequence[Baseline]) -> Iterator[_Question]:
    by_decoder = group_by(baselines, lambda each: (each.protocol, each.decoder))

    def accuracies(mean: Baseline) -> dict[str, float]:
        own = by_decoder[mean.protocol, mean.decoder]
        return {each.subject: each.accuracy.value for each in own if each.subject}

    for a, b in _decoder_pairs(baselines):
        measure = "character_accuracy" if a.character_accuracy else "bca"
        pairs, valid = _paired(accuracies(a), accuracies(b)), a.valid and b.valid
        yield _Question("clean", a.protocol, (a.decoder, b.decoder), measure, pairs, valid)


def _breaking(
    baselines: Sequence[Baseline], points: Sequence[BreakingPoint]
) -> Iterator[_Question]:
    """A subject gives a pair if both decoders work for them: only then can both be broken."""
    by_decoder = group_by(points, lambda each: (each.protocol, each.decoder))
    for a, b in _decoder_pairs(baselines):
        first, second = (
            {each.subject: each for each in by_decoder.get((mean.protocol, mean.decoder), ())}
            for mean in (a, b)
        )
        both = {name: (first[name], second[name]) for name in first if name in second}
        pairs = {name: _microvolts(*own) for name, own in both.items()}
        unbroken = frozenset(name for name, own in both.items() if not all(p.max_uv for p in own))
        names, valid = (a.decoder, b.decoder), a.valid and b.valid
        yield _Question("breaking_point", a.protocol, names, "max_uv", pairs, valid, None, unbroken)


def _microvolts(first: BreakingPoint, second: BreakingPoint) -> tuple[float, float]:
    """One that never broke counts with the largest budget that it met, or else as a tie."""
    a, b = (each.max_uv or each.largest_uv for each in (first, second))
    is_ordered = first.max_uv if a < b else second.max_uv  # The lesser one did break there.
    return (a, b) if is_ordered else (min(a, b), min(a, b))


def what_the_tests_show(comparisons: Sequence[Comparison]) -> str:
    """Of one kind of mean, as sentences. Empty if there is no test."""
    titles = {"noise": "of an attack against noise", "decoders": "between decoders"}
    sentences = []
    for family, own in group_by(comparisons, lambda each: each.family).items():
        most, needed = max(len(each.subjects) for each in own), own[0].subjects_needed
        tests = f"{len(own)} paired test{'s' if len(own) > 1 else ''} {titles[family]}"
        if most < needed:
            sentences.append(
                f"With {most} subjects, {tests} cannot reach significance however large the "
                f"effect: that takes {needed}."
            )
        else:
            count = sum(each.significant for each in own)
            verb = "is" if count == 1 else "are"
            sentences.append(f"Of {tests}, {count} {verb} significant after Holm's correction.")
    return " ".join(sentences)
