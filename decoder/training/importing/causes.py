"""Why no description makes the Epochs of their recordings."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from scipy.signal import detrend

from ....core import InputError, listing, option
from ....core.eeg.names import canonical
from ...external.description import Description
from ...external.zero_phase import MAX_DELAY_S
from .epochs import TrainingEpochs
from .probes import TOLERANCE, Probes, centred, fit_mixing, rms


class Mismatch(InputError):
    """``misfit`` is how far the nearest filter and times were off, as a share of the signal."""

    def __init__(self, message: str, misfit: float = math.inf) -> None:
        super().__init__(message)
        self.misfit = misfit


def check_unfiltered(epochs: TrainingEpochs, found: Description) -> None:
    """Refuse recordings that give the Epochs with a filter that lacks one of their edges."""
    band = found.band
    (low, high), (own_low, own_high) = epochs.band, band or (0.0, 0.0)
    held = [f"high-pass at {low:g} Hz"] if low and not own_low else []
    if high and not own_high and 2 * high != epochs.sfreq:  # Resampling sets that edge.
        held.append(f"low-pass at {high:g} Hz")
    if held:
        raise InputError(
            f"The recordings have the Epochs' {' and '.join(held)} already, so the decoder would "
            "lack it, and be wrong on raw EEG. Give them unfiltered. If the amplifier itself "
            f"filters so, add the key band = [{', '.join(f'{edge:g}' for edge in band)}]."
            + _too_long(epochs, found)
        )


def _too_long(epochs: TrainingEpochs, found: Description) -> str:
    """A sentence if MNE's IIR filter could not be tried."""
    try:
        found.replace(band=epochs.band, filter="filtfilt", order=4, notch=0).preprocessing()
    except InputError:
        return (
            f" If you used an IIR filter, no decoder can have it: from {epochs.band[0]:g} Hz, with "
            f"zero phase, it would delay each decision by over {MAX_DELAY_S:g} s."
        )
    return ""


def resampling_cause(rates: Collection[float]) -> str:
    return (
        f"The recordings have {listing(f'{rate:g}' for rate in rates)} Hz, so the Raw was probably "
        "resampled, and no two programs do that alike. Give the Raw as it was after that and "
        "before its filter, or use `decim` or epochs.resample and train again. With a description "
        "in place of the Epochs, the difference is accepted."
    )


def not_found() -> Mismatch:
    return Mismatch(
        "The Epochs were not found at any event of the recordings. Give the recordings that they "
        "were cut from, unfiltered. If their events came from elsewhere, read the recordings with "
        f"{option('event_table')}. If they were filtered outside MNE, give the key `band`."
    )


def mismatch(
    epochs: TrainingEpochs,
    probes: Probes,
    tried: Sequence[Description],
    resampled_from: Collection[float],
) -> Mismatch:
    """``tried`` are the description that came nearest, and those with MNE's usual filters."""
    misfit = probes.misfit(tried[0])
    return Mismatch(
        "The Epochs cannot be made from these recordings by the steps that a decoder has: the "
        f"nearest is {misfit:.1%} off. " + _cause(epochs, probes, tried, resampled_from),
        misfit,
    )


def _cause(
    epochs: TrainingEpochs,
    probes: Probes,
    tried: Sequence[Description],
    resampled_from: Collection[float],
) -> str:
    nearest, signals = tried[0], list(map(probes.signal, tried))
    ours, theirs = signals[0], probes.epochs
    matrix, errors = fit_mixing(ours, theirs)
    held = set(map(canonical, nearest.channels))
    lacking = [
        name
        for name, error in zip(epochs.ch_names, errors, strict=True)
        if error > TOLERANCE and canonical(name) not in held
    ]
    if lacking:
        return (
            f"The recordings lack {listing(lacking)}, or it was not read as EEG. Name every "
            f"channel to read with {option('channels')}."
        )
    if any(_fits(detrend(each), detrend(theirs)) for each in signals):
        return "They were detrended. Cut them with a baseline in its place, and train again."
    if any(_fits(_standardised(each), _standardised(theirs)) for each in signals):
        return (
            "Each was standardised. Give them as they were before that, with the key "
            'scaling = "zscore".'
        )
    residual = np.sqrt(np.square(matrix @ centred(ours) - centred(theirs)).mean((0, 1)))
    ends, middle = residual[[0, -1]], np.array_split(residual, 3)[1]
    if _filtered_when_cut(epochs, probes, tried[-1]) or ends.max() > 4 * np.median(middle):
        return (
            "They were probably filtered after they were cut, as by epochs.filter, or cropped "
            "after epochs.resample. Filter the Raw, crop before you resample, and train again."
        )
    if resampled_from:
        return resampling_cause(resampled_from)
    return (
        "They probably went through a filter of another design, two filters, epochs.filter, or a "
        "cleaning that differs from one recording to the next or uses channels that were not read. "
        "A decoder has MNE's default FIR filter or a Butterworth filter, with one notch. If the "
        "band or the notch is not MNE's own, give the key `band` or `notch`."
        + _too_long(epochs, nearest)
    )


def _fits(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return rms(fit_mixing(ours, theirs)[1]) <= TOLERANCE


def _standardised(windows: np.ndarray) -> np.ndarray:
    return centred(windows) / windows.std(-1, keepdims=True).clip(min=1e-30)


def _filtered_when_cut(epochs: TrainingEpochs, probes: Probes, nearest: Description) -> bool:
    """Whether ``Epochs.filter``, on windows that are not filtered, gives them."""
    from mne.filter import filter_data

    low, high = epochs.band
    if not (low or high) or 2 * max(low, high) >= epochs.sfreq:
        return False
    plain = probes.signal(nearest.replace(band=(), notch=0))
    for method in ("fir", "iir"):
        settings = {"method": method, "pad": "edge", "verbose": "error"}
        ours = filter_data(plain, epochs.sfreq, low or None, high or None, **settings)
        if _fits(ours, probes.epochs):
            return True
    return False
