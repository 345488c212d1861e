"""Changing a signal's sampling rate."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError

_MAX_FACTOR = 64  # upwards
_ZERO_CROSSINGS = 24  # on each side: flat to 0.44 of the lower rate, and 85 dB down from 0.56


def rate_ratio(old: float, new: float) -> Fraction:
    """New samples for each old one."""
    if not old / 1000 <= new <= _MAX_FACTOR * old:
        raise InputError(f"Cannot resample from {old:g} Hz to {new:g} Hz. Check both rates.")
    return Fraction(new / old).limit_denominator(10_000)


def _taps(ratio: Fraction) -> NDArray[np.float64]:
    from scipy import signal

    longer = max(ratio.numerator, ratio.denominator)
    return signal.firwin(2 * _ZERO_CROSSINGS * longer + 1, 1 / longer, window=("kaiser", 8.6))


def largest_gain(ratio: Fraction) -> float:
    """The most that ``resample`` moves a sample, if no sample of its input moves by more than 1."""
    if ratio == 1:
        return 1.0
    up, taps = ratio.numerator, _taps(ratio)
    phases = [up * taps[first::up] for first in range(up)]
    # The median moves by at most 1 too, and stays where a phase's taps do not sum to 1.
    return float(max(abs(each).sum() + abs(1 - each.sum()) for each in phases))


def resample(data: NDArray[np.float32], ratio: Fraction) -> NDArray[np.float32]:
    """Polyphase resampling of (n_channels, n_times), with no delay. Missing samples stay NaN."""
    from scipy import signal

    up, down = ratio.numerator, ratio.denominator
    if up == down:
        return data
    taps = _taps(ratio)
    result = np.full((len(data), math.ceil(data.shape[1] * ratio)), np.nan, np.float32)
    for row, channel in zip(result, data, strict=True):
        known = np.isfinite(channel)
        if not known.any():
            continue
        # An offset of many millivolts would leak through the stop band as a tone.
        level = float(np.median(channel[known]))
        filled = channel.astype(np.float64) - level
        holes = np.flatnonzero(~known)
        if len(holes):
            filled[holes] = np.interp(holes, np.flatnonzero(known), filled[known])
        row[:] = level + signal.resample_poly(filled, up, down, window=taps, padtype="edge")
        row[holes * up // down] = np.nan
        row[~known[np.arange(len(row)) * down // up]] = np.nan
    return result
