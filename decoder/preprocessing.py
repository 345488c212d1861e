"""Causal preprocessing: band-pass, decimate, and divide each channel by a fixed spread."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from ..core import InputError, Timing

MAX_SFREQ = 50_000.0  # Hz
_MAD_TO_STD = 1.4826


@dataclass(frozen=True)
class Preset:
    """How one paradigm is preprocessed and cut. Times are in seconds from the cue."""

    band: tuple[float, float]  # Hz
    order: int  # of the Butterworth prototype
    min_sfreq: float  # Hz; decimation stays at or above it
    window: tuple[float, float]  # what a trial is decided on
    training_starts: tuple[float, float]  # training windows start anywhere in this range
    training_step: float  # and at least this far apart
    timing: Timing  # the default for templates


# The bands and window lengths are those of Liu et al. 2021.
PRESETS = {
    "mi": Preset((4.0, 40.0), 4, 120.0, (1.0, 3.0), (0.5, 2.0), 0.05, "free"),
    "p300": Preset((1.0, 40.0), 4, 200.0, (0.0, 1.0), (0.0, 0.0), 0.008, "locked"),
    "ern": Preset((1.0, 40.0), 4, 200.0, (0.0, 1.3), (-0.016, 0.016), 0.008, "locked"),
}


@dataclass(frozen=True)
class Preprocessing:
    """A preset made concrete for one sampling rate. Positions are in raw samples."""

    sfreq: float  # Hz, of the raw stream
    band: tuple[float, float]  # Hz
    order: int
    decim: int
    offset: int  # from a cue to its window
    n_times: int  # samples in a window, after decimation

    def __post_init__(self) -> None:
        low, high = self.band
        if not 0.01 <= low < high:
            raise InputError(f"The band must rise from at least 0.01 Hz, not {low:g}-{high:g} Hz.")
        if not 2 * high < self.sfreq <= MAX_SFREQ:
            raise InputError(
                f"A band of {low:g}-{high:g} Hz needs a sampling rate above {2 * high:g} Hz and up "
                f"to {MAX_SFREQ:g} Hz, but the recording has {self.sfreq:g} Hz. Resample it."
            )
        counts = (self.order, self.decim, self.n_times, self.offset + 1)
        if not all(isinstance(count, int) and count > 0 for count in counts) or self.order > 12:
            raise InputError("The filter order (up to 12), decimation and window must be positive.")
        if self.offset + self.span > 60 * self.sfreq:
            raise InputError("A window must end within 60 s of its cue.")

    @classmethod
    def from_preset(cls, preset: Preset, sfreq: float) -> "Preprocessing":
        decim = max(1, math.floor(sfreq / preset.min_sfreq))
        start, stop = preset.window
        n_times = round((stop - start) * sfreq / decim)
        return cls(sfreq, preset.band, preset.order, decim, round(start * sfreq), n_times)

    @property
    def span(self) -> int:
        """Raw samples that one window covers."""
        return self.n_times * self.decim

    def sections(self) -> NDArray[np.float64]:
        """The band-pass as second-order sections, shape (order, 6)."""
        return signal.butter(self.order, self.band, "bandpass", fs=self.sfreq, output="sos")

    def impulse_response(self) -> NDArray[np.float64]:
        """The filter's response to one sample, cut where a millionth of its energy is left."""
        impulse = signal.unit_impulse(math.ceil(min(20 / self.band[0], 120) * self.sfreq))
        response = signal.sosfilt(self.sections(), impulse)
        left = np.cumsum(response[::-1] ** 2)[::-1]
        return response[: np.count_nonzero(left > 1e-6 * left[0])]


class BandPass:
    """The causal filter, over one stream. The chunk sizes change nothing."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._sections = preprocessing.sections()
        self._state: NDArray[np.float64] | None = None
        self._level: NDArray[np.float64] | float = 0.0

    def restart(self) -> None:
        self._state = None

    def push(self, data: NDArray[np.float32]) -> NDArray[np.float32]:
        """Filter the next samples, shape (n_channels, n_times), microvolts."""
        if self._state is None:
            # Taking the first sample as the level so far keeps a DC offset from ringing.
            self._level = data[:, :1].astype(np.float64)
            self._state = np.zeros((len(self._sections), len(data), 2))
        filtered, self._state = signal.sosfilt(self._sections, data - self._level, zi=self._state)
        return filtered.astype(np.float32)


def band_pass(data: NDArray[np.float32], preprocessing: Preprocessing) -> NDArray[np.float32]:
    """A whole recording through a fresh filter, shape (n_channels, n_times), microvolts."""
    stage, block = BandPass(preprocessing), 2**14
    filtered = np.empty(data.shape, np.float32)
    for start in range(0, data.shape[1], block):
        filtered[:, start : start + block] = stage.push(data[:, start : start + block])
    return filtered


def robust_spread(signals: Sequence[NDArray[np.float32]], decim: int = 1) -> NDArray[np.float32]:
    """Each channel's standard deviation, from the median size of band-passed ``signals``.

    A transient that would multiply the plain standard deviation leaves this one alone.
    """
    medians = [
        np.median(np.abs(np.concatenate([data[row, ::decim] for data in signals])))
        for row in range(len(signals[0]))
    ]
    return np.float32(_MAD_TO_STD) * np.array(medians, np.float32)
