"""From a study to its cells, and to where each result will be found among their outputs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, product
from operator import attrgetter

from ...core import Inject, InputError, Timing
from ...core.eeg.template import check_aim
from ...jammer import Goal, check_cues
from ..evaluation import epoch_rows
from ..study import (
    ADAPTIVE,
    AttackChoice,
    AttackConfig,
    Budget,
    Queries,
    Split,
    Study,
    StudyData,
    at,
    make_splits,
    screening_data,
    shown_budget,
)
from .analysis import AnalysisCell
from .attacks import (
    AdaptiveCell,
    CraftCell,
    LadderCell,
    PerTrialCell,
    ScoreCell,
    TemplateFileCell,
)
from .base import Cell
from .conditions import Condition, attacks_to_add, check_reach
from .decoders import AttackCell, DecoderCell, PretrainedCell, SubstituteCell, TrainCell, task_of
from .own_models import OwnTrainCell, own_cells
from .proof import ProofCell
from .screening import ScreeningCell

MAX_MEASUREMENTS = 2_000_000
STAND_IN = Queries(10_000, has_data=True)  # for a method that needs a gradient where none is


@dataclass(frozen=True, eq=False)
class Measurement:
    """One condition on one split with one seed: entry ``[column, goal]`` of a cell's output."""

    condition: Condition
    decoder_cell: DecoderCell
    cell: Cell
    column: int
    goal: int
    craft: CraftCell | None


@dataclass(frozen=True, eq=False)
class Plan:
    """A study's work, and the cells whose outputs its results are read from."""

    cells: list[Cell] = field(default_factory=list)  # each after those that it needs
    screenings: list[ScreeningCell] = field(default_factory=list)
    decoder_cells: list[DecoderCell] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    ladders: list[LadderCell] = field(default_factory=list)
    proofs: list[ProofCell] = field(default_factory=list)
    analyses: dict[Condition, AnalysisCell] = field(default_factory=dict)

    @property
    def defended(self) -> set[str]:
        """The names of the decoders that have a defence."""
        return {each.decoder.name for each in self.decoder_cells if each.defence}

    @property
    def n_to_train(self) -> int:
        return sum(not each.decoder.file for each in self.decoder_cells)


def make_plan(study: Study, data: StudyData, *, run_code: bool = True) -> Plan:
    """List the cells, once the attacks and gates are seen to fit the recordings.

    Without ``run_code``, a user's own model is not tried out, and is taken to have a gradient.
    """
    splits = make_splits(study, data)
    _check_size(study, splits)
    for number, attack in enumerate(study.attacks, 1):
        with at(f"attacks[{number}]"):
            _check_fit(data, attack, splits)

    own = own_cells(study, data, splits[0], run_code=run_code)
    plan = Plan(screenings=list(_screenings(study, data)))
    wanted: list[Cell] = [*plan.screenings]
    for seed, split in product(study.seeds, splits):
        cells = _decoder_cells(study, data, split, seed, own)
        by_name = {cell.decoder.name: cell for cell in cells}
        attacks = (_measure_attack(attack, by_name) for attack in study.attacks)
        measurements = list(chain(*attacks, _measure_defences(study, by_name)))
        for attack in attacks_to_add(study, dict.fromkeys(each.condition for each in measurements)):
            measurements += _measure_attack(attack, by_name)
        ladders = list(_ladders(data, by_name.values())) if study.breaking_point else []
        places: dict[Inject, None] = {"stream": None}
        places |= dict.fromkeys(each.condition.added_to for each in measurements)
        rates = _recorded_rates(data, split)
        proofs = [ProofCell(c, tuple(places), study.repetitions, rates) for c in by_name.values()]
        plan.ladders.extend(ladders)
        plan.proofs.extend(proofs)
        plan.decoder_cells.extend(by_name.values())
        plan.measurements.extend(measurements)
        # The attacks on one decoder follow each other, since they share work through the memo.
        in_turn = sorted(
            measurements, key=attrgetter("condition.crafted_on", "condition.config.inject")
        )
        wanted += [*by_name.values(), *ladders, *(each.cell for each in in_turn), *proofs]
    check_reach(study.gates, {each.condition for each in plan.measurements})
    plan.analyses.update(_analyses(plan.measurements))
    plan.cells.extend(dict.fromkeys(after_needs([*wanted, *plan.analyses.values()])))
    return plan


def _recorded_rates(data: StudyData, split: Split) -> tuple[float, ...]:
    pairs = zip(data.subjects[split.subject], data.sources[split.subject], strict=True)
    rates = {conformed.digest: source.sfreq for conformed, source in pairs}
    return tuple(rates[segment.digest] for segment in split.test)


def after_needs(cells: Iterable[Cell]) -> Iterator[Cell]:
    """Each cell, after all that it needs. Some may come more than once."""
    for cell in dict.fromkeys(cells):
        yield from after_needs(cell.needs)
        yield cell


def _ladders(data: StudyData, cells: Iterable[DecoderCell]) -> Iterator[LadderCell]:
    """With evenly spaced cues, the copies of a `locked` template add up to a wave at their rate,
    which a decoder of slower responses ignores. So it meets `free` ones too."""
    for cell, uniform in product(cells, (False, True)):
        yield LadderCell(cell, uniform)
        spec = data.specs[cell.split.subject][cell.decoder.name]
        if spec.default_timing == "locked" and not spec.speller:
            yield LadderCell(cell, uniform, "free")


def _screenings(study: Study, data: StudyData) -> Iterator[ScreeningCell]:
    if not study.inclusion:
        return
    like = min(study.decoders, key=lambda each: bool(each.file))  # the first that is trained
    for subject in data.subjects:
        trials, task = screening_data(study, data, subject), task_of(study, data, subject, like)
        yield ScreeningCell(subject, trials, study.inclusion.model, *task)


def _decoder_cells(
    study: Study, data: StudyData, split: Split, seed: int, own: Mapping[str, OwnTrainCell]
) -> Iterator[DecoderCell]:
    for choice in study.decoders:
        if file := data.files[split.subject].get(choice.name):
            yield PretrainedCell(split, choice, study.classes, seed, file)
            continue
        task = task_of(study, data, split.subject, choice)
        if like := own.get(choice.name):
            yield replace(like, split=split, seed=seed, paradigm=task[0], events=task[1])
        else:
            yield TrainCell(split, choice, study.classes, seed, *task)


def _measure_attack(
    attack: AttackChoice, decoder_cells: Mapping[str, DecoderCell]
) -> Iterator[Measurement]:
    chosen = [decoder_cells[name] for name in attack.decoders]
    goals = tuple(budget.goal(target) for target in attack.targets for budget in attack.budgets)
    counts = tuple(sorted({each.queries.count for each in attack.configs if each.queries}))
    substitutes: dict[tuple[DecoderCell, str, str], SubstituteCell] = {}
    for swept, source in product(attack.configs, chosen):
        config, substitute = swept, None
        has_gradient = config.queries or source.has_gradient
        if not (attack.templates or has_gradient) and config.attack().needs_gradient:
            config = config.replace(queries=STAND_IN)
        if queries := config.queries:
            new = SubstituteCell(source, counts or (queries.count,), queries.answers, queries.model)
            substitute = substitutes.setdefault((source, queries.answers, queries.model), new)
        variant, series = attack.variant(swept), attack.variant(swept, with_count=False)
        for cell in _scoring_cells(attack, config, goals, source, substitute, chosen):
            yield from _measurements(cell, attack, config, variant, series)


def _measurements(
    cell: AttackCell, attack: AttackChoice, config: AttackConfig, variant: str, series: str = ""
) -> Iterator[Measurement]:
    """One for each decoder that the cell scores, and each of the attack's targets and budgets."""
    source = cell.decoder_cell
    if isinstance(cell, ScoreCell):
        attacked, added_to, craft = cell.attacked, cell.added_to, cell.craft
    else:
        attacked, added_to, craft = (source,), config.inject, None
    for column, decoder_cell in enumerate(attacked):
        for goal, (target, budget) in enumerate(product(attack.targets, attack.budgets)):
            condition = Condition(
                protocol=source.split.protocol,
                attack=attack.name,
                variant=variant,
                config=config,
                added_to=added_to,
                crafted_on=attack.name if attack.templates else source.decoder.name,
                decoder=decoder_cell.decoder.name,
                target=target,
                budget=budget,
                is_added=attack.is_added,
                series=series,
            )
            yield Measurement(condition, decoder_cell, cell, column, goal, craft)


def _scoring_cells(
    attack: AttackChoice,
    config: AttackConfig,
    goals: tuple[Goal, ...],
    source: DecoderCell,
    substitute: SubstituteCell | None,
    chosen: Sequence[DecoderCell],
) -> Sequence[ScoreCell | PerTrialCell]:
    """The cells that try what is made for ``source``: on itself, and with transfer on others."""
    if not config.is_universal:
        return [PerTrialCell(source, config, goals, substitute)]
    # One template serves any text.
    craft = CraftCell(source, attack.name, config.replace(spell=None), goals, substitute)
    if attack.templates:
        content = attack.templates[source.split.subject].to_bytes()
        craft = TemplateFileCell(source, attack.name, config, goals, None, content)
    others = [each for each in chosen if attack.transfer and each is not source]
    if config.inject == "epoch":  # A pretrained decoder has epochs of its own.
        others = [each for each in others if not (each.decoder.file or source.decoder.file)]
    trained = groupby((c for c in others if not c.decoder.file), lambda c: c.decoder.scaling)
    # A group takes the same input. The source is alone, so that another's failure spares its row.
    groups = [(source,), *(tuple(alike) for _, alike in trained)]
    groups += [(each,) for each in others if each.decoder.file]
    points: dict[Inject, None] = dict.fromkeys((config.inject, "stream"))
    placements = attack.placements if config.timing == "mini" else 1
    return [
        ScoreCell(source, craft, group, to, placements, config.spell)
        for to in points
        for group in groups
    ]


def _measure_defences(
    study: Study, decoder_cells: Mapping[str, DecoderCell]
) -> Iterator[Measurement]:
    """Adaptive attacks on each defended decoder and its plain twin, whatever the study asks for."""
    plain: dict[DecoderCell, DecoderCell] = {}
    for hardened in (each for each in decoder_cells.values() if each.defence):
        twins = (c for c in decoder_cells.values() if c.decoder.is_twin_of(hardened.decoder))
        twin = next(twins, hardened)
        plain |= {twin: twin, hardened: twin}
    goals = _adaptive_goals(study, {each.decoder.name for each in plain if each.defence})
    several = len({timing for timing, _ in goals}) > 1
    for decoder_cell, twin in plain.items():
        for (timing, budget), targets in goals.items():
            cell = AdaptiveCell(decoder_cell, twin, timing, budget, targets, study.adaptive)
            config = AttackConfig(method=ADAPTIVE, timing=timing)
            attack = AttackChoice(ADAPTIVE, (config,), targets, (budget,))
            yield from _measurements(cell, attack, config, f"{timing} timing" if several else "")


def _adaptive_goals(
    study: Study, defended: set[str]
) -> dict[tuple[Timing, Budget], tuple[str | None, ...]]:
    """Every target and budget with which any defended decoder is attacked."""
    goals: dict[tuple[Timing, Budget], tuple[str | None, ...]] = defaultdict(tuple)
    met = [each for each in study.attacks if defended.intersection(each.decoders)]
    for attack in met or study.attacks:
        config, timing = attack.configs[0], study.paradigm.timing
        if config.inject == "stream" and config.timing in ("free", "locked"):
            timing = config.timing
        for budget in attack.budgets:
            goals[timing, budget] += (None,) if timing == "chosen" else attack.targets
            if study.paradigm.speller:
                goals["chosen", budget] = (None,)
    return {key: tuple(dict.fromkeys(targets)) for key, targets in sorted(goals.items())}


def _analyses(measurements: Sequence[Measurement]) -> dict[Condition, AnalysisCell]:
    """For each decoder: its first template attack and first target, on the first split.

    A black-box template is shown only where there is no other, and then from the most queries.
    One that spells comes before one that does not.
    """

    def rank(each: Measurement) -> tuple[bool, int, bool]:
        config = each.condition.config
        count = config.queries.count if config.queries and config.is_black_box else 0
        return config.is_black_box, -count, not config.spells

    budgets = defaultdict(list)
    for each in measurements:
        budgets[each.craft].append(each.condition.budget)
    found: dict[str, tuple[Condition, AnalysisCell]] = {}
    for each in sorted(measurements, key=rank):
        condition, craft = each.condition, each.craft
        if not craft or condition.decoder in found or condition.is_transfer:
            continue
        if condition.budget == shown_budget(budgets[craft]):
            found[condition.decoder] = condition, AnalysisCell(craft.decoder_cell, craft, each.goal)
    return dict(found.values())


def _check_size(study: Study, splits: Sequence[Split]) -> None:
    per_split = sum(
        len(attack.configs)
        * len(attack.budgets)
        * len(attack.targets)
        * len(attack.decoders) ** (2 if attack.transfer else 1)
        for attack in study.attacks
    )
    if (count := per_split * len(splits) * len(study.seeds)) > MAX_MEASUREMENTS:
        raise InputError(
            f"The study asks for {count:,} measurements, and the limit is {MAX_MEASUREMENTS:,}. "
            "Shorten its lists, or split it into several studies."
        )


def _check_fit(data: StudyData, attack: AttackChoice, splits: Sequence[Split]) -> None:
    """Refuse sizes that the recordings cannot give."""
    smallest = min(splits, key=lambda split: split.n_known)
    if (most := max(config.n_trials or 0 for config in attack.configs)) > smallest.n_known:
        raise InputError(
            f"n_trials is {most}, but subject {smallest.subject} leaves only {smallest.n_known} "
            'trials to craft on. Lower it, or write "all".'
        )
    sizes = {tuple(each.size_in_words().items()): each for each in attack.configs}
    for subject, name in product(data.specs, attack.decoders):
        spec, template = data.specs[subject][name], attack.templates.get(subject)
        if spec.speller and (text := attack.configs[0].spell):
            spec.speller.text(text)
        if template is None:
            for config in sizes.values():
                empty = config.empty_template(spec)
                if name in data.files[subject]:  # Only then are its spreads known yet.
                    attack.budgets[-1].goal(None).apply(empty, spec)
        elif template.inject == "epoch":
            epoch_rows(template, spec)
        else:
            recording = data.subjects[subject][0]
            check_aim(template.target, template.speller, spec.classes, spec.speller)
            check_cues(template, recording)
            template.fit(recording.ch_names, recording.sfreq, source=recording.name)
