"""Judging gates. One passes only if the whole interval is safe and the attack can be believed."""

import math
from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from ...core import Result, Unlisted
from ...core.measures import Estimate
from ..cells import Condition, gated_conditions
from ..study import PROTOCOLS, Budget, Gate, Study
from .breaking import broken_below
from .defences import DefenceResult
from .inclusion import ALL, subjects_in_words
from .rows import Baseline, Row, group_by
from .spelling import ACCURACY
from .wording import CHARACTER_MEASURES, MEASURE_NAMES, describe

State = Literal["passed", "failed", "inconclusive", "invalid"]
Subject = str | None  # None: the mean over subjects
Baselines = Mapping[tuple[str, str], Baseline]  # by protocol and decoder
Case = tuple[str, str, Budget]  # a protocol, a decoder and a budget

_LUCK = 0.01  # by which noise may do more: a trial or two of some hundreds
WORKING = "working"  # the mean over the subjects for whom a decoder works; only gates see it
MISLEADING = "a search with no gradient beats every descent"


class Check(Result):
    """One gate on one row."""

    gate: Unlisted[Gate]
    row: Unlisted[Row | None] = None  # of the attack, where the gate is on one
    case: str
    state: State
    estimate: Estimate | None  # None where a cell failed
    message: str
    trials_needed: int | None = None  # or characters, in all, to settle a straddling interval
    weak_attack: Unlisted[bool] = False  # it is invalid because of the attack, not of the decoder
    has_guesser: Unlisted[bool] = False  # or only because its mean holds a subject at chance

    def _about(self) -> dict[str, Any]:
        return {"gate": self.gate.name, "measure": self.gate.measure, "limit": self.gate.limit}

    @property
    def miss(self) -> float:
        """How far the measured value lies on the wrong side of the limit."""
        assert self.estimate
        return self.gate.harm(self.estimate.value)


def _hides_guessing(protocol: str, at_chance: Collection[str]) -> bool:
    """A decoder that always gives one answer is never fooled, and so would flatter a mean.

    Across subjects, they are only the folds of one decoder.
    """
    return protocol != "cross" and bool(at_chance)


def working_cohort(
    study: Study, protocol: str, leading: Sequence[str], own: Mapping[str, Baseline]
) -> dict[str, tuple[str, ...]]:
    """The subjects for whom a decoder works, if the ``leading`` mean could hide how they fare.

    They are chosen on the test trials, so a gate can fail on them, but never pass for that alone.
    """
    working = tuple(name for name, each in own.items() if each.above_chance)
    at_chance = [name for name in leading if name not in working]
    could_hide = _hides_guessing(protocol, at_chance) or not set(working) <= set(leading)
    return {WORKING: working} if study.gates and could_hide else {}


@dataclass(frozen=True)
class Judged:
    """The figures that gates are judged on, and the subjects of each mean, the leading first."""

    baselines: Sequence[Baseline]
    rows: Sequence[Row]
    cohorts: Mapping[str, Sequence[str]]

    def of(self, subject: Subject, mean_of: str = "") -> tuple[Baselines, Mapping[Condition, Row]]:
        """Those of one subject, or else of one mean: by default the leading one."""
        key = subject, None if subject else mean_of or next(iter(self.cohorts))
        return (
            {(b.protocol, b.decoder): b for b in self.baselines if (b.subject, b.mean_of) == key},
            {row.condition: row for row in self.rows if (row.subject, row.mean_of) == key},
        )

    def is_excluded(self, subject: Subject) -> bool:
        return subject is not None and subject not in next(iter(self.cohorts.values()))


def check_gates(
    study: Study,
    conditions: Collection[Condition],
    defended: set[str],
    judged: Judged,
    defences: Sequence[DefenceResult],
    masking: Container[tuple[str, str]],
) -> Iterator[Check]:
    """``masking`` holds each protocol and decoder whose gradient misled `auto` at some budget."""
    signs = _masking_signs(defences, judged.rows, masking)
    for gate in study.gates:
        gated = gated_conditions(study, gate, conditions, defended)
        is_on_each = len(gate.subjects) == len(judged.cohorts[ALL])
        for subject in gate.subjects or [None]:
            baselines, rows = judged.of(subject)
            # Being excluded spares a subject only where the decoder does not work for them.
            spared = set()
            if is_on_each and judged.is_excluded(subject):
                spared = {key for key, each in baselines.items() if not each.above_chance}
            if gate.is_clean:
                yield from _clean_checks(study, gate, subject, baselines, spared)
                continue
            own = {c: rows.get(c) for c in gated if _case(c)[:2] not in spared}
            yield from _attack_checks(study, gate, _whose(subject), own, baselines, signs)
        if not (gate.subjects or gate.is_clean):
            yield from _working_checks(study, gate, gated, judged, signs)


def _working_checks(
    study: Study, gate: Gate, gated: Sequence[Condition], judged: Judged, signs: Mapping[Case, str]
) -> Iterator[Check]:
    baselines, rows = judged.of(None, WORKING)
    for key, mean in baselines.items():
        own = {c: rows.get(c) for c in gated if _case(c)[:2] == key}
        whose = f", where it works ({subjects_in_words(mean.subjects)})"
        adds_someone = any(map(judged.is_excluded, mean.subjects))
        for check in _attack_checks(study, gate, whose, own, baselines, signs):
            if adds_someone or check.state == "failed":
                yield check


def _attack_checks(
    study: Study,
    gate: Gate,
    whose: str,
    rows: Mapping[Condition, Row | None],
    baselines: Baselines,
    signs: Mapping[Case, str],
) -> Iterator[Check]:
    yield from _checks(gate, whose, rows, signs)
    if study.paradigm.speller and not gate.is_on_characters:
        for key, group in group_by(rows, lambda c: _case(c)[:2]).items():
            if baseline := baselines.get(key):
                chosen = {condition: rows[condition] for condition in group}
                yield from _checks(_on_characters(gate, baseline), whose, chosen, signs)


def _on_characters(gate: Gate, baseline: Baseline) -> Gate:
    """What a gate on a speller's single flashes also asks: that the speller is not broken.

    A template at chosen flashes can write the attacker's text and leave most decisions as they are.
    """
    limit = math.ceil(1000 * broken_below(baseline.accuracy.value, baseline.chance)) / 1000
    changes = {"measure": ACCURACY, "at_least": limit, "at_most": None}
    return gate.model_copy(update=changes | {"name": f"{gate.name}, and it still spells"})


def _checks(
    gate: Gate, whose: str, rows: Mapping[Condition, Row | None], signs: Mapping[Case, str]
) -> Iterator[Check]:
    lost = _lost_to_noise(gate, [row for row in rows.values() if row])
    for condition, row in rows.items():
        spells = condition.config.spells
        if (gate.needs_target and spells) or (gate.measure == "attacker_score" and not spells):
            continue  # The attack has no such measure.
        case = f"{condition.decoder}: {describe(condition)}, {PROTOCOLS[condition.protocol]}"
        check = _check(gate, case + whose, row)
        flaw = lost.get(condition) or signs.get(_case(condition))
        if check.state == "passed" and flaw:
            message = f"{check.message} But {flaw}, so that shows nothing."
            changes = {"state": "invalid", "message": message, "weak_attack": True}
            check = check.model_copy(update=changes)
        yield check


def _whose(subject: Subject) -> str:
    return f", subject {subject}" if subject else ""


def _case(condition: Condition) -> Case:
    return condition.protocol, condition.decoder, condition.budget


def _clean_checks(
    study: Study,
    gate: Gate,
    subject: Subject,
    baselines: Baselines,
    spared: Container[tuple[str, str]],
) -> Iterator[Check]:
    for protocol in gate.protocols or study.protocols:
        for name in gate.decoders or [each.name for each in study.decoders]:
            if (protocol, name) in spared:
                continue
            case = f"{name}, {PROTOCOLS[protocol]}{_whose(subject)}"
            check = _check(gate, case, baselines.get((protocol, name)))
            if check.state != "passed":  # A decoder that is too weak is not shown to be vulnerable.
                check = check.model_copy(update={"state": "invalid"})
            yield check


def _masking_signs(
    defences: Sequence[DefenceResult], rows: Collection[Row], masking: Container[tuple[str, str]]
) -> dict[Case, str]:
    found = {
        _case(row.condition): [MISLEADING]
        for row in rows
        if row.masks_gradient or _case(row.condition)[:2] in masking
    }
    for each in defences:
        found.setdefault(_case(each.condition), []).extend(each.signs)
    return {
        case: f"the decoder shows signs of gradient masking ({'; '.join(dict.fromkeys(signs))})"
        for case, signs in found.items()
        if signs
    }


def _lost_to_noise(gate: Gate, rows: Sequence[Row]) -> dict[Condition, str]:
    """The conditions under which even the best attack did less to the measure than noise did.

    A weak attack does not spoil a gate if a stronger one had the same budget and place.
    """
    rivals = defaultdict(list)
    for row in (row for row in rows if gate.measure in row.attacked):
        c = row.condition
        rivals[*_case(c), c.added_to, c.target if gate.needs_target else None].append(row)
    lost: dict[Condition, str] = {}
    for group in rivals.values():
        attacked = max((row.attacked[gate.measure].value for row in group), key=gate.harm)
        noise = max((row.noise[gate.measure].value for row in group), key=gate.harm)
        if gate.harm(noise) > gate.harm(attacked) + _LUCK:
            reason = f"the best attack ({attacked:.3f}) did less than noise ({noise:.3f})"
            lost |= {row.condition: reason for row in group}
    return lost


def _check(gate: Gate, case: str, found: Row | Baseline | None) -> Check:
    measure = gate.measure.removeprefix("clean_")
    row = found if isinstance(found, Row) else None
    estimate = row.attacked.get(measure) if row else getattr(found, measure, None)
    check = partial(Check, gate=gate, row=row, case=case, estimate=estimate)
    if found is None or estimate is None:
        return check(state="invalid", message="It could not be measured.")
    name = (MEASURE_NAMES | CHARACTER_MEASURES)[measure]
    value = f"{name} {estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"
    if not found.valid:
        reason = "the decoder is no better than chance, its signal is bad, or a subject is missing"
        return check(state="invalid", message=f"{value}, but {reason}.")
    protocol = found.condition.protocol if isinstance(found, Row) else found.protocol
    if _hides_guessing(protocol, found.at_chance):
        message = (
            f"{value}, but the decoder is no better than chance for "
            f"{subjects_in_words(found.at_chance)}, and guessing can pass for robustness."
        )
        return check(state="invalid", message=message, has_guesser=True)
    best, worst = sorted(map(gate.harm, (estimate.low, estimate.high)))
    side, wrong_side = ("above", "below") if gate.is_floor else ("below", "above")
    if worst <= 0:
        return check(state="passed", message=f"{value} stays {side} {gate.limit:g}.")
    if best > 0:
        return check(state="failed", message=f"{value} is {wrong_side} {gate.limit:g}.")
    count, unit = found.n_trials, gate.unit
    if gate.is_on_characters:
        counted = found.speller if isinstance(found, Row) else found
        assert counted
        count = counted.n_characters or 0
    needed = trials_to_settle(estimate, gate.limit, count)
    outlook = f"It lies on the limit, where no number of {unit} would settle it"
    if needed:
        way = "pass" if gate.harm(estimate.value) < 0 else "fail"
        outlook = f"At this rate it would {way} with about {needed:,} {unit}, and has {count:,}"
    message = f"{value} may be on either side of {gate.limit:g}. {outlook}."
    return check(state="inconclusive", message=message, trials_needed=needed)


def trials_to_settle(estimate: Estimate, limit: float, n_trials: int) -> int | None:
    """With how many trials the interval would clear ``limit``, if the value stayed as it is.

    Wilson's bound b of a share p lies where n is proportional to b (1 - b) / (p - b)^2. Scaling
    from the present bound keeps what overlap, classes and subjects have cost.
    """
    value = estimate.value
    if abs(value - limit) < 1e-9:
        return None
    bound = estimate.high if limit > value else estimate.low
    ratio = ((value - bound) / (value - limit)) ** 2
    if 0 < bound < 1 and 0 < limit < 1:
        ratio *= limit * (1 - limit) / (bound * (1 - bound))
    return max(n_trials + 1, math.ceil(n_trials * ratio))
