"""What each defence costs, and what it is worth under attacks that are made for it."""

from collections.abc import Sequence
from statistics import median

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ....decoder import DEFENCES
from ...drawing import CLEAN, INK, JAMMED, grid, with_legend, wrap
from ...results import Results
from ...results.defences import DefenceResult, best_defences, comparisons
from ...results.wording import accuracy_name, aim
from ...study import PROTOCOLS, shown_budget
from ..blocks import DASH, Block, Entry, Line, Section, Table, Terms, shown
from ..figures import decoder_title, picture, whose_trials

_HEADER = (
    *("Decoder", "Signs of gradient masking", "Clean", "Clean cost", "Under attack"),
    *("Attack success", "Delay"),
)
_CHOSEN_HEADER = ("Decoder", "Protocol", "Chosen xi", "Cost", "Cost allowed", "Trainings over it")
_TERMS = (
    (
        "Gradient masking",
        "A defence may only hide the slope that attacks follow. It shows when a weak attack beats "
        "a strong one, and then even the worst case here may flatter it.",
    ),
    (
        "Adaptive attacks",
        "Exact follows the decoder's own gradient, and restarts do so from random starts. Transfer "
        "is crafted on the undefended twin. BPDA and EOT get around a hidden gradient. The "
        "gradient-free search needs only answers.",
    ),
)


def defences(results: Results) -> Section:
    blocks: list[Block] = []
    groups = comparisons(results.defences)
    best = best_defences(results.defences)
    for group in groups:
        first = group[0].condition
        where = ", ".join(filter(None, [str(first.budget), first.variant]))
        aims = ", ".join(aim(row.condition) for row in group[0].rows)
        name = f"defences {first.protocol} {where}"
        caption = (
            f"The {accuracy_name(results.study.paradigm.speller)} with nothing added and under the "
            f"worst attack at {where}, as the mean over its aims ({aims}). "
            f"{whose_trials(results, first.protocol)}"
        )
        is_shown = first.budget == shown_budget(own[0].condition.budget for own in groups)
        if is_shown:
            blocks.append(picture(results, _bars(group), name, caption))
        caption += " The cost is in points, against the twin. The delay is that of one decision."
        lines = [_line(each, each in best) for each in group]
        folded = "" if is_shown else f"At {where}, {PROTOCOLS[first.protocol]}"
        blocks.append(Table(name, caption, _HEADER, lines, 2, folded))
    hardened = {(each.decoder, each.condition.protocol): each for each in results.defences}
    if lines := [_chosen(each) for each in hardened.values() if each.hardening]:
        caption = (
            "The budget that adversarial training chose on its validation data, and the balanced "
            "accuracy that this cost there, in points. These are medians over the subjects, folds "
            "and seeds, with the range in small print."
        )
        blocks.append(Table("hardening", caption, _CHOSEN_HEADER, lines, 2))
    if blocks:
        used = {each.defence for each in results.defences}
        kinds = [DEFENCES[name] for name in DEFENCES if name in used]
        blocks.append(Terms([*((kind.title, kind.summary) for kind in kinds), *_TERMS]))
    intro = (
        "A defence often stops only the attack that it was tested with. So each defended decoder "
        "meets several attacks that are made for it, and the most successful one counts. The same "
        f"decoder without the defence meets them too. {results.verdict.remedy}"
    )
    return Section("Does a defence help?", intro, blocks)


def _line(found: DefenceResult, is_best: bool) -> Line:
    name = Entry(found.decoder, "" if found.defence else "no defence")
    if not found.valid:
        name = Entry(found.decoder, "not valid")
    elif is_best:
        name = Entry(found.decoder, "did best", "good")
    success = shown(found.success)
    return [
        name,
        Entry("yes", "; ".join(found.signs), "bad") if found.signs else "none",
        shown(found.clean_accuracy),
        DASH if found.clean_cost is None else f"{100 * found.clean_cost:z.1f}",
        shown(found.attacked_accuracy),
        Entry(success.text, f"{success.note}\nworst: {wrap(found.worst_attack)}"),
        f"{found.delay_ms:.2f} ms",
    ]


def _chosen(found: DefenceResult) -> Line:
    def spread(values: Sequence[float], form: str) -> Entry:
        return Entry(f"{median(values):{form}}", f"{min(values):{form}} to {max(values):{form}}")

    chosen = found.hardening
    return [
        found.decoder,
        PROTOCOLS[found.condition.protocol],
        spread([each.xi for each in chosen], ".3g"),
        spread([100 * each.cost for each in chosen], "z.1f"),
        f"{100 * chosen[0].max_cost:.1f}",
        f"{sum(each.cost > each.max_cost for each in chosen)} of {len(chosen)}",
    ]


def _bars(group: Sequence[DefenceResult]) -> Figure:
    figure, ((axes,),) = grid(1, 1, 1.2 + 0.6 * len(group))
    states = [
        (-0.19, CLEAN, "nothing added", [each.clean_accuracy for each in group]),
        (0.19, JAMMED, "under the worst attack", [each.attacked_accuracy for each in group]),
    ]
    for shift, colour, label, estimates in states:
        places = [number + shift for number in range(len(group))]
        axes.barh(places, [each.value for each in estimates], 0.34, color=colour, label=label)
        limits = [each.low for each in estimates], [each.high for each in estimates]
        axes.hlines(places, *limits, INK, linewidth=1)
    row = group[0].rows[0]
    axes.axvline(row.chance, color=INK, linestyle=":", linewidth=1, label="guessing")
    names = [decoder_title(each.rows) for each in group]
    axes.set_yticks(range(len(group)), names, color=INK)
    axes.set(
        xlim=(0, 1), ylim=(len(group) - 0.5, -0.5), xlabel=accuracy_name(row.speller).capitalize()
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return with_legend(figure)
