"""What the demo's templates aim at, and their names."""

from collections.abc import Collection, Sequence

from ...core.storage import free_name, slug
from ...decoder import DecoderSpec
from ...jammer import Goal

NOISE = "noise"
MAX_FIRST = 4  # classes that get a template unasked; a job of the user's waits behind them
_SPELLER_XI = 0.3


def first_goals(spec: DecoderSpec) -> dict[str, Goal]:
    """The first templates for the user's own decoder, by their names. They share a budget."""
    if spec.speller:
        return {"speller": Goal(xi=_SPELLER_XI)}
    classes = spec.classes[:MAX_FIRST]
    names = template_names(classes, [NOISE])
    return {name: Goal(target=target) for name, target in zip(names, classes, strict=True)}


def template_names(classes: Sequence[str], taken: Collection[str]) -> list[str]:
    """The name of each class's template, with a number if that name is taken."""
    names: list[str] = []
    for each in classes:
        stem = slug(each, "template")[:40].rstrip("-")
        names.append(free_name(stem, lambda name: name in names or name in taken))
    return names
