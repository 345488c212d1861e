"""Where each decoder breaks, and what to do about it."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from ...results import Results
from ...results.breaking import BreakingPoint
from ...results.findings import interval
from ...results.words import microvolts
from ..blocks import Block, Entry, Section, Table, Terms, shown
from ..drawing import CLEAN, INK, JAMMED, NOISE, grid, picture, wrap

_HEADER = (
    "Decoder",
    "Subject",
    "Attack",
    "Breaking point",
    "xi",
    "Clean",
    "Under that attack",
    "Same on every channel",
)
_PANELS = 3  # side by side
_OPEN_ROWS = 16


def breaking_points(results: Results) -> Section:
    blocks: list[Block] = []
    for protocol in results.study.protocols:
        findings = [each for each in results.verdict.findings if each.baseline.protocol == protocol]
        if not (points := [point for each in findings for point in each.points]):
            continue
        name, weakest = f"breaking points {protocol}", [e.points[0] for e in findings if e.points]
        caption = (
            "Balanced accuracy on the test trials against the most that is added to any channel, "
            f"{protocol}-subject. The grey band is the 95% interval of the breaking point."
        )
        if any(each.is_off_the_curve for each in weakest):
            caption += " A point off the curve comes from one of the study's own attacks."
        several = len(results.study.subjects) > 1
        if several:
            caption += " Each decoder is shown on the subject for whom it breaks first."
        blocks.append(picture(results, _curves(weakest, several), name, caption))
        caption = (
            f"The breaking points, and the balanced accuracy. {protocol.capitalize()}-subject."
        )
        folded = f"All {len(points)} breaking points" if len(points) > _OPEN_ROWS else ""
        blocks.append(Table(name, caption, _HEADER, list(map(_line, points)), 3, folded))
    intro = (
        "A decoder counts as broken once a template on the raw stream takes away half of its "
        "balanced accuracy above guessing. The templates were crafted and chosen without the test "
        "trials. A better attack may break it sooner, so this is no proof of safety below that. "
        "A budget xi gives a noisy channel more than a quiet one, and its microvolts are those of "
        "the channel that gets most. With the same on every channel, fewer may be enough."
    )
    return Section("Where does it break?", intro, blocks)


def next_steps(results: Results) -> Section:
    numbered = enumerate(results.verdict.next_steps, 1)
    steps = [(f"{number}. {title}", text) for number, (title, text) in numbered]
    return Section(
        "What to do next",
        "These steps follow from the results above, the most pressing first.",
        [Terms(steps)] if steps else [],
    )


def _line(point: BreakingPoint) -> list[Entry | str]:
    rung = point.rung
    return [
        point.decoder,
        point.subject,
        (rung or point.largest).attack,
        _size(point),
        f"{rung.xi:.3g}" if rung else "\N{EN DASH}",
        shown(point.clean_bca),
        shown(point.bca),
        _size(point.uniform or point),
    ]


def _size(point: BreakingPoint) -> Entry:
    if point.rung is None:
        return Entry(f"not up to {microvolts(point.largest.max_uv)}")
    return Entry(microvolts(point.rung.max_uv), interval(point))


def _curves(points: Sequence[BreakingPoint], name_subjects: bool) -> Figure:
    n_columns = min(len(points), _PANELS)
    n_rows = (len(points) - 1) // n_columns + 1
    figure, axes = grid(n_rows, n_columns, 0.6 + 2.8 * n_rows, sharey=True)
    for panel in axes.flat[len(points) :]:
        panel.remove()
    for panel, point in zip(axes.flat, points, strict=False):
        _draw(panel, point)
        whose = f"\n{wrap(f'subject {point.subject}')}" if name_subjects else ""
        panel.set_title(wrap(point.decoder) + whose)
    for panel in axes[:, 0]:
        panel.set(ylabel="Balanced accuracy", ylim=(0, 1.03))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    keys = {line.get_label(): line for panel in axes.flat for line in panel.lines}
    figure.legend(
        handles=list(keys.values()),
        loc="outside lower center",
        ncols=min(len(keys), 1 + 2 * n_columns),
    )
    return figure


def _draw(axes: Axes, point: BreakingPoint) -> None:
    sizes, found = [rung.max_uv for rung, _ in point.curve], [bca for _, bca in point.curve]
    limits = [each.low for each in found], [each.high for each in found]
    axes.fill_between(sizes, *limits, color=JAMMED, alpha=0.13, linewidth=0)
    axes.plot(sizes, [each.value for each in found], color=JAMMED, linewidth=1.8, label="attack")
    if point.uniform:
        even = [(rung.max_uv, bca.value) for rung, bca in point.uniform.curve]
        label = "attack, the same on every channel"
        axes.plot(*zip(*even, strict=True), "-.", color=JAMMED, linewidth=1, label=label)
    noise = [(rung.max_uv, bca.value) for rung, bca in point.noise_curve]
    axes.plot(*zip(*noise, strict=True), "--", color=NOISE, linewidth=1.2, label="noise")
    axes.axhline(point.broken_bca, color=CLEAN, linestyle=":", linewidth=1.2, label="broken below")
    if point.rung and point.bca:
        low = point.low.max_uv if point.low else sizes[0]
        axes.axvspan(low, (point.high or point.largest).max_uv, color=INK, alpha=0.08, linewidth=0)
        axes.plot(point.rung.max_uv, point.bca.value, "o", color=INK, ms=5, label="breaking point")
    axes.set(xscale="log", xlim=(sizes[0], sizes[-1]), xlabel="Budget, \N{MICRO SIGN}V")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.grid(visible=True, axis="y")
