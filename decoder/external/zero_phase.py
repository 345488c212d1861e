"""The zero-phase filters that models are trained with, in a causal form.

No live system has a zero-phase filter. It can run the same filter late, though, by half its length,
and cut the window as much later. The model then gets the very input that it was trained on.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from ...core import InputError
from ..classifier import explained
from ..preprocessing import Preprocessing

MAX_DELAY_S = 30.0


def run_late(causal: Preprocessing, kind: str) -> Preprocessing:
    """With the filter `fir` or `filtfilt` for the same band and notch, and a later window."""
    taps = _mne_fir(causal) if kind == "fir" else _forward_and_back(causal)
    if (delay := len(taps) // 2) > MAX_DELAY_S * causal.sfreq:
        raise InputError(
            f"This zero-phase filter would delay each decision by {delay / causal.sfreq:.0f} s, "
            f"and the limit is {MAX_DELAY_S:g} s. Raise the band's lower edge."
        )
    return causal.replace(taps=tuple(taps), offset=causal.offset + delay)


def _forward_and_back(causal: Preprocessing) -> NDArray[np.float64]:
    """What ``scipy.signal.filtfilt`` does."""
    response = causal.impulse_response()
    taps = signal.correlate(response, response)
    # Cutting the response short must not change what becomes of an offset.
    return taps + (float(not causal.band[0]) - taps.sum()) / len(taps)


def _mne_fir(causal: Preprocessing) -> NDArray[np.float64]:
    """What ``raw.filter`` does by default, and ``raw.notch_filter``."""
    from mne.filter import create_filter

    sfreq, notch = causal.sfreq, causal.notch
    low, high = causal.band
    design = partial(create_filter, None, sfreq, verbose="error")
    with explained("MNE cannot design this filter", "Change `band` or `notch`."):
        taps = design(low or None, high if 2 * high < sfreq else None)
        if notch:
            half = notch / 400 + 0.5
            stop = design(notch + half, notch - half, l_trans_bandwidth=0.5, h_trans_bandwidth=0.5)
            taps = np.convolve(taps, stop)
    return taps
