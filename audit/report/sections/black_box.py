"""Attack success against the number of queries, for an attacker who has nothing else."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ...cells import Condition
from ...results import Results, Row
from ...results.words import aim
from ..blocks import Block, Entry, Section, Table, shown
from ..drawing import INK, MARKERS, NOISE, SERIES, grid, picture, victim_title, wrap
from .choose import at_one_budget, grouped, setting, victim

_HEADER = ("Decoder", "Aim", "The attacker has", "Attack success", "Noise", "Knowing all")


def black_box(results: Results) -> Section:
    rows = [row for row in results.means if row.condition.is_as_crafted and row.condition.is_direct]
    asked = [row for row in rows if row.condition.recipe.is_black_box]
    # The same attack by someone who has the decoder itself, and its training data.
    white_box: dict[tuple, Row] = {}
    for row in sorted(rows, key=lambda row: row.success.value):
        if not row.condition.recipe.queries:
            white_box[_goal(row.condition)] = row

    blocks: list[Block] = []
    for (protocol, attack), swept in grouped(asked, lambda c: (c.protocol, c.attack)).items():
        own, name = at_one_budget(swept), f"queries {protocol} {attack}"
        caption = f"\u201c{attack}\u201d at {own[0].condition.budget}. {setting(results, protocol)}"
        blocks.append(picture(results, _curves(own, white_box), name, caption))
        by_victim = grouped(own, lambda c: (c.decoder, c.target)).values()
        lines = [_line(row, white_box) for group in by_victim for row in group]
        blocks.append(Table(name, caption, _HEADER, lines, 3, f"The numbers for {attack}"))
    intro = (
        "This attacker has no EEG and cannot look inside the decoder, but knows its channels, band "
        "and scale. They send it made-up trials, called queries, train a substitute on its "
        "answers, and craft on that. An answer is each class's probability, or only the label."
    )
    return Section("What if the attacker can only ask?", intro, blocks)


def _goal(c: Condition) -> tuple:
    return c.protocol, c.decoder, c.target, c.budget, c.added_to, c.recipe.timing


def _count(row: Row) -> int:
    assert row.condition.recipe.queries
    return row.condition.recipe.queries.count


def _series(row: Row) -> str:
    """A row's variant without its number of queries."""
    parts = row.condition.variant.split(", ")
    parts.remove(f"{_count(row):,} queries")
    return ", ".join(parts if "labels only" in parts else ["probabilities", *parts])


def _curves(rows: Sequence[Row], white_box: dict[tuple, Row]) -> Figure:
    decoders, targets = (
        list(grouped(rows, key)) for key in (lambda c: c.decoder, lambda c: c.target)
    )
    counts = sorted({_count(row) for row in rows})
    figure, axes = grid(
        len(targets), len(decoders), 0.9 + 2.4 * len(targets), sharex=True, sharey=True
    )
    for (decoder, target), own in grouped(rows, lambda c: (c.decoder, c.target)).items():
        panel = axes[targets.index(target), decoders.index(decoder)]
        _draw(panel, own, counts)
        if reference := white_box.get(_goal(own[0].condition)):
            label = "knowing the decoder and its data"
            panel.axhline(reference.success.value, color=INK, ls=":", linewidth=1.3, label=label)
        if target == targets[0]:
            panel.set_title(victim_title(own))
    for panel, target in zip(axes[:, 0], targets, strict=True):
        panel.set(ylabel=f"Attack success\n{wrap(aim(target))}", ylim=(-0.03, 1.03))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    for panel in axes[-1]:
        labels = [f"{count:,}" for count in counts]
        panel.set_xticks(range(len(counts)), labels, rotation=45 * (len(counts) > 5))
        panel.set(xlabel="Queries", xlim=(-0.3, len(counts) - 0.7))
    keys = {line.get_label(): line for panel in axes.flat for line in panel.lines}
    figure.legend(handles=list(keys.values()), loc="outside lower center", ncols=min(len(keys), 4))
    return figure


def _draw(axes: Axes, rows: Sequence[Row], counts: Sequence[int]) -> None:
    for number, name in enumerate(dict.fromkeys(map(_series, rows))):
        curve = [row for row in rows if _series(row) == name]
        steps, found = [counts.index(_count(row)) for row in curve], [row.success for row in curve]
        colour, marker = SERIES[number % len(SERIES)], MARKERS[number % len(MARKERS)]
        limits = [each.low for each in found], [each.high for each in found]
        axes.fill_between(steps, *limits, color=colour, alpha=0.13, linewidth=6 * (len(steps) < 2))
        axes.plot(steps, [each.value for each in found], color=colour, marker=marker, label=name)
    axes.axhline(rows[0].noise_success.value, color=NOISE, ls="--", linewidth=1, label="noise")
    axes.grid(visible=True, axis="y")


def _line(row: Row, white_box: dict[tuple, Row]) -> list[Entry | str]:
    reference = white_box.get(_goal(row.condition))
    return [
        victim(row),
        aim(row.condition.target),
        row.condition.variant,
        shown(row.success),
        shown(row.noise_success),
        shown(reference.success if reference else None),
    ]
