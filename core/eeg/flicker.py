"""The targets of an SSVEP task: their frequencies, and the periods that can hold them."""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from ..errors import listing, option
from .template import Template
from .victim import VictimSpec

MAX_PERIOD_S = 16.0
_MAX_DRIFT = 0.05  # cycles, by which a harmonic may slip against a target within one window
_HARMFUL_DRIFT = 0.25  # cycles: the window then keeps under nine tenths of the amplitude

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
    return int(lengths[_drift(spec, hertz, lengths, sfreq).max(0).clip(_MAX_DRIFT).argmin()])


def period_warnings(spec: VictimSpec, template: Template) -> list[str]:
    """A warning if a template repeats with a period that holds none of its targets."""
    hertz = [each for name, each in spec.frequencies.items() if template.target in (None, name)]
    if not hertz or template.timing != "free" or template.method == "noise":
        return []
    length = template.pattern.shape[1]
    if _drift(spec, hertz, np.array([length]), template.sfreq).min() <= _HARMFUL_DRIFT:
        return []
    return [
        f"A period of {length} samples has no harmonic at {listing(f'{each:g}' for each in hertz)} "
        f"Hz, so the template understates the risk. Craft one without {option('n_samples')}."
    ]


def _drift(
    spec: VictimSpec, hertz: Collection[float], lengths: NDArray[np.intp], sfreq: float
) -> NDArray[np.float64]:
    """The cycles (n_frequencies, n_lengths) that a period's nearest harmonic slips in a window."""
    cycles = np.outer(list(hertz), lengths) / sfreq
    off_hz = abs(cycles - cycles.round().clip(1)) * sfreq / lengths
    return off_hz * spec.n_times * spec.decim / spec.sfreq
