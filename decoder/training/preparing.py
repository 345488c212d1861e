"""The signal's part in training: each channel's spread, the flat channels, and the trials."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import InputError, Recording, listing
from ..paradigms import Paradigm
from ..pipeline.signals import BandPassed, common_groups, robust_spread
from ..pipeline.trials import TrialSet, cut_trials
from ..spec import DecoderSpec, Preprocessing

_FLAT = 1e-3  # of the usual size
_SELDOM = 0.1  # of a recording's seconds; more flat ones would shrink the spread, and the budget


def prepare(
    recordings: Sequence[Recording], n_fitted: int, paradigm: Paradigm, **fields: Any
) -> tuple[DecoderSpec, TrialSet]:
    """Describe the decoder from the first ``n_fitted`` recordings alone, and cut the trials of all.

    The first sets the channels and the rate. ``fields`` are those of the description that do not
    follow from the signal.
    """
    preprocessing = Preprocessing.of(paradigm, recordings[0].sfreq)
    filtered = [BandPassed.of(each, recordings[0].ch_names, preprocessing) for each in recordings]
    spread, flat = _spread_and_flat(filtered, n_fitted)

    alive = (spread > _FLAT * np.median(spread)) & ~flat
    if not alive.any():
        names = listing(recording.name for recording in recordings[:n_fitted])
        raise InputError(f"Every channel is flat in some of {names}. Mark those spans as bad.")
    ch_names, notes = np.array(recordings[0].ch_names), []
    if not alive.all():
        notes.append(f"Flat channels were left out of the decoder: {listing(ch_names[~alive])}.")
        filtered = [replace(each, rows=each.rows[alive]) for each in filtered]
    spec = DecoderSpec(
        paradigm=paradigm,
        ch_names=ch_names[alive].tolist(),
        spread_uv=spread[alive],
        preprocessing=preprocessing,
        **fields,
    )
    trials = cut_trials(spec, recordings, filtered)
    if trials.n_artefacts:
        notes.append(f"{trials.n_artefacts} trial(s) with artefacts were left out of training.")
    return spec.replace(notes=notes), trials


def _spread_and_flat(
    filtered: Sequence[BandPassed], n_fitted: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Of the first ``n_fitted`` signals: each channel's spread, and whether it often is flat."""
    preprocessing = filtered[0].preprocessing
    second, decim = round(preprocessing.sfreq), preprocessing.decim
    spread = np.empty(filtered[0].shape[0], np.float32)
    sizes: list[list[NDArray[np.float32]]] = [[] for _ in filtered]
    for group in common_groups(filtered):
        signals = [each[group] for each in filtered]
        spread[group] = robust_spread(signals[:n_fitted], decim)
        for own, signal in zip(sizes, signals, strict=True):
            own += [np.maximum.reduceat(abs(row), range(0, len(row), second)) for row in signal]
    found = [
        _flat_parts(np.array(own), each.recording.name)
        for own, each in zip(sizes, filtered, strict=True)
    ]
    dropouts, flat = zip(*found[:n_fitted], strict=True)

    if any(map(np.any, dropouts)):
        pairs = zip(filtered, dropouts, strict=False)
        kept = [(each, ~np.repeat(dropout, second)[: each.shape[1]]) for each, dropout in pairs]
        for group in common_groups(filtered):
            spread[group] = robust_spread([each[group][:, mask] for each, mask in kept], decim)
    return spread, np.any(flat, axis=0)


def _flat_parts(
    sizes: NDArray[np.float32], source: str
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The seconds in which all is flat, if they are many, and the channels that often are alone.

    ``sizes`` holds the largest value in each second, shape (n_channels, n_seconds).
    """
    known, none = ~np.isnan(sizes[0]), np.zeros(sizes.shape[1], bool)
    if not known.any():
        return none, np.zeros(len(sizes), bool)
    flat = sizes <= _FLAT * np.median(np.quantile(sizes[:, known], 1 - _SELDOM, axis=1))
    dropout = np.asarray(flat.all(axis=0))
    if dropout[known].all():
        raise InputError(f"Every channel of {source} is flat. Use a recording with a signal.")
    alone = flat[:, known & ~dropout].mean(axis=1) > _SELDOM
    return dropout if dropout[known].mean() > _SELDOM else none, alone
