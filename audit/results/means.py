"""Means over subjects, in which each weighs the same, and the one judgement of their validity."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..evaluation_result import STATES
from .rows import Baseline, PooledTrials, Row, baseline
from .spelling import Combine, combined, mean_result


def mean_baseline(
    mean_of: str,
    subjects: Sequence[str],
    own: Mapping[str, Baseline],
    trials: Mapping[str, PooledTrials],
    combine: Combine,
) -> Baseline | None:
    """One decoder over those of ``subjects`` that have their ``own`` result. None if none has.

    It is above chance if their pooled trials are, or if each subject is. So a subject at chance
    lowers the mean and is named, but does not void it.
    """
    present = [name for name in subjects if name in own]
    if not present:
        return None
    first = own[present[0]]
    pooled = baseline((first.protocol, first.decoder, None), [trials[n] for n in present], combine)
    at_chance = tuple(name for name in present if not own[name].above_chance)
    above_chance = pooled.above_chance or not at_chance
    bad_signal = tuple(name for name in present if own[name].bad_signal)
    changes = {
        "above_chance": above_chance,
        "valid": above_chance and not bad_signal and len(present) == len(subjects),
        "mean_of": mean_of,
        "subjects": tuple(present),
        "at_chance": at_chance,
        "bad_signal": bad_signal,
    }
    return pooled.model_copy(update=changes)


def mean_by_key(records: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([record[name] for record in records])) for name in records[0]}


def finite_mean(values: Sequence[float | None]) -> float | None:
    finite = [value for value in values if value is not None and np.isfinite(value)]
    return float(np.mean(finite)) if finite else None


def mean_row(rows: Sequence[Row], clean: Baseline, combine: Combine) -> Row:
    """The mean of one condition's rows. ``clean`` is its decoder over the same subjects."""
    largest = max(rows, key=lambda row: row.max_uv)
    spellers = [row.speller for row in rows if row.speller]
    confusion = {state: np.sum([row.confusion[state] for row in rows], 0) for state in STATES}
    n_classes = int(np.count_nonzero(confusion["clean"].sum(1)))
    return Row(
        condition=rows[0].condition,
        subject=None,
        n_trials=sum(row.n_trials for row in rows),
        valid=clean.valid and len(rows) == len(clean.subjects),
        mean_of=clean.mean_of,
        subjects=tuple(str(row.subject) for row in rows),
        at_chance=clean.at_chance,
        clean=combined([row.clean for row in rows], combine),
        noise=combined([row.noise for row in rows], combine),
        attacked=combined([row.attacked for row in rows], combine),
        speller=mean_result(spellers, combine, clean.above_chance) if spellers else None,
        chance=rows[0].chance if spellers else 1 / n_classes,
        seconds=tuple(length for row in rows for length in row.seconds),
        confusion=confusion,
        xi=float(np.mean([row.xi for row in rows])),
        max_uv=largest.max_uv,
        max_uv_subject=largest.max_uv_subject,
        least_max_uv=min(row.max_uv for row in rows),
        median_uv=float(np.mean([row.median_uv for row in rows])),
        spr_db=finite_mean([row.spr_db for row in rows]),
        shape=mean_by_key([row.shape for row in rows]),
        worst_attacks=tuple(name for row in rows for name in row.worst_attacks),
        chosen=tuple(name for row in rows for name in row.chosen),
        electrodes=tuple(names for row in rows for names in row.electrodes),
        validation_accuracy=finite_mean([row.validation_accuracy for row in rows]),
        shortfall=float(np.mean([row.shortfall for row in rows])),
    )
