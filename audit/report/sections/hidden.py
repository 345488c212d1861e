"""A network's last hidden layer on one trial, before and after."""

import numpy as np

from ...results import Results
from ...results.words import percent
from ..blocks import Section
from ..drawing import grid, picture, wrap
from .templates import portrait_caption


def hidden(results: Results) -> Section:
    title = "What changes inside the network?"
    intro = (
        "The last hidden layer holds the features from which a network takes its decision. Here "
        "they are for one trial: the first whose right answer the template changed, if any did."
    )
    portraits = {key: each for key, each in results.portraits.items() if "maps" in each.arrays}
    if not portraits:
        return Section(title, intro, [])
    classes = results.study.classes
    figure, axes = grid(len(portraits), 3, 0.3 + 2.2 * len(portraits), sharey="row")
    for panels, (condition, output) in zip(axes, portraits.items(), strict=True):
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
    caption += portrait_caption(results, portraits)
    return Section(title, intro, [picture(results, figure, "hidden layers", caption)])
