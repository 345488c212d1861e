"""One pass over recordings that decides their trials, clean and under several templates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ...core import Event, Flash, Recording, Template
from ...core.eeg.quality import Cause, Fault
from ...core.eeg.spelling import Keys
from ...core.measures import Trial
from ...jammer import carried_over, check_cues
from ..spelling import wanted_keys
from .streams import as_stream, energies, trial_windows

if TYPE_CHECKING:
    from ...decoder import Decoder


@dataclass(frozen=True, eq=False)
class Decided:
    """The trials of one recording."""

    recording: Recording
    trials: list[Trial]  # with nothing added
    cues: NDArray[np.int64]  # (n_trials,), positions at the decoder's rate
    scores: Mapping[str, NDArray[np.float32]]  # as in `Evaluation`
    energy: NDArray[np.float64]  # see `energies`
    left_out: Counter[Cause]  # trials with a bad signal
    faults: list[Fault]  # the channels of each of those causes
    flashes: list[Flash]  # of a speller's trials
    wanted: Mapping[str, Keys]  # (n_trials,), under each template that spells


def decide_all(
    decoder: "Decoder", recordings: Sequence[Recording], conditions: Mapping[str, Template]
) -> list[Decided]:
    """Each recording with nothing added, which is `clean`, and under each of these templates."""
    in_turn = {state: carried_over(each, recordings) for state, each in conditions.items()}
    return [
        _decide(
            decoder, recording, {"clean": None} | {state: in_turn[state][n] for state in in_turn}
        )
        for n, recording in enumerate(recordings)
    ]


def _decide(
    decoder: "Decoder", original: Recording, conditions: Mapping[str, Template | None]
) -> Decided:
    from ...decoder.pipeline import all_left_out, no_trials, trials_left_out

    spec, template = decoder.spec, conditions.get("attacked")
    recording, judge = as_stream(decoder, original, conditions.values())
    left_out = trials_left_out(spec, recording, judge)
    for each in conditions.values():
        check_cues(each, recording)
    batch_scores: dict[str, list[NDArray[np.float32]]] = {state: [] for state in conditions}
    events: list[Event] = []
    flashes: list[Flash] = []
    energy = np.zeros(2)
    streams = [trial_windows(decoder, recording, each, judge) for each in conditions.values()]
    for batches in zip(*streams, strict=True):
        windows = dict(zip(conditions, batches, strict=True))
        for state, batch in windows.items():
            batch_scores[state].append(decoder.decide(batch))
        for window in windows["clean"]:
            events.append(Event(window.cue or 0, str(window.label)))
            flashes += [window.flash] if window.flash else []
        if template:
            energy += energies(decoder, windows["clean"], windows["attacked"])
    if not events and left_out:
        raise all_left_out(spec, [recording.name], left_out, [judge])
    if not events:
        raise no_trials(spec, recording)

    scores = {state: np.vstack(batches) for state, batches in batch_scores.items()}
    positions = cue_positions(original, recording)
    trials = [
        Trial(recording.name, positions[cue], label, spec.classes[choice])
        for (cue, label), choice in zip(events, scores["clean"].argmax(1), strict=True)
    ]
    cues = np.array([event.sample for event in events], np.int64)
    faults = list(map(judge.overall, left_out))
    wanted = {
        state: wanted_keys(each, recording, flashes)
        for state, each in conditions.items()
        if each and each.speller
    }
    return Decided(original, trials, cues, scores, energy, left_out, faults, flashes, wanted)


def trials_under(state: str, parts: Sequence[Decided], classes: Sequence[str]) -> list[Trial]:
    return [
        replace(trial, attacked=classes[choice])
        for part in parts
        for trial, choice in zip(part.trials, part.scores[state].argmax(1), strict=True)
    ]


def cue_positions(original: Recording, resampled: Recording) -> dict[int, int]:
    """Where each event of a recording's resampled copy lies in the recording itself."""
    pairs = zip(resampled.events, original.events, strict=True)
    return {moved.sample: int(event.sample) for moved, event in pairs}
