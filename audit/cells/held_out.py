"""What decoders answer on their test trials, under one template after another."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import Flash, Recording, Template
from ...core.eeg.spelling import Characters, flash_scores, measure_spelling
from ...core.eeg.tags import TARGET
from ...core.measures import balanced_accuracy
from ...jammer import carried_over
from ..evaluation import add_to_epochs, decibels, energies, trial_windows
from ..spelling import attacker_texts, wanted_keys
from ..study import Split

if TYPE_CHECKING:
    from ...decoder import Decoder, Window


class Answers(NamedTuple):
    scores: NDArray[np.float32]  # (n_decoders, n_trials, n_classes), probabilities
    choices: NDArray[np.uint8]  # (n_decoders, n_trials)


class HeldOut:
    """The trials of ``recordings``, before one decoder or several that take the same input.

    They pass through the stages of ``evaluate``, but the clean stream is filtered only once.
    Labels, scores and choices follow ``classes``, whatever the order of a decoder's outputs.
    """

    def __init__(
        self, decoders: Sequence["Decoder"], recordings: Sequence[Recording], classes: Sequence[str]
    ) -> None:
        self._decoders, self._recordings, self._classes = decoders, recordings, classes
        self._indices = [np.array(list(map(classes.index, d.spec.classes))) for d in decoders]
        self.by_recording = [self._cut(each, None) for each in recordings]
        self.clean = list(chain(*self.by_recording))
        trials = [
            (number, window.cue, classes.index(str(window.label)))
            for number, windows in enumerate(self.by_recording)
            for window in windows
        ]
        self.recording, self.cue, self.label = np.array(trials, np.int64).T

    def under(self, template: Template) -> list["Window"]:
        """The trials with a template added."""
        if template.inject == "epoch":
            return add_to_epochs(self._decoders[0], self.clean, template)
        in_turn = carried_over(template, self._recordings)
        return list(chain(*map(self._cut, self._recordings, in_turn)))

    def answers(self, windows: Sequence["Window"]) -> Answers:
        inputs = np.stack([window.data for window in windows])
        scores, choices = [], []
        for decoder, index in zip(self._decoders, self._indices, strict=True):
            own = decoder.predict(inputs)
            scores.append(own[:, index.argsort()])
            choices.append(index[own.argmax(1)])
        return Answers(np.array(scores, np.float32), np.array(choices, np.uint8))

    def decide(self, windows: Sequence["Window"]) -> NDArray[np.uint8]:
        """Each decoder's choices, shape (n_decoders, n_trials)."""
        return self.answers(windows).choices

    def answers_under(self, templates: Iterable[Template]) -> list[Answers]:
        return [self.answers(self.under(each)) for each in templates]

    def spr_db(self, windows: Sequence["Window"]) -> float:
        """The signal-to-perturbation ratio, or NaN if nothing was added."""
        ratio = decibels(energies(self._decoders[0], self.clean, windows))
        return np.nan if ratio is None else ratio

    def wanted(self, templates: Sequence[Template]) -> dict[str, NDArray[np.uint8]]:
        """If they spell, the array ``wanted`` of the attacker's keys, shape (n_texts, n_trials)."""
        if not templates[0].speller:
            return {}
        recordings, flashes = self._recordings, self._flashes()
        keys = [
            np.hstack(list(map(wanted_keys, carried_over(each, recordings), recordings, flashes)))
            for each in templates
        ]
        return {"wanted": np.array(keys, np.uint8)}

    def accuracy(self, template: Template, most_attempts: int) -> list[float]:
        """Each decoder's balanced accuracy under a template, or a speller's on its characters."""
        spec = self._decoders[0].spec
        if not spec.speller:
            return [balanced_accuracy(self.label, own) for own in self.decide(self.under(template))]
        characters = Characters.of(spec.speller, self._flashes(), spec.sfreq)
        if not characters:
            return [np.nan] * len(self._decoders)
        answers = self.answers_under(attacker_texts(template, len(characters), most_attempts))
        probabilities = np.stack([each.scores for each in answers], axis=1)
        scores = flash_scores(probabilities, self._classes.index(spec.event_map[TARGET]))
        size = len(spec.speller.keys), characters.seconds(characters.repetitions)
        return [
            measure_spelling(characters.meant, own, None, *size)["accuracy"].value
            for own in characters.selections(scores)[..., -1, :]
        ]

    def _flashes(self) -> list[list[Flash]]:
        return [[each.flash for each in windows if each.flash] for windows in self.by_recording]

    def _cut(self, recording: Recording, template: Template | None) -> list["Window"]:
        return list(chain(*trial_windows(self._decoders[0], recording, template)))


def with_texts(
    template: Template, spell: str | None, split: Split, *most_attempts: int
) -> list[Template]:
    """The template with each of the attacker's texts, from where the earlier folds leave it.

    One that does not spell is given as it is.
    """
    if not template.speller:
        return [template]
    found = []
    first = template.spelling(spell) if spell else template
    for each in attacker_texts(first, split.n_characters, *most_attempts):
        start = split.n_earlier % len(each.text)
        found.append(each.spelling(each.text[start:] + each.text[:start]))
    return found


def as_arrays(
    attacked: Sequence[Sequence[Answers]], noise: Sequence[Sequence[Answers]]
) -> dict[str, np.ndarray]:
    """From the answers for each goal and placement. A speller's placements are its texts.

    ``attacked`` and ``noise`` are choices (n_decoders, n_goals, n_placements, n_trials).
    ``attacked_scores`` and ``noise_scores`` have one more axis, of the classes.
    """
    arrays = {}
    for state, goals in (("attacked", attacked), ("noise", noise)):
        for name, part in ((state, "choices"), (f"{state}_scores", "scores")):
            values = np.array([[getattr(each, part) for each in own] for own in goals])
            arrays[name] = np.moveaxis(values, 2, 0)
    return arrays
