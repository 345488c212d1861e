"""Before training: describing the decoder, cutting its trials and splitting them into folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..core import InputError, Recording
from ..core.errors import listing
from ..core.recording import check_distinct
from .preprocessing import PRESETS, Preprocessing, band_pass, robust_spread
from .scaling import Scaling
from .spec import DecoderSpec
from .trials import TrialSet, conform, cut_trials, resolve_events

N_FOLDS = 3
_PLENTY = 60  # held-out trials of the rarest class that make further folds needless

Split = tuple[NDArray[np.bool_], NDArray[np.bool_]]  # masks of the trials to fit and to hold out


def prepare(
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


def folds(trials: TrialSet) -> list[Split]:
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


def check_classes(spec: DecoderSpec, trials: TrialSet, splits: Sequence[Split]) -> None:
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
