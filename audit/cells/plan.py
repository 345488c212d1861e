"""From a study to its cells, and to where each result will be found among their outputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...core import Inject, InputError
from ...jammer import Goal
from ...jammer.crafting import blank_template
from ..study import Attack, Data, Recipe, Split, Study, make_splits
from ..study.records import shown_budget
from ..study.table import at
from .base import Cell
from .craft import Craft
from .per_trial import PerTrial
from .portrait import Portrait
from .score import Score
from .train import Train

MAX_MEASUREMENTS = 2_000_000


@dataclass(frozen=True)
class Condition:
    """What one row of results is about. Subjects, folds and seeds repeat it."""

    protocol: str
    attack: str
    variant: str  # the point of the attack's sweep, in words
    recipe: Recipe
    added_to: Inject  # an epoch template is also tried on the stream
    crafted_on: str  # a decoder's name
    decoder: str  # the victim
    target: str | None
    xi: float

    @property
    def is_white_box(self) -> bool:
        return self.crafted_on == self.decoder

    @property
    def is_as_crafted(self) -> bool:
        return self.added_to == self.recipe.inject


@dataclass(frozen=True, eq=False)
class Measurement:
    """One condition on one split with one seed: entry ``[column, goal]`` of a cell's output."""

    condition: Condition
    victim: Train
    cell: Cell
    column: int
    goal: int
    craft: Craft | None


@dataclass(frozen=True, eq=False)
class Plan:
    cells: list[Cell] = field(default_factory=list)  # each after those that it needs
    trained: list[Train] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    portraits: dict[Condition, Portrait] = field(default_factory=dict)


def make_plan(study: Study, data: Data) -> Plan:
    splits = make_splits(study, data)
    _check_size(study, splits)
    for number, attack in enumerate(study.attacks, 1):
        with at(f"attacks[{number}]"):
            _check_fit(study, data, attack, splits)

    plan = Plan()
    for seed in study.seeds:
        for split in splits:
            trained = {
                choice.name: Train(split, choice, study.paradigm, study.classes, seed)
                for choice in study.decoders
            }
            plan.trained.extend(trained.values())
            plan.cells.extend(trained.values())
            for attack in study.attacks:
                for measurement in _measure(attack, trained, study.classes):
                    plan.measurements.append(measurement)
                    plan.cells.extend(filter(None, (measurement.craft, measurement.cell)))
    plan.portraits.update(_portraits(plan.measurements))
    plan.cells[:] = [*dict.fromkeys(plan.cells), *plan.portraits.values()]
    return plan


def _measure(
    attack: Attack, trained: Mapping[str, Train], classes: tuple[str, ...]
) -> Iterator[Measurement]:
    """An attack's measurements on one split with one seed."""
    goals = tuple(Goal(aim, xi) for aim in attack.aims(classes) for xi in attack.budgets)
    chosen = [trained[name] for name in attack.decoders]
    for recipe in attack.recipes:
        variant = attack.variant(recipe)
        for source in (each for each in chosen if each.decoder.has_gradient):
            craft = Craft(source, attack.name, recipe, goals) if recipe.is_universal else None
            # The others are scored in a cell of their own: their failure spares the white-box row.
            others = tuple(
                each
                for each in chosen
                if each is not source and (attack.transfer or not each.decoder.has_gradient)
            )
            trials: list[tuple[Cell, Inject, tuple[Train, ...]]]
            if craft:
                points: dict[Inject, None] = dict.fromkeys((recipe.inject, "stream"))
                trials = [
                    (Score(craft, victims, point, attack.placements), point, victims)
                    for point in points
                    for victims in filter(None, ((source,), others))
                ]
            else:
                trials = [(PerTrial(source, recipe.method, goals), "epoch", (source,))]
            for cell, point, victims in trials:
                for column, victim in enumerate(victims):
                    for number, goal in enumerate(goals):
                        condition = Condition(
                            protocol=source.split.protocol,
                            attack=attack.name,
                            variant=variant,
                            recipe=recipe,
                            added_to=point,
                            crafted_on=source.decoder.name,
                            decoder=victim.decoder.name,
                            target=goal.target,
                            xi=goal.xi,
                        )
                        yield Measurement(condition, victim, cell, column, number, craft)


def _portraits(measurements: Sequence[Measurement]) -> dict[Condition, Portrait]:
    """For each network: its first template attack and first target, on the first split."""
    found: dict[str, tuple[Condition, Portrait]] = {}
    for each in measurements:
        condition, craft = each.condition, each.craft
        if not craft or condition.decoder in found or not condition.is_white_box:
            continue
        if condition.xi == shown_budget(goal.xi for goal in craft.goals):
            found[condition.decoder] = condition, Portrait(craft, each.goal)
    return dict(found.values())


def _check_size(study: Study, splits: Sequence[Split]) -> None:
    per_split = sum(
        len(attack.recipes)
        * len(attack.budgets)
        * len(attack.aims(study.classes))
        * len(attack.decoders) ** (1 + attack.transfer)
        for attack in study.attacks
    )
    if (count := per_split * len(splits) * len(study.seeds)) > MAX_MEASUREMENTS:
        raise InputError(
            f"The study asks for {count:,} measurements, and the limit is {MAX_MEASUREMENTS:,}. "
            "Shorten its lists, or split it into several studies."
        )


def _check_fit(study: Study, data: Data, attack: Attack, splits: Sequence[Split]) -> None:
    """Refuse sizes that the recordings cannot give."""
    from ...decoder import DecoderSpec

    smallest = min(splits, key=lambda split: split.n_known)
    if (most := max(recipe.n_trials or 0 for recipe in attack.recipes)) > smallest.n_known:
        raise InputError(
            f"n_trials is {most}, but subject {smallest.subject} leaves only {smallest.n_known} "
            'trials to craft on. Lower it, or write "all".'
        )
    sizes = {(each.timing, each.inject, each.n_channels, each.n_samples) for each in attack.recipes}
    for subject, (recording, *_) in data.subjects.items():
        spec = DecoderSpec(
            model="",
            paradigm=study.paradigm,
            ch_names=recording.ch_names,
            spread_uv=np.ones(len(recording.ch_names), np.float32),
            preprocessing=data.preprocessing[subject],
            event_map={name: name for name in study.classes},
            classes=study.classes,
        )
        for timing, inject, n_channels, n_samples in sizes:
            blank_template(spec, timing, inject, n_channels=n_channels, n_samples=n_samples)
