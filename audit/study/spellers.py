"""A speller in a study: where its recordings' characters lie, and a control for them."""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from ...core import Event, Flash, Recording, Speller
from ...core.eeg.spelling import Characters, by_character


def with_late_markers(speller: Speller, recording: Recording) -> Recording:
    """With each character's marker at its first flash, so that no cut in a pause parts the two."""
    moved: list[Event] = []
    markers: list[str] = []
    for sample, together in groupby(recording.events, key=lambda event: event.sample):
        tags = {label: speller.tags(label) for _, label in together}
        own = [label for label, each in tags.items() if each.meant is not None and not each.groups]
        markers += own
        if any(each.groups for each in tags.values()):
            moved += [Event(sample, label) for label in markers]
            markers = []
        moved += [Event(sample, label) for label in tags if label not in own]
    return replace(recording, events=tuple(moved))


def shuffled_flashes(speller: Speller, recording: Recording, rng: np.random.Generator) -> Recording:
    """With the labels of each repetition's flashes dealt out among them at random."""
    flashes = speller.flashes(recording)
    places: dict[int, int] = {}
    for character in (flashes[rows] for rows in by_character(flashes)):
        for first in range(0, len(character), speller.n_groups):
            samples = [flash.sample for flash in character[first : first + speller.n_groups]]
            places.update(zip(samples, rng.permutation(samples).tolist(), strict=True))
    events = []
    for sample, label in recording.events:
        tags = speller.tags(label)
        of_a_flash = tags.groups or tags.kind
        events.append(Event(places.get(sample, sample) if of_a_flash else sample, label))
    return replace(recording, events=tuple(sorted(events, key=lambda event: event.sample)))


def characters_of(
    speller: Speller, recordings: Sequence[Recording], decided: Sequence[Container[int]]
) -> Characters:
    """Those of whole recordings, if only the flashes at each one's ``decided`` positions count."""
    flashes: list[list[Flash]] = [
        [flash for flash in speller.flashes(recording) if flash.sample in cues]
        for recording, cues in zip(recordings, decided, strict=True)
    ]
    return Characters.of(speller, flashes, recordings[0].sfreq)
