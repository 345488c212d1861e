"""The CSV files: a line for each row of results, each trial, and each of a speller's characters.

The last two are written a row of results at a time, since a large study has millions of decisions.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import product

import numpy as np

from ...core.sheets import csv_lines
from ..evaluation_result import STATES
from ..results import Results, Row
from ..results.rows import Decided, PooledTrials

_ABOUT = ("row", "subject", "decoder", "attack", "target", "xi", "seed", "placement")
_WHERE = ("fold", "recording", "sample")
_DIGITS = 6  # significant ones, so that the log odds of a sure decision survive too


def records_csv(records: Sequence[Mapping[str, object]]) -> str:
    return csv_lines([records[0], *(each.values() for each in records)] if records else [])


def _fields(*values: object) -> str:
    """Part of a line, with a comma in front."""
    return csv_lines([["", *values]], end="\r\n").removesuffix("\r\n")


def _runs(results: Results, number: int, row: Row) -> Iterator[tuple[str, int, int]]:
    """The start of a row's lines for each seed and placement, and the index of those two."""
    c, n_placements = row.condition, results.decided[row].attacked.shape[1]
    what = row.subject, c.decoder, c.attack, c.target, c.budget.keys["xi"]
    for (run, seed), placement in product(enumerate(results.study.seeds), range(n_placements)):
        yield f"{number}{_fields(*what, seed, placement)}", run, placement


def _places(results: Results, subject: str, trials: PooledTrials) -> list[str]:
    names = [_fields(each.name) for each in results.data.sources[subject]]
    where = zip(trials.fold.tolist(), trials.recording.tolist(), trials.cue.tolist(), strict=True)
    return [f",{fold}{names[recording]},{cue}" for fold, recording, cue in where]


def _lines(start: str, columns: Iterable[Iterable[str]]) -> str:
    return "".join(f"{start}{''.join(parts)}\n" for parts in zip(*columns, strict=True))


def _by_subject(results: Results) -> Iterator[tuple[int, Row, Decided]]:
    rows = enumerate(results.rows, 1)
    return ((number, row, results.decided[row]) for number, row in rows if row.subject is not None)


def trials_csv(results: Results) -> Iterator[str]:
    classes = results.study.classes
    header = [*_ABOUT, *_WHERE, "label", *STATES, "budget_uv"]
    header += [f"p_{state}_{name}" for state, name in product(STATES, classes)]
    if results.study.paradigm.speller:
        header += ["keys", "character", "wanted"]
    yield csv_lines([header])
    names = np.array(list(map(_fields, classes)), object)
    numbers = "".join(f",%.{_DIGITS}g" for _ in classes)

    def as_text(scores: np.ndarray) -> list[str]:
        return [numbers % tuple(each) for each in scores.tolist()]

    places = cache(lambda subject, trials: _places(results, subject, trials))
    for number, row, decided in _by_subject(results):
        trials = decided.trials
        clean, noise, attacked = map(decided.scores, STATES)
        clean_scores = [as_text(each[0]) for each in clean]
        budgets = [_fields(row.condition.budget.keys["budget_uv"])] * len(trials.label)
        for start, run, placement in _runs(results, number, row):
            choices = trials.clean[run, 0], decided.noise[run, placement]
            columns = [
                places(row.subject, trials),
                *(names[each] for each in (trials.label, *choices)),
                names[decided.attacked[run, placement]],
                budgets,
                clean_scores[run],
                as_text(noise[run, placement]),
                as_text(attacked[run, placement]),
            ]
            yield _lines(start, columns + _flashes(decided, placement))


def _flashes(decided: Decided, placement: int) -> list[Sequence[str]]:
    """A speller's own columns: what was lit, where its character began, and the attacker's key."""
    if not (characters := decided.trials.characters):
        return []
    found, field = characters.found, cache(_fields)
    wanted = [""] * len(found.flashes)
    if decided.wanted is not None:
        wanted = list(found.text(decided.wanted[placement]))
    lit = [f"{field(flash.keys)},{flash.start}" for flash in found.flashes]
    return [lit, list(map(field, wanted))]


def characters_csv(results: Results) -> Iterator[str]:
    yield csv_lines([[*_ABOUT, *_WHERE, "meant", *STATES, "wanted", "budget_uv"]])
    field = cache(_fields)
    for number, row, decided in _by_subject(results):
        characters = decided.trials.characters
        assert characters
        found, written = characters.found, decided.written
        every = _places(results, str(row.subject), decided.trials)
        places = [every[rows.start] for rows in found.rows]
        budgets = [_fields(row.condition.budget.keys["budget_uv"])] * len(found)
        wanted = characters.of_trials(decided.wanted)
        for start, run, placement in _runs(results, number, row):
            keys = [found.meant, written["clean"][run, 0]]
            keys += [written[state][run, placement] for state in STATES[1:]]
            texts: list[Sequence[str]] = list(map(found.text, keys))
            texts.append([""] * len(found) if wanted is None else found.text(wanted[placement]))
            yield _lines(start, [places, *(list(map(field, text)) for text in texts), budgets])
