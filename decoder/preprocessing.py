"""A decoder's filter and window at one sampling rate."""

import math
from collections.abc import Collection
from functools import lru_cache
from typing import Any, Self

import numpy as np
import scipy  # It loads scipy.signal, which is slow, only on first use.
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from ..core import InputError, Settings, listing, option
from .mains import HALF_WIDTH, HARMONICS, Stop, stops_for
from .paradigms import Paradigm

MAX_SFREQ = 50_000.0  # Hz
_NOTCH_QUALITY = 30.0
_LEAST_LEFT = 0.25  # of a band, beside the stops for mains hum


@lru_cache(maxsize=16)  # Designing it takes as long as filtering a few trials.
def _butterworth(order: int, band: tuple[float, float], sfreq: float) -> NDArray[np.float64]:
    low, high = band
    if low and 2 * high < sfreq:
        return scipy.signal.butter(order, band, "bandpass", fs=sfreq, output="sos")
    if low or 2 * high < sfreq:
        kind = "highpass" if low else "lowpass"
        return scipy.signal.butter(order, low or high, kind, fs=sfreq, output="sos")
    return np.array([[1.0, 0, 0, 1, 0, 0]])


class Preprocessing(Settings):
    """A decoder's filter and window at one sampling rate. Positions are in raw samples.

    Attributes:
        sfreq: The raw stream's rate in Hz.
        band: The band-pass in Hz. An edge at 0 or at half the rate is no edge.
        order: The Butterworth filter's.
        decim: One sample in this many is kept.
        offset: From a cue to its window, which may start before it.
        n_times: The samples in a window, after decimation.
        notch: An imported model's, in Hz, or 0 for none.
        stops: The band-stops for mains hum.
        taps: A FIR filter that stands in for all of those.
    """

    sfreq: float
    band: tuple[float, float]
    order: int = Field(ge=1, le=12)
    decim: PositiveInt
    offset: int
    n_times: int
    notch: float = 0.0
    stops: tuple[Stop, ...] = Field(default=(), max_length=2 * HARMONICS)
    taps: tuple[float, ...] = ()

    def model_post_init(self, context: Any) -> None:
        low, high = self.band
        if not (low == 0 or low >= 0.01) or not low < high:
            raise InputError(f"The band must rise from at least 0.01 Hz, not {low:g}-{high:g} Hz.")
        if not 2 * high <= self.sfreq <= MAX_SFREQ:
            raise InputError(
                f"A band of {low:g}-{high:g} Hz needs a sampling rate above {2 * high:g} Hz and up "
                f"to {MAX_SFREQ:g} Hz, but the recording has {self.sfreq:g} Hz. Choose a band that "
                f"fits, or use {option('resample')}."
            )
        if not 0 <= self.notch < self.sfreq / 2:
            raise InputError("The notch must lie below half the sampling rate.")
        if any(2 * stop.hertz > self.sfreq for stop in self.stops):
            raise InputError("A band-stop must not lie above half the sampling rate.")
        if len(self.taps) > 120 * self.sfreq:
            raise InputError("A FIR filter lasts at most 120 s.")
        end = self.offset + self.span
        if min(end, self.span) < 1 or max(end, self.span) > 60 * self.sfreq:
            raise InputError(
                "A window must end after its cue, within 60 s, and last from one sample to 60 s."
            )

    @classmethod
    def of(cls, paradigm: Paradigm, sfreq: float) -> Self:
        """What a paradigm comes to for a stream of ``sfreq`` Hz."""
        decim = max(1, math.floor(sfreq / max(paradigm.min_sfreq, 3 * paradigm.band[1])))
        start, stop = paradigm.window
        plain = cls(
            sfreq=sfreq,
            band=paradigm.band,
            order=paradigm.order,
            decim=decim,
            offset=round(start * sfreq),
            n_times=round((stop - start) * sfreq / decim),
        )
        found = plain.without_hum(paradigm.mains, [hertz for _, hertz in paradigm.frequencies])
        band = np.linspace(*paradigm.band, 101)
        if np.mean([not found.stops_at(hertz) for hertz in band]) < _LEAST_LEFT:
            raise InputError(
                f"The filter for mains hum would leave little of the band, {found.in_words()}. "
                f"Widen the band, or keep those frequencies with {option('mains', 'none')}."
            )
        return found

    def without_hum(self, mains: Collection[float], targets: Collection[float] = ()) -> Self:
        """With stops for hum at these hertz, but none over the hertz of flickering ``targets``."""
        stops = stops_for(mains, _butterworth(self.order, self.band, self.sfreq), self.sfreq)
        return self.replace(stops=[each for each in stops if not any(map(each.covers, targets))])

    def stops_at(self, hertz: float) -> bool:
        """Whether a stop for mains hum takes most of this frequency."""
        return any(stop.covers(hertz) for stop in self.stops)

    @property
    def stop_bands(self) -> tuple[tuple[float, float], ...]:
        """The parts of the band, in Hz, that the stops take."""
        low, high = self.band
        edges = ((each.hertz - HALF_WIDTH, each.hertz + HALF_WIDTH) for each in self.stops)
        return tuple((max(a, low), min(b, high)) for a, b in edges if a < high and b > low)

    @property
    def rejected(self) -> tuple[float, ...]:
        """The hertz of its notch and its stops."""
        return tuple(filter(None, [self.notch, *(stop.hertz for stop in self.stops)]))

    def in_words(self) -> str:
        """The filter, such as "4 to 40 Hz, with hum stopped at 50, 60 Hz"."""
        band = "{:g} to {:g} Hz".format(*self.band)
        if not self.rejected:
            return band
        return f"{band}, with hum stopped at {listing(f'{each:g}' for each in self.rejected)} Hz"

    @property
    def span(self) -> int:
        """Raw samples that one window covers."""
        return self.n_times * self.decim

    @property
    def window(self) -> tuple[float, float]:
        """In seconds from the cue. A zero-phase filter runs late, which is taken off."""
        start = self.offset - len(self.taps) // 2
        return start / self.sfreq, (start + self.span) / self.sfreq

    def sections(self) -> NDArray[np.float64]:
        """The whole filter as second-order sections, shape (n_sections, 6)."""
        band_pass = _butterworth(self.order, self.band, self.sfreq)
        sections = np.vstack([band_pass, *(stop.sections(self.sfreq) for stop in self.stops)])
        if self.notch:
            notch = scipy.signal.iirnotch(self.notch, _NOTCH_QUALITY, fs=self.sfreq)
            sections = np.vstack([sections, np.concatenate(notch)])
        return sections

    def impulse_response(self) -> NDArray[np.float64]:
        """The filter's response to one sample, cut where a millionth of its energy is left."""
        if self.taps:
            return np.array(self.taps)
        seconds = max(min(20 / (self.band[0] or 4), 120), 5 if self.stops else 0)
        impulse = scipy.signal.unit_impulse(math.ceil(seconds * self.sfreq))
        response = scipy.signal.sosfilt(self.sections(), impulse)
        left = np.cumsum(response[::-1] ** 2)[::-1]
        return response[: np.count_nonzero(left > 1e-6 * left[0])]
