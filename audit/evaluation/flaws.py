"""What makes an evaluation invalid, and the cautions that leave it valid."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ...core import Template, listing, option
from ...core.eeg.flicker import period_warnings
from ...core.eeg.quality import too_many_left_out
from ...core.eeg.tags import read_tags
from ...core.measures import Trial, compare_with_chance
from ..spelling import SpellerResult
from .deciding import Decided

if TYPE_CHECKING:
    from ...decoder import Decoder


def leaks(
    decoder: "Decoder", template: Template | None, parts: Sequence[Decided]
) -> Iterator[tuple[str, str]]:
    """A flaw and a warning for each recording with a trial that touches data that was used."""
    spec, recordings = decoder.spec, [part.recording for part in parts]
    uses = [("training_data", "train the decoder", spec.trained_on)]
    if template:
        uses.append(("crafting_data", "craft the template", template.crafted_on))
    for part in parts:
        recording = part.recording
        # Of each trial's window, as positions in the recording.
        starts = (part.cues + spec.offset) * recording.sfreq / spec.sfreq
        stops = starts + spec.preprocessing.span * recording.sfreq / spec.sfreq
        for flaw, purpose, sources in uses:
            touched = np.zeros(len(starts), bool)
            for first, last in recording.used_by(sources, among=recordings):
                touched |= (starts < last) & (stops > first)
            if not touched.any():
                continue
            name = recording.name
            if not recording.used_by(sources, by_name=False):
                name = f"A recording with the name and length of {name}"
            message = (
                f"{name} was used to {purpose} ({touched.sum()} of its {len(touched)} trials), so "
                "these figures are too high. Evaluate on a recording that was held out."
            )
            yield flaw, message


def at_chance(
    trials: Sequence[Trial], overlap: int, speller: SpellerResult | None
) -> Iterator[tuple[str, str]]:
    """A speller is judged by its characters: it needs only to rank the flashes rightly."""
    if speller:
        if not speller.above_chance:
            message = (
                f"With nothing added the speller writes {speller.clean} for {speller.meant}, which "
                "chance could do too, so these characters say nothing about its robustness. "
                "Evaluate on more characters, or train a better decoder."
            )
            yield "chance", message
        return
    labels, decisions = [trial.label for trial in trials], [trial.clean for trial in trials]
    test = compare_with_chance(labels, decisions, overlap)
    if not test.above_chance:
        message = (
            f"On these {len(trials)} trials the clean decoder is no better than chance (balanced "
            f"accuracy {test.bca.low:.2f} to {test.bca.high:.2f}, p = {test.p_value:.2f}), so they "
            "say nothing about its robustness. Evaluate on more trials, or train a better decoder."
        )
        yield "chance", message


def bad_signal(
    parts: Sequence[Decided], speller: SpellerResult | None
) -> Iterator[tuple[str, str]]:
    trials = sum(part.left_out.total() for part in parts), sum(len(part.trials) for part in parts)
    characters = (speller.n_left_out, speller.n_characters) if speller else None
    if remains := too_many_left_out(trials, characters):
        message = (
            f"A bad signal leaves only {remains}, and those cannot speak for the rest. "
            "Mend the signal, or evaluate on other recordings."
        )
        yield "bad_signal", message


def cautions(
    decoder: "Decoder",
    template: Template | None,
    parts: Sequence[Decided],
    speller: SpellerResult | None,
) -> list[str]:
    """The warnings that leave a result valid."""
    spec = decoder.spec
    found = [
        f"{part.left_out[fault.cause]} trial(s) of {part.recording.name} are left out for "
        f"{fault.text}."
        for part in parts
        for fault in part.faults
    ]
    if speller:
        found += _of_characters(speller, template, parts)
    elif template and _has_coded_flashes(parts):
        found.append(
            "The events say what flashed, and this decoder is no speller, so these figures "
            f"understate the risk. Train or import it with {option('paradigm', 'speller')}."
        )
    if template:
        found += period_warnings(spec, template)
    if template and spec.defence and template.origin.get("defence") != spec.defence:
        found.append(
            f"The template was not crafted against the {spec.defence} defence, so these figures "
            "flatter the decoder. Craft a template on this decoder."
        )
    labels = {trial.label for part in parts for trial in part.trials}
    if absent := sorted(set(spec.classes) - labels):
        found.append(
            f"No trial is of the class {listing(absent)}, so these figures cover only the others. "
            f"The decoder's events are {listing(spec.event_map)}."
        )
    return found


def _has_coded_flashes(parts: Sequence[Decided]) -> bool:
    labels = {label for part in parts for label in part.recording.event_counts()}
    return any(tags.kind and tags.groups for tags in map(read_tags, labels))


def _of_characters(
    speller: SpellerResult, template: Template | None, parts: Sequence[Decided]
) -> Iterator[str]:
    if speller.n_left_out:
        yield (
            f"{speller.n_left_out} character(s) are cut short, lack a flash, touch a bad signal "
            "or lie outside the layout. They are left out."
        )
    n_again = sum(key == following for key, following in pairwise(speller.meant))
    is_marked = any(flash.meant for part in parts for flash in part.flashes)
    if not is_marked and n_again > max(2, speller.n_characters / 3):
        yield (
            f"{n_again} of the {speller.n_characters} characters repeat the one before. If pauses "
            "between repetitions have split them, these figures are wrong: mark the start of each "
            "with an event such as char/W."
        )
    if template and not template.speller:
        yield (
            f"A {template.timing} template moves all flashes' scores alike, so it understates the "
            f"risk to a speller. Craft one with {option('timing', 'chosen')}."
        )
