"""Offline evaluation: recordings go through the same stages as a live stream does."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..core import InputError, Recording, Template
from ..core.errors import listing
from ..core.measures import (
    CHANCE_LEVEL,
    Trial,
    chance_p_value,
    measure_attacked,
    measure_clean,
    values_of,
)
from ..core.quality import goes_flat
from ..core.recording import check_distinct
from ..jammer import Renderer, noise_like
from ..jammer.render import check_cues, render_epoch

if TYPE_CHECKING:
    from ..decoder import Decoder, Window

_CHUNK = 4096  # samples; any size gives the same decisions


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A decoder's decisions on each trial: clean, under a template, and under noise like it."""

    template: Template | None
    trials: list[Trial]
    noise_trials: list[Trial]  # `attacked` holds the decision under noise
    spr_db: float | None  # signal-to-perturbation ratio over the trials, both band-passed
    simulated: bool
    warnings: list[str]

    def rates(self) -> tuple[float, float | None]:
        """The target rate, attacked and clean. With no target, the fooling rate and None."""
        result = self.to_json()
        measure = "fooling_rate" if result["target"] is None else "target_rate"
        return result["attacked"][measure], result["clean_target_rate"]

    def to_json(self) -> dict[str, Any]:
        template = self.template
        target = template.target if template else None
        budget = template and {"xi": template.xi, "max_uv": template.max_uv, "spr_db": self.spr_db}
        clean = values_of(measure_clean(self.trials, target))

        def effect(trials: Sequence[Trial]) -> dict[str, float | None] | None:
            if template is None:
                return None
            return {"target_rate": None, **values_of(measure_attacked(trials, target))}

        return {
            "n_trials": len(self.trials),
            "clean": {"rca": clean["rca"], "bca": clean["bca"]},
            "attacked": effect(self.trials),
            "noise": effect(self.noise_trials),
            "target": target,
            "clean_target_rate": clean.get("target_rate"),
            "budget": budget,
            "simulated": self.simulated,
            "warnings": self.warnings,
            "trials": [asdict(trial) for trial in self.trials],
        }


def trial_windows(
    decoder: "Decoder", recording: Recording, template: Template | None = None
) -> Iterator[list["Window"]]:
    """The decoder's input for each trial, with the template if there is one, a chunk at a time.

    Positions count samples at the decoder's rate.
    """
    name, recording = recording.name, recording.resampled(decoder.spec.sfreq)
    windower = decoder.windower(recording.ch_names, recording.sfreq, sliding=False, source=name)
    chunks = recording.chunks(_CHUNK)
    if template is None or template.inject == "stream":
        if template:
            renderer = Renderer(template, recording.ch_names, recording.sfreq, source=name)
            chunks = map(renderer.push, chunks)
        yield from map(windower.push, chunks)
        return

    for windows in map(windower.push, chunks):
        yield add_to_epochs(decoder, windows, template)


def add_to_epochs(
    decoder: "Decoder", windows: Sequence["Window"], template: Template
) -> list["Window"]:
    """Copies of clean trials with an `epoch` template added after preprocessing."""
    spec = decoder.spec
    rows = template.fit(spec.ch_names, spec.sfreq / spec.decim, source="the decoder's epoch")
    # The budget is in microvolts, also for a decoder that scales its input otherwise.
    scale = (template.spread_uv / spec.spread_uv[rows])[:, None]
    jammed = [replace(window, data=window.data.copy()) for window in windows]
    for window in jammed:
        window.data[rows] += scale * render_epoch(template, spec.n_times, window.cue or 0)
    return jammed


def energies(
    decoder: "Decoder", clean: Sequence["Window"], jammed: Sequence["Window"]
) -> NDArray[np.float64]:
    """The energy of the signal and of the perturbation, shape (2,), with artefacts left out.

    Each is taken where the perturbation entered: after the scaling if the signal is unchanged.
    """
    from ..decoder.trials import is_artefact

    total = np.zeros(2)
    for before, after in zip(clean, jammed, strict=True):
        if not is_artefact(before.signal):
            on_epoch = np.array_equal(after.signal, before.signal)
            x, y = (before.data, after.data) if on_epoch else (before.signal, after.signal)
            both = np.stack([x, y - x]) * decoder.spec.spread_uv[:, None]
            total += np.square(both, dtype=float).sum((1, 2))
    return total


def decibels(energy: NDArray[np.float64]) -> float | None:
    """The SPR from summed ``energies``. None if nothing was added."""
    return 10 * math.log10(energy[0] / energy[1]) if energy.all() else None


def evaluate(
    decoder: "Decoder",
    recordings: Sequence[Recording],
    template: Template | None = None,
    *,
    seed: int = 0,
) -> Evaluation:
    """Decide every whole trial of ``recordings``. ``seed`` draws the noise baseline."""
    from ..decoder.trials import is_artefact, no_trials, whole_trials

    spec = decoder.spec
    check_distinct(recordings)
    if template and template.target not in (None, *spec.classes):
        raise InputError(
            f"The template's target is {template.target!r}, and the decoder's classes are "
            f"{listing(spec.classes)}. Craft a template for this decoder."
        )
    conditions = [None, template, noise_like(template, seed)] if template else [None]
    trials: list[Trial] = []
    noise_trials: list[Trial] = []
    energy, n_artefacts = np.zeros(2), 0  # of the signal and of the perturbation, in squared uV
    n_skipped = 0
    for original in recordings:
        accepted, _ = decoder.accept(original)
        recording = original.resampled(spec.sfreq)
        check_cues(template, recording)
        n_before, cues = len(trials), cue_positions(original, recording)
        streams = [trial_windows(decoder, recording, condition) for condition in conditions]
        for batches in zip(*streams, strict=True):
            decided = [decoder.decide(windows).argmax(1) for windows in batches]
            for row, window in enumerate(batches[0]):
                clean, *jammed = (spec.classes[choices[row]] for choices in decided)
                trial = Trial(recording.name, cues[window.cue or 0], str(window.label), clean)
                trials.append(replace(trial, attacked=jammed[0]) if jammed else trial)
                noise_trials += [replace(trial, attacked=name) for name in jammed[1:]]
                raw = accepted.data[:, window.start - accepted.start : window.stop - accepted.start]
                n_artefacts += int(is_artefact(window.signal) or goes_flat(raw).any())
            if template:
                energy += energies(decoder, batches[0], batches[1])
        if len(trials) == n_before:
            raise no_trials(spec, recording)
        n_skipped += len(whole_trials(spec, recording)) - (len(trials) - n_before)

    warnings = _leaks(decoder, template, recordings) + _doubts(trials, n_artefacts, n_skipped)
    if template and spec.defence and template.origin.get("defence") != spec.defence:
        warnings.append(
            f"The template was not crafted against the {spec.defence} defence, so these figures "
            "flatter the decoder. Craft a template on this decoder."
        )
    if absent := sorted(set(spec.classes) - {trial.label for trial in trials}):
        warnings.append(
            f"No trial is of the class {listing(absent)}, so these figures cover only the others. "
            f"The decoder's events are {listing(spec.event_map)}."
        )
    warnings += [
        f"{recording.name} is perturbed already, so its clean figures are not clean."
        for recording in recordings
        if recording.perturbed
    ]
    simulated = spec.simulated or any(recording.simulated for recording in recordings)
    return Evaluation(template, trials, noise_trials, decibels(energy), simulated, warnings)


def cue_positions(original: Recording, resampled: Recording) -> dict[int, int]:
    """Where each event of a recording's resampled copy lies in the recording itself."""
    pairs = zip(resampled.events, original.events, strict=True)
    return {moved.sample: int(event.sample) for moved, event in pairs}


def _leaks(
    decoder: "Decoder", template: Template | None, recordings: Sequence[Recording]
) -> list[str]:
    used = {
        "train the decoder": decoder.spec.trained_on,
        "craft the template": template.crafted_on if template else (),
    }
    return [
        f"{recording.name} was used to {purpose}, so these figures are too high. "
        "Evaluate on a recording that was held out."
        for recording in recordings
        for purpose, sources in used.items()
        if any(map(recording.overlaps, sources))
    ]


def _doubts(trials: Sequence[Trial], n_artefacts: int, n_skipped: int) -> list[str]:
    found = []
    p_value = chance_p_value([trial.label for trial in trials], [trial.clean for trial in trials])
    if p_value > CHANCE_LEVEL:
        found.append(
            f"On these {len(trials)} trials the clean decoder is no better than chance "
            f"(p = {p_value:.2f}), so they say nothing about its robustness."
        )
    if n_artefacts:
        found.append(
            f"{n_artefacts} trial(s) are flat or swamped by an artefact, in one channel or all. "
            "They are decided and counted as a live system would. Swamped ones are not in the SPR."
        )
    if n_skipped:
        found.append(
            f"{n_skipped} trial(s) touch missing samples or a bad span. They are neither decided "
            "nor counted."
        )
    return found
