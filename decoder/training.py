"""From recordings to a decoder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from ..core import InputError, Progress, Recording
from ..core.device import choose_device, gpu_memory
from ..core.errors import find_name, listing
from ..core.progress import part, silent
from ..core.recording import check_distinct
from ..core.statistics import balanced_accuracy, chance_p_value
from .classical import CLASSICAL, Classical
from .classifiers import build_network
from .decoder import Decoder
from .fitting import Fit, Schedule, stop_early
from .models import MODELS, Network
from .preprocessing import PRESETS, Preprocessing, band_pass, robust_spread
from .scaling import Scaling
from .spec import DecoderSpec, Validation
from .trials import TrialSet, conform, cut_trials, resolve_events

N_FOLDS = 3
_PLENTY = 60  # held-out trials of the rarest class that make further folds needless

# Evoked responses are faint and their classes uneven, so the validation loss falls unsteadily.
_EVOKED = dict.fromkeys(MODELS, Schedule(check_every=40, patience=160))
_EVOKED["eegnet"] = replace(_EVOKED["eegnet"], learning_rate=3e-3)
SCHEDULES = {"mi": dict.fromkeys(MODELS, Schedule()), "p300": _EVOKED, "ern": _EVOKED}

Split = tuple[NDArray[np.bool_], NDArray[np.bool_]]  # masks of the trials to fit and to hold out


def train(
    recordings: Sequence[Recording],
    *,
    paradigm: str = "mi",
    events: Mapping[str, str] | None = None,
    model: str = "eegnet",
    scaling: Scaling = "fixed",
    validation: Sequence[Recording] = (),
    seed: int = 0,
    device: str = "auto",
    max_steps: int | None = None,
    progress: Progress = silent,
) -> Decoder:
    """Train a decoder. ``events`` gives the class of each label; None takes every label.

    Cross-validation finds the number of steps and tests the decoder against chance, and a last
    network then learns from every trial. Given ``validation`` recordings, one network is fitted
    and stopped on those instead.
    """
    paradigm = find_name("paradigm", paradigm, PRESETS)
    model = find_name("model", model, [*MODELS, CLASSICAL])
    where = choose_device(device)
    if max_steps is not None and max_steps < 1:
        raise InputError(f"Training takes at least one step, not {max_steps}.")
    spec, trials = _prepare(recordings, validation, paradigm, events, model, scaling)
    if validation:
        held_out = trials.recording >= len(recordings)
        splits = [(~held_out, held_out)]
    else:
        splits = _folds(trials)
    _check_classes(spec, trials, splits)

    if model == CLASSICAL:
        classical, check = _fit_classical(spec, trials, splits, not validation, progress)
        return Decoder(replace(spec, seed=seed, validation=check), classical)
    schedule = SCHEDULES[paradigm][model].for_size(len(trials.windows))
    schedule = replace(schedule, max_steps=max_steps or schedule.max_steps)
    with gpu_memory(), torch.random.fork_rng([where] if where.type == "cuda" else []):
        torch.manual_seed(seed)
        network, check = _fit(spec, trials, splits, schedule, seed, where, not validation, progress)
        return Decoder(replace(spec, seed=seed, validation=check), network)


def _prepare(
    recordings: Sequence[Recording],
    validation: Sequence[Recording],
    paradigm: str,
    events: Mapping[str, str] | None,
    model: str,
    scaling: Scaling,
) -> tuple[DecoderSpec, TrialSet]:
    """Describe the decoder from the training recordings alone, and cut the trials of all."""
    everything = [*recordings, *validation]
    check_distinct(everything if recordings else [])
    first = recordings[0]
    event_map = resolve_events(recordings, events)
    preprocessing = Preprocessing.from_preset(PRESETS[paradigm], first.sfreq)
    conformed = [conform(recording, first.ch_names, first.sfreq) for recording in everything]
    filtered = [band_pass(recording.data, preprocessing) for recording in conformed]
    spread = robust_spread(filtered[: len(recordings)], preprocessing.decim)

    alive = spread > 1e-3 * np.median(spread)
    if not alive.any():
        raise InputError(f"Every channel of {first.name} is flat. Use a recording with a signal.")
    names, notes = np.array(first.ch_names), []
    if not alive.all():
        notes.append(f"Flat channels were left out of the decoder: {listing(names[~alive])}.")
        filtered = [data[alive] for data in filtered]
    spec = DecoderSpec(
        model=model,
        paradigm=paradigm,
        ch_names=tuple(names[alive].tolist()),
        spread_uv=spread[alive],
        preprocessing=preprocessing,
        event_map=event_map,
        classes=tuple(dict.fromkeys(event_map.values())),
        trained_on=tuple(recording.source for recording in everything),
        scaling=scaling,
    )
    trials = cut_trials(spec, conformed, filtered)
    if trials.n_artefacts:
        notes.append(f"{trials.n_artefacts} trial(s) with artefacts were left out of training.")
    return replace(spec, notes=tuple(notes)), trials


def _folds(trials: TrialSet) -> list[Split]:
    """Each class's trials in contiguous blocks. No fitted trial overlaps a held-out one."""
    fold = np.empty(len(trials.labels), np.intp)
    for label in np.unique(trials.labels):
        members = np.flatnonzero(trials.labels == label)
        fold[members] = np.arange(len(members)) * N_FOLDS // len(members)
    splits: list[Split] = []
    for number in reversed(range(N_FOLDS)):
        splits.append((trials.apart_from(fold == number), fold == number))
        if np.bincount(trials.labels[fold >= number], minlength=2).min() >= _PLENTY:
            break
    return splits


def _check_classes(spec: DecoderSpec, trials: TrialSet, splits: Sequence[Split]) -> None:
    counts = np.bincount(trials.labels, minlength=len(spec.classes))
    for label, name in enumerate(spec.classes):
        fitted = all((trials.labels[fit] == label).any() for fit, _ in splits)
        if counts[label] < N_FOLDS or not fitted:
            raise InputError(
                f"Class {name!r} has {counts[label]} usable trial(s), too few to train and "
                f"validate on: it needs at least {N_FOLDS} that do not overlap others. "
                "Add recordings, or choose the classes with --events."
            )
    if not all(held_out.any() for _, held_out in splits):
        raise InputError("Every validation trial is an artefact. Validate on other recordings.")


def _validation(labels: NDArray[np.intp], logits: NDArray[np.float32], steps: int) -> Validation:
    decided = logits.argmax(1)
    return Validation(
        n_trials=len(labels),
        rca=float(np.mean(labels == decided)),
        bca=balanced_accuracy(labels, decided),
        p_value=chance_p_value(labels, decided),
        steps=steps,
    )


def _fit_classical(
    spec: DecoderSpec, trials: TrialSet, splits: Sequence[Split], refit: bool, progress: Progress
) -> tuple[Classical, Validation]:
    def fit(fitted: NDArray[np.bool_]) -> Classical:
        index = trials.windows_of(fitted)
        labels = trials.labels[trials.trial[index]]
        return Classical.fit(trials.windows[index], labels, evoked=spec.paradigm != "mi")

    logits = []
    for number, (fitted, held_out) in enumerate(splits):
        progress(number / (len(splits) + refit), "validating")
        classical = fit(fitted)
        logits.append(classical.predict(trials.windows[trials.decisive[held_out]]))
    truth = np.concatenate([trials.labels[held_out] for _, held_out in splits])
    check = _validation(truth, np.concatenate(logits), steps=0)
    if refit:
        classical = fit(np.ones(len(trials.labels), bool))
    progress(1.0, f"held-out balanced accuracy {check.bca:.2f}")
    return classical, check


def _fit(
    spec: DecoderSpec,
    trials: TrialSet,
    splits: Sequence[Split],
    schedule: Schedule,
    seed: int,
    device: torch.device,
    refit: bool,
    progress: Progress,
) -> tuple[Network, Validation]:
    rng = np.random.default_rng(seed)
    networks = [build_network(spec).to(device) for _ in range(len(splits) + 1)]
    windows = torch.from_numpy(trials.windows).to(device)
    labels = torch.from_numpy(trials.labels[trials.trial]).to(device)
    prepared = MODELS[spec.model].prepare(windows)

    def start(fitted: NDArray[np.bool_]) -> Fit:
        return Fit(networks.pop(), prepared, labels, trials.windows_of(fitted), schedule, rng)

    fits = [start(fitted) for fitted, _ in splits]
    held_out = [trials.decisive[mask] for _, mask in splits]
    truth = labels[np.concatenate(held_out)]
    share = len(fits) / (len(fits) + refit)
    stop = stop_early(
        fits, [windows[index] for index in held_out], truth, schedule, part(progress, 0, share)
    )
    check = _validation(truth.cpu().numpy(), stop.logits.cpu().numpy(), stop.steps)

    if refit:
        final = start(np.ones(len(trials.labels), bool))
        for done in range(0, stop.steps, schedule.check_every):
            progress(share + (1 - share) * done / stop.steps, "fitting to all trials")
            final.advance(min(schedule.check_every, stop.steps - done))
    else:
        final = fits[0]
        final.network.load_state_dict(stop.weights[0])
    final.calibrate()
    progress(1.0, f"held-out balanced accuracy {check.bca:.2f}")
    return final.network, check
