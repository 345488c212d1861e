"""The demo that trains its own decoder, and crafts its templates before the page is up."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...core import Progress, Recording, Template
from ...core.eeg.victim import target_class
from ...jammer import Goal, craft, craft_many, noise_like
from ..evaluation import evaluate
from ..workflows import TrainingOptions, train_and_validate
from .assets import DECODER, DemoAssets, Made, Stage, Title, kept_or_made, no_stage, template_files
from .checks import defences_for, warnings_on
from .goals import template_names

if TYPE_CHECKING:
    from ...decoder import Decoder

_SPELLER_XIS = (0.2, 0.3, 0.5, 0.8)


def prepare_demo(
    training: Sequence[Recording],
    held_out: Recording | None,
    options: TrainingOptions,
    home: Path,
    device: str = "auto",
    stage: Stage = no_stage,
) -> DemoAssets:
    """The decoder and templates for this data, these options and this code: kept, or made anew.

    Args:
        training: What to train and craft on.
        held_out: It is only checked. Nothing that is made depends on it.
        options: What to train. Its seed is also that of the templates.
        home: Its folder `demo` keeps them.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        stage: Is entered with the title of each long step, and gives that step's ``progress``.
    """
    replayed = [held_out] if held_out else []
    digests = [[each.digest for each in part] for part in (training, replayed)]
    make = partial(_make, training, replayed, options, device)
    return kept_or_made(home, [digests, options.model_dump(), device], make, stage)


def _make(
    training: Sequence[Recording],
    replayed: Sequence[Recording],
    options: TrainingOptions,
    device: str,
    progress: Progress,
) -> Made:
    progress(0.0, Title("Training the decoder"))
    made = train_and_validate(training, options, quick=True, device=device, progress=progress)
    decoder, content = made.decoder, made.decoder.to_bytes()
    facts = {"warnings": warnings_on(decoder, replayed), "defences": defences_for(decoder.spec)}
    templates = _templates(decoder, training, options.seed, progress)
    return Made({DECODER: content, **template_files(templates, content)}, facts)


def _templates(
    decoder: "Decoder", training: Sequence[Recording], seed: int, progress: Progress
) -> dict[str, Template]:
    crafted = partial(craft, decoder, training, seed=seed)
    spec = decoder.spec
    if spec.speller:
        progress(0.0, Title("Crafting a template that spells"))
        ladder = craft(
            decoder, training, xi=_SPELLER_XIS, method="tlm", seed=seed, progress=progress
        )
        spelling = next((each for each in ladder if _spells(decoder, training, each)), ladder[-1])
        progress(0.0, Title("Crafting one for every flash, to compare"))
        target, xi = spec.classes[target_class(spec)], spelling.xi
        locked = crafted(target=target, xi=xi, timing="locked", method="tlm", progress=progress)
        return {"speller": spelling, "every-flash": locked, "noise": noise_like(spelling, seed)}

    progress(0.0, Title("Crafting a template for each class"))
    goals = [Goal(target=name) for name in spec.classes]
    targeted = craft_many(decoder, training, goals, seed=seed, progress=progress)
    # Short bursts do less than a whole template, so they aim where that did most.
    easiest = max(targeted, key=_ease).target
    progress(0.0, Title("Crafting a mini template"))
    mini = crafted(target=easiest, timing="mini", progress=progress)
    others = {"mini": mini, "noise": crafted(method="noise")}
    return dict(zip(template_names(spec.classes, others), targeted, strict=True)) | others


def _ease(template: Template) -> tuple[float, float]:
    """The share of the other decisions that it turned to its target, and its gain for a tie."""
    origin = template.origin
    gain, missed = origin["gain"], 1 - origin["tried"][origin["chosen"]]
    return (gain / (gain + missed) if gain > 0 else 0.0), gain


def _spells(decoder: "Decoder", training: Sequence[Recording], template: Template) -> bool:
    """Whether it writes every character of one text, on the data that it was crafted on."""
    assert template.speller
    written = evaluate(decoder, training, template, spell=template.speller.keys[::-1]).speller
    return bool(written and written.attacked == written.wanted)
