"""Pooling the folds and seeds of a finished run."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...core.measures import count_overlap, mean_over_subjects, mean_over_trials
from ..cells import Cell, Condition, Measurement, Output, Plan
from ..cells.victim import Victim
from ..engine import Run
from ..study import Data, Study
from .defences import Defence, compare_defences
from .gates import Check, Subject, judge
from .rows import (
    Baseline,
    Choices,
    Row,
    Trials,
    baseline,
    combined,
    finite_mean,
    mean_of,
    mean_row,
)
from .verdict import Verdict, at_chance, reach_verdict

Read = Callable[[Cell], Output]


@dataclass(frozen=True, eq=False)
class Decided:
    """The choices behind one subject's row, each of shape (n_seeds, n_placements, n_trials)."""

    trials: Trials
    attacked: Choices
    noise: Choices
    worst_attacks: tuple[str, ...] = ()  # of an adaptive row: whose choices these are


@dataclass(frozen=True, eq=False)
class Results:
    study: Study
    data: Data
    run: Run
    baselines: Sequence[Baseline]
    rows: Sequence[Row]  # for each condition, the mean over subjects and then each subject
    decided: Mapping[Row, Decided]
    portraits: Mapping[Condition, Output]
    defences: Sequence[Defence]
    checks: Sequence[Check]
    verdict: Verdict
    notes: Sequence[str]  # what reading and training set aside

    @property
    def means(self) -> list[Row]:
        return [row for row in self.rows if row.subject is None]


def gather(study: Study, data: Data, plan: Plan, run: Run) -> Results:
    """A subject has a row once all its folds and seeds are finished."""

    @cache
    def read(cell: Cell) -> Output:
        output = run.output(cell)
        # Decoders and templates are the bulk of a study, and no measure needs them.
        kept = ("stretch", "cue", "label", "clean", "attacked", "noise", "spr_db")
        return replace(output, arrays={k: v for k, v in output.arrays.items() if k in kept})

    combine = mean_over_subjects if study.intervals == "subjects" else mean_over_trials
    trials = _pool_trials(study, data, plan, run, read)
    baselines: dict[tuple[str, str, Subject], Baseline] = {}
    for key, subjects in trials.items():
        own = {(*key, name): baseline(*key, {name: each}) for name, each in subjects.items()}
        measures = combined([each.measures for each in own.values()], combine)
        baselines[*key, None] = replace(baseline(*key, subjects), subject=None, measures=measures)
        baselines.update(own.items())

    grouped: dict[Condition, dict[str, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
    for each in plan.measurements:
        grouped[each.condition][each.victim.split.subject].append(each)
    weak = {key: at_chance(list(baselines.values()), *key) for key in trials}
    rows: dict[tuple[Condition, Subject], Row] = {}
    decided = {}
    for condition, by_subject in grouped.items():
        key, found = (condition.protocol, condition.decoder), []
        for subject, measurements in by_subject.items():
            if subject in trials[key] and all(_is_done(each, run) for each in measurements):
                choices = _decided(study, measurements, trials[key][subject], read)
                valid = baselines[*key, subject].above_chance
                found.append(_row(study, measurements, choices, read, valid))
                decided[found[-1]] = choices
        if found:
            valid = len(found) == len(study.subjects) and not weak[key]
            for row in (mean_row(found, combine, valid=valid), *found):
                rows[condition, row.subject] = row

    checks = list(judge(study, grouped, plan.defended, rows, baselines))
    all_rows, all_baselines = list(rows.values()), list(baselines.values())
    notes = [
        f"{cell.decoder.name}: {note}"
        if cell.decoder.file
        else f"{cell.split.protocol}-subject, {cell.place}: {note}"
        for cell in plan.victims
        if cell in run.keys
        for note in read(cell).facts["notes"]
    ]
    defences = compare_defences(plan, all_rows, lambda cell: read(cell).facts, run.keys)
    return Results(
        study=study,
        data=data,
        run=run,
        baselines=all_baselines,
        rows=all_rows,
        decided=decided,
        portraits={key: run.output(c) for key, c in plan.portraits.items() if c in run.keys},
        defences=defences,
        checks=checks,
        verdict=reach_verdict(study, all_baselines, all_rows, defences, checks, len(run.failures)),
        notes=[*data.notes, *dict.fromkeys(notes)],
    )


def _is_done(measurement: Measurement, run: Run) -> bool:
    source = measurement.craft.source if measurement.craft else measurement.victim
    return measurement.cell in run.keys and source in run.keys


def _by_seed(parts: Sequence[np.ndarray], n_seeds: int) -> Choices:
    """Join arrays (n_placements, n_trials), given fold by fold for one seed after another."""
    n_folds = len(parts) // n_seeds
    return np.stack([np.hstack(parts[n : n + n_folds]) for n in range(0, len(parts), n_folds)])


def _pool_trials(
    study: Study, data: Data, plan: Plan, run: Run, read: Read
) -> dict[tuple[str, str], dict[str, Trials]]:
    """For each protocol and decoder, the trials of each subject."""
    grouped: dict[tuple[str, str, str], list[Victim]] = defaultdict(list)
    for cell in plan.victims:
        grouped[cell.split.protocol, cell.decoder.name, cell.split.subject].append(cell)
    pooled: dict[tuple[str, str], dict[str, Trials]] = defaultdict(dict)
    for (protocol, decoder, subject), cells in grouped.items():
        if not all(cell in run.keys for cell in cells):
            continue
        digests = [recording.digest for recording in data.subjects[subject]]
        folds = []
        for cell in cells[: len(cells) // len(study.seeds)]:
            arrays = read(cell).arrays
            sources = np.array([digests.index(stretch.digest) for stretch in cell.split.test])
            fold = np.full(len(arrays["cue"]), cell.split.fold)
            folds.append([sources[arrays["stretch"]], arrays["cue"], fold, arrays["label"]])
        recording, cue, fold, label = np.hstack(folds)
        overlap = count_overlap(recording, cue, data.specs[subject][decoder].preprocessing.span)
        clean = _by_seed([read(cell).arrays["clean"][None] for cell in cells], len(study.seeds))
        trials = Trials(recording, cue, fold, label, clean, overlap)
        pooled[protocol, decoder][subject] = trials
    return pooled


def _target(study: Study, condition: Condition) -> int | None:
    return None if condition.target is None else study.classes.index(condition.target)


def _decided(
    study: Study, measurements: Sequence[Measurement], trials: Trials, read: Read
) -> Decided:
    def pooled(name: str) -> Choices:
        parts = [read(each.cell).arrays[name][each.column, each.goal] for each in measurements]
        return _by_seed(parts, len(study.seeds))

    first, attacked, noise = measurements[0], pooled("attacked"), pooled("noise")
    if not first.condition.is_adaptive:
        return Decided(trials, attacked, noise)
    worst = trials.worst(attacked, _target(study, first.condition))
    names = tuple(read(first.cell).facts["attacks"][number] for number in worst)
    return Decided(trials, np.take_along_axis(attacked, worst[:, None, None], 1), noise, names)


def _row(
    study: Study, measurements: Sequence[Measurement], decided: Decided, read: Read, valid: bool
) -> Row:
    condition, trials = measurements[0].condition, decided.trials
    target = _target(study, condition)
    states = {"clean": trials.clean, "noise": decided.noise, "attacked": decided.attacked}
    clean, noise, attacked = (trials.measure(choices, target) for choices in states.values())
    # A template's microvolts are set by the spreads of the decoder that it was crafted on.
    spreads = [
        read(each.craft.source if each.craft else each.victim).facts for each in measurements
    ]
    ratios = [read(each.cell).arrays["spr_db"][each.column, each.goal] for each in measurements]
    shapes = [read(each.craft).facts["shapes"][each.goal] for each in measurements if each.craft]
    return Row(
        condition=condition,
        subject=measurements[0].victim.split.subject,
        n_trials=len(trials.label),
        valid=valid,
        clean=clean,
        noise=noise,
        attacked=attacked,
        confusion={k: trials.confusion(v, len(study.classes)) for k, v in states.items()},
        max_uv=condition.xi * max(each["max_spread_uv"] for each in spreads),
        median_uv=condition.xi * float(np.mean([each["median_spread_uv"] for each in spreads])),
        spr_db=finite_mean(ratios),
        shape=mean_of(shapes or [{}]),
        worst_attacks=decided.worst_attacks,
    )
