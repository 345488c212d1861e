"""The signal's part in training: each channel's spread, the bad channels, and the trials."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import InputError, Recording, listing
from ...core.eeg.blocks import channel_groups, time_blocks
from ...core.eeg.quality import TOO_LARGE_UV, TOO_SMALL_UV, MovementMeter, by_cause
from ..paradigms import Paradigm
from ..pipeline.signals import BandPassed, common_groups, robust_spread
from ..pipeline.trials import TrialSet, cut_trials
from ..spec import DecoderSpec, Preprocessing

_NOTHING = 1e-3  # of the usual spread
_STILL = 0.03  # of the usual swing; it bounds `TOO_SMALL_UV` for a signal of an odd size
_LOOSE = 10.0  # times the usual spread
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

    usual = float(np.median(spread))
    flat |= spread <= _NOTHING * usual
    # Such a channel would pass the limit in most windows, and a template's budget would be huge.
    loose = ~flat & (spread > max(TOO_LARGE_UV / 4, _LOOSE * usual))
    alive = ~(flat | loose)
    if not alive.any():
        names = listing(recording.name for recording in recordings[:n_fitted])
        raise InputError(f"Every channel is flat in some of {names}. Mark those spans as bad.")
    ch_names, notes = np.array(recordings[0].ch_names), []
    for kind, dropped in ("Flat channels", flat), ("Channels that are far too large", loose):
        if dropped.any():
            notes.append(f"{kind} were left out of the decoder: {listing(ch_names[dropped])}.")
    if not alive.all():
        filtered = [replace(each, rows=each.rows[alive]) for each in filtered]
    spec = DecoderSpec(
        paradigm=paradigm,
        ch_names=ch_names[alive].tolist(),
        spread_uv=spread[alive],
        preprocessing=preprocessing,
        **fields,
    )
    trials = cut_trials(spec, recordings, filtered)
    if left_out := trials.left_out:
        notes.append(
            f"{left_out.total()} trial(s) were left out of training: {by_cause(left_out)}."
        )
    return spec.replace(notes=notes), trials


def _spread_and_flat(
    filtered: Sequence[BandPassed], n_fitted: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Of the first ``n_fitted`` signals: each channel's spread, and whether it often is flat."""
    preprocessing, fitted = filtered[0].preprocessing, filtered[:n_fitted]
    dropouts, flat = zip(*[_flat_parts(each) for each in filtered][:n_fitted], strict=True)
    spread = np.empty(filtered[0].shape[0], np.float32)
    for group in common_groups(fitted):
        signals = [
            each[group][:, ~dropout] if dropout.any() else each[group]
            for each, dropout in zip(fitted, dropouts, strict=True)
        ]
        spread[group] = robust_spread(signals, preprocessing.decim)
    return spread, np.any(flat, axis=0)


def _flat_parts(signal: BandPassed) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The samples in which all is flat, if they are many, and the channels that often are alone."""
    (n_channels, n_times), name = signal.shape, signal.recording.name
    swings, length = _least_swings(signal)
    known, none = ~np.isnan(swings).any(axis=0), np.zeros(n_times, bool)
    if not known.any():
        return none, np.zeros(n_channels, bool)
    usual = float(np.median(np.quantile(swings[:, known], 1 - _SELDOM, axis=1)))
    flat = swings <= min(TOO_SMALL_UV, _STILL * usual)
    dropout = np.asarray(flat.all(axis=0))
    if dropout[known].all():
        raise InputError(f"Every channel of {name} is flat. Use a recording with a signal.")
    alone = flat[:, known & ~dropout].mean(axis=1) > _SELDOM
    is_often = dropout[known].mean() > _SELDOM
    return np.repeat(dropout, length)[:n_times] if is_often else none, alone


def _least_swings(signal: BandPassed) -> tuple[NDArray[np.float32], int]:
    """Each raw channel's least swing in each second, and the samples that such a second has.

    Shape (n_channels, n_seconds), in microvolts. It is 0 where a channel is flat, and NaN where
    nothing is known.
    """
    recording, swings = signal.recording, []
    for group in channel_groups(*signal.shape):
        rows = signal.rows[group]
        meter = MovementMeter(len(rows), recording.sfreq)
        data = recording.data[rows, :: meter.stride]
        data[:, signal.unusable[:: meter.stride]] = np.nan
        for block in time_blocks(*data.shape):
            movement = meter.push(data[:, block])
            data[:, block] = np.where(movement.flat, 0, movement.swing_uv)
        second = math.ceil(recording.sfreq / meter.stride)
        swings.append(np.fmin.reduceat(data, range(0, data.shape[1], second), axis=1))
    return np.vstack(swings), second * meter.stride
