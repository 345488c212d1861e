"""The conditions that are measured, which of them a gate judges, and what the audit adds for it.

A gate says that no attacker within the budget gets past a limit. A weak attack cannot show that,
so beside whatever a gate selects stands `auto` on each decoder itself, with the whole budget.
Only a gate that names its attacks declines that, and on a speller not even such a gate: only a
template at chosen flashes shows what the speller can be made to write.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ...core import Inject, InputError, listing
from ...jammer import Auto
from ..study import ADAPTIVE, OWN, AttackChoice, AttackConfig, Budget, Gate, Study

_SIZES = {"n_channels", "n_samples", "electrodes"}


@dataclass(frozen=True)
class Condition:
    """What one row of results is about. Subjects, folds and seeds repeat it."""

    protocol: str
    attack: str
    variant: str  # the point of the attack's sweep, in words
    config: AttackConfig
    added_to: Inject  # an epoch template is also tried on the stream
    crafted_on: str  # a decoder's name, or the attack's if it came as a file
    decoder: str  # the victim
    target: str | None
    budget: Budget
    is_added: bool = False  # by the audit, so that a gate or a speller meets a direct attack
    series: str = ""  # the variant without its number of queries

    @property
    def is_direct(self) -> bool:
        """Whether the attack was made for this victim, on itself or on a substitute of it."""
        return self.crafted_on == self.decoder and self.config.method != OWN

    @property
    def is_transfer(self) -> bool:
        """Whether it was made for another of the study's decoders."""
        return not self.is_direct and self.config.method != OWN

    @property
    def is_adaptive(self) -> bool:
        return self.config.method == ADAPTIVE

    @property
    def is_as_crafted(self) -> bool:
        return self.added_to == self.config.inject


class _Direct(NamedTuple):
    """What identifies an attack that is crafted on its victim and added as it was crafted."""

    protocol: str
    decoder: str
    config: AttackConfig
    budget: Budget
    target: str | None


def _as_direct(c: Condition) -> _Direct | None:
    direct = c.is_direct and c.is_as_crafted
    return _Direct(c.protocol, c.decoder, c.config, c.budget, c.target) if direct else None


def _chosen(value: object, among: Sequence[object]) -> bool:
    return not among or value in among


def selects(gate: Gate, condition: Condition) -> bool:
    return (
        not (gate.is_clean or condition.is_added)
        and _chosen(condition.attack, gate.attacks)
        and _chosen(condition.decoder, gate.decoders)
        and _chosen(condition.target, gate.targets)
        and _chosen(condition.budget, gate.budgets)
        and _chosen(condition.protocol, gate.protocols)
        and (condition.target is not None or not gate.needs_target)
    )


def _spelling(protocol: str, decoder: str, budget: Budget) -> _Direct:
    return _Direct(protocol, decoder, AttackConfig(method=Auto.name, timing="chosen"), budget, None)


def _required(study: Study, gate: Gate, conditions: Collection[Condition]) -> Iterator[_Direct]:
    """The runs of `auto` without which the gate cannot pass."""
    if study.paradigm.speller:
        met = (each for each in conditions if selects(gate, each))
        yield from (_spelling(each.protocol, each.decoder, each.budget) for each in met)
    usual = AttackConfig(method=Auto.name, timing=study.paradigm.timing)
    selected = [each for each in conditions if selects(gate, each) and not each.is_adaptive]
    for each in selected:
        config = each.config
        like = AttackConfig(
            method=Auto.name, inject=config.inject, timing=config.timing or "locked"
        )
        if not gate.attacks:
            # Another place or timing may allow more than the usual. A smaller size cannot.
            wanted = like if like.timing != "mini" and each.is_as_crafted else None
        elif config.queries and not config.is_black_box and each.is_as_crafted:
            wanted = like.replace(**config.model_dump(include=_SIZES))
        else:
            is_auto = config.method == Auto.name and not config.queries and _as_direct(each)
            wanted = config if is_auto else None
        if wanted:
            for target in [None] if wanted.spells else _targets(study, gate, [each]):
                yield _Direct(each.protocol, each.decoder, wanted, each.budget, target)
    if selected and not gate.attacks:
        protocols = dict.fromkeys(each.protocol for each in selected)
        decoders = gate.decoders or [each.name for each in study.decoders]
        budgets = gate.budgets or dict.fromkeys(each.budget for each in selected)
        for protocol, decoder, budget in product(protocols, decoders, budgets):
            for target in [None] if usual.spells else _targets(study, gate, selected):
                yield _Direct(protocol, decoder, usual, budget, target)


def _targets(study: Study, gate: Gate, selected: Sequence[Condition]) -> list[str | None]:
    """With no target, `auto` goes for the balanced accuracy, which may not be the gate's measure.

    So "any wrong class" also stands for each class in turn.
    """
    targets = [each.target for each in selected]
    if gate.targets and not gate.attacks:
        targets = list(gate.targets)
    if gate.needs_target:
        return [each for each in dict.fromkeys(targets) if each is not None]
    if None in targets or not (gate.targets or gate.attacks):
        return [None, *study.classes]
    return list(dict.fromkeys(targets))


def attacks_to_add(study: Study, conditions: Collection[Condition]) -> list[AttackChoice]:
    """What the gates need beyond the study's own ``conditions``.

    With no gate too, a speller meets chosen flashes at each budget with which it is attacked.
    """
    needed = [each for gate in study.gates for each in _required(study, gate, conditions)]
    if study.paradigm.speller:
        own = [each for each in conditions if not each.is_adaptive]
        spelled = {(each.decoder, each.budget) for each in own if each.config.spells}
        unspelled = (each for each in own if (each.decoder, each.budget) not in spelled)
        needed += [_spelling(each.protocol, each.decoder, each.budget) for each in unspelled]
    present = set(map(_as_direct, conditions))
    missing: dict[tuple[str, AttackConfig, Budget], list[str | None]] = defaultdict(list)
    for each in needed:
        if each not in present:
            missing[each.decoder, each.config, each.budget].append(each.target)
    return [
        AttackChoice(
            name=", ".join([f"direct {config.usual_name()}", *config.size_in_words().values()]),
            configs=(config,),
            targets=tuple(dict.fromkeys(targets)),
            budgets=(budget,),
            decoders=(decoder,),
            is_added=True,
        )
        for (decoder, config, budget), targets in missing.items()
    ]


def gated_conditions(
    study: Study, gate: Gate, conditions: Collection[Condition], defended: set[str]
) -> list[Condition]:
    """What a gate selects, the direct attacks beside it, and the adaptive ones on a defence."""

    def goal(condition: Condition) -> tuple[str, str, str | None, Budget]:
        return condition.protocol, condition.decoder, condition.target, condition.budget

    required = set(_required(study, gate, conditions))
    met = {goal(each) for each in conditions if each.decoder in defended and selects(gate, each)}
    if study.paradigm.speller:  # The adaptive attacks at chosen flashes have no target.
        met |= {(protocol, decoder, None, budget) for protocol, decoder, _, budget in met}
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
        selected = [each for each in conditions if selects(gate, each)]
        if not gate.is_clean and not selected:
            raise InputError(
                f"gates[{number}]: No attack in the study has this gate's attacks, decoders, "
                "targets and budgets together, so it could never fail. Widen it, or add the "
                "attack. A target rate needs an attack that aims at a class."
            )
        met = {name for each in selected for name in (each.decoder, each.target, each.budget)}
        named = (*gate.decoders, *gate.targets, *gate.budgets) if gate.attacks else ()
        if missed := [name or "any" for name in named if name not in met]:
            raise InputError(
                f"gates[{number}]: The attacks that it names never meet {listing(missed)}, so it "
                "could not fail there. Add that to an attack, or take it out of the gate."
            )
