"""The targets of an SSVEP task: their frequencies, and the periods that can hold them."""

import re
from collections.abc import Collection

import numpy as np

from .victim import VictimSpec

MAX_PERIOD_S = 16.0
_MAX_DRIFT = 0.05  # cycles, by which a harmonic may slip against a target within one window

_NUMBER = r"\d+(?:[.,_p]\d+)?"
_WITH_UNIT = re.compile(rf"({_NUMBER})[\s_-]?hz(?![a-z])", re.I)
_BARE = re.compile(r"(\d+(?:[.,]\d+)?)")


def frequency_in(name: str, *, bare: bool = False) -> float | None:
    """The hertz in a name such as ``13Hz`` or ``left/8,57 Hz``, or in a ``bare`` number."""
    found = _WITH_UNIT.search(name) or (_BARE.fullmatch(name.strip()) if bare else None)
    return float(re.sub(r"\D", ".", found[1])) if found else None


def holding_period(spec: VictimSpec, hertz: Collection[float], least: int, sfreq: float) -> int:
    """The shortest period with a harmonic at each frequency, from ``least`` samples at ``sfreq``.

    A repeating template has power only at the harmonics of its period, so 0.5 s cannot aim at
    8.57 Hz. Where no period holds them all, this is the one that comes nearest.
    """
    lengths = np.arange(least, max(least, int(MAX_PERIOD_S * sfreq)) + 1)
    cycles = np.outer(list(hertz), lengths) / sfreq
    off_hz = abs(cycles - cycles.round().clip(1)).max(0) * sfreq / lengths
    slips = off_hz * spec.n_times * spec.decim / spec.sfreq
    return int(lengths[slips.clip(_MAX_DRIFT).argmin()])
