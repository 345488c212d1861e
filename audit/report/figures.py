"""What the sections' figures share."""

import io
import textwrap
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, PercentFormatter

from ..drawing import INK, JAMMED, MUTED, UV, WIDTH, grid, heat_map, wrap
from ..results import Results, Row
from ..results.rows import grouped
from ..results.wording import aim, percent
from ..study import PROTOCOLS
from .blocks import Entry, Picture

_PLACES = {
    "stream": (JAMMED, "added to the raw stream"),
    "epoch": ("#f0c29e", "added to preprocessed epochs"),
}
_MOST_TEXTS = 100  # in one matrix


def picture(results: Results, figure: Figure, name: str, caption: str) -> Picture:
    if results.caveat:
        figure.suptitle(results.caveat, x=0.995, ha="right", size=8, color=MUTED)
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return Picture(name, caption, buffer.getvalue())


def whose_trials(
    results: Results, protocol: str, pooled: str = "mean of", mean_of: str = ""
) -> str:
    """Whose trials a figure shows, as a sentence. By default those of the leading mean."""
    count, total = len(results.cohorts[mean_of or results.leading]), len(results.study.subjects)
    whose = f", {pooled} {count} subjects" if total > 1 else ""
    if count < total:
        whose = f", {pooled} the {count} included of {total} subjects"
    elif len(results.distinct_means) > 1:
        whose = f", {pooled} all {total} subjects"
    return f"{PROTOCOLS[protocol].capitalize()}{whose}."


def subject_entry(results: Results, subject: str) -> Entry:
    return Entry(subject, "" if subject in results.cohorts[results.leading] else "excluded")


def decoder_title(rows: Sequence[Row]) -> str:
    title = wrap(rows[0].condition.decoder)
    return title if all(row.valid for row in rows) else f"{title}\n(not valid)"


def budget_axis(axes: Axes, sizes: Sequence[float]) -> None:
    """Make the x axis span these rising microvolts, on a log scale."""
    axes.set(xscale="log", xlim=(sizes[0], sizes[-1]), xlabel=f"Budget, {UV}")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def share_matrix(
    axes: Axes, shares: np.ndarray, rows: Sequence[str], columns: Sequence[str], colours: str
) -> None:
    """Shares from 0 to 1, shape (n_rows, n_columns). NaN leaves a cell blank."""
    is_written = np.isfinite(shares) & (shares.size <= _MOST_TEXTS)
    texts = np.where(is_written, np.vectorize(percent)(np.nan_to_num(shares)), "")
    heat_map(axes, shares, texts, colours)
    axes.set_xticks(np.arange(len(columns)) + 0.5, [wrap(name, 10) for name in columns])
    axes.set_yticks(np.arange(len(rows)) + 0.5, [wrap(name, 14) for name in rows])


def success_bars(rows: Sequence[Row], label: Callable[[Row], str]) -> Figure:
    """A panel for each decoder and a bar for each row, grouped by the attack's aim."""
    decoders = list(dict.fromkeys(row.condition.decoder for row in rows))
    lines: list[tuple[str, str | None]] = []
    for goal, own in grouped(rows, aim).items():
        lines += [(goal, name) for name in (None, *dict.fromkeys(map(label, own)))]
    figure, (panels,) = grid(1, len(decoders), 1.4 + 0.29 * len(lines), sharey=True)
    figure.set_figwidth(max(WIDTH, figure.get_figwidth()))
    for axes, decoder in zip(panels, decoders, strict=True):
        own = [row for row in rows if row.condition.decoder == decoder]
        for row in own:
            y = lines.index((aim(row.condition), label(row)))
            success = row.success
            colour, _ = _PLACES[row.condition.added_to]
            axes.barh(y, success.value, 0.66, color=colour)
            axes.plot([success.low, success.high], [y, y], color=INK, linewidth=1)
            axes.plot(row.noise_success.value, y, "D", ms=5, mfc="white", mec=INK, clip_on=False)
            axes.text(1.03, y, percent(success.value), va="center", size=8.5)
        axes.set(xlim=(0, 1.22), xticks=[0, 0.5, 1], xlabel="Attack success")
        axes.set_title(decoder_title(own))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines["bottom"].set_bounds(0, 1)
        axes.grid(axis="x")
        axes.tick_params(axis="y", length=0, pad=8)
    titles = [name or goal[0].upper() + goal[1:] for goal, name in lines]
    panels[0].set_yticks(range(len(lines)), [textwrap.shorten(title, 60) for title in titles])
    panels[0].set_ylim(len(lines) - 0.4, -0.5)
    for tick, (_, name) in zip(panels[0].get_yticklabels(), lines, strict=True):
        tick.set(color=INK, weight="normal" if name else "bold")
    used = [_PLACES[key] for key in _PLACES if any(row.condition.added_to == key for row in rows)]
    keys = [
        *(Patch(color=colour, label=text) for colour, text in used),
        Line2D([], [], color=INK, linewidth=1, label="95% interval"),
        Line2D([], [], marker="D", ms=5, mfc="white", mec=INK, ls="", label="noise of that size"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    return figure
