"""The look that all figures share. Colour is never the only thing that tells marks apart."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from ..results import Results, Row
from ..results.words import aim, percent
from .blocks import Picture

WIDTH = 10.0  # inches
CLEAN, JAMMED, NOISE, INK, MUTED = "#0b66b3", "#c2500a", "#8a94a3", "#16202e", "#586577"
ON_EPOCHS = "#f0c29e"
# Okabe and Ito's colours, which stay apart under each kind of colour blindness.
SERIES = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = "osD^vPX*"

_STYLE: Any = {
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,  # names come from users
    "text.color": INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "neurojam",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#b8c0cc",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ee",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
    "legend.frameon": False,
    "legend.fontsize": 9,
}


@contextmanager
def style() -> Iterator[None]:
    """Our settings, whatever the user's matplotlibrc says."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings(
            "ignore", "Glyph"
        )  # The browser draws the text, with its own fonts.
        yield


def grid(n_rows: int, n_columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    """A figure and its axes, shape (n_rows, n_columns). It is wider only for many columns."""
    width = min(max(WIDTH, 2.2 * n_columns), 3.5 + 3.5 * n_columns)
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False, **options)


def caveat(results: Results) -> str:
    """What must stay with a figure or table that is taken out of the report."""
    simulated, shuffled = results.data.simulated, results.study.shuffle_labels
    return " ".join(["Simulated EEG."] * simulated + ["Shuffled labels."] * shuffled)


def picture(results: Results, figure: Figure, name: str, caption: str) -> Picture:
    if note := caveat(results):
        figure.suptitle(note, x=0.995, ha="right", size=8, color=MUTED)
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return Picture(name, caption, buffer.getvalue())


def wrap(text: str, width: int = 24) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder="...")


def victim_title(rows: Sequence[Row]) -> str:
    doubt = "" if all(row.valid for row in rows) else "\n(not valid)"
    return wrap(rows[0].condition.decoder) + doubt


def heat_map(axes: Axes, shares: np.ndarray, colours: str) -> None:
    """Shares from 0 to 1, each written in its cell. NaN leaves a cell blank."""
    axes.pcolormesh(shares, cmap=colours, vmin=-0.05, vmax=1.1, edgecolors="white", linewidth=2)
    axes.set_ylim(len(shares), 0)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(shares):
        if np.isfinite(value) and shares.size <= 100:
            text, colour = percent(value), "white" if value > 0.65 else INK
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)


def label_cells(axes: Axes, columns: Sequence[str], rows: Sequence[str]) -> None:
    axes.set_xticks(np.arange(len(columns)) + 0.5, [wrap(name, 10) for name in columns])
    axes.set_yticks(np.arange(len(rows)) + 0.5, [wrap(name, 14) for name in rows])


def success_bars(rows: Sequence[Row], label: Callable[[Row], str]) -> Figure:
    """A panel for each decoder and a bar for each row, grouped by the attack's aim."""
    decoders = list(dict.fromkeys(row.condition.decoder for row in rows))
    lines: list[tuple[str | None, str | None]] = []
    for target in dict.fromkeys(row.condition.target for row in rows):
        names = dict.fromkeys(label(row) for row in rows if row.condition.target == target)
        lines += [(target, name) for name in (None, *names)]
    figure, (panels,) = grid(1, len(decoders), 1.4 + 0.29 * len(lines), sharey=True)
    figure.set_figwidth(max(WIDTH, figure.get_figwidth()))
    for axes, decoder in zip(panels, decoders, strict=True):
        own = [row for row in rows if row.condition.decoder == decoder]
        for row in own:
            y, success = lines.index((row.condition.target, label(row))), row.success
            colour = JAMMED if row.condition.added_to == "stream" else ON_EPOCHS
            axes.barh(y, success.value, 0.66, color=colour)
            axes.plot([success.low, success.high], [y, y], color=INK, linewidth=1)
            axes.plot(row.noise_success.value, y, "D", ms=5, mfc="white", mec=INK, clip_on=False)
            axes.text(1.03, y, percent(success.value), va="center", size=8.5)
        axes.set(xlim=(0, 1.22), xticks=[0, 0.5, 1], xlabel="Attack success")
        axes.set_title(victim_title(own))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines["bottom"].set_bounds(0, 1)
        axes.grid(axis="x")
        axes.tick_params(axis="y", length=0, pad=8)
    titles = [name or aim(target).capitalize()[0] + aim(target)[1:] for target, name in lines]
    panels[0].set_yticks(range(len(lines)), [textwrap.shorten(title, 60) for title in titles])
    panels[0].set_ylim(len(lines) - 0.4, -0.5)
    for tick, (_, name) in zip(panels[0].get_yticklabels(), lines, strict=True):
        tick.set(color=INK, weight="normal" if name else "bold")
    places = {row.condition.added_to for row in rows}
    keys = [
        *[Patch(color=JAMMED, label="added to the raw stream")] * ("stream" in places),
        *[Patch(color=ON_EPOCHS, label="added to preprocessed epochs")] * ("epoch" in places),
        Line2D([], [], color=INK, linewidth=1, label="95% interval"),
        Line2D([], [], marker="D", ms=5, mfc="white", mec=INK, ls="", label="noise of that size"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    return figure
