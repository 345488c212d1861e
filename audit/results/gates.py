"""Judging gates on the bound of the interval that is worse for the decoder."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ...core import InputError
from ...core.measures import Estimate
from ..cells import Condition
from ..study import Gate, Study
from ..study.records import NON_TARGET
from .rows import Baseline, Row
from .words import MEASURE_NAMES, describe

State = Literal["passed", "failed", "invalid"]
Subject = str | None  # None: the mean over subjects


@dataclass(frozen=True)
class Check:
    """One gate on one row."""

    gate: Gate
    case: str
    state: State
    estimate: Estimate | None  # None where a cell failed
    message: str

    @property
    def miss(self) -> float:
        """How far the measured value lies on the wrong side of the limit."""
        assert self.estimate
        return (self.gate.limit - self.estimate.value) * (1 if self.gate.is_floor else -1)


def _chosen(value: object, among: Sequence[object]) -> bool:
    return not among or value in among


def selects(gate: Gate, condition: Condition) -> bool:
    return (
        _chosen(condition.attack, gate.attacks)
        and _chosen(condition.decoder, gate.decoders)
        and _chosen(condition.target or NON_TARGET, gate.targets)
        and _chosen(condition.xi, gate.budgets)
        and _chosen(condition.protocol, gate.protocols)
        and (condition.target is not None or not gate.measure.startswith("target_rate"))
    )


def judged(gate: Gate, conditions: Collection[Condition], defended: set[str]) -> list[Condition]:
    """What a gate selects, and on a defended decoder also the adaptive attacks with those goals."""

    def goal(condition: Condition) -> tuple[object, ...]:
        return condition.protocol, condition.decoder, condition.target, condition.xi

    met = {goal(each) for each in conditions if each.decoder in defended and selects(gate, each)}
    return [
        each
        for each in conditions
        if selects(gate, each) or (each.is_adaptive and goal(each) in met)
    ]


def check_reach(gates: Sequence[Gate], conditions: Sequence[Condition]) -> None:
    """Refuse a gate that would pass by judging nothing."""
    for number, gate in enumerate(gates, 1):
        if not gate.is_clean and not any(selects(gate, each) for each in conditions):
            raise InputError(
                f"gates[{number}]: No attack in the study has this gate's attacks, decoders, "
                "targets and xi together, so it could never fail. Widen it, or add the attack. "
                "A target rate needs an attack that aims at a class."
            )


def judge(
    study: Study,
    conditions: Collection[Condition],
    defended: set[str],
    rows: Mapping[tuple[Condition, Subject], Row],
    baselines: Mapping[tuple[str, str, Subject], Baseline],
) -> Iterator[Check]:
    for gate in study.gates:
        for subject in gate.subjects or [None]:
            who = f", subject {subject}" if subject else ""
            if gate.is_clean:
                for protocol in gate.protocols or study.protocols:
                    for name in gate.decoders or [each.name for each in study.decoders]:
                        found = baselines.get((protocol, name, subject))
                        measure = gate.measure.removeprefix("clean_")
                        estimate = found.measures[measure] if found else None
                        case = f"{name}, {protocol}-subject{who}"
                        yield _check(gate, case, estimate, bool(found and found.above_chance))
                continue
            for condition in judged(gate, conditions, defended):
                row = rows.get((condition, subject))
                case = f"{condition.decoder}: {describe(condition)}, {condition.protocol}-subject"
                estimate = row.attacked.get(gate.measure) if row else None
                yield _check(gate, case + who, estimate, bool(row and row.valid))


def _check(gate: Gate, case: str, estimate: Estimate | None, valid: bool) -> Check:
    if estimate is None:
        return Check(gate, case, "invalid", None, "It could not be measured.")
    name = MEASURE_NAMES[gate.measure.removeprefix("clean_")]
    found = f"{name} {estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"
    if not valid:
        reason = "the decoder is no better than chance, or a subject is missing"
        return Check(gate, case, "invalid", estimate, f"{found}, but {reason}.")
    sign, bound = (1, estimate.low) if gate.is_floor else (-1, estimate.high)
    side, wrong_side = ("above", "below") if gate.is_floor else ("below", "above")
    if sign * (bound - gate.limit) >= 0:
        return Check(gate, case, "passed", estimate, f"{found} stays {side} {gate.limit:g}.")
    message = f"{found} is {wrong_side} {gate.limit:g}."
    if sign * (estimate.value - gate.limit) >= 0:
        message = f"{found} may be {wrong_side} {gate.limit:g}: more data would settle it."
    # A decoder that is too weak to begin with is not shown to be vulnerable.
    return Check(gate, case, "invalid" if gate.is_clean else "failed", estimate, message)
