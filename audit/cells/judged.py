"""Which conditions a gate judges, and the direct attacks that the audit adds for it.

A gate says that no attacker within the budget gets past a limit. A weak attack cannot show that,
so beside whatever a gate selects stands `auto` on the decoder itself, under the same conditions.
Only a gate that names its attacks declines that.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ...core import InputError, Timing
from ...jammer import Auto
from ..study import AttackChoice, Budget, Gate, Recipe, Study
from ..study.records import NON_TARGET, PLACEMENTS
from .measurements import Condition


class _Direct(NamedTuple):
    """What identifies an attack that is crafted on its victim and added as it was crafted."""

    protocol: str
    decoder: str
    recipe: Recipe
    budget: Budget
    target: str | None


def _as_direct(c: Condition) -> _Direct | None:
    direct = c.is_direct and c.is_as_crafted
    return _Direct(c.protocol, c.decoder, c.recipe, c.budget, c.target) if direct else None


def _chosen(value: object, among: Sequence[object]) -> bool:
    return not among or value in among


def selects(gate: Gate, condition: Condition) -> bool:
    return (
        not (gate.is_clean or condition.is_added)
        and _chosen(condition.attack, gate.attacks)
        and _chosen(condition.decoder, gate.decoders)
        and _chosen(condition.target or NON_TARGET, gate.targets)
        and _chosen(condition.budget, gate.budgets)
        and _chosen(condition.protocol, gate.protocols)
        and (condition.target is not None or not gate.needs_target)
    )


def _required(study: Study, gate: Gate, conditions: Collection[Condition]) -> Iterator[_Direct]:
    """The runs of `auto` without which the gate cannot pass."""
    for each in conditions:
        if not selects(gate, each) or each.is_adaptive:
            continue
        recipe = each.recipe
        stood_in = bool(recipe.queries) and not recipe.is_black_box
        if gate.attacks and not stood_in:
            # With no target, auto goes for the balanced accuracy, which may not be the gate's.
            if recipe.method != Auto.name or recipe.queries or each.target or not _as_direct(each):
                continue
        elif recipe.is_universal or stood_in:
            recipe = _direct_recipe(each, study)
        else:
            continue  # The decoder's own gradient on each trial does more than a template can.
        targets = [each.target]
        if not gate.needs_target and (each.target is None or not (gate.targets or gate.attacks)):
            targets = [None, *study.classes]
        for target in targets:
            yield _Direct(each.protocol, each.decoder, recipe, each.budget, target)


def _direct_recipe(condition: Condition, study: Study) -> Recipe:
    """`auto` with the timing, size and electrodes that the condition allows an attacker."""
    from ...decoder.preprocessing import PRESETS

    recipe = condition.recipe
    if not condition.is_as_crafted:
        return Recipe(
            Auto.name, "stream", PRESETS[study.paradigm].timing, None, None, recipe.electrodes
        )
    timing: Timing = recipe.timing or "locked"
    sizes = recipe.n_channels, recipe.n_samples, recipe.electrodes
    return Recipe(Auto.name, recipe.inject, timing, *sizes)


def attacks_to_add(study: Study, conditions: Collection[Condition]) -> list[AttackChoice]:
    """What the gates need beyond the study's own ``conditions``."""
    present = set(map(_as_direct, conditions))
    missing: dict[tuple[str, Recipe, Budget], dict[str, None]] = defaultdict(dict)
    for gate in study.gates:
        for each in _required(study, gate, conditions):
            if each not in present:
                missing[each.decoder, each.recipe, each.budget][each.target or NON_TARGET] = None
    return [
        AttackChoice(
            name=", ".join([f"direct {recipe.usual_name()}", *recipe.size_in_words().values()]),
            recipes=(recipe,),
            targets=tuple(targets),
            budgets=(budget,),
            decoders=(decoder,),
            placements=PLACEMENTS if recipe.timing == "mini" else 1,
            is_added=True,
        )
        for (decoder, recipe, budget), targets in missing.items()
    ]


def judged(
    study: Study, gate: Gate, conditions: Collection[Condition], defended: set[str]
) -> list[Condition]:
    """What a gate selects, the direct attacks beside it, and the adaptive ones on a defence."""

    def goal(condition: Condition) -> tuple[object, ...]:
        return condition.protocol, condition.decoder, condition.target, condition.budget

    required = set(_required(study, gate, conditions))
    met = {goal(each) for each in conditions if each.decoder in defended and selects(gate, each)}
    return [
        each
        for each in conditions
        if selects(gate, each)
        or _as_direct(each) in required
        or (each.is_adaptive and goal(each) in met)
    ]


def check_reach(gates: Sequence[Gate], conditions: Collection[Condition]) -> None:
    """Refuse a gate that would pass by judging nothing."""
    for number, gate in enumerate(gates, 1):
        if not gate.is_clean and not any(selects(gate, each) for each in conditions):
            raise InputError(
                f"gates[{number}]: No attack in the study has this gate's attacks, decoders, "
                "targets and budgets together, so it could never fail. Widen it, or add the "
                "attack. A target rate needs an attack that aims at a class."
            )
