"""Success and accuracy against the budget, and the smallest budget that is enough."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from ...results import Estimate, Results, Row
from ...results.budgets import SmallestBudget, budget_curves, reach, smallest_budgets
from ...results.words import aim, attack_name, microvolts, percent
from ..blocks import Block, Entry, Section, Table, shown
from ..drawing import MARKERS, MUTED, SERIES, grid, picture, victim_title, wrap
from .choose import grouped, setting, victim

_NOTHING = Estimate(0.0, 0.0, 0.0)


def budgets(results: Results) -> Section:
    rows = [row for row in results.means if row.condition.is_as_crafted and row.condition.is_direct]
    blocks: list[Block] = []
    rows = [row for row in rows if not row.condition.is_added]
    by_attack = grouped(rows, lambda c: (c.protocol, c.attack, c.variant, c.budget.in_uv))
    for (protocol, *names, _), own in by_attack.items():
        if len({row.condition.budget for row in own}) > 1:
            name = ", ".join(filter(None, names))
            caption = (
                f"\u201c{name}\u201d at each budget tried, in even steps. "
                f"{setting(results, protocol)}"
            )
            blocks.append(picture(results, _curves(own), f"budget {protocol} {name}", caption))

    rate = percent(results.study.rate)
    swept = [row for curve in budget_curves(rows) if len(curve) > 1 for row in curve]
    header = ["Decoder", "Attack", "Aim", f"Budget for {rate}", "For noise", "At the largest"]
    header.append("Balanced accuracy there")
    for protocol, own in grouped(swept, lambda c: c.protocol).items():
        found = [_smallest(each) for each in smallest_budgets(own, results.study.rate)]
        caption = (
            f"The smallest budget tried at which an attack sends {rate} of the other classes' "
            f"trials to its target, or with no target takes away {rate} of the balanced accuracy "
            f"above chance. In small print, the budgets that its interval leaves open. "
            f"{setting(results, protocol)}"
        )
        title = f"The smallest budget for {rate} success, {protocol}-subject"
        folded = title if len(found) > 10 else ""
        blocks.append(Table(f"smallest budget {protocol}", caption, header, found, 3, folded))
    intro = (
        "A large enough disturbance breaks any decoder. What matters is how small a budget will "
        "do, and how far the attack (solid lines) stays ahead of noise (dashed lines)."
    )
    if any(row.condition.target is None for row in swept):
        intro += (
            " A template with no target tends to push all trials into one class. Those that were "
            "there already do not change, so its success levels off below 100%."
        )
    return Section("What does each budget do?", intro, blocks)


def _curves(rows: Sequence[Row]) -> Figure:
    panels = list(grouped(rows, lambda c: c.decoder).values())
    targets = list(dict.fromkeys(row.condition.target for row in rows))
    styles = {
        target: {"color": SERIES[n % len(SERIES)], "marker": MARKERS[n % len(MARKERS)], "ms": 4.5}
        for n, target in enumerate(targets)
    }
    figure, axes = grid(2, len(panels), 5.4, sharex="col", sharey=True)
    for (top, bottom), own in zip(axes.T, panels, strict=True):
        for curve in budget_curves(own):
            style = styles[curve[0].condition.target]
            _draw(top, curve, curve[0].success_measure, style)
            _draw(bottom, curve, "bca", style)
        top.set_title(victim_title(own))
        ticks = ["0", *(microvolts(row.max_uv).split()[0] for row in curve)]
        bottom.set_xlabel("Budget, \N{MICRO SIGN}V")
        if not curve[0].condition.budget.in_uv:
            shares = [0, *(row.xi for row in curve)]
            ticks = [f"{xi:g}\n{tick}" for xi, tick in zip(shares, ticks, strict=True)]
            bottom.set_xlabel("Budget: xi, and \N{MICRO SIGN}V")
        bottom.set_xticks(range(len(ticks)), ticks)
    axes[0, 0].set(ylabel="Attack success", ylim=(-0.03, 1.03))
    axes[1, 0].set_ylabel("Balanced accuracy")
    axes[0, 0].yaxis.set_major_formatter(PercentFormatter(1))
    keys = [Line2D([], [], label=wrap(aim(target), 30), **styles[target]) for target in targets]  # type: ignore[arg-type]
    keys.append(Line2D([], [], color=MUTED, linestyle="--", linewidth=1, label="noise"))
    figure.legend(handles=keys, loc="outside lower center", ncols=min(len(keys), 2 + len(panels)))
    return figure


def _draw(axes: Axes, curve: Sequence[Row], measure: str, style: dict) -> None:
    start, steps = curve[0].clean.get(measure, _NOTHING), range(len(curve) + 1)
    attacked = [start, *(row.attacked[measure] for row in curve)]
    noise = [start.value, *(row.noise[measure].value for row in curve)]
    low, high = [each.low for each in attacked], [each.high for each in attacked]
    axes.fill_between(steps, low, high, color=style["color"], alpha=0.13, linewidth=0)
    axes.plot(steps, noise, "--", color=style["color"], linewidth=1)
    axes.plot(steps, [each.value for each in attacked], linewidth=1.8, **style)
    axes.grid(visible=True, axis="y")


def _smallest(found: SmallestBudget) -> list[Entry | str]:
    largest = found.largest

    def size(row: Row | None) -> str:
        return microvolts(row.max_uv) if row else "not reached"

    limits = f"{size(found.earliest)} or more"
    if found.certain:
        limits = f"{size(found.earliest)} to {size(found.certain)}"
    return [
        victim(largest),
        attack_name(largest.condition),
        aim(largest.condition.target),
        Entry(size(found.reached), "" if found.earliest is found.certain else limits),
        size(found.noise),
        Entry(percent(reach(largest).value), microvolts(largest.max_uv)),
        shown(largest.attacked["bca"]),
    ]
