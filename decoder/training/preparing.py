"""The signal's part in training: each channel's spread, the flat channels, and the trials."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import InputError, Recording, listing
from ..paradigms import Paradigm
from ..pipeline.stream import band_pass
from ..pipeline.trials import TrialSet, cut_trials, robust_spread
from ..spec import DecoderSpec, Preprocessing

_FLAT = 1e-3  # of the usual size
_SELDOM = 0.1  # of a recording's seconds; more flat ones would shrink the spread, and the budget


def prepare(
    recordings: Sequence[Recording], n_fitted: int, paradigm: Paradigm, **fields: Any
) -> tuple[DecoderSpec, TrialSet]:
    """Describe the decoder from the first ``n_fitted`` recordings alone, and cut the trials of all.

    ``fields`` are those of the description that do not follow from the signal.
    """
    preprocessing = Preprocessing.of(paradigm, recordings[0].sfreq)
    filtered = [band_pass(recording.data, preprocessing) for recording in recordings]
    signals, flat = zip(*map(_without_dropouts, recordings, filtered), strict=True)
    spread = robust_spread(signals[:n_fitted], preprocessing.decim)

    alive = (spread > _FLAT * np.median(spread)) & ~np.any(flat[:n_fitted], axis=0)
    if not alive.any():
        names = listing(recording.name for recording in recordings[:n_fitted])
        raise InputError(f"Every channel is flat in some of {names}. Mark those spans as bad.")
    ch_names, notes = np.array(recordings[0].ch_names), []
    if not alive.all():
        notes.append(f"Flat channels were left out of the decoder: {listing(ch_names[~alive])}.")
        filtered = [data[alive] for data in filtered]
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


def _without_dropouts(
    recording: Recording, filtered: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """The signal less long segments where all is flat, and which channels often are flat alone."""
    length = round(recording.sfreq)
    sizes = np.maximum.reduceat(abs(filtered), range(0, filtered.shape[1], length), axis=1)
    known = ~np.isnan(sizes[0])  # sizes has shape (n_channels, n_seconds)
    if not known.any():
        return filtered, np.zeros(len(filtered), bool)
    flat = sizes <= _FLAT * np.median(np.quantile(sizes[:, known], 1 - _SELDOM, axis=1))
    dropout = flat.all(axis=0)
    if dropout[known].all():
        raise InputError(
            f"Every channel of {recording.name} is flat. Use a recording with a signal."
        )
    if dropout[known].mean() > _SELDOM:
        filtered = filtered[:, ~np.repeat(dropout, length)[: filtered.shape[1]]]
    return filtered, flat[:, known & ~dropout].mean(axis=1) > _SELDOM
