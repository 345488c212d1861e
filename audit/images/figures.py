"""The figures of the image attacks, as PNG files."""

from collections import Counter

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..drawing import CLEAN, JAMMED, MUTED, as_png, grid, heat_map, share_axis, style, with_legend
from .patch import PatchAudit
from .pixels import PixelAudit

MAX_CLASSES = 20


@style()
def draw_curves(audit: PatchAudit) -> bytes:
    """Success against area, with a panel for each model."""
    figure, (panels,) = grid(1, len(audit.curves), 4, sharey=True)
    control = f"Control: {audit.control}"
    for axes, curve in zip(panels, audit.curves, strict=True):
        axes.plot(curve.areas, curve.patch, "o-", color=JAMMED, label="Adversarial patch")
        axes.plot(curve.areas, curve.control, "s--", color=CLEAN, label=control)
        axes.plot(curve.areas, curve.random, "x:", color=MUTED, label="Random patch")
        role = "trained against" if curve.white_box else "transfer"
        tries = f"{curve.n_tries} tries a point\non {curve.measured_on}"
        axes.set_title(f"{curve.model} ({role})\n{tries}")
        axes.set(xlabel="Share of the image covered", xlim=(0, None))
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        share_axis(axes)
    panels[0].set_ylabel(f"Share classified as {audit.target.split(',')[0]}")
    return as_png(with_legend(figure))


@style()
def draw_pairs(study: PixelAudit) -> bytes:
    """The class-pair heat map and the number of target classes. Of many classes, the busiest."""
    pairs = study.pairs
    shown = list(range(len(study.classes)))
    if len(shown) > MAX_CLASSES:
        busiest = Counter(number for pair in pairs.elements() for number in pair)
        shown = sorted(number for number, _ in busiest.most_common(MAX_CLASSES)) or shown[:1]
    counts = np.array([[pairs[original, new] for new in shown] for original in shown])
    names = [study.classes[number].split(",")[0][:24] for number in shown]

    figure, ((heat, bars),) = grid(1, 2, 5.5, width_ratios=(3, 2))
    heat_map(heat, counts / max(counts.max(), 1), counts)
    middles = np.arange(len(names)) + 0.5
    heat.set_xticks(middles, names, rotation=45, ha="right", rotation_mode="anchor")
    heat.set_yticks(middles, names)
    title = f"{pairs.total()} successes in {study.n_attempts} attempts"
    heat.set(xlabel="New class", ylabel="Original class", title=title)
    bars.bar(range(len(study.n_target_classes)), study.n_target_classes, color=JAMMED)
    bars.set(xlabel="Other classes reached", ylabel="Images", title=study.measured_on)
    for axis in (bars.xaxis, bars.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return as_png(figure)
