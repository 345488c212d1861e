"""Pooling the folds and seeds of a finished run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ...core.eeg.quality import Cause
from ...core.measures import (
    Estimate,
    chance_level,
    count_overlap,
    mean_over_subjects,
    mean_over_trials,
)
from ..cells import Cell, Condition, Measurement, Output, Plan
from ..engine import StudyRun
from ..evaluation_result import STATES
from ..study import PROTOCOLS, Study, StudyData, characters_of
from .breaking import breaking_points, who_of
from .comparisons import compare
from .defences import compare_defences
from .findings import find_by_decoder
from .gates import WORKING, Judged, check_gates, working_cohort
from .inclusion import cohorts_of, screen
from .means import finite_mean, mean_baseline, mean_by_key, mean_row
from .radii import gather_proofs
from .results import Results
from .rows import Baseline, Decided, PooledTrials, Row, baseline, by_seed, group_by, pooled_wanted
from .spelling import PooledCharacters, Scores
from .verdict import reach_verdict

Read = Callable[[Cell], Output]
_KEPT = (
    *("segment", "cue", "label", "clean", "scores"),
    *("attacked", "noise", "wanted", "spr_db", "validation_accuracy"),
)
_WHOLE_OUTPUTS = 32  # that are held at once


def gather(study: Study, data: StudyData, plan: Plan, run: StudyRun) -> Results:
    """A subject has a row once all its folds and seeds are finished."""

    @cache
    def read(cell: Cell) -> Output:
        output = run.output(cell)
        # Decoders, templates and the scores under attack are the bulk of a study.
        return replace(output, arrays={k: v for k, v in output.arrays.items() if k in _KEPT})

    def combine(parts: Sequence[Estimate]) -> Estimate:
        over_subjects = study.interval_over(len(parts)) == "subjects"
        return mean_over_subjects(parts) if over_subjects else mean_over_trials(parts)

    read_whole = lru_cache(_WHOLE_OUTPUTS)(run.output)
    trials = _pool_trials(study, data, plan, run, read)
    screenings = screen(study, plan, run)
    cohorts = cohorts_of(study, screenings)
    leading = next(iter(cohorts))

    baselines: list[Baseline] = []  # each decoder's means, and then its subjects
    clean_means: dict[tuple[str, str], list[Baseline]] = {}
    clean: dict[tuple[str, str], dict[str, Baseline]] = {}
    for key, subjects in trials.items():
        own = clean[key] = {n: baseline((*key, n), [each], combine) for n, each in subjects.items()}
        groups = cohorts | working_cohort(study, key[0], cohorts[leading], own)
        means = (mean_baseline(*group, own, subjects, combine) for group in groups.items())
        clean_means[key] = list(filter(None, means))
        baselines += [*clean_means[key], *own.values()]

    planned = group_by(plan.measurements, lambda each: each.condition)
    rows: list[Row] = []  # likewise
    decided = {}
    for condition, repeats in planned.items():
        key = condition.protocol, condition.decoder
        by_subject = group_by(repeats, lambda each: each.decoder_cell.split.subject)
        found = []
        for subject, measurements in by_subject.items():
            if subject in trials[key] and all(_is_done(each, run) for each in measurements):
                choices = _decided(study, measurements, trials[key][subject], read, read_whole)
                found.append(_row(study, measurements, choices, read, clean[key][subject].valid))
                decided[found[-1]] = choices
        for mean in clean_means.get(key, ()):
            if members := [row for row in found if row.subject in mean.subjects]:
                rows.append(mean_row(members, mean, combine))
        rows += found

    notes = [
        f"{cell.decoder.name}: {note}"
        if cell.decoder.file
        else f"{PROTOCOLS[cell.split.protocol]}, {cell.place}: {note}"
        for cell in plan.decoder_cells
        if cell in run.keys
        for note in read(cell).facts["notes"]
    ]
    lead_rows = [row for row in rows if row.mean_of == leading]
    defences = compare_defences(plan, lead_rows, lambda cell: read(cell).facts, run.keys)
    points, masking = breaking_points(plan.ladders, run.keys, run.output, trials, decided)
    points = [each for each in points if clean[each.protocol, each.decoder][each.subject].valid]
    judged = Judged(baselines, rows, cohorts)
    checks = list(check_gates(study, planned, plan.defended, judged, defences, masking))
    baselines = [each for each in baselines if each.mean_of != WORKING]
    rows = [row for row in rows if row.mean_of != WORKING]
    searched = {each.decoder.name for each in plan.decoder_cells if not each.has_gradient}
    proofs = gather_proofs(plan, run.keys, run.output, trials, rows, decided, points, combine)
    findings = find_by_decoder(baselines, rows, points, searched, leading, proofs)
    return Results(
        study=study,
        data=data,
        run=run,
        screenings=screenings,
        baselines=baselines,
        rows=rows,
        decided=decided,
        analyses={key: run.output(c) for key, c in plan.analyses.items() if c in run.keys},
        breaking_points=points,
        proofs=proofs,
        defences=defences,
        comparisons=[
            c for each in cohorts.items() for c in compare(*each, baselines, rows, points)
        ],
        checks=checks,
        verdict=reach_verdict(study, findings, defences, checks, len(run.failures), screenings),
        notes=[*data.notes, *dict.fromkeys(notes)],
    )


def _is_done(measurement: Measurement, run: StudyRun) -> bool:
    source = measurement.craft.decoder_cell if measurement.craft else measurement.decoder_cell
    return measurement.cell in run.keys and source in run.keys


def _pool_trials(
    study: Study, data: StudyData, plan: Plan, run: StudyRun, read: Read
) -> dict[tuple[str, str], dict[str, PooledTrials]]:
    """For each protocol and decoder, the trials of each subject."""
    pooled: dict[tuple[str, str], dict[str, PooledTrials]] = defaultdict(dict)
    for (protocol, decoder, subject), cells in group_by(plan.decoder_cells, who_of).items():
        if not all(cell in run.keys for cell in cells):
            continue
        digests = [recording.digest for recording in data.subjects[subject]]
        folds, left_out = [], Counter[Cause]()
        for cell in cells[: len(cells) // len(study.seeds)]:
            arrays = read(cell).arrays
            left_out.update(read(cell).facts["left_out"])
            sources = np.array([digests.index(segment.digest) for segment in cell.split.test])
            fold = np.full(len(arrays["cue"]), cell.split.fold)
            folds.append([sources[arrays["segment"]], arrays["cue"], fold, arrays["label"]])
        recording, cue, fold, label = np.hstack(folds)
        overlap = count_overlap(recording, cue, data.specs[subject][decoder].preprocessing.span)
        clean = by_seed([read(cell).arrays["clean"][None] for cell in cells], len(study.seeds))
        characters = None
        if speller := data.specs[subject][decoder].speller:
            tested = [set(cue[recording == number].tolist()) for number in range(len(digests))]
            found = characters_of(speller, data.subjects[subject], tested)
            scores = _clean_scores(study, cells, read)
            characters = PooledCharacters(found, scores, study.repetitions)
        trials = PooledTrials(recording, cue, fold, label, clean, overlap, characters, left_out)
        pooled[protocol, decoder][subject] = trials
    return pooled


def _clean_scores(study: Study, cells: Iterable[Cell], read: Read) -> Scores:
    return by_seed([read(cell).arrays["scores"][None] for cell in cells], len(study.seeds))


def _target(study: Study, condition: Condition) -> int | None:
    return None if condition.target is None else study.classes.index(condition.target)


def _entries(measurements: Iterable[Measurement], name: str, read: Read) -> list[Any]:
    """Each measurement's own part of an array in its cell's output."""
    return [read(each.cell).arrays[name][each.column, each.goal] for each in measurements]


def _decided(
    study: Study,
    measurements: Sequence[Measurement],
    trials: PooledTrials,
    read: Read,
    read_whole: Read,
) -> Decided:
    first, n_seeds, characters = measurements[0], len(study.seeds), trials.characters
    attacks = read(first.cell).facts.get("attacks", [""])

    def pooled(name: str, source: Read) -> np.ndarray:
        return by_seed(_entries(measurements, name, source), n_seeds)

    def by_attack(values: np.ndarray) -> np.ndarray:
        return values.reshape(n_seeds, len(attacks), -1, *values.shape[2:])

    wanted = None
    if first.condition.config.spells:
        wanted = pooled_wanted([read(each.cell) for each in measurements], n_seeds)
    attacked, worst = pooled("attacked", read), np.zeros(n_seeds, np.intp)
    lowest = {}
    if first.condition.is_adaptive and characters:
        selected = by_attack(characters.select(pooled("attacked_scores", read_whole)))
        worst = characters.worst(selected, characters.of_trials(wanted))
    elif first.condition.is_adaptive:
        worst = trials.worst(attacked, _target(study, first.condition))
        lowest = trials.lowest_accuracy(attacked)

    def scores(state: str) -> Scores:
        if state == "clean":
            return _clean_scores(study, (each.decoder_cell for each in measurements), read)
        found = pooled(f"{state}_scores", read_whole)
        return found if state == "noise" else by_attack(found)[range(n_seeds), worst]

    written = {}
    if characters:
        written = {state: characters.select(scores(state)) for state in STATES[1:]}
        written["clean"] = characters.clean
    names = tuple(attacks[number] for number in worst if first.condition.is_adaptive)
    attacked = by_attack(attacked)[range(n_seeds), worst]
    return Decided(trials, attacked, pooled("noise", read), scores, names, written, wanted, lowest)


def _row(
    study: Study, measurements: Sequence[Measurement], decided: Decided, read: Read, valid: bool
) -> Row:
    condition, subject = measurements[0].condition, measurements[0].decoder_cell.split.subject
    trials = decided.trials
    target = _target(study, condition)
    states = {"clean": trials.clean, "noise": decided.noise, "attacked": decided.attacked}
    if condition.config.spells:  # As in `evaluate`, single flashes are those under the first text.
        states |= {state: states[state][:, :1] for state in STATES[1:]}
    measures = {state: trials.measure(choices, target) for state, choices in states.items()}
    measures["attacked"] |= decided.lowest
    speller, chance = None, chance_level(trials.label)
    if characters := trials.characters:
        speller = characters.result(
            decided.scores("noise"), decided.scores("attacked"), decided.wanted
        )
        chance, wanted = 1 / characters.n_keys, characters.of_trials(decided.wanted)
        for state, own in measures.items():
            own |= characters.measure(decided.written[state], wanted)
            own["auc"] = speller.measures[state]["auc"]
    budget = condition.budget
    spreads = [read(each.decoder_cell).facts for each in measurements]
    origins = [read(each.craft).facts["origins"][each.goal] for each in measurements if each.craft]
    # A template's microvolts are set by the spreads of the decoder that it was crafted on.
    sizes = origins or [
        {f"{key}_uv": budget.microvolts(each[f"{key}_spread_uv"]) for key in ("max", "median")}
        for each in spreads
    ]
    max_uv = max(each["max_uv"] for each in sizes)
    usual_spread = float(np.mean([each["median_spread_uv"] for each in spreads]))
    validation = _entries(
        (each for each in measurements if each.craft), "validation_accuracy", read
    )
    is_on_itself = condition.is_direct and not condition.config.queries
    finds_electrodes = isinstance(condition.config.electrodes, int)
    shapes = [read(each.craft).facts["shapes"][each.goal] for each in measurements if each.craft]
    return Row(
        condition=condition,
        subject=subject,
        n_trials=len(trials.label),
        valid=valid,
        clean=measures["clean"],
        noise=measures["noise"],
        attacked=measures["attacked"],
        speller=speller,
        chance=chance,
        seconds=tuple(each["seconds"] for each in origins),
        confusion={k: trials.confusion(v, len(study.classes)) for k, v in states.items()},
        xi=budget.size / usual_spread if budget.in_uv else budget.size,
        max_uv=max_uv,
        max_uv_subject=subject,
        least_max_uv=max_uv,
        median_uv=float(np.mean([each["median_uv"] for each in sizes])),
        spr_db=finite_mean(_entries(measurements, "spr_db", read)),
        shape=mean_by_key(shapes or [{}]),
        worst_attacks=decided.worst_attacks,
        chosen=tuple(each["chosen"] for each in origins if each["chosen"]),
        electrodes=tuple(tuple(each["ch_names"]) for each in origins if finds_electrodes),
        validation_accuracy=finite_mean(validation),
        shortfall=float(np.mean([each["shortfall"] for each in origins if is_on_itself] or 0.0)),
    )
