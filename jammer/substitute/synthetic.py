"""Examples to craft on when there is no recording: noise, chosen with the substitute alone."""

from dataclasses import replace

import numpy as np

from ...core import Event, Recording, Speller
from ...core.eeg.tags import NONTARGET, TARGET
from ...core.eeg.victim import Examples, VictimSpec

_N_TRIALS = 60
_LEVELS = (0.2, 1.2)  # of the band-passed noise, in spreads
_TEMPERATURE = 5.0


def noise_recording(spec: VictimSpec, cue_interval: float | None, seed: int) -> Recording:
    """White noise whose level rises slowly, with a cue every ``cue_interval`` seconds.

    With no interval, each trial has died away in the filter before the next cue.
    """
    reach = abs(spec.offset) + spec.n_times * spec.decim
    step = reach + len(spec.impulse_response)
    if cue_interval is not None:
        step = round(cue_interval * spec.sfreq)
    n_trials = _N_TRIALS * max(1, reach // step)  # Overlapping trials hold less that is new.
    n_times = step * n_trials + 3 * reach
    data = np.random.default_rng([seed, 5]).standard_normal((len(spec.ch_names), n_times), "f4")
    data *= np.geomspace(*_LEVELS, n_times) / np.linalg.norm(spec.impulse_response)
    data *= spec.spread_uv[:, None]
    data[:, 0] = 0  # The filter takes the first sample for the level so far.
    labels = [next(iter(spec.event_map))] * n_trials
    if spec.speller:
        labels = _flash_labels(spec.speller, n_trials, np.random.default_rng([seed, 6]))
    events = tuple(Event(reach + step * number, label) for number, label in enumerate(labels))
    return Recording("noise", data, spec.sfreq, spec.ch_names, events, simulated=True)


def _flash_labels(speller: Speller, count: int, rng: np.random.Generator) -> list[str]:
    """One long character, whose groups flash in a new order in each repetition."""
    keys = np.array(list(speller.keys))
    labels: list[str] = []
    while len(labels) < count:
        parts = np.array_split(rng.permutation(keys), min(len(keys), 6))
        groups = speller.groups or [f"items/{''.join(part)}" for part in parts]
        for group in rng.permutation(groups).tolist():
            is_meant = keys[0] in speller.lit(speller.tags(group).groups)
            labels.append(f"{TARGET if is_meant else NONTARGET}/{group}")
    return labels[:count]


def least_certain(examples: Examples) -> Examples:
    """The half of the trials that lie nearest to the boundary between two classes.

    Real trials fall on both sides of it. Noise that is louder or softer than what the spatial
    filters meet in real EEG falls far to one side, where another template would be best.
    But real trials lie further from it than these, so the logits are scaled down: crafting must not
    stop once the noise is won over.
    """
    best, second = examples.clean_logits().topk(2).values.numpy(force=True).T
    margins = np.bincount(examples.trial, best - second) / np.bincount(examples.trial)
    near = examples.of_trials(np.sort(np.argsort(margins)[: len(margins) // 2]))
    # Noise has no true class, so a trial's is what the substitute makes of its first window.
    first = np.unique(near.trial, return_index=True)[1]
    labels = near.clean_logits().argmax(1).numpy(force=True)[first]
    return replace(near, labels=labels, logits=lambda *args: near.logits(*args) / _TEMPERATURE)
