"""What decoders answer on their test trials, under one template after another."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import Flash, Recording, Template
from ...core.eeg.quality import Cause
from ...core.eeg.spelling import Characters, flash_scores, measure_spelling
from ...core.eeg.tags import TARGET
from ...core.measures import balanced_accuracy
from ...core.storage import file_hash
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
        from ...decoder.pipeline import Judge, all_left_out, trials_left_out

        self.decoders, self._recordings, self._classes = decoders, recordings, classes
        self._indices = [np.array(list(map(classes.index, d.spec.classes))) for d in decoders]
        spec = decoders[0].spec
        streams = {each: each.resampled(spec.sfreq) for each in recordings}
        self._judges = {each: Judge.of(spec, stream) for each, stream in streams.items()}
        self.left_out = Counter[Cause]()
        for each, stream in streams.items():
            self.left_out += trials_left_out(spec, stream, self._judges[each])
        self.by_recording = [self._cut(each, None) for each in recordings]
        self.clean = list(chain(*self.by_recording))
        if self.left_out and not self.clean:
            names = (each.name for each in recordings)
            raise all_left_out(spec, names, self.left_out, self._judges.values())
        trials = [
            (number, window.cue, classes.index(str(window.label)))
            for number, windows in enumerate(self.by_recording)
            for window in windows
        ]
        self.recording, self.cue, self.label = np.array(trials, np.int64).T
        self._under_noise: dict[str, Answers] = {}

    @property
    def n_bytes(self) -> int:
        """The size of its trials and their recordings."""
        trials = sum(window.data.nbytes + window.signal.nbytes for window in self.clean)
        return trials + sum(recording.data.nbytes for recording in self._recordings)

    def under(self, template: Template) -> list["Window"]:
        """The trials with a template added."""
        if template.inject == "epoch":
            return add_to_epochs(self.decoders[0], self.clean, template)
        in_turn = carried_over(template, self._recordings)
        return list(chain(*map(self._cut, self._recordings, in_turn)))

    def answers(self, windows: Sequence["Window"]) -> Answers:
        return self._answers_to(_stacked(windows))

    def _answers_to(self, inputs: NDArray[np.float32]) -> Answers:
        scores, choices = [], []
        for decoder, index in zip(self.decoders, self._indices, strict=True):
            own = decoder.predict(inputs)
            scores.append(own[:, index.argsort()])
            choices.append(index[own.argmax(1)])
        return Answers(np.array(scores, np.float32), np.array(choices, np.uint8))

    def decide(self, windows: Sequence["Window"]) -> NDArray[np.uint8]:
        """Each decoder's choices, shape (n_decoders, n_trials)."""
        return self.answers(windows).choices

    def answers_under(self, templates: Iterable[Template]) -> list[Answers]:
        return [self.answers(self.under(each)) for each in templates]

    def answers_under_noise(self, controls: Iterable[Template]) -> list[Answers]:
        """The same for noise, which has no aim, so that attacks of one size and shape share it."""
        answers = []
        for control in controls:
            key = file_hash(replace(control, target=None).to_bytes())
            if key not in self._under_noise:
                self._under_noise[key] = self.answers(self.under(control))
            answers.append(self._under_noise[key])
        return answers

    def answers_on_ladder(self, rungs: Sequence[Template]) -> list[Answers]:
        """The same for templates that differ only in their rising budgets and their patterns.

        Under `fixed` scaling a trial is linear in what is added. So a pattern passes the stages
        once, at its largest budget, and its effect is scaled down for the others.
        """
        if self.decoders[0].spec.scaling != "fixed":
            return self.answers_under(rungs)
        clean, answers, top = _stacked(self.clean), [], None
        for rung in reversed(rungs):
            if top is None or not _is_scaled_copy(rung, top):
                top, effect = rung, _stacked(self.under(rung)) - clean
            answers.append(self._answers_to(clean + rung.xi / top.xi * effect))
        return answers[::-1]

    def spr_db(self, windows: Sequence["Window"]) -> float:
        """The signal-to-perturbation ratio, or NaN if nothing was added."""
        ratio = decibels(energies(self.decoders[0], self.clean, windows))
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
        spec = self.decoders[0].spec
        if not spec.speller:
            return [balanced_accuracy(self.label, own) for own in self.decide(self.under(template))]
        characters = Characters.of(spec.speller, self._flashes(), spec.sfreq)
        if not characters:
            return [np.nan] * len(self.decoders)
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
        judge = self._judges[recording]
        return list(chain(*trial_windows(self.decoders[0], recording, template, judge)))


def _stacked(windows: Sequence["Window"]) -> NDArray[np.float32]:
    return np.stack([window.data for window in windows])


def _is_scaled_copy(first: Template, second: Template) -> bool:
    one, other = (each.pattern / each.xi for each in (first, second))
    return one.shape == other.shape and np.allclose(one, other, rtol=0, atol=1e-6)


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
