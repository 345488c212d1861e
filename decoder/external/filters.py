"""A described filter and window as causal preprocessing.

No live system has a zero-phase filter. It can run the same filter late, though, by half its length,
and cut the window as much later. The model then gets the very input that it was trained on.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from ...core import InputError
from ..preprocessing import Preprocessing
from .description import Description

MAX_DELAY_S = 30.0


def preprocessing_for(description: Description) -> Preprocessing:
    sfreq, (start, stop), decim = description.sfreq, description.window, description.decimate
    low, high = description.band or (0.0, 0.0)
    causal = Preprocessing(
        sfreq=sfreq,
        band=(low, high or sfreq / 2),
        order=description.order,
        decim=decim,
        offset=round(start * sfreq),
        n_times=description.n_times or round((stop - start) * sfreq / decim),
        notch=description.notch,
    )
    if description.filter == "butterworth" or not (low or high or causal.notch):
        return causal
    taps = _mne_fir(causal) if description.filter == "fir" else _forward_and_back(causal)
    if (delay := len(taps) // 2) > MAX_DELAY_S * sfreq:
        raise InputError(
            f"This zero-phase filter would delay each decision by {delay / sfreq:.0f} s, and the "
            f"limit is {MAX_DELAY_S:g} s. Raise the band's lower edge."
        )
    return replace(causal, taps=tuple(taps), offset=causal.offset + delay)


def _forward_and_back(causal: Preprocessing) -> NDArray[np.float64]:
    """What ``scipy.signal.filtfilt`` does."""
    response = causal.impulse_response()
    taps = signal.correlate(response, response)
    # Cutting the response short must not change what becomes of an offset.
    return taps + (float(not causal.band[0]) - taps.sum()) / len(taps)


def _mne_fir(causal: Preprocessing) -> NDArray[np.float64]:
    """What ``raw.filter`` does by default, and ``raw.notch_filter``."""
    from mne.filter import create_filter

    (low, high), sfreq = causal.band, causal.sfreq
    try:
        edges = low or None, high if 2 * high < sfreq else None
        taps = create_filter(None, sfreq, *edges, verbose="error")
        if notch := causal.notch:
            half = notch / 400 + 0.5
            options = {"l_trans_bandwidth": 0.5, "h_trans_bandwidth": 0.5, "verbose": "error"}
            taps = np.convolve(
                taps, create_filter(None, sfreq, notch + half, notch - half, **options)
            )
    except ValueError as error:
        raise InputError(f"MNE cannot design this filter: {error}") from error
    return taps
