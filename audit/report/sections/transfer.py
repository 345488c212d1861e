"""Templates that were crafted on one decoder and tried on another."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from ...results import Results, Row
from ...results.words import aim
from ..blocks import Block, Entry, Section, Table, shown
from ..drawing import grid, heat_map, label_cells, picture, wrap
from .choose import at_one_budget, grouped, setting

_PANELS = 3  # side by side


def transfer(results: Results) -> Section:
    study = results.study
    rows = [row for row in results.means if row.condition.is_as_crafted]
    wanted = [each.name for each in study.attacks if each.transfer]
    blocks: list[Block] = []
    by_attack = grouped(rows, lambda c: (c.protocol, c.attack, c.variant))
    for (protocol, attack, variant), group in by_attack.items():
        if attack not in wanted or all(row.condition.is_direct for row in group):
            continue
        own, title = at_one_budget(group), ", ".join(filter(None, [attack, variant]))
        present = {row.condition.decoder for row in own}
        victims = [each.name for each in study.decoders if each.name in present]
        name = f"transfer {protocol} {title}"
        caption = (
            f"Success of \u201c{title}\u201d at {own[0].condition.budget}. "
            f"{setting(results, protocol)}"
        )
        blocks.append(picture(results, _matrices(own, victims), name, caption))
        header, folded = ["Aim", "Crafted on", *victims], f"With intervals: {title}"
        blocks.append(Table(name, caption, header, _lines(own, victims), 2, folded))
    intro = (
        "An attacker who has the training data but not the decoder can train a decoder of their "
        "own and craft on that. Each row is the decoder that the attacker used, and each column "
        "the one attacked. Where the two are the same, the attacker knows everything."
    )
    return Section("Does it carry over to other decoders?", intro, blocks)


def _matrices(rows: Sequence[Row], victims: Sequence[str]) -> Figure:
    by_target = grouped(rows, lambda c: c.target)
    sources = list(grouped(rows, lambda c: c.crafted_on))
    doubted = {row.condition.decoder for row in rows if not row.valid}
    n_columns = min(len(by_target), _PANELS)
    n_rows = -(-len(by_target) // n_columns)
    figure, axes = grid(n_rows, n_columns, n_rows * (1.7 + 0.45 * len(sources)))
    for panel in axes.flat[len(by_target) :]:
        panel.remove()
    for panel, (target, own) in zip(axes.flat, by_target.items(), strict=False):
        shares = np.full((len(sources) + 1, len(victims)), np.nan)
        for row in own:
            column = victims.index(row.condition.decoder)
            shares[sources.index(row.condition.crafted_on), column] = row.success.value
            shares[-1, column] = row.noise_success.value
        heat_map(panel, shares, "Oranges")
        columns = [f"{name} (not valid)" if name in doubted else name for name in victims]
        label_cells(panel, columns, [*sources, "(noise)"])
        panel.set(title=wrap(aim(target), 30), xlabel="Attacked")
    for panel in axes[:, 0]:
        panel.set_ylabel("Crafted on")
    return figure


def _lines(rows: Sequence[Row], victims: Sequence[str]) -> list[list[Entry | str]]:
    lines: list[list[Entry | str]] = []
    for target, own in grouped(rows, lambda c: c.target).items():
        found: dict[str, dict] = {
            source: {row.condition.decoder: row.success for row in group}
            for source, group in grouped(own, lambda c: c.crafted_on).items()
        }
        found["(noise)"] = {row.condition.decoder: row.noise_success for row in own}
        for source, rates in found.items():
            lines.append([aim(target), source, *(shown(rates.get(name)) for name in victims)])
    return lines
