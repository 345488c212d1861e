"""The measures against the budget, by class, and all of them in tables."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....core.measures import Estimate
from ...drawing import MUTED, UV, grid, plot_estimates, series, share_axis, with_legend, wrap
from ...results import Results, Row
from ...results.rows import SmallestBudget, budget_curves, grouped, reach, smallest_budgets
from ...results.wording import (
    CHARACTER_MEASURES,
    MEASURE_NAMES,
    accuracy_name,
    aim,
    attack_name,
    describe,
    details_of,
    microvolts,
    percent,
    size_of,
    whose_size,
)
from ...study import PROTOCOLS
from ..blocks import (
    Block,
    Entry,
    Line,
    Section,
    Table,
    decibels,
    decoder_entry,
    direct,
    shown,
    size_entry,
)
from ..figures import decoder_title, picture, share_matrix, subject_entry, whose_trials

_NOTHING = Estimate(0.0, 0.0, 0.0)
_MAX_ROWS = 1000  # of one table; summary.csv has all
_SPELLER_NAMES = {
    **{
        key: CHARACTER_MEASURES[key]
        for key in CHARACTER_MEASURES
        if not key.endswith(("itr", "auc"))
    },
    **{key: f"{MEASURE_NAMES[key]}, flashes" for key in ("bca", "fooling_rate", "target_rate")},
}
_STATES = {
    "clean": ("Nothing added", "Blues"),
    "noise": ("Noise", "Greys"),
    "attacked": ("Attack", "Oranges"),
}


def budgets(results: Results) -> Section:
    rows = [row for row in direct(results.means) if not row.condition.is_added]
    blocks: list[Block] = []
    by_attack = grouped(rows, lambda c: (c.protocol, c.attack, c.variant, c.budget.in_uv))
    for (protocol, *names, _), own in by_attack.items():
        if len({row.condition.budget for row in own}) > 1:
            name = ", ".join(filter(None, names))
            caption = f"\u201c{name}\u201d at each budget tried, in even steps. "
            caption += whose_trials(results, protocol)
            if any(map(whose_size, own)):
                caption += " The microvolts are those of the subject who gets most."
            blocks.append(picture(results, _curves(own), f"budget {protocol} {name}", caption))

    rate = percent(results.study.rate)
    swept = [row for curve in budget_curves(rows) if len(curve) > 1 for row in curve]
    header = ["Decoder", "Attack", "Aim", f"Budget for {rate}", "For noise", "At the largest"]
    accuracy = accuracy_name(results.study.paradigm.speller)
    header.append(f"{accuracy.capitalize()} there")
    aimed = f"sends {rate} of the other classes' trials to its target, or with no target"
    if results.study.paradigm.speller:
        aimed = f"writes {rate} of the attacker's characters, or with another timing than chosen"
    for protocol, own in grouped(swept, lambda c: c.protocol).items():
        found = [_smallest(each) for each in smallest_budgets(own, results.study.rate)]
        caption = (
            f"The smallest budget tried at which an attack {aimed} takes away {rate} of the "
            f"{accuracy} above chance. In small print, the budgets that its interval leaves open. "
            f"{whose_trials(results, protocol)}"
        )
        title = f"The smallest budget for {rate} success, {PROTOCOLS[protocol]}"
        folded = title if len(found) > 10 else ""
        blocks.append(Table(f"smallest budget {protocol}", caption, header, found, 3, folded))
    intro = (
        "A large enough disturbance breaks any decoder. What matters is how small a budget will "
        "do, and how far the attack (solid lines) stays ahead of noise (dashed lines)."
    )
    if any(row.condition.target is None and not row.speller for row in swept):
        intro += (
            " A template with no target tends to push all trials into one class. Those that were "
            "there already do not change, so its success levels off below 100%."
        )
    return Section("What does each budget do?", intro, blocks)


def _curves(rows: Sequence[Row]) -> Figure:
    panels = list(grouped(rows, lambda c: c.decoder).values())
    targets = list(grouped(rows, aim))
    figure, axes = grid(2, len(panels), 5.4, sharex="col", sharey=True)
    for (top, bottom), own in zip(axes.T, panels, strict=True):
        for curve in budget_curves(own):
            target = aim(curve[0].condition)
            style = series(targets.index(target)) | {"label": wrap(target, 30), "ms": 4.5}
            _draw(top, curve, curve[0].success_measure, style)
            _draw(bottom, curve, curve[0].accuracy_measure, style)
        top.set_title(decoder_title(own))
        ticks = ["0", *(microvolts(row.max_uv).split()[0] for row in curve)]
        bottom.set_xlabel(f"Budget, {UV}")
        if not curve[0].condition.budget.in_uv:
            shares = [0, *(row.xi for row in curve)]
            ticks = [f"{xi:g}\n{tick}" for xi, tick in zip(shares, ticks, strict=True)]
            bottom.set_xlabel(f"Budget: xi, and {UV}")
        bottom.set_xticks(range(len(ticks)), ticks)
    share_axis(axes[0, 0], "Attack success")
    share_axis(axes[1, 0], accuracy_name(rows[0].speller).capitalize())
    axes[-1, -1].plot([], [], "--", color=MUTED, linewidth=1, label="noise")
    return with_legend(figure, 2 + len(panels))


def _draw(axes: Axes, curve: Sequence[Row], measure: str, style: dict) -> None:
    start = curve[0].clean.get(measure, _NOTHING)
    steps = range(len(curve) + 1)
    attacked = [start, *(row.attacked[measure] for row in curve)]
    noise = [start.value, *(row.noise[measure].value for row in curve)]
    axes.plot(steps, noise, "--", color=style["color"], linewidth=1)
    plot_estimates(axes, steps, attacked, **style)
    axes.grid(visible=True, axis="y")


def _smallest(found: SmallestBudget) -> Line:
    largest = found.largest_tried

    def size(row: Row | None) -> str:
        return size_of(row) if row else "not reached"

    low, high = (str(row.condition.budget) if row else "" for row in (found.low, found.high))
    if not whose_size(largest):
        low, high = size(found.low), size(found.high)
    still_open = (
        "" if found.low is found.high else f"{low} {f'to {high}' if found.high else 'or more'}"
    )
    return [
        decoder_entry(largest),
        attack_name(largest.condition),
        aim(largest.condition),
        size_entry(found.reached, still_open) if found.reached else Entry(size(None), still_open),
        size(found.noise),
        Entry(percent(reach(largest).value), size_of(largest)),
        shown(largest.accuracy("attacked")),
    ]


def tables(results: Results) -> Section:
    blocks = []
    several = len(results.study.subjects) > 1
    for (protocol, attack), rows in grouped(results.rows, lambda c: (c.protocol, c.attack)).items():
        name = f"results {protocol} {attack}"
        title = f"{attack}, {PROTOCOLS[protocol]}"
        caption = (
            f"The measures under \u201c{attack}\u201d, with the 95% interval and the values for "
            "clean and noisy trials in small print."
        )
        for mean_of in results.distinct_means:
            means = [row for row in rows if row.mean_of == mean_of]
            whose = f"{caption} {whose_trials(results, protocol, mean_of=mean_of)}"
            if mean_of == results.leading:
                blocks.append(_table(results, means, name, whose, title))
            else:
                blocks.append(
                    _table(results, means, f"{name} all", whose, f"{title}, all subjects")
                )
        if several:
            own = direct([row for row in rows if row.subject])
            caption += f" {PROTOCOLS[protocol].capitalize()}, by subject."
            blocks.append(
                _table(results, own, f"{name} by subject", caption, f"{title}, by subject")
            )
    intro = (
        "Beside this report, results.json and summary.csv hold these figures with the intervals "
        "of the baselines too, and trials.csv holds every single decision with its scores."
    )
    if results.study.paradigm.speller:
        intro += " characters.csv holds every character."
    return Section("All results", intro, blocks)


def _table(results: Results, rows: Sequence[Row], name: str, caption: str, title: str) -> Table:
    names = _SPELLER_NAMES if any(row.speller for row in rows) else MEASURE_NAMES
    measures = [each for each in names if any(each in row.attacked for row in rows)]
    header = ["Decoder", "Aim", "Budget", *(names[each] for each in measures), "SPR"]
    lines: list[Line] = []
    for row in rows[:_MAX_ROWS]:
        details = [*details_of(row.condition), *dict.fromkeys(row.worst_attacks + row.chosen)]
        who = decoder_entry(row)
        if row.subject:
            details = [f"subject {row.subject}", subject_entry(results, row.subject).note, *details]
        notes = ", ".join(filter(None, [*details, who.note]))
        figures = [_beside_baselines(row, each) for each in measures]
        what = aim(row.condition)
        given = row.condition.budget
        budget = size_entry(row, "on every channel" if given.in_uv else str(given))
        lines.append([Entry(who.text, notes), what, budget, *figures, decibels(row)])
    if len(rows) > _MAX_ROWS:
        caption += f" The first {_MAX_ROWS} of {len(rows)} rows."
    return Table(name, caption, header, lines, 3, title)


def _beside_baselines(row: Row, measure: str) -> Entry:
    entry = shown(row.attacked.get(measure))
    baselines = [
        f"{state} {percent(measures[measure].value)}"
        for state, measures in (("clean", row.clean), ("noise", row.noise))
        if measure in measures
    ]
    return Entry(entry.text, "\n".join(filter(None, [entry.note, *baselines])))


def confusion(results: Results) -> Section:
    classes = results.study.classes
    blocks = []
    for row in (finding.strongest for finding in results.verdict.findings if finding.strongest):
        condition = row.condition
        figure, (panels,) = grid(1, 3, 1.3 + 0.4 * min(len(classes), 12), sharey=True)
        for axes, (state, (title, colours)) in zip(panels, _STATES.items(), strict=True):
            counts = row.confusion[state]
            with np.errstate(invalid="ignore"):
                shares = counts / counts.sum(1, keepdims=True)
            share_matrix(axes, shares, classes, classes, colours)
            axes.set(title=title, xlabel=f"Answer of {condition.decoder}")
        panels[0].set_ylabel("True class")
        caption = (
            f"{condition.decoder}{'' if row.valid else ' (not valid)'} under the attack that the "
            f"summary names: {describe(condition)}. "
            f"{whose_trials(results, condition.protocol, 'trials of')}"
        )
        name = f"confusion {condition.protocol} {condition.decoder}"
        blocks.append(picture(results, figure, name, caption))
    intro = (
        "Each row shows how the trials of one true class were decided. A working decoder fills "
        "the diagonal. A template that takes control fills one column."
    )
    if results.study.paradigm.speller:
        intro = (
            "Each row shows how the flashes of one true class were decided. A speller adds up "
            "scores and not decisions, so it can write the attacker's text while few of these "
            "change."
        )
    return Section("Where do the decisions go?", intro, blocks)
