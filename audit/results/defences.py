"""Defences side by side, each by its worst case over the adaptive attacks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from pydantic import Field

from ...core import Result, Unlisted
from ...core.measures import Estimate
from ..cells import AdaptiveCell, Cell, Condition, Plan
from ..defences.records import masking_sign
from ..study import shown_budget
from .rows import OrNull, Row, grouped
from .wording import an_accuracy, attack_name, percent


class ChosenBudget(Result):
    """What one adversarial training chose to prepare for, on its validation data."""

    subject: str
    fold: int
    seed: int
    xi: float
    cost: float  # in balanced validation accuracy
    max_cost: float


class DefenceResult(Result):
    """A defended decoder, or a plain twin, at one budget. Figures are means over the targets."""

    condition: Unlisted[Condition]  # of its adaptive attacks, without their target
    rows: Unlisted[Sequence[Row]]  # for each target, the mean over subjects under the worst attack
    twin: Unlisted["DefenceResult | None"]  # the same decoder without the defence
    decoder: str
    defence: str | None
    valid: bool
    clean_bca: Estimate
    clean_cost: float | None  # the accuracy that it gives up against its twin
    attacked_bca: Estimate
    clean_character_accuracy: Estimate | None = None  # of a speller, which is judged on that
    attacked_character_accuracy: Estimate | None = None
    success: Estimate
    worst_attack: str  # the one that counted most often
    hardening: OrNull[tuple[ChosenBudget, ...]] = ()  # if training chose its own budget
    delay_ms: float  # of one decision, on a worker
    signs: tuple[str, ...] = Field(serialization_alias="masking_signs")  # over the pooled folds

    @property
    def clean_accuracy(self) -> Estimate:
        return self.clean_character_accuracy or self.clean_bca

    @property
    def attacked_accuracy(self) -> Estimate:
        return self.attacked_character_accuracy or self.attacked_bca

    def _about(self) -> dict[str, Any]:
        return {
            "protocol": self.condition.protocol,
            "mean_of": self.rows[0].mean_of,
            "twin": self.twin.decoder if self.twin else None,
            "timing": self.condition.config.timing,
            **self.condition.budget.keys,
        }


def _mean(parts: Sequence[Estimate]) -> Estimate:
    """The targets share their trials, so averaging over them narrows nothing."""
    return Estimate(*np.mean([(p.value, p.low, p.high) for p in parts], axis=0).tolist())


def _without_target(condition: Condition) -> Condition:
    return replace(condition, target=None)


def threat(c: Condition) -> tuple[object, ...]:
    """What two attacks must share to be compared."""
    return c.protocol, c.decoder, c.target, c.budget, c.added_to, c.config.timing


def compare_defences(
    plan: Plan,
    rows: Sequence[Row],
    facts: Callable[[Cell], Mapping[str, Any]],
    finished: Container[Cell],
) -> list[DefenceResult]:
    cells: dict[Condition, dict[AdaptiveCell, None]] = defaultdict(dict)
    for each in plan.measurements:
        if isinstance(each.cell, AdaptiveCell) and each.cell in finished:
            cells[_without_target(each.condition)][each.cell] = None
    means = [row for row in rows if row.subject is None]
    rivals = grouped(means, threat)
    adaptive = grouped((row for row in means if row.condition.is_adaptive), _without_target)

    found: dict[Condition, DefenceResult] = {}
    for key, targets in adaptive.items():  # A twin comes before those that it is the twin of.
        # The study's own attacks count too, should one do more under the same conditions.
        met = [[row, *rivals[threat(row.condition)]] for row in targets]
        worst = [max(each, key=lambda row: row.success.value) for each in met]
        lowest = [min(each, key=lambda row: row.accuracy("attacked").value) for each in met]
        names = (row.worst_attacks or [attack_name(row.condition)] for row in worst)
        first = next(iter(cells[key]))
        folds = [facts(cell) for cell in cells[key]]
        plain = first.plain.decoder.name
        twin = found.get(replace(key, decoder=plain, crafted_on=plain))
        clean = worst[0].accuracy("clean")
        kept = _mean([row.accuracy("attacked") for row in lowest])
        found[key] = DefenceResult(
            condition=key,
            rows=worst,
            twin=twin,
            decoder=key.decoder,
            defence=first.decoder_cell.defence,
            valid=all(row.valid for row in worst),
            clean_bca=worst[0].clean["bca"],
            clean_cost=twin.clean_accuracy.value - clean.value if twin else None,
            clean_character_accuracy=clean if worst[0].speller else None,
            attacked_character_accuracy=kept if worst[0].speller else None,
            attacked_bca=_mean([row.attacked["bca"] for row in lowest]),
            success=_mean([row.success for row in worst]),
            worst_attack=Counter(chain(*names)).most_common(1)[0][0],
            hardening=tuple(
                ChosenBudget(subject=c.split.subject, fold=c.split.fold, seed=c.seed, **chosen)
                for c in (cell.decoder_cell for cell in cells[key])
                if (chosen := facts(c).get("hardening"))
            ),
            delay_ms=float(np.median([fold["delay_ms"] for fold in folds])),
            signs=_signs([fold["signs"] for fold in folds]),
        )
    return list(found.values())


def _signs(folds: Sequence[Mapping[str, Sequence[float]]]) -> tuple[str, ...]:
    """The checks in which, over all folds, a weak attack did clearly more than a strong one."""
    rates = {name: np.mean([fold[name] for fold in folds], axis=0) for name in folds[0]}
    return tuple(name for name, pair in rates.items() if masking_sign(name, *pair).present)


def comparisons(defences: Sequence[DefenceResult]) -> list[list[DefenceResult]]:
    """Those that met the same attacks: one group for each protocol, timing and budget."""
    groups = defaultdict(list)
    for each in defences:
        condition = each.condition
        groups[condition.protocol, condition.config, condition.budget].append(each)
    return list(groups.values())


def best_defences(defences: Sequence[DefenceResult]) -> list[DefenceResult]:
    """Of each comparison, the valid one that keeps most accuracy under attack.

    That counts what a defence costs as well as what it saves.
    """
    # Any other timing understates the risk to a speller.
    judged = [d for d in defences if d.condition.config.spells or not d.rows[0].speller]
    rivals = ([d for d in group if d.defence and d.valid] for group in comparisons(judged))
    return [max(own, key=lambda each: each.attacked_accuracy.value) for own in rivals if own]


def name_the_best(defences: Sequence[DefenceResult]) -> str:
    """The best defence of the first protocol, at the budget that figures show."""
    if not (best := best_defences(defences)):
        return "No defence can be judged: none has a valid result." if defences else ""
    budget = shown_budget(each.condition.budget for each in best)
    winner = next(each for each in best if each.condition.budget == budget)
    kept, twin = winner.attacked_accuracy, winner.twin
    accuracy = an_accuracy(winner.rows[0].speller, kept.value)
    text = f"Under the worst attack made for it, at {budget}, {winner.decoder} keeps {accuracy}"
    if len({each.decoder for each in defences if each.defence}) > 1:
        text = (
            f"Of the defences, {winner.decoder} did best: under the worst attack made for it, at "
            f"{budget}, it keeps {accuracy}"
        )
    if twin and twin.valid:
        without = twin.attacked_accuracy
        text += f", against {percent(without.value)} with no defence"
        if kept.value <= without.value:
            text += ". So no defence helped"
        elif kept.low <= without.high:
            text += ". The intervals overlap, so the gain is not certain"
    if winner.signs:
        text += ". It shows signs of gradient masking, so a better attack may well exist"
    return f"{text}."
