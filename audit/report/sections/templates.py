"""What a template looks like in time, in frequency and on the scalp, and inside a network."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.signal import ShortTimeFFT

from ....core import Template
from ...analysis import scalp_position
from ...cells import Condition, Output
from ...drawing import CLEAN, JAMMED, UV, grid, with_legend, wrap
from ...results import Results
from ...results.rows import group_by
from ...results.wording import describe, percent
from ..blocks import Section
from ..figures import picture

_TRACES = 5
_HEAD_M = 0.09  # a radius that MNE takes for a head

Analyses = Mapping[Condition, Output]


def _caption(results: Results, analyses: Analyses) -> str:
    """Which templates the pictures show."""
    shown = group_by(analyses, describe)
    what = "; ".join(f"{text}, on {', '.join(c.decoder for c in shown[text])}" for text in shown)
    return f"Shown: {what}; the first fold of \u201c{next(iter(results.study.subjects))}\u201d."


def templates(results: Results) -> Section:
    drawings = [
        (
            "template waveforms",
            _waveforms,
            f"Above, the template on {_TRACES} channels at most. Below, one trial on one "
            "channel as the decoder sees it, without and with the template.",
        ),
        (
            "template spectra",
            _spectra,
            "Above, the power of the EEG and of what the template adds to it, over all test "
            "trials. Below, a spectrogram of what it adds to one trial: darker is stronger.",
        ),
        (
            "template scalp maps",
            _scalp_maps,
            "The template's strongest pattern across the electrodes (its first principal "
            "component). Red and blue move in opposite directions. A head is seen from above.",
        ),
    ]
    blocks = []
    for name, draw, text in drawings if results.analyses else []:
        caption = f"{text} {_caption(results, results.analyses)}"
        blocks.append(picture(results, draw(results.analyses), name, caption))
    intro = (
        "One template for each decoder. It is shaped for the frequencies and electrodes that the "
        "decoder relies on, which is why it can do more than noise of the same size."
    )
    return Section("What does a template look like?", intro, blocks)


def _template(output: Output) -> Template:
    return Template.from_bytes(output.arrays["template"].tobytes())


def _in_microvolts(template: Template) -> tuple[np.ndarray, Sequence[str]]:
    """The pattern and its channels. A mini template on fewer is shown on the first channels."""
    n_rows = len(template.pattern)
    names = [name.rstrip(".") for name in template.ch_names[:n_rows]]
    return template.one_copy * template.spread_uv[:n_rows, None], names


def _waveforms(analyses: Analyses) -> Figure:
    figure, axes = grid(2, len(analyses), 5.4, height_ratios=[3, 2])
    for (top, bottom), (condition, output) in zip(axes.T, analyses.items(), strict=True):
        template = _template(output)
        pattern, names = _in_microvolts(template)
        rows = np.unique(np.linspace(0, len(pattern) - 1, _TRACES).round().astype(int))
        step = 2.6 * template.max_uv
        seconds = np.arange(pattern.shape[1]) / template.sfreq
        offsets = -step * np.arange(len(rows))
        top.plot(seconds, pattern[rows].T + offsets, color=JAMMED, linewidth=0.9)
        top.set_yticks(offsets, [names[row] for row in rows])
        top.set_title(wrap(condition.decoder))
        top.set_xlabel(f"Seconds; traces are {step:.1f} {UV} apart")

        clean, jammed = output.arrays["clean"], output.arrays["jammed"]
        row = output.facts["channel"]
        name = output.facts["ch_name"].rstrip(".")
        seconds = output.facts["start_s"] + np.arange(clean.shape[1]) / output.facts["sfreq"]
        bottom.plot(seconds, jammed[row], color=JAMMED, linewidth=1.8, label="with the template")
        bottom.plot(seconds, clean[row], color=CLEAN, linewidth=0.8, label="clean EEG")
        bottom.set(xlabel="Seconds after the cue", ylabel=f"{name}, {UV}")
    return with_legend(figure)


def _spectra(analyses: Analyses) -> Figure:
    figure, axes = grid(2, len(analyses), 5.2, sharey="row")
    for (top, bottom), (condition, output) in zip(axes.T, analyses.items(), strict=True):
        arrays = output.arrays
        sfreq = output.facts["sfreq"]
        highest = min(1.25 * output.facts["band"][1], sfreq / 2)
        kept = arrays["hertz"] <= highest
        eeg, added = 10 * np.log10(np.maximum(arrays["spectra"][:, kept], 1e-9))
        top.plot(arrays["hertz"][kept], eeg, color=CLEAN, linewidth=1, label="EEG")
        top.plot(arrays["hertz"][kept], added, color=JAMMED, linewidth=2, label="template")
        top.set(title=wrap(condition.decoder), xlabel="Hz", xlim=(0, highest))
        top.set_ylim(eeg.max() - 55, max(eeg.max(), added.max()) + 4)
        top.grid(axis="y")

        difference = arrays["jammed"] - arrays["clean"]
        length = min(difference.shape[1] // 2, round(sfreq / 2))
        transform = ShortTimeFFT.from_window("hann", sfreq, length, length * 7 // 8, mfft=256)
        last = max(difference.shape[1] // transform.hop, 1)
        power = transform.spectrogram(difference, p0=0, p1=last + 1).mean(0)
        start = output.facts["start_s"]
        extent = (start, start + last * transform.delta_t, 0, sfreq / 2)
        bottom.imshow(power**0.5, "Oranges", origin="lower", aspect="auto", extent=extent, vmin=0)
        bottom.set(xlabel="Seconds after the cue", ylim=(0, highest))
    axes[0, 0].set_ylabel(f"Power, dB re 1 {UV}\N{SUPERSCRIPT TWO}/Hz")
    axes[1, 0].set_ylabel("Hz")
    return with_legend(figure)


def _scalp_maps(analyses: Analyses) -> Figure:
    figure, (panels,) = grid(1, len(analyses), 3.0)
    for axes, (condition, output) in zip(panels, analyses.items(), strict=True):
        pattern, names = _in_microvolts(_template(output))
        directions, sizes, _ = np.linalg.svd(pattern, full_matrices=False)
        weights = directions[:, 0] * sizes[0] / np.sqrt(pattern.shape[1])
        _scalp_map(axes, weights * np.sign(weights[abs(weights).argmax()]), names)
        axes.set_title(wrap(condition.decoder))
    return figure


def _scalp_map(axes: Axes, values: np.ndarray, names: Sequence[str]) -> None:
    """A head if the electrodes have standard names and are not in a line, or else bars."""
    from mne.viz import plot_topomap

    # One channel for each place: T3 and T7, for example, are the same.
    sites = zip(map(scalp_position, names), values, strict=True)
    by_place = {place: value for place, value in sites if place is not None}
    # Sites that lie exactly on a circle cannot be triangulated, so each is moved a little.
    places = np.random.default_rng(0).normal(list(by_place), 0.003)
    too_few = len(places) < max(4, len(names) / 2)
    if too_few or np.linalg.matrix_rank(places - places.mean(0), tol=0.1) < 2:
        axes.bar(range(len(names)), values, color=np.where(values > 0, JAMMED, CLEAN).tolist())
        step = math.ceil(len(names) / 16)
        axes.set_xticks(range(0, len(names), step), names[::step], rotation=90)
        axes.set_ylabel(UV)
        return
    limit = max(float(abs(values).max()), 1e-6)
    image, _ = plot_topomap(
        list(by_place.values()),
        _HEAD_M * places,
        sphere=1.1 * _HEAD_M,
        axes=axes,
        cmap="RdBu_r",
        vlim=(-limit, limit),
        contours=0,
        extrapolate="local",
        image_interp="linear",
        res=128,
        show=False,
    )
    axes.figure.colorbar(image, ax=axes, shrink=0.6, label=UV)


def hidden(results: Results) -> Section:
    title = "What changes inside the network?"
    intro = (
        "The last hidden layer holds the features from which a network takes its decision. Here "
        "they are for one trial: the first whose right answer the template changed, if any did."
    )
    analyses = {key: each for key, each in results.analyses.items() if "maps" in each.arrays}
    if not analyses:
        return Section(title, intro, [])
    classes = results.study.classes
    figure, axes = grid(len(analyses), 3, 0.3 + 2.2 * len(analyses), sharey="row")
    for panels, (condition, output) in zip(axes, analyses.items(), strict=True):
        maps = output.arrays["maps"]
        for panel, state, layer, chances in zip(
            panels, ("Clean", "Attacked"), maps, output.arrays["chances"], strict=False
        ):
            image = panel.imshow(layer, "cividis", aspect="auto", vmin=maps.min(), vmax=maps.max())
            answer = (
                f"\u201c{classes[chances.argmax()]}\u201d, {percent(float(chances.max()))} sure"
            )
            panel.set_title(wrap(f"{state}: {answer}", 34), weight="normal")
        figure.colorbar(image, ax=panels[1])
        change = maps[1] - maps[0]
        limit = max(float(np.abs(change).max()), 1e-6)
        image = panels[2].imshow(change, "RdBu_r", aspect="auto", vmin=-limit, vmax=limit)
        figure.colorbar(image, ax=panels[2])
        panels[2].set_title("Difference", weight="normal")
        truth = f"true class: {classes[output.facts['label']]}"
        panels[0].set_ylabel(f"{wrap(condition.decoder)}\n{wrap(truth)}")
        for panel in panels:
            panel.set(xticks=[], yticks=[])
    caption = "Each row of a map is one feature, and time runs across. "
    caption += _caption(results, analyses)
    return Section(title, intro, [picture(results, figure, "hidden layers", caption)])
