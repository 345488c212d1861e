"""Telling EEG from what cannot be EEG: a wrong unit, missing samples, flat channels."""

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, option
from .blocks import ALL, Rows

# Scalp EEG has 2 to 50 uV in this band. A wrong unit is off by 1000 times or more.
_BAND = (4.0, 40.0)  # Hz
_PLAUSIBLE_UV = (0.15, 1500.0)
_N_BLOCKS = 24


def runs(mask: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The start and stop of each segment in which a mask of shape (n_times,) is true."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def typical_uv(
    data: NDArray[np.float32], sfreq: float, rows: Rows = ALL, bad: NDArray[np.bool_] | None = None
) -> float | None:
    """The median root mean square from 4 to 40 Hz, over channels and some seconds of ``data``.

    Offsets, drift, mains hum, transients and flat segments play no part. None if nothing is left.
    Only ``rows`` count, and no second that touches the mask ``bad``, shape (n_times,).
    """
    length = min(round(sfreq), data.shape[1])
    frequencies = np.fft.rfftfreq(max(length, 1), 1 / sfreq)
    in_band = (frequencies >= _BAND[0]) & (frequencies <= _BAND[1])
    if length < 8 or not in_band.any():
        return None
    taper, powers = np.hanning(length), []
    for start in np.linspace(0, data.shape[1] - length, _N_BLOCKS).astype(int):
        if bad is not None and bad[start : start + length].any():
            continue
        block = data[rows, start : start + length].astype(float)
        block = block[np.isfinite(block).all(axis=1)]
        block = block[np.ptp(block, axis=1) > 0]
        spectra = np.fft.rfft((block - block.mean(axis=1, keepdims=True)) * taper)[:, in_band]
        powers += np.square(np.abs(spectra)).sum(axis=1).tolist()
    if not powers:
        return None
    return float(np.sqrt(2 * np.median(powers) / (length * np.square(taper).sum())))


def check_amplitude(
    data: NDArray[np.float32],
    sfreq: float,
    source: str,
    *,
    rows: Rows = ALL,
    bad: NDArray[np.bool_] | None = None,
) -> None:
    """Refuse microvolts, shape (n_channels, n_times), whose ``typical_uv`` EEG never has."""
    size = typical_uv(data, sfreq, rows, bad)
    if size is not None and not _PLAUSIBLE_UV[0] <= size <= _PLAUSIBLE_UV[1]:
        raise InputError(
            f"The signal in {source} is about {size:.2g} uV, which cannot be EEG (2 to 50 uV). "
            f"Say what its numbers are with {option('unit')}: V, mV, uV or nV."
        )


def goes_flat(data: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Which channels of a raw window (n_channels, n_times) stand still for half of it."""
    half = data.shape[1] // 2
    if half < 2:  # One sample shows nothing.
        return np.zeros(len(data), bool)
    starts = (0, half // 2, half)
    return np.any([np.ptp(data[:, start : start + half], axis=1) == 0 for start in starts], axis=0)
