"""The CSV files: one line for each row of results, and one for each decision."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product

from ..results import Results
from ..results.words import MEASURE_NAMES
from .record import condition_fields

_STATES = ("clean", "noise", "attacked")
_PARTS = {"value": "", "low": "_low", "high": "_high"}


@cache
def as_text(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(
        r"[+-][\d.]+", text
    )
    return f"'{text}" if is_formula else text


def _lines(records: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [as_text(value) if isinstance(value, str) else value for value in record]
        for record in records
    )
    return buffer.getvalue()


def summary_csv(results: Results) -> Iterator[str]:
    for number, row in enumerate(results.rows, 1):
        record = {
            "row": number,
            "subject": row.subject,
            **condition_fields(row.condition),
            "n_test_trials": row.n_trials,
            "valid": row.valid,
            "max_uv": row.max_uv,
            "spr_db": row.spr_db,
        }
        if isinstance(names := record["electrodes"], tuple):
            record["electrodes"] = " ".join(names)
        for state, name, part in product(_STATES, MEASURE_NAMES, _PARTS):
            estimate = getattr(row, state).get(name)
            record[f"{state}_{name}{_PARTS[part]}"] = estimate and getattr(estimate, part)
        yield _lines([list(record)] * (number == 1) + [list(record.values())])


def trials_csv(results: Results) -> Iterator[str]:
    """Written a row of results at a time, since a large study has millions of decisions."""
    about = ["row", "subject", "decoder", "attack", "target", "xi", "seed", "placement"]
    yield _lines([[*about, "fold", "recording", "sample", "label", *_STATES, "budget_uv"]])
    classes, seeds = results.study.classes, results.study.seeds
    for number, row in enumerate(results.rows, 1):
        if row.subject is None:
            continue
        decided, condition = results.decided[row], row.condition
        trials, sources = decided.trials, results.data.sources[row.subject]
        names = [sources[index].name for index in trials.recording]
        where = list(zip(trials.fold.tolist(), names, trials.cue.tolist(), strict=True))
        what = number, row.subject, condition.decoder, condition.attack, condition.target
        xi, budget_uv = condition.budget.keys.values()
        for (run, seed), placement in product(enumerate(seeds), range(decided.attacked.shape[1])):
            choices = (
                trials.label.tolist(),
                trials.clean[run, 0].tolist(),
                decided.noise[run, placement].tolist(),
                decided.attacked[run, placement].tolist(),
            )
            yield _lines(
                (*what, xi, seed, placement, *place, *(classes[k] for k in chosen), budget_uv)
                for place, *chosen in zip(where, *choices, strict=True)
            )
