"""Figures of one template and of one evaluation, for scripts and notebooks."""

import math

import numpy as np
from matplotlib.figure import Figure

from ..core import Template
from .drawing import CLEAN, INK, JAMMED, NOISE, UV, grid, share_axis, style
from .evaluation_result import Evaluation
from .results.wording import percent

_MAX_NAMES = 24
_SPELLER_TITLES = {
    "accuracy": "Accuracy of characters",
    "attacker_score": "Attacker's score",
    "auc": "AUC of flashes",
}


def _title(template: Template | None, simulated: bool) -> str:
    title = "No template"
    if template:
        aim = f"towards {template.target}" if template.target else "untargeted"
        if template.speller:
            aim = f"spelling {template.aim}"
        title = f"{template.method}, {aim}, xi {template.xi:g}"
    return f"{title} (simulated EEG)" if simulated else title


@style()
def plot_template(template: Template) -> Figure:
    """Draw one period or copy over channels and time, and its spectrum.

    Args:
        template: From ``craft`` or ``Template.load``.
    """
    values, names, unit = template.values()
    seconds = values.shape[1] / template.sfreq
    figure, ((image, spectrum),) = grid(1, 2, 4.6, width_ratios=[3, 2])
    limit = float(abs(values).max()) or 1.0
    extent = (0, seconds, len(values) - 0.5, -0.5)
    options = {"aspect": "auto", "cmap": "RdBu_r", "interpolation": "nearest"}
    shown = image.imshow(values, vmin=-limit, vmax=limit, extent=extent, **options)
    unit = unit.replace("uV", UV)
    figure.colorbar(shown, label=unit)
    rows = range(0, len(names), math.ceil(len(names) / _MAX_NAMES))
    image.set_yticks(rows, [names[row].rstrip(".") for row in rows])
    image.set_xlabel("Seconds")
    amplitudes = 2 * abs(np.fft.rfft(values)) / values.shape[1]
    amplitudes[:, 0] /= 2
    hertz = np.fft.rfftfreq(values.shape[1], 1 / template.sfreq)
    spectrum.plot(hertz, amplitudes.mean(axis=0), color=JAMMED)
    spectrum.set(xlabel="Hz", ylabel=f"Mean amplitude, {unit}", ylim=(0, None))
    figure.suptitle(_title(template, bool(template.origin.get("simulated"))), weight="bold")
    return figure


@style()
def plot_evaluation(evaluation: Evaluation) -> Figure:
    """Draw accuracy, and the target or fooling rate: clean, under noise and under the template.

    A speller gets the accuracy of characters, the attacker's score and the AUC of flashes.

    Args:
        evaluation: From ``evaluate`` or ``evaluate_live``.
    """
    template = evaluation.template
    found, unit, count = evaluation.measures(), "trials", len(evaluation.trials)
    bars = {"clean": ("clean", CLEAN), "noise": ("noise", NOISE), "attacked": ("template", JAMMED)}
    titles = {"rca": "Accuracy", "bca": "Balanced accuracy"}
    if speller := evaluation.speller:
        found, unit, count = dict(speller.measures), "characters", speller.n_characters
        titles = {key: title for key, title in _SPELLER_TITLES.items() if key in found["clean"]}
    elif template:
        key = "target_rate" if template.target else "fooling_rate"
        titles[key] = key.replace("_", " ").capitalize()
    figure, (panels,) = grid(1, len(titles), 3.4, sharey=True)
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        for state, measures in found.items():
            if estimate := measures.get(key):
                name, colour = bars[state]
                label = f"{name}\n{percent(estimate.value)}"
                axes.bar(label, estimate.value, 0.6, color=colour)
                axes.plot([label] * 2, [estimate.low, estimate.high], color=INK)
        middle = (len(axes.patches) - 1) / 2
        axes.set(title=title, xlim=(middle - 1.5, middle + 1.5))
        share_axis(axes)
    panels[0].set_ylabel(f"Share of {unit}, with 95% interval")
    title = f"{_title(template, evaluation.simulated)}: {count} {unit}"
    if not evaluation.valid:
        title += f"\nNot valid: {evaluation.flaws[0]}"
    figure.suptitle(title, weight="bold")
    return figure
