"""The timestamps of a recording's samples: their rate, their pauses, and where a marker falls."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ...core import InputError, option
from ...core.eeg.names import UNIX_S

PAUSE_S = 0.1  # a longer loss of signal is a break, which no window may span
_SLOWEST_HZ = 20
_CATCH_UP_S = 1.5  # the longest between two bursts
_ROUNDING_S = 0.0015  # Times are often written in milliseconds.
_MAX_RESETS = 2
_UNITS = (1.0, 1e-3, 1e-6, 1e-9)  # seconds
_USUAL_RATES = (100, 125, 128, 160, 200, 220, 240, 250, 256, 300, 500, 512, 1000, 1024, 2000, 2048)


@dataclass(frozen=True, eq=False)
class Timestamps:
    stamps: NDArray[np.float64]  # (n_times,), seconds; never falling, and with no jitter
    sfreq: float  # Hz, as measured
    breaks: list[int]  # the first sample after each pause
    gaps: list[int]  # likewise after each shorter loss, where the timestamps are exact enough

    def samples(self, times: NDArray[np.float64]) -> NDArray[np.intp]:
        """The sample nearest to each time, or -1 for a time outside the recording or in a pause."""
        after = np.searchsorted(self.stamps, times).clip(1, len(self.stamps) - 1)
        nearest = after - (times - self.stamps[after - 1] < self.stamps[after] - times)
        half = 0.51 / self.sfreq
        inside = (times > self.stamps[0] - half) & (times < self.stamps[-1] + half)
        near = abs(self.stamps[nearest] - times) <= max(PAUSE_S / 2, half)
        return np.where(inside & near, nearest, -1)


def read_clock(stamps: NDArray[np.float64], source: object) -> Timestamps | None:
    """The clock behind timestamps in seconds, however they jitter. None if they do not advance."""
    known = np.isfinite(stamps)
    if known.sum() < 3:
        return None
    known[0] &= stamps[0] != 0 or stamps[1] < 60  # A table may start with a row of zeros.
    index = np.arange(len(stamps))
    stamps = np.interp(index, index[known], stamps[known])
    steps = np.diff(stamps)
    median = float(np.median(steps))
    if median < 0 or (steps < -5 * PAUSE_S).sum() > _MAX_RESETS:
        raise InputError(
            f"The times in {source} run backwards, first at sample {np.argmin(steps >= 0) + 1}. "
            "Put its rows in order. If they are epochs, save them as -epo.fif or a 3-D array."
        )
    regular = abs(steps - median) < 0.6 * median
    # If few steps are regular, or take little of the time, samples were stamped in bursts.
    steady = regular.mean() > 0.9 and 2 * steps[regular].sum() > steps[steps < _CATCH_UP_S].sum()
    usual = regular if steady else abs(steps) <= max(_CATCH_UP_S, 10 * median)
    if not steady and len(bursts := np.flatnonzero(steps > steps.mean())) > 2:
        usual[: bursts[0]] = usual[bursts[-1] :] = False  # Only whole bursts tell the rate.
    if not usual.any() or steps[usual].mean() <= 0:
        return None
    period = float(steps[usual].mean())
    breaks = _breaks(stamps, period, 1 if steady else round(_CATCH_UP_S / period), PAUSE_S)
    within = np.ones(len(steps), bool)
    within[breaks - 1] = False
    period, gaps = float(steps[within & usual].mean()), []
    if not steady:
        for start, stop in pairwise([0, *breaks, len(stamps)]):
            if stop - start > 1:
                line = np.polyfit(index[start:stop], stamps[start:stop] - stamps[start], 1)
                stamps[start:stop] = stamps[start] + np.polyval(line, index[start:stop])
    else:
        if (steps[within] >= 0.4 * period).all():  # If one catches up, late ones are only jitter.
            found = _breaks(stamps, period, 64, max(0.6 * period, _ROUNDING_S))
            gaps = np.setdiff1d(found, breaks).tolist()
        within[np.array(gaps, int) - 1] = False
        period = float(steps[within].mean())
    if not period > 0:
        return None
    return Timestamps(np.maximum.accumulate(stamps), 1 / period, breaks.tolist(), gaps)


def _breaks(stamps: NDArray[np.float64], period: float, reach: int, least: float) -> np.ndarray:
    """Where the clock jumps by over ``least`` seconds, and stays so for ``reach`` samples."""
    lateness = stamps - period * np.arange(len(stamps))
    reach, least = max(reach, 1), max(least, period / 2)
    found = [0]
    for sample in np.flatnonzero(abs(np.diff(lateness)) > least) + 1:
        before, after = lateness[max(sample - reach, found[-1]) : sample], lateness[sample:][:reach]
        shift, step = after.min() - before.min(), lateness[sample] - lateness[sample - 1]
        if abs(shift) > least and shift * step > 0 and 2 * len(after) > reach:
            found.append(int(sample))
    return np.array(found[1:], np.intp)


def _nominal_rate(measured: float) -> float:
    """The rate that an amplifier was set to, whose clock is never quite the computer's."""
    usual = min(_USUAL_RATES, key=lambda rate: abs(rate - measured))
    if abs(usual / measured - 1) < 5e-3:
        return float(usual)
    return round(measured, 0 if abs(round(measured) / measured - 1) < 2e-4 else 3)


def guess_clock(
    stamps: NDArray[np.float64], expected: float | None, source: object
) -> Timestamps | None:
    """The clock of times with no unit: only one unit gives a rate that EEG has, or is expected."""
    known = stamps[np.isfinite(stamps)]
    for unit in _UNITS:
        if len(known) and UNIX_S < known[-1] * unit < 5 * UNIX_S:
            return read_clock(stamps * unit, source)
    lag = max(min(len(known) // 8, 256), 1)
    step = abs(np.median(known[lag:] - known[:-lag])) / lag if len(known) > 1 else 0
    if not step or (step == 1 and expected != 1000):  # It may just count the samples.
        return None
    for unit in _UNITS:
        fastest = 50_000 if unit == 1 else 1500
        low, high = (expected / 30, expected * 30) if expected else (40, fastest)
        if low <= 1 / (step * unit) <= high:
            return read_clock(stamps * unit, source)
    return None


def choose_rate(
    given: float | None, stated: float, clock: Timestamps | None, source: object, usual: float = 0
) -> float:
    """The user's rate, else the file's, else its device's usual one or that of its times, or 0."""
    rate = given or stated
    if clock is None:
        return rate
    if clock.sfreq < _SLOWEST_HZ:
        raise InputError(
            f"{source} has a row every {1 / clock.sfreq:.2g} s, so it is not raw EEG, and no "
            "resampling can make it so. Set the recorder to save every sample, and record again."
        )
    if not rate:
        return usual if usual and abs(clock.sfreq / usual - 1) < 0.1 else _nominal_rate(clock.sfreq)
    if abs(clock.sfreq / rate - 1) <= 0.1 or given == stated:
        return rate
    if given:
        raise InputError(
            f"{option('sfreq')} is {given:g}, but the times in {source} give {clock.sfreq:.4g} Hz. "
            f"Leave it out. To change the rate, use {option('resample')}."
        )
    raise InputError(
        f"{source} states {stated:g} Hz, but its times give {clock.sfreq:.4g} Hz. Say which is "
        f"right with {option('sfreq')}."
    )
