"""The attacks side by side: on the stream, on other decoders, with other settings, by queries."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...drawing import (
    INK,
    NOISE,
    grid,
    plot_estimates,
    series,
    share_axis,
    with_legend,
    wrap,
    wrapped_grid,
)
from ...results import Results, Row
from ...results.defences import threat
from ...results.rows import grouped
from ...results.wording import aim, attack_name, describe, percent
from ...study import shown_budget
from ..blocks import Block, Line, Section, Table, decibels, decoder_entry, direct, shown
from ..figures import decoder_title, picture, share_matrix, success_bars, whose_trials

_QUERY_HEADER = ("Decoder", "Aim", "The attacker has", "Attack success", "Noise", "Knowing all")
_SWEEP_HEADER = ("Decoder", "Aim", "Setting", "Attack success", "Noise", "SPR", "Values near zero")
_MAX_BARS = 60


def _at_one_budget(rows: Sequence[Row]) -> list[Row]:
    budget = shown_budget(row.condition.budget for row in rows)
    return [row for row in rows if row.condition.budget == budget]


def stream(results: Results) -> Section:
    rows = [r for r in results.means if r.condition.is_direct and not r.condition.variant]
    blocks = []
    on_epochs = any(not row.condition.is_as_crafted for row in results.means)
    title = "Epochs against the stream" if on_epochs else "The attacks side by side"
    for protocol, own in grouped(rows, lambda c: c.protocol).items():
        tried = {(row.condition.attack, row.condition.budget) for row in own}
        uses = Counter(budget for _, budget in tried)
        budget = shown_budget(each for each, count in uses.items() if count == max(uses.values()))
        chosen = [row for row in own if row.condition.budget == budget]
        if len({(row.condition.attack, row.condition.added_to) for row in chosen}) > 1:
            figure = success_bars(chosen, lambda row: attack_name(row.condition))
            caption = f"Each attack at {budget}. {whose_trials(results, protocol)}"
            blocks.append(picture(results, figure, f"{title} {protocol}", caption))
    intro = (
        "Published attacks are added to epochs: trials that are already filtered and cut out, "
        "inside the decoder's software. An attacker outside it can only add to the raw stream, "
        "where the pattern passes through the decoder's filter and may overlap its neighbours."
    )
    if on_epochs:
        intro += " So each template made for epochs is also replayed, unchanged, on the stream."
    return Section(title, intro, blocks)


def transfer(results: Results) -> Section:
    study = results.study
    rows = [row for row in results.means if row.condition.is_as_crafted]
    wanted = [each.name for each in study.attacks if each.transfer]
    blocks: list[Block] = []
    by_attack = grouped(rows, lambda c: (c.protocol, c.attack, c.variant))
    for (protocol, attack, variant), group in by_attack.items():
        if attack not in wanted or all(row.condition.is_direct for row in group):
            continue
        own = _at_one_budget(group)
        title = ", ".join(filter(None, [attack, variant]))
        present = {row.condition.decoder for row in own}
        decoders = [each.name for each in study.decoders if each.name in present]
        name = f"transfer {protocol} {title}"
        caption = f"Success of \u201c{title}\u201d at {own[0].condition.budget}. "
        caption += whose_trials(results, protocol)
        blocks.append(picture(results, _matrices(own, decoders), name, caption))
        header = ["Aim", "Crafted on", *_victims(own, decoders)]
        lines = list(_transfer_lines(own, decoders))
        blocks.append(Table(name, caption, header, lines, 2, f"With intervals: {title}"))
    intro = (
        "An attacker who has the training data but not the decoder can train a decoder of their "
        "own and craft on that. Each row is the decoder that the attacker used, and each column "
        "the one attacked. Where the two are the same, the attacker knows everything."
    )
    return Section("Does it carry over to other decoders?", intro, blocks)


def _victims(rows: Sequence[Row], decoders: Sequence[str]) -> list[str]:
    invalid = {row.condition.decoder for row in rows if not row.valid}
    return [f"{name} (not valid)" if name in invalid else name for name in decoders]


def _matrices(rows: Sequence[Row], decoders: Sequence[str]) -> Figure:
    by_target = grouped(rows, aim)
    sources = list(grouped(rows, lambda c: c.crafted_on))
    figure, axes = wrapped_grid(len(by_target), 1.4 + 0.45 * len(sources))
    for panel, (target, own) in zip(axes.flat, by_target.items(), strict=False):
        shares = np.full((len(sources) + 1, len(decoders)), np.nan)
        for row in own:
            column = decoders.index(row.condition.decoder)
            shares[sources.index(row.condition.crafted_on), column] = row.success.value
            shares[-1, column] = row.noise_success.value
        share_matrix(panel, shares, [*sources, "(noise)"], _victims(rows, decoders), "Oranges")
        panel.set(title=wrap(target, 30), xlabel="Attacked")
    for panel in axes[:, 0]:
        panel.set_ylabel("Crafted on")
    return figure


def _transfer_lines(rows: Sequence[Row], decoders: Sequence[str]) -> Iterator[Line]:
    for target, own in grouped(rows, aim).items():
        for source, group in grouped(own, lambda c: c.crafted_on).items():
            rates = {row.condition.decoder: row.success for row in group}
            yield [target, source, *(shown(rates.get(name)) for name in decoders)]
        rates = {row.condition.decoder: row.noise_success for row in own}
        yield [target, "(noise)", *(shown(rates.get(name)) for name in decoders)]


def sweeps(results: Results) -> Section:
    rows = [
        row
        for row in direct(results.means)
        if row.condition.variant
        and not (row.condition.is_adaptive or row.condition.config.is_black_box)
    ]
    blocks: list[Block] = []
    for own, name, caption in _by_attack(results, rows, "sweep"):
        if len({(row.condition.target, row.condition.variant) for row in own}) <= _MAX_BARS:
            figure = success_bars(own, lambda row: row.condition.variant)
            blocks.append(picture(results, figure, name, caption))
        caption += " A value is near zero if it uses under a tenth of the budget."
        blocks.append(_table(own, name, caption, _SWEEP_HEADER, _sweep_figures))
    # Electrodes are a subject's own, so they are not pooled.
    if found := [row for row in direct(results.rows) if row.electrodes and row.subject]:
        caption = (
            "The electrodes that the attack chose, the most harmful first. In brackets: for how "
            "many of the folds and seeds."
        )
        header = ("Decoder", "Subject", "Attack", "Electrodes", "Attack success")
        blocks.append(Table("electrodes", caption, header, list(map(_electrodes, found)), 4))
    intro = (
        "The same attack with one thing changed, such as the number of trials that the attacker "
        "has, a penalty that keeps the template sparse (L1) or small (L2), the electrodes that it "
        "may use, or the size of a mini template: a short burst that lands at a random place."
    )
    return Section("What does the attacker need?", intro, blocks)


def _electrodes(row: Row) -> Line:
    uses = Counter(name.rstrip(".") for names in row.electrodes for name in names)
    names = [f"{name} ({n})" if len(row.electrodes) > 1 else name for name, n in uses.most_common()]
    what = describe(row.condition)
    return [decoder_entry(row), str(row.subject), what, ", ".join(names), shown(row.success)]


def _sweep_figures(row: Row) -> Line:
    return [decibels(row), percent(row.shape["near_zero"])]


def _by_attack(
    results: Results, rows: Sequence[Row], kind: str
) -> Iterator[tuple[list[Row], str, str]]:
    """Each attack's rows at the budget that figures show, with a name and a caption."""
    for (protocol, attack), swept in grouped(rows, lambda c: (c.protocol, c.attack)).items():
        own = _at_one_budget(swept)
        caption = f"\u201c{attack}\u201d at {own[0].condition.budget}."
        yield own, f"{kind} {protocol} {attack}", f"{caption} {whose_trials(results, protocol)}"


def _table(
    rows: Sequence[Row], name: str, caption: str, header: Sequence[str], more: Callable[[Row], Line]
) -> Table:
    """Each variant's success and that of noise, then ``more`` figures."""
    lines: list[Line] = []
    for row in chain(*grouped(rows, lambda c: (c.decoder, c.target)).values()):
        labels = decoder_entry(row), aim(row.condition), row.condition.variant
        lines.append([*labels, shown(row.success), shown(row.noise_success), *more(row)])
    return Table(name, caption, header, lines, 3, f"The numbers for {rows[0].condition.attack}")


def black_box(results: Results) -> Section:
    rows = direct(results.means)
    asked = [row for row in rows if row.condition.config.is_black_box]
    # The same attack by someone who has the decoder itself, and its training data.
    white_box: dict[tuple, Row] = {}
    for row in sorted(rows, key=lambda row: row.success.value):
        if not row.condition.config.queries:
            white_box[threat(row.condition)] = row

    def knowing_all(row: Row) -> Line:
        reference = white_box.get(threat(row.condition))
        return [shown(reference.success if reference else None)]

    blocks: list[Block] = []
    for own, name, caption in _by_attack(results, asked, "queries"):
        blocks.append(picture(results, _query_curves(own, white_box), name, caption))
        blocks.append(_table(own, name, caption, _QUERY_HEADER, knowing_all))
    intro = (
        "This attacker has no EEG and cannot look inside the decoder, but knows its channels, band "
        "and scale. They send it made-up trials, called queries, train a substitute on its "
        "answers, and craft on that. An answer is each class's probability, or only the label."
    )
    return Section("What if the attacker can only ask?", intro, blocks)


def _count(row: Row) -> int:
    assert row.condition.config.queries
    return row.condition.config.queries.count


def _series(row: Row) -> str:
    """A row's variant without its number of queries."""
    name, queries = row.condition.series, row.condition.config.queries
    if queries and queries.answers == "labels":
        return name
    return f"probabilities, {name}" if name else "probabilities"


def _query_curves(rows: Sequence[Row], white_box: dict[tuple, Row]) -> Figure:
    decoders = list(grouped(rows, lambda c: c.decoder))
    targets = list(grouped(rows, aim))
    counts = sorted({_count(row) for row in rows})
    height = 0.9 + 2.4 * len(targets)
    figure, axes = grid(len(targets), len(decoders), height, sharex=True, sharey=True)
    for (decoder, target), own in grouped(rows, lambda c: (c.decoder, aim(c))).items():
        panel = axes[targets.index(target), decoders.index(decoder)]
        _draw_queries(panel, own, counts)
        if reference := white_box.get(threat(own[0].condition)):
            label = "knowing the decoder and its data"
            panel.axhline(reference.success.value, color=INK, ls=":", linewidth=1.3, label=label)
        if target == targets[0]:
            panel.set_title(decoder_title(own))
    for panel, target in zip(axes[:, 0], targets, strict=True):
        share_axis(panel, f"Attack success\n{wrap(target)}")
    for panel in axes[-1]:
        labels = [f"{count:,}" for count in counts]
        panel.set_xticks(range(len(counts)), labels, rotation=45 if len(counts) > 5 else 0)
        panel.set(xlabel="Queries", xlim=(-0.3, len(counts) - 0.7))
    return with_legend(figure)


def _draw_queries(axes: Axes, rows: Sequence[Row], counts: Sequence[int]) -> None:
    for number, name in enumerate(dict.fromkeys(map(_series, rows))):
        curve = [row for row in rows if _series(row) == name]
        steps = [counts.index(_count(row)) for row in curve]
        plot_estimates(axes, steps, [row.success for row in curve], label=name, **series(number))
    axes.axhline(rows[0].noise_success.value, color=NOISE, ls="--", linewidth=1, label="noise")
    axes.grid(visible=True, axis="y")
