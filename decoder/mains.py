"""The band-stop filters that keep mains hum out of a decoder.

Hum is no exact tone: it wanders, and it has harmonics, which decimation would fold into the band.
So each of its lines gets a Chebyshev type II band-stop that is level over the whole wander. The
stops are wide, since a narrow one rings for seconds whenever the hum changes or a filter restarts.
"""

import math
from collections.abc import Collection, Iterator
from functools import lru_cache

import numpy as np
import scipy  # It loads scipy.signal, which is slow, only on first use.
from numpy.typing import NDArray
from pydantic import Field

from ..core import Settings

WANDER = 0.2  # Hz, on each side of 50 or 60; a harmonic's is its number times as much
HALF_WIDTH = 4.0  # Hz, from a line to where its stop passes half the power
HARMONICS = 5  # of hum, with the fundamental
_REJECTION_DB = 60.0  # of the whole filter, at 50 and 60 Hz: 200 uV become 0.2
_HARMONIC_REJECTION_DB = 50.0
_FOLDS_UP_TO = 0.6  # of the rate; an amplifier's own low-pass is taken to remove what lies higher
_MAX_ORDER = 6

Sections = NDArray[np.float64]  # (n_sections, 6)


class Stop(Settings):
    """A Chebyshev type II band-stop. One that reaches half the sampling rate is a low-pass.

    Attributes:
        hertz: Its middle.
        wander: The hertz on each side of that, over which it takes off at least ``db``.
        order: That of its prototype.
        db: Its least attenuation there.
    """

    hertz: float = Field(ge=2 * HALF_WIDTH)
    wander: float = Field(ge=0.01, le=HALF_WIDTH)
    order: int = Field(ge=1, le=_MAX_ORDER)
    db: float = Field(ge=1, le=200)

    def covers(self, hertz: float) -> bool:
        """Whether it takes more than about half the power at this frequency."""
        return abs(hertz - self.hertz) < HALF_WIDTH

    def sections(self, sfreq: float) -> Sections:
        return _chebyshev(self, sfreq).copy()


@lru_cache(maxsize=64)  # Designing it takes as long as filtering a few trials.
def _chebyshev(stop: Stop, sfreq: float) -> Sections:
    low, high = stop.hertz - stop.wander, stop.hertz + stop.wander
    edges, kind = ((low, high), "bandstop") if 2 * high < sfreq else (low, "lowpass")
    return scipy.signal.cheby2(stop.order, stop.db, edges, kind, fs=sfreq, output="sos")


def stops_for(mains: Collection[float], band_pass: Sections, sfreq: float) -> list[Stop]:
    """A stop for each line of hum that ``band_pass`` leaves too strong, of the least order."""
    stops: list[Stop] = []
    for number, hertz in _lines(mains, sfreq):
        wander = number * WANDER
        around = hertz + wander * np.linspace(-1, 1, 5)
        gain = abs(scipy.signal.sosfreqz(band_pass, around, fs=sfreq)[1]).max()
        rejection = _REJECTION_DB if number == 1 else _HARMONIC_REJECTION_DB
        excess = gain * 10 ** (rejection / 20)
        # Two lines may fold onto one frequency.
        if excess <= 1 or any(abs(hertz - each.hertz) <= each.wander for each in stops):
            continue
        # From its edge to half power, a stop of order n rises by the Chebyshev polynomial T_n.
        rise = math.acosh(HALF_WIDTH / wander)
        order = math.ceil(math.acosh(excess) / rise)
        db = round(20 * math.log10(math.cosh(order * rise)), 1)
        stops.append(Stop(hertz=hertz, wander=round(wander, 2), order=order, db=db))
    return sorted(stops, key=lambda stop: stop.hertz)


def _lines(mains: Collection[float], sfreq: float) -> Iterator[tuple[int, float]]:
    """Each harmonic's number, and the hertz at which it lies once it is sampled."""
    for number in range(1, HARMONICS + 1):
        for hertz in (number * each for each in mains):
            if hertz <= _FOLDS_UP_TO * sfreq:
                yield number, min(hertz, sfreq - hertz)
