"""Which classes are taken for which, before and after."""

import numpy as np

from ...results import Results
from ...results.words import describe
from ..blocks import Section
from ..drawing import grid, heat_map, label_cells, picture
from .choose import setting

_STATES = {
    "clean": ("Nothing added", "Blues"),
    "noise": ("Noise", "Greys"),
    "attacked": ("Attack", "Oranges"),
}


def confusion(results: Results) -> Section:
    classes, blocks = results.study.classes, []
    for row in (finding.strongest for finding in results.verdict.findings if finding.strongest):
        condition = row.condition
        figure, (panels,) = grid(1, 3, 1.3 + 0.4 * min(len(classes), 12), sharey=True)
        for axes, (state, (title, colours)) in zip(panels, _STATES.items(), strict=True):
            counts = row.confusion[state]
            with np.errstate(invalid="ignore"):
                heat_map(axes, counts / counts.sum(1, keepdims=True), colours)
            label_cells(axes, classes, classes)
            axes.set(title=title, xlabel=f"Answer of {condition.decoder}")
        panels[0].set_ylabel("True class")
        caption = (
            f"{condition.decoder}{'' if row.valid else ' (not valid)'} under the attack that the "
            f"summary names: {describe(condition)}. {setting(results, condition.protocol)}"
        )
        name = f"confusion {condition.protocol} {condition.decoder}"
        blocks.append(picture(results, figure, name, caption.replace("mean of", "trials of")))
    intro = (
        "Each row shows how the trials of one true class were decided. A working decoder fills "
        "the diagonal. A template that takes control fills one column."
    )
    return Section("Where do the decisions go?", intro, blocks)
