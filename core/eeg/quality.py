"""Telling EEG from what cannot be EEG: a wrong unit, and the faults of a bad signal.

A decoder's ``Judge`` applies this to a stream or a recording.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, listing, option
from .blocks import ALL, Rows, time_blocks

# Scalp EEG has 2 to 50 uV in this band. A wrong unit is off by 1000 times or more.
_BAND = (4.0, 40.0)  # Hz
_PLAUSIBLE_UV = (0.15, 1500.0)
_N_BLOCKS = 24

Cause = Literal["missing", "flat", "too_small", "too_large", "late"]
# Where several apply, the first is named: the step into a rail is also too large.
CAUSES: tuple[Cause, ...] = get_args(Cause)
CAUSE_WORDS: Mapping[Cause, str] = {
    "missing": "missing samples",
    "flat": "flat channels",
    "too_small": "too small a signal",
    "too_large": "too large a signal",
    "late": "a late source",
}

LATE_S = 2.0  # from a sample's timestamp until it arrives; Bluetooth's bursts take under a second
TOO_LARGE_UV = 1000.0  # Blinks and clenched jaws reach about half of this.
TOO_SMALL_UV = 2.0  # from peak to peak in `SWING_S`; quiet electrodes move by 5 uV
MOST_LEFT_OUT = 0.2  # of the trials; with more, the rest cannot speak for a recording
SWING_S = 0.4
_FROZEN_S = 0.1
_GRID_HZ = 160.0  # A faster signal is thinned to no less than this, to look at its movement.
_COARSEST_STEP_UV = 10.0  # of a converter
_N_NAMED = 4  # channels


@dataclass(frozen=True)
class Fault:
    """What is wrong with a signal.

    Attributes:
        cause: Its kind.
        channels: Those concerned. Empty if it is the signal as a whole.
        text: Both in words, such as "flat channels: Cz, C3".
    """

    cause: Cause
    channels: tuple[str, ...]
    text: str

    @classmethod
    def on(cls, cause: Cause, ch_names: Sequence[str], concerned: NDArray[np.bool_]) -> Self:
        """On the channels that the mask ``concerned``, shape (n_channels,), picks."""
        channels = tuple(ch_names[row] for row in np.flatnonzero(concerned).tolist())
        if not channels:
            return cls(cause, (), CAUSE_WORDS[cause])
        is_all = len(channels) == len(ch_names) > 1
        named = f"all {len(channels)} channels" if is_all else listing(channels, _N_NAMED)
        return cls(cause, channels, f"{CAUSE_WORDS[cause]}: {named}")

    @classmethod
    def late(cls, age_s: float) -> Self:
        return cls("late", (), f"a source that is {age_s:.0f} s late")


def by_cause(counts: Mapping[Cause, int]) -> str:
    """Such as "2 for missing samples, 1 for flat channels"."""
    return listing(f"{counts[each]} for {CAUSE_WORDS[each]}" for each in CAUSES if counts.get(each))


def too_many_left_out(
    trials: tuple[int, int], characters: tuple[int, int] | None = None
) -> str | None:
    """What remains, such as "7 of 10 trials", if that cannot speak for the rest.

    Each pair is how many are left out and how many count. One bad flash takes a speller's character
    with it. Where no flash is bad, characters are left out for other reasons.
    """
    counts = {"trials": trials}
    if characters and trials[0]:
        counts["characters"] = characters
    for unit, (lost, kept) in counts.items():
        if lost > MOST_LEFT_OUT * (lost + kept):
            return f"{kept} of {lost + kept} {unit}"
    return None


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


def sliding(reduce: np.ufunc, values: np.ndarray, length: int) -> np.ndarray:
    """A minimum or the like of each ``length`` samples, shape (..., n_times - length + 1)."""
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        values = reduce(values[..., step:], values[..., :-step])
        covered += step
    return values


class Sliding:
    """``sliding`` over a stream of masks, which are false before it begins."""

    def __init__(self, reduce: np.ufunc, n_rows: int, length: int) -> None:
        self._reduce, self._length = reduce, length
        self._recent = np.zeros((n_rows, length - 1), bool)

    def push(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """For the ``length`` samples up to each of these. Both have shape (n_rows, n_times)."""
        both = np.hstack([self._recent, mask])
        self._recent = both[:, mask.shape[1] :]
        return sliding(self._reduce, both, self._length) if both.any() else mask


class Movement(NamedTuple):
    """How raw channels have moved in the ``SWING_S`` up to each sample.

    Each has shape (n_channels, n_times). Microvolts are NaN while too little is known.
    """

    flat: NDArray[np.bool_]  # It stood still, or kept within one converter step of a level.
    swing_uv: NDArray[np.float32]  # from its lowest to its highest
    shift_uv: NDArray[np.float32]  # of the middle of that range, which mains hum does not move


class MovementMeter:
    """Measures one sample in ``stride`` of an unbroken stream. The chunk sizes change nothing."""

    def __init__(self, n_channels: int, sfreq: float) -> None:
        self.stride = max(1, int(sfreq / _GRID_HZ))
        self._n_swing = max(round(SWING_S * sfreq / self.stride), 32)
        self._n_frozen = max(round(_FROZEN_S * sfreq / self.stride), 12)
        self._recent = np.full((n_channels, 2 * self._n_swing - 1), np.nan, np.float32)

    def push(self, data: NDArray[np.float32]) -> Movement:
        """Take the next of those samples, shape (n_channels, n_times), in microvolts."""
        n_times, length = data.shape[1], self._n_swing
        raw = np.hstack([self._recent, data])
        self._recent = raw[:, n_times:]
        with np.errstate(invalid="ignore", over="ignore"):
            high, low = sliding(np.maximum, raw, length), sliding(np.minimum, raw, length)
            swing, middle = high[:, length:] - low[:, length:], (high + low) / 2
            shift = abs(middle[:, length:] - middle[:, :n_times])
            steps = abs(np.diff(raw[:, length:]))
            repeats = steps == 0
            frozen = sliding(np.logical_and, repeats, self._n_frozen - 1)
            steps[repeats] = np.inf
            least = sliding(np.minimum, steps, length - 1)
            # Hum at a third of the rate has few values too, but they are far apart and alternate.
            is_step = (least <= _COARSEST_STEP_UV) | sliding(np.logical_or, repeats, length - 1)
            jitters = is_step & (swing <= 2.2 * least)
        return Movement(jitters | frozen[:, frozen.shape[1] - n_times :], swing, shift)


def _flat(data: NDArray[np.float32], sfreq: float) -> tuple[NDArray[np.bool_], int]:
    """Where raw channels are flat, shape (n_channels, n_times / stride), and that stride."""
    meter = MovementMeter(len(data), sfreq)
    thinned = data[:, :: meter.stride]
    flat = np.empty(thinned.shape, bool)
    for block in time_blocks(*thinned.shape):
        flat[:, block] = meter.push(thinned[:, block]).flat
    return flat, meter.stride


def mostly_flat(data: NDArray[np.float32], sfreq: float) -> NDArray[np.bool_]:
    """Which raw channels of ``data``, shape (n_channels, n_times), are flat most of the time."""
    flat, _ = _flat(data, sfreq)
    return np.asarray(2 * flat.sum(axis=1) > flat.shape[1])


def keep_flat(data: NDArray[np.float32], sfreq: float, resampled: NDArray[np.float32]) -> None:
    """Hold each channel of ``resampled`` still where it is flat in ``data``, which has ``sfreq``.

    Resampling would blur a rail's steps into something like a signal. Missing samples stay NaN.
    """
    flat, stride = _flat(data, sfreq)
    ratio = resampled.shape[1] / max(data.shape[1], 1)
    for row in np.flatnonzero(flat.any(axis=1)):
        for start, stop in runs(flat[row]):
            first = max(start * stride - _FROZEN_S * sfreq, 0)  # It was flat before that showed.
            held = resampled[row, round(first * ratio) : round(stop * stride * ratio)]
            held[~np.isnan(held)] = data[row, start * stride]
