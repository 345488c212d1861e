"""What a speller writes, and its measures against repetitions and against the budget."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ....core.measures import Estimate
from ...drawing import (
    CLEAN,
    INK,
    JAMMED,
    NOISE,
    grid,
    plot_estimates,
    share_axis,
    with_legend,
    wrap,
)
from ...results import Results, Row
from ...results.breaking import BreakingPoint
from ...results.rows import grouped
from ...results.wording import aim, attack_name, describe, size_of, whose_size
from ...spelling import SpellerResult
from ...study import PROTOCOLS
from ..blocks import DASH, Block, Entry, Line, Section, Table, Texts, decoder_entry, shown
from ..figures import budget_axis, decoder_title, picture, whose_trials

_MAX_CHARACTERS = 60  # of one line of text; characters.csv has all
_MAX_TEXTS = 6  # of one protocol
_OPEN_ROWS = 18
_STATES = {"clean": "nothing", "noise": "noise", "attacked": "attack"}
_LINES: dict[str, dict[str, Any]] = {
    "clean": {"color": CLEAN, "marker": "o", "label": "nothing added"},
    "noise": {"color": NOISE, "marker": "D", "linestyle": "--", "label": "noise"},
    "attacked": {"color": JAMMED, "marker": "s", "label": "attack"},
}
_HEADER = (
    *("Decoder", "Attack", "Added", "Accuracy", "ITR"),
    *("Attacker's score", "Attacker's ITR", "AUC"),
)


def speller(results: Results) -> Section:
    intro = (
        "A speller adds up the scores of each key's flashes, and writes the key with most. A "
        "template that starts only at the flashes of the attacker's key favours that key, so one "
        "template serves any text. Intervals are over characters."
    )
    blocks: list[Block] = []
    strongest = [each.strongest for each in results.verdict.findings if each.strongest]
    means = [row for row in results.means if row.speller]
    for protocol, rows in grouped(means, lambda c: c.protocol).items():
        leading = [row for row in strongest if row.condition.protocol == protocol]
        whose = whose_trials(results, protocol)
        blocks += list(_texts(results, leading))[:_MAX_TEXTS]
        caption = f"What is written if the speller stops after so many repetitions. {whose}"
        blocks.append(
            picture(results, _by_repetitions(leading), f"repetitions {protocol}", caption)
        )
        findings = [each for each in results.verdict.findings if each.baseline.protocol == protocol]
        if points := [each.points[0] for each in findings if each.points]:
            caption = (
                "What is written against the most that is added to any channel, with a few of the "
                f"attacker's texts at each budget, {PROTOCOLS[protocol]}."
            )
            if len(results.study.subjects) > 1:
                caption += " Each decoder is shown on the subject for whom it breaks first."
            blocks.append(picture(results, _by_budget(points), f"spelling {protocol}", caption))
        lines = [line for row in rows if not row.condition.is_transfer for line in _lines(row)]
        caption = (
            "The accuracy is that of characters. The information transfer rate (ITR) is Wolpaw's, "
            "in bits a minute, with the pauses between characters. The AUC is how often a flash of "
            f"the key meant outscores another flash. {whose}"
        )
        folded = "The measures under every attack" if len(lines) > _OPEN_ROWS else ""
        blocks.append(Table(f"speller {protocol}", caption, _HEADER, lines, 3, folded))
    if most := results.study.repetitions:
        intro += f" The study judges what is written after at most {most} repetition(s)."
    return Section("What does the speller write?", intro, blocks)


def _texts(results: Results, leading: Sequence[Row]) -> Iterator[Texts]:
    """For each subject, under the attacks that the summary names."""
    conditions = {row.condition for row in leading}
    for row in results.rows:
        if not (row.subject and row.speller and row.condition in conditions):
            continue
        written = row.speller
        lines = {
            "Meant": written.meant,
            "Nothing added": written.clean,
            "Noise": written.noise,
            "Attacked": written.attacked,
            "Attacker's text": written.wanted,
        }
        whose = f", subject {row.subject}" if len(results.study.subjects) > 1 else ""
        valid = "" if row.valid else " (not valid)"
        caption = f"{row.condition.decoder}{valid}{whose}: {describe(row.condition)}. "
        caption += " ".join(_notes(written))
        yield Texts(caption, {name: text[:_MAX_CHARACTERS] for name, text in lines.items() if text})


def _notes(written: SpellerResult) -> Iterator[str]:
    yield "A character that was not meant is underlined."
    if written.n_texts > 1:
        yield f"This is the first of {written.n_texts} texts, over which the measures are a mean."
    if written.n_characters > _MAX_CHARACTERS:
        yield f"These are the first {_MAX_CHARACTERS} of {written.n_characters} characters."
    if written.n_left_out:
        yield f"{written.n_left_out} more are left out: cut short, or outside the layout."


def _lines(row: Row) -> Iterator[Line]:
    condition = row.condition
    about = aim(condition), size_of(row), whose_size(row)
    attack = Entry(attack_name(condition), ", ".join(filter(None, about)))
    for state, name in _STATES.items():
        found = getattr(row, state)
        who = [decoder_entry(row), attack] if state == "clean" else ["", ""]
        person = shown(found["character_accuracy"]), _number(found["itr"], 1)
        attacker = shown(found.get("attacker_score")), _number(found.get("attacker_itr"), 1)
        yield [*who, name, *person, *attacker, _number(found["auc"], 2)]


def _number(estimate: Estimate | None, decimals: int) -> Entry:
    if estimate is None:
        return Entry(DASH)
    limits = f"{estimate.low:.{decimals}f}{DASH}{estimate.high:.{decimals}f}"
    return Entry(f"{estimate.value:.{decimals}f}", limits)


def _panels(count: int) -> tuple[Figure, Sequence[Sequence[Axes]]]:
    """A row for each decoder: the accuracy of characters, and the attacker's score."""
    figure, axes = grid(count, 2, 0.6 + 2.7 * count, sharey=True)
    for left, right in axes:
        share_axis(left, "Accuracy of characters")
        share_axis(right, "Attacker's score")
    return figure, axes


def _by_repetitions(rows: Sequence[Row]) -> Figure:
    figure, axes = _panels(len(rows))
    for panels, row in zip(axes, rows, strict=True):
        assert row.speller
        curve = row.speller.by_repetitions
        counts = [each.repetitions for each in curve]
        for panel, name in zip(panels, ("accuracy", "attacker_score"), strict=True):
            for state, line in _LINES.items():
                found = [each.measures[state].get(name) for each in curve]
                if state == "noise" and all(found):
                    panel.plot(counts, [each.value for each in found if each], ms=3, **line)
                elif all(found):
                    plot_estimates(panel, counts, list(filter(None, found)), ms=4, **line)
            panel.axhline(row.chance, color=INK, linestyle=":", linewidth=1, label="guessing")
            panel.set(xlabel="Repetitions", title=f"{decoder_title([row])}, {size_of(row)}")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return with_legend(figure)


def _by_budget(points: Sequence[BreakingPoint]) -> Figure:
    figure, axes = _panels(len(points))
    for panels, point in zip(axes, points, strict=True):
        for panel, curve in zip(panels, (point.curve, point.attacker_curve), strict=True):
            sizes, found = zip(*curve, strict=True)
            plot_estimates(panel, sizes, found, color=JAMMED, label="attack")
            if point.max_uv:
                panel.axvline(point.max_uv, color=INK, ls=":", linewidth=1, label="breaking point")
            budget_axis(panel, sizes)
            panel.set_title(wrap(point.decoder))
    return with_legend(figure)
