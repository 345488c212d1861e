"""Writes the SSVEP tables of docs/results/studies.md: `python -m benchmarks.ssvep_study FOLDER`.

It runs examples/public/ssvep-cross.toml into FOLDER, where a second run finds its cells.
"""

import sys
from pathlib import Path

from neurojam.audit import read_study, run_study

from . import Row
from .tables import Table, write_table

STUDY = Path(__file__).parents[1] / "examples" / "public" / "ssvep-cross.toml"
STRICTER = 0.8  # The study's own rule excludes nobody. This one shows the two kinds of mean.
KINDS = {"clean": "clean", "attacked": "under attack"}


def with_interval(estimate: Row) -> str:
    return "{value:z.2f} ({low:z.2f} to {high:z.2f})".format_map(estimate)


def whose(mean: Row) -> str:
    count = len(mean["subjects"])
    return f"All {count}" if mean["mean_of"] == "all" else f"{count}, screened at {STRICTER}"


def subjects_table(results: Row) -> Table:
    screenings = results["inclusion"]["subjects"]
    table: Table = [
        ["Subject", *(each["subject"] for each in screenings)],
        ["Screening, CCA", *(f"{each['bca']:.2f}" for each in screenings)],
    ]
    rows = [row for row in results["rows"] if row["subject"]]
    for decoder in dict.fromkeys(row["decoder"] for row in rows):
        for state, words in KINDS.items():
            own = (row[state]["bca"]["value"] for row in rows if row["decoder"] == decoder)
            table.append([f"{decoder}, {words}", *(f"{each:.2f}" for each in own)])
    return table


def means_table(results: Row) -> Table:
    table: Table = [["Decoder", "Subjects", "Budget", "Clean", "Noise", "Attack"]]
    for row in (row for row in results["rows"] if row["mean_of"]):
        budget = "{least_max_uv:.2f} to {max_uv:.2f} µV (subject {max_uv_subject})".format_map(row)
        figures = (with_interval(row[state]["bca"]) for state in ("clean", "noise", "attacked"))
        table.append([row["decoder"], whose(row), budget, *figures])
    return table


def tests_table(results: Row) -> Table:
    table: Table = [["Comparison", "Subjects", "Difference", "Cohen's dz", "p", "After Holm"]]
    for test in results["comparisons"]:
        name = f"{test['first']} less {test['second']}, "
        name += KINDS.get(test["kind"]) or f"on {test['decoder']}"
        sizes = map(with_interval, (test["difference"], test["effect_size"]))
        p_values = (f"{test[key]:.3f}" for key in ("p_value", "p_holm"))
        table.append([name[0].upper() + name[1:], whose(test), *sizes, *p_values])
    return table


if __name__ == "__main__":
    study = read_study(STUDY)
    rule = study.inclusion.replace(at_least=STRICTER)
    found = run_study(study.model_copy(update={"inclusion": rule}), sys.argv[1]).to_json()
    print(run_study(study, sys.argv[1]).verdict.inclusion)  # Its report is the one that stays.
    makers = {"subjects": subjects_table, "means": means_table, "tests": tests_table}
    for name, make in makers.items():
        write_table(f"studies-ssvep-{name}", "python -m benchmarks.ssvep_study FOLDER", make(found))
