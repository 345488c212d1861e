"""Attacks that were repeated with other settings."""

from collections import Counter

from ...results import Results, Row
from ...results.words import aim, describe, percent
from ..blocks import Block, Entry, Section, Table, shown
from ..drawing import picture, success_bars
from .choose import at_one_budget, decibels, grouped, setting, victim

_HEADER = ("Decoder", "Aim", "Setting", "Attack success", "Noise", "SPR", "Values near zero")
_MAX_BARS = 60


def sweeps(results: Results) -> Section:
    rows = [
        row
        for row in results.means
        if (c := row.condition).variant
        and c.is_direct
        and c.is_as_crafted
        and not (c.is_adaptive or c.recipe.is_black_box)
    ]
    blocks: list[Block] = []
    for (protocol, attack), swept in grouped(rows, lambda c: (c.protocol, c.attack)).items():
        own, name = at_one_budget(swept), f"sweep {protocol} {attack}"
        caption = f"\u201c{attack}\u201d at {own[0].condition.budget}. {setting(results, protocol)}"
        if len({(row.condition.target, row.condition.variant) for row in own}) <= _MAX_BARS:
            figure = success_bars(own, lambda row: row.condition.variant)
            blocks.append(picture(results, figure, name, caption))
        caption += " A value is near zero if it uses under a tenth of the budget."
        by_victim = grouped(own, lambda c: (c.decoder, c.target)).values()
        lines = [_line(row) for group in by_victim for row in group]
        blocks.append(Table(name, caption, _HEADER, lines, 3, f"The numbers for {attack}"))
    if found := [row for row in results.rows if row.electrodes and _is_listed(row)]:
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


def _is_listed(row: Row) -> bool:
    """Electrodes are a subject's own, so they are not pooled."""
    return bool(row.subject) and row.condition.is_direct and row.condition.is_as_crafted


def _electrodes(row: Row) -> list[Entry | str]:
    uses = Counter(name.rstrip(".") for names in row.electrodes for name in names)
    names = [f"{name} ({n})" if len(row.electrodes) > 1 else name for name, n in uses.most_common()]
    what = describe(row.condition)
    return [victim(row), str(row.subject), what, ", ".join(names), shown(row.success)]


def _line(row: Row) -> list[Entry | str]:
    return [
        victim(row),
        aim(row.condition.target),
        row.condition.variant,
        shown(row.success),
        shown(row.noise_success),
        decibels(row),
        percent(row.shape["near_zero"]),
    ]
