"""Figures of one template and of one evaluation, for scripts and notebooks."""

from typing import TYPE_CHECKING

import numpy as np

from ..core import Template
from .evaluation_result import FLAWS, Evaluation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_NAMES = 24
_UV = "\N{MICRO SIGN}V"


def _title(template: Template | None, simulated: bool) -> str:
    aim = template and (f"towards {template.target}" if template.target else "non-target")
    title = f"{template.method}, {aim}, xi {template.xi:g}" if template else "No template"
    return title + " (simulated EEG)" * simulated


def plot_template(template: Template) -> "Figure":
    """One period or copy over channels and time, and its spectrum."""
    from .report.drawing import JAMMED, grid, style

    values, names, unit = template.values()
    seconds = values.shape[1] / template.sfreq
    with style():
        figure, ((image, spectrum),) = grid(1, 2, 4.6, width_ratios=[3, 2])
        limit = float(abs(values).max()) or 1.0
        extent = (0, seconds, len(values) - 0.5, -0.5)
        options = {"aspect": "auto", "cmap": "RdBu_r", "interpolation": "nearest"}
        shown = image.imshow(values, vmin=-limit, vmax=limit, extent=extent, **options)
        unit = unit.replace("uV", _UV)
        figure.colorbar(shown, label=unit)
        rows = range(0, len(names), -(-len(names) // _MAX_NAMES))
        image.set_yticks(rows, [names[row].rstrip(".") for row in rows])
        image.set_xlabel("Seconds")
        amplitudes = 2 * abs(np.fft.rfft(values)) / values.shape[1]
        amplitudes[:, 0] /= 2
        hertz = np.fft.rfftfreq(values.shape[1], 1 / template.sfreq)
        spectrum.plot(hertz, amplitudes.mean(axis=0), color=JAMMED)
        spectrum.set(xlabel="Hz", ylabel=f"Mean amplitude, {unit}", ylim=(0, None))
        figure.suptitle(_title(template, bool(template.origin.get("simulated"))), weight="bold")
    return figure


def plot_evaluation(evaluation: Evaluation) -> "Figure":
    """Accuracy, and the target or fooling rate, with 95% intervals: clean, noise and template."""
    from .report.drawing import CLEAN, INK, JAMMED, NOISE, grid, style

    found, template = evaluation.measures(), evaluation.template
    bars = {"clean": ("clean", CLEAN), "noise": ("noise", NOISE), "attacked": ("template", JAMMED)}
    titles = {"rca": "Accuracy", "bca": "Balanced accuracy"}
    if template:
        key = "target_rate" if template.target else "fooling_rate"
        titles[key] = key.replace("_", " ").capitalize()
    with style():
        figure, (panels,) = grid(1, len(titles), 3.4, sharey=True)
        for axes, (key, title) in zip(panels, titles.items(), strict=True):
            for state, measures in found.items():
                if estimate := measures.get(key):
                    name, colour = bars[state]
                    label = f"{name}\n{estimate.value:.2f}"
                    axes.bar(label, estimate.value, 0.6, color=colour)
                    axes.plot([label] * 2, [estimate.low, estimate.high], color=INK)
            middle = (len(axes.patches) - 1) / 2
            axes.set(title=title, xlim=(middle - 1.5, middle + 1.5), ylim=(0, 1.02))
            axes.grid(axis="y")
        panels[0].set_ylabel("Share of trials, with 95% interval")
        title = f"{_title(template, evaluation.simulated)}: {len(evaluation.trials)} trials"
        if not evaluation.valid:
            title += f"\nNot valid: {FLAWS[evaluation.invalid_because[0]]}"
        figure.suptitle(title, weight="bold")
    return figure
