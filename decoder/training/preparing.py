"""The signal's part in training: each channel's spread, the bad channels, and the trials."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import InputError, Recording, listing
from ...core.eeg.quality import Cause, by_cause, runs, typical_uv
from ..paradigms import Paradigm
from ..pipeline.judge import Judge
from ..pipeline.signals import BandPassed, common_groups, robust_spread
from ..pipeline.trials import TrialSet, cut_trials
from ..preprocessing import Preprocessing
from ..spec import DecoderSpec

_DEAD: tuple[Cause, ...] = ("flat", "too_small")
_SELDOM = 0.1  # of a recording's seconds
_FEW = 0.05  # of the samples; so few bad ones move a median by at most 6%
_ENOUGH = 0.1  # of the samples, to take the spreads from


def prepare(
    recordings: Sequence[Recording], n_fitted: int, paradigm: Paradigm, **fields: Any
) -> tuple[DecoderSpec, TrialSet]:
    """Describe the decoder from the first ``n_fitted`` recordings alone, and cut the trials of all.

    The first sets the channels and the rate. ``fields`` are those of the description that do not
    follow from the signal.
    """
    preprocessing = Preprocessing.of(paradigm, recordings[0].sfreq)
    ch_names, fitted = np.array(recordings[0].ch_names), recordings[:n_fitted]
    filtered = [BandPassed.of(each, recordings[0].ch_names, preprocessing) for each in recordings]
    spread = robust_spread(filtered[:n_fitted], preprocessing.decim)
    draft = DecoderSpec(
        paradigm=paradigm,
        ch_names=ch_names.tolist(),
        spread_uv=_expected(spread, filtered[0]),
        preprocessing=preprocessing,
        **fields,
    ).replace(scaling="fixed")  # What a moving variance remembers is no bad sample.
    judges = [Judge.of(draft, each) for each in fitted]
    flat, loose = np.any(list(map(_bad_channels, judges, fitted)), axis=0)
    alive = ~(flat | loose)
    if not alive.any():
        names = listing(recording.name for recording in fitted)
        raise InputError(
            f"Every channel is flat or too large in some of {names}. Mark those spans as bad."
        )
    notes = []
    for kind, dropped in ("Flat channels", flat), ("Channels that are far too large", loose):
        if dropped.any():
            notes.append(f"{kind} were left out of the decoder: {listing(ch_names[dropped])}.")
    if not alive.all():
        filtered = [replace(each, rows=each.rows[alive]) for each in filtered]
        draft = draft.replace(ch_names=ch_names[alive].tolist(), spread_uv=draft.spread_uv[alive])
        judges = [Judge.of(draft, each) for each in fitted]
    spread = _without_bad(spread[alive], filtered[:n_fitted], judges, draft.settle)
    spec = draft.replace(spread_uv=spread, **fields)
    trials = cut_trials(spec, recordings, filtered)
    if left_out := trials.left_out:
        notes.append(
            f"{left_out.total()} trial(s) were left out of training: {by_cause(left_out)}."
        )
    return spec.replace(notes=notes), trials


def with_good_spreads(spec: DecoderSpec, recordings: Sequence[Recording]) -> DecoderSpec:
    """With spreads from the good samples, as ``prepare`` takes them, but with every channel kept.

    A channel that is nearly always bad beside the others is judged by its own spread.
    """
    signals = [BandPassed.of(each, spec.ch_names, spec.preprocessing) for each in recordings]
    draft = spec.replace(spread_uv=_expected(spec.spread_uv, signals[0]), scaling="fixed")
    judges = [Judge.of(draft, each) for each in recordings]
    bad = np.hstack([judge.seconds(*_DEAD, "too_large") for judge in judges])
    if (unlike := bad.mean(axis=1) > 1 - _SELDOM).any():
        draft = draft.replace(spread_uv=np.where(unlike, spec.spread_uv, draft.spread_uv))
        judges = [Judge.of(draft, each) for each in recordings]
    return spec.replace(spread_uv=_without_bad(spec.spread_uv, signals, judges, spec.settle))


def _expected(spread: NDArray[np.float32], signal: BandPassed) -> NDArray[np.float32]:
    """Spreads to judge by, near the median channel's, since a bad channel's own would excuse it."""
    recording = signal.recording
    # This stands in where most of the signal is flat.
    typical = typical_uv(recording.data, recording.sfreq, signal.rows, signal.unusable) or 1.0
    usual = max(float(np.median(spread)), typical / 10)
    return spread.clip(usual / 2, usual)


def _bad_channels(judge: Judge, recording: Recording) -> NDArray[np.bool_]:
    """Those that are dead and those that are loose, shape (2, n_channels).

    What befalls most channels at once costs its trials, and no channel.
    """
    dead, large = judge.seconds(*_DEAD), judge.seconds("too_large")
    flat = dead.mean(axis=1) > 1 - _SELDOM
    if flat.all():
        raise InputError(
            f"Every channel of {recording.name} is flat. Use a recording with a signal."
        )
    flat |= _often_alone(dead, ~flat, _SELDOM)
    return np.array([flat, ~flat & _often_alone(large & ~flat[:, None], ~flat, 0.5)])


def _often_alone(
    bad: NDArray[np.bool_], among: NDArray[np.bool_], share: float
) -> NDArray[np.bool_]:
    """Which channels are ``bad`` in over this share of the seconds in which most are not."""
    ordinary = 2 * bad[among].sum(axis=0) <= among.sum()
    return np.asarray(bad[:, ordinary].sum(axis=1) > share * ordinary.sum())


def _without_bad(
    spread: NDArray[np.float32], fitted: Sequence[BandPassed], judges: Sequence[Judge], settle: int
) -> NDArray[np.float32]:
    """The ``spread`` of these signals, taken again if more than a few of their samples are bad."""
    good, settled = [], []
    for signal, judge in zip(fitted, judges, strict=True):
        good.append(
            ~(signal.unusable | judge.bad_samples(signal.recording.start, signal.recording.stop))
        )
        settled.append(good[-1].copy())
        for _, restart in runs(signal.unusable):  # Hum rings after it.
            settled[-1][restart : restart + settle] = False
    n_known = sum(np.count_nonzero(~each.unusable) for each in fitted)
    # In short epochs the filter never settles.
    kept = settled if sum(map(np.count_nonzero, settled)) > _ENOUGH * n_known else good
    if not 0 < sum(map(np.count_nonzero, kept)) < (1 - _FEW) * n_known:
        return spread
    decim, again = fitted[0].preprocessing.decim, np.empty_like(spread)
    for group in common_groups(fitted):
        parts = [each[group][:, mask] for each, mask in zip(fitted, kept, strict=True)]
        again[group] = robust_spread(parts, decim)
    return again
