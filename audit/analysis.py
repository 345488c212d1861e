"""A template against the EEG: in frequency, and on the scalp. The report and the page share it."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from ..core.eeg.names import canonical

_ARTEFACT = 25  # times the median power of a piece
_RENAMED = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}

Band = tuple[float, float]  # Hz


class SpectralComparison(BaseModel):
    """What a template adds at full gain, against the clean signal."""

    seconds: int = Field(description="Of signal, less any that an artefact swamps.")
    band: Band = Field(description="The decoder's, in Hz.")
    stop_bands: list[Band] = Field(description="Its parts that the filter for mains hum takes out.")
    hertz: list[float]
    eeg: list[float] = Field(description="Power density, in squared microvolts a hertz.")
    template: list[float] = Field(description="The same. Both are means over channels.")
    spr_db: float | None = Field(description="Signal-to-perturbation ratio within the band.")
    rms_uv: list[float] = Field(description="What each channel gets, within the band.")


def compare_spectra(
    eeg: NDArray[np.floating],
    added: NDArray[np.floating],
    sfreq: float,
    band: Band,
    stop_bands: Sequence[Band] = (),
) -> SpectralComparison:
    """Welch's spectra of pieces of signal, each shape (n_pieces, n_channels, n_times), microvolts.

    An offset counts as signal, since a template on epochs may be mostly that.
    """
    from scipy.signal import welch

    length = min(eeg.shape[2], round(sfreq))
    hertz, (clean, template) = welch(np.stack([eeg, added]), sfreq, nperseg=length, detrend=False)
    inside = (band[0] <= hertz) & (hertz <= band[1])
    for low, high in stop_bands:
        inside &= (hertz < low) | (hertz > high)
    powers = clean[..., inside].sum((1, 2))
    usable = powers <= _ARTEFACT * np.median(powers)
    clean, template = clean[usable].mean(0), template[usable].mean(0)
    signal_power, added_power = clean[:, inside].sum(), template[:, inside].sum()
    is_measurable = signal_power > 0 and added_power > 0
    return SpectralComparison(
        seconds=round(usable.sum() * eeg.shape[2] / sfreq),
        band=band,
        stop_bands=list(stop_bands),
        hertz=hertz.tolist(),
        eeg=clean.mean(0).tolist(),
        template=template.mean(0).tolist(),
        spr_db=10 * math.log10(signal_power / added_power) if is_measurable else None,
        rms_uv=np.sqrt(template[:, inside].sum(1) * hertz[1]).tolist(),
    )


def scalp_position(ch_name: str) -> tuple[float, float] | None:
    """Where a standard electrode lies from above: x to the right, y to the nose, the ears at 1."""
    return _positions().get(canonical(ch_name))


@cache
def _positions() -> dict[str, tuple[float, float]]:
    """The sites of two caps with standard names, in an azimuthal projection about Cz."""
    from mne.channels import make_standard_montage

    places = {"t9": (-1.25, 0.0), "t10": (1.25, 0.0)}  # PhysioNet has these, and neither cap does
    for cap in ("brainproducts-RNP-BA-128", "easycap-M1"):
        for name, (x, y, z) in make_standard_montage(cap).get_positions()["ch_pos"].items():
            radius = math.atan2(math.hypot(x, y), z) / (math.pi / 2)
            angle = math.atan2(y, x)
            places[canonical(name)] = (radius * math.cos(angle), radius * math.sin(angle))
    return places | {old: places[new] for old, new in _RENAMED.items()}
