"""What the verdict rests on: the gates, failed steps, clean accuracy and breaking points."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...drawing import (
    CLEAN,
    INK,
    JAMMED,
    NOISE,
    plot_estimates,
    share_axis,
    with_legend,
    wrap,
    wrapped_grid,
)
from ...results import Baseline, Results
from ...results.breaking import BreakingPoint
from ...results.findings import interval
from ...results.wording import accuracy_name, microvolts, percent
from ...study import PROTOCOLS
from ..blocks import DASH, Block, Entry, Line, Section, Table, Terms, p_value, shown
from ..figures import budget_axis, picture, subject_entry

_TONES = {"failed": "bad", "invalid": "unsure", "inconclusive": "unsure", "passed": "good"}
_CLEAN_HEADER = ("Decoder", "Protocol", "Subject", "Trials", "Accuracy", "Balanced accuracy")
_SPELLER_HEADER = (
    *("Decoder", "Protocol", "Subject", "Characters", "Balanced accuracy of flashes"),
    "Accuracy of characters",
)
_HEADER = ("Decoder", "Subject", "Attack", "Breaking point", "xi", "Clean", "Under that attack")
_OPEN_CHECKS = 12
_OPEN_ROWS = 16  # of subjects, and of breaking points


def gates(results: Results) -> Section:
    checks = sorted(results.checks, key=lambda check: list(_TONES).index(check.state))
    rows: list[Line] = [
        [Entry(each.state, tone=_TONES[each.state]), each.gate.name, each.case, each.message]
        for each in checks
    ]
    header = ["Result", "Gate", "Case", "Measured"]
    caption = "The gates, with the worst first."
    blocks = [Table("gates", caption, header, rows[:_OPEN_CHECKS], 4)] if rows else []
    if len(rows) > _OPEN_CHECKS:
        blocks.append(Table("gates all", caption, header, rows, 4, f"All {len(rows)} checks"))
    intro = (
        "A gate is a limit that the study sets. It holds only if the whole 95% interval is on the "
        "safe side, so too little data cannot pass. Nor can an attack that did less than noise, or "
        "a decoder that masks its gradient. Unless a gate names its attacks, the decoder also "
        "meets auto, the strongest that there is here."
    )
    if results.study.paradigm.speller:
        intro += (
            " A speller always meets it, at chosen flashes. A gate on single flashes also asks "
            "that it keeps half of its accuracy of characters above guessing."
        )
    return Section("Gates", intro, blocks)


def failures(results: Results) -> Section:
    run = results.run
    rows = [[each.cell, each.error] for each in run.failures]
    intro = (
        f"These steps ended in an error, and {run.n_skipped} more could not run without them. "
        "The rest of the study went on. Running it again retries only what is missing."
    )
    blocks = [Table("failures", "The failed steps.", ["Step", "Error"], rows, 2)] if rows else []
    return Section("What failed", intro, blocks)


def decoders(results: Results) -> Section:
    caption = "Clean accuracy over all folds. p is from a permutation test of balanced accuracy."
    if results.study.paradigm.speller:
        caption = "Clean accuracy over all folds. p is from a binomial test of the characters."
    caption += " 95% intervals are in small print."
    own = [each for each in results.baselines if each.subject]
    blocks = [_clean_table(results, "clean", caption, own)]
    if len(results.study.subjects) > 1:
        means = [each for each in results.baselines if each.mean_of in results.distinct_means]
        blocks = [_clean_table(results, "clean", caption, means)]
        if weak := [each for each in own if not each.above_chance][:_OPEN_ROWS]:
            at_chance = "Where a decoder is no better than guessing."
            blocks.append(_clean_table(results, "clean at chance", at_chance, weak))
        blocks.append(_clean_table(results, "clean by subject", caption, own, "Subject by subject"))
    intro = (
        "An attack means something only on a decoder that works. Wherever one is no better than "
        "guessing, its results are marked \u201cnot valid\u201d."
    )
    if len(results.study.subjects) > 1:
        intro += " A mean is valid if the decoder is better than guessing over its subjects."
    return Section("Do the decoders work?", intro, blocks if own else [])


def _whose(results: Results, baseline: Baseline) -> Entry:
    if baseline.subject:
        return subject_entry(results, baseline.subject)
    notes = [f"{len(baseline.subjects)} subjects"]
    if baseline.at_chance:
        notes.append(f"{len(baseline.at_chance)} at chance")
    if baseline.above_chance and not baseline.valid:
        why = "some have a bad signal" if baseline.bad_signal else "some are missing"
        notes.append(f"not valid: {why}")
    return Entry(f"mean of {baseline.mean_of}", "\n".join(notes))


def _clean_table(
    results: Results, name: str, caption: str, baselines: Sequence[Baseline], folded: str = ""
) -> Table:
    lines: list[Line] = []
    for each in baselines:
        p = f"p = {p_value(each.p_value)}".replace("= <", "< ")
        works = Entry("yes", p, "good") if each.above_chance else Entry("no", p, "unsure")
        who = each.decoder, PROTOCOLS[each.protocol], _whose(results, each)
        lost = sum(each.left_out.values())
        trials = Entry(str(each.n_trials), f"{lost} left out") if lost else str(each.n_trials)
        scores: Line = [trials, shown(each.rca), shown(each.bca)]
        if each.character_accuracy:
            count = Entry(str(each.n_characters), f"{each.n_left_out} left out")
            scores = [count, shown(each.bca), shown(each.character_accuracy)]
        lines.append([*who, *scores, percent(each.chance), works])
    header = _SPELLER_HEADER if any(each.n_characters for each in baselines) else _CLEAN_HEADER
    return Table(name, caption, [*header, "Guessing", "Better than guessing?"], lines, 3, folded)


def breaking_points(results: Results) -> Section:
    blocks: list[Block] = []
    accuracy = accuracy_name(results.study.paradigm.speller)
    for protocol in results.study.protocols:
        findings = [each for each in results.verdict.findings if each.baseline.protocol == protocol]
        if not (points := [point for each in findings for point in each.points]):
            continue
        name = f"breaking points {protocol}"
        weakest = [each.points[0] for each in findings if each.points]
        caption = (
            f"The {accuracy} on the test trials against the most that is added to any channel, "
            f"{PROTOCOLS[protocol]}. The grey band is the 95% interval of the breaking point."
        )
        if any(each.is_off_the_curve for each in weakest):
            caption += " A point off the curve comes from one of the study's own attacks."
        several = len(results.study.subjects) > 1
        if several:
            caption += " Each decoder is shown on the subject for whom it breaks first."
        blocks.append(picture(results, _curves(weakest, several), name, caption))
        caption = f"The breaking points, and the {accuracy}. {PROTOCOLS[protocol].capitalize()}."
        folded = f"All {len(points)} breaking points" if len(points) > _OPEN_ROWS else ""
        header = [*_HEADER, "Same on every channel"]
        lines = [_line(results, point) for point in points]
        blocks.append(Table(name, caption, header, lines, 3, folded))
    intro = (
        "A decoder counts as broken once a template on the raw stream takes away half of its "
        f"{accuracy} above guessing. The templates were crafted and chosen without the test "
        "trials. A better attack may break it sooner, so this is no proof of safety below that. "
        "A budget xi gives a noisy channel more than a quiet one, and its microvolts are those of "
        "the channel that gets most. With the same on every channel, fewer may be enough."
    )
    return Section("Where does it break?", intro, blocks)


def next_steps(results: Results) -> Section:
    numbered = enumerate(results.verdict.next_steps, 1)
    steps = [(f"{number}. {title}", text) for number, (title, text) in numbered]
    intro = "These steps follow from the results above, the most pressing first."
    return Section("What to do next", intro, [Terms(steps)] if steps else [])


def _line(results: Results, point: BreakingPoint) -> Line:
    return [
        point.decoder,
        subject_entry(results, point.subject),
        point.attack,
        _size(point),
        f"{point.xi:.3g}" if point.xi else DASH,
        shown(point.clean_accuracy),
        shown(point.attacked_accuracy),
        _size(point.uniform or point),
    ]


def _size(point: BreakingPoint) -> Entry:
    if point.max_uv is None:
        return Entry(f"not up to {microvolts(point.largest_uv)}")
    return Entry(microvolts(point.max_uv), interval(point))


def _curves(points: Sequence[BreakingPoint], name_subjects: bool) -> Figure:
    figure, axes = wrapped_grid(len(points), 2.8, sharey=True)
    for panel, point in zip(axes.flat, points, strict=False):
        _draw(panel, point)
        whose = f"\n{wrap(f'subject {point.subject}')}" if name_subjects else ""
        panel.set_title(wrap(point.decoder) + whose)
    for panel in axes[:, 0]:
        share_axis(panel, accuracy_name(points[0].n_characters).capitalize())
    return with_legend(figure, 1 + 2 * axes.shape[1])


def _draw(axes: Axes, point: BreakingPoint) -> None:
    sizes, found = zip(*point.curve, strict=True)
    plot_estimates(axes, sizes, found, color=JAMMED, label="attack")
    if point.uniform:
        even = [(size, left.value) for size, left in point.uniform.curve]
        label = "attack, the same on every channel"
        axes.plot(*zip(*even, strict=True), "-.", color=JAMMED, linewidth=1, label=label)
    noise = [(size, left.value) for size, left in point.noise_curve]
    axes.plot(*zip(*noise, strict=True), "--", color=NOISE, linewidth=1.2, label="noise")
    axes.axhline(point.threshold, color=CLEAN, linestyle=":", linewidth=1.2, label="broken below")
    if point.max_uv and point.attacked_accuracy:
        span = point.low or sizes[0], point.high or point.largest_uv
        axes.axvspan(*span, color=INK, alpha=0.08, linewidth=0)
        broken = point.max_uv, point.attacked_accuracy.value
        axes.plot(*broken, "o", color=INK, ms=5, label="breaking point")
    budget_axis(axes, sizes)
    axes.grid(visible=True, axis="y")
