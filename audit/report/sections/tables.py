"""Every measure of every attack."""

from collections.abc import Sequence

from ...results import Results, Row
from ...results.words import MEASURE_NAMES, aim, details_of, percent
from ..blocks import Entry, Section, Table, shown
from .choose import budget, decibels, grouped, setting, victim

_MAX_ROWS = 1000  # of one table; summary.csv has all


def tables(results: Results) -> Section:
    blocks = []
    several = len(results.study.subjects) > 1
    for (protocol, attack), rows in grouped(results.rows, lambda c: (c.protocol, c.attack)).items():
        name, title = f"results {protocol} {attack}", f"{attack}, {protocol}-subject"
        caption = (
            f"\u201c{attack}\u201d, with the values for clean and noisy trials in small print."
        )
        means = [row for row in rows if row.subject is None]
        blocks.append(_table(means, name, f"{caption} {setting(results, protocol)}", title))
        if several:
            own = _direct([row for row in rows if row.subject])
            blocks.append(_table(own, f"{name} by subject", caption, f"{title}, by subject"))
    intro = (
        "Beside this report, results.json and summary.csv hold these figures with the intervals "
        "of the baselines too, and trials.csv holds every single decision."
    )
    return Section("All results", intro, blocks)


def _direct(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.condition.is_direct and row.condition.is_as_crafted]


def _table(rows: Sequence[Row], name: str, caption: str, title: str) -> Table:
    measures = [each for each in MEASURE_NAMES if any(each in row.attacked for row in rows)]
    header = ["Decoder", "Aim", "Budget", *(MEASURE_NAMES[each] for each in measures), "SPR"]
    lines: list[list[Entry | str]] = []
    for row in rows[:_MAX_ROWS]:
        details = [*details_of(row.condition), *dict.fromkeys(row.worst_attacks + row.chosen)]
        who = victim(row)
        notes = ", ".join(filter(None, [row.subject, *details, who.note]))
        figures = [_beside_baselines(row, each) for each in measures]
        what = aim(row.condition.target)
        lines.append([Entry(who.text, notes), what, budget(row), *figures, decibels(row)])
    if len(rows) > _MAX_ROWS:
        caption += f" The first {_MAX_ROWS} of {len(rows)} rows."
    return Table(name, caption, header, lines, 2, title)


def _beside_baselines(row: Row, measure: str) -> Entry:
    entry = shown(row.attacked.get(measure))
    baselines = [
        f"{state} {percent(measures[measure].value)}"
        for state, measures in (("clean", row.clean), ("noise", row.noise))
        if measure in measures
    ]
    return Entry(entry.text, "\n".join(filter(None, [entry.note, ", ".join(baselines)])))
