"""The detector's scores of one segment: what repeats at a steady period, or after some cues.

EEG is smooth over the scalp and in frequency, and a template is not. Whitening in both lifts the
template out of the EEG. Each score then adds up evidence over frequencies, in standard deviations
of what noise would give. One frequency's evidence is capped, so no single rhythm can make a score.
"""

import math
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from scipy import fft, sparse, special
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal.windows import tukey

from ..paradigms import MAINS

MEMORY_S = 24.0  # the signal that one reading is taken on
BAND = (4.0, 44.0)  # Hz
_WIDE_TOP = 127.0  # Hz, in place of the band's top
PERIODS = (0.1, 6.0)  # seconds
EVOKED_BELOW = 14.0  # Hz; real responses to a cue are mostly slower than this
_SMOOTH = 3.0  # Hz, over which a spectrum is taken as level
_CAP = 5.0  # standard deviations
_MIN_REPEATS = 3
_MAX_FLASHES, _MAX_FLASH_S = 600, 1.0  # These bound the cost of comparing a character's flashes.

_SSVEP_BELOW = 100.0  # Hz; a real SSVEP may have any harmonic below this
_SSVEP_HARMONICS = (5, 25)  # but the least and the most of them that are allowed for
_SSVEP_WIDTH = 0.5  # Hz, on each side: a response comes and goes, and a screen's rate is inexact
_ONSET_WIDTH = 3.0  # Hz, likewise for its start and end, which may be the same after every cue
_MAX_WATCHED = 6  # targets within MEMORY_S
_OVERTONES = np.arange(3, 14, 2)  # of a square wave
_ONE_TONE = 1.5  # A score of one tone is surer than the best of thousands of periods.

Signal = NDArray[np.float32]
Hertz = NDArray[np.float64]


def _power(spectra: NDArray[np.complexfloating]) -> NDArray[np.floating]:
    return spectra.real**2 + spectra.imag**2


def _folded(hertz: Hertz, sfreq: float) -> Hertz:
    """Where these frequencies appear once they are sampled."""
    return abs((hertz + sfreq / 2) % sfreq - sfreq / 2)


def _near(hertz: Hertz, lines: Hertz, width: float) -> NDArray[np.bool_]:
    return abs(hertz[:, None] - lines).min(1, initial=np.inf) < width


def _harmonics(target: float) -> Hertz:
    return target * np.arange(1.0, np.clip(_SSVEP_BELOW // target, *_SSVEP_HARMONICS) + 1)


class Scorer:
    """Scores segments of up to ``MEMORY_S``, decimated from ``raw_sfreq`` to ``sfreq``.

    A ``wide`` one looks far above ``BAND`` too.
    """

    def __init__(self, sfreq: float, raw_sfreq: float, wide: bool) -> None:
        self._sfreq, self._raw_sfreq = sfreq, raw_sfreq
        self._top = min(_WIDE_TOP, 0.495 * sfreq) if wide else min(BAND[1], 0.48 * sfreq)
        self._n_fft = fft.next_fast_len(round(2 * MEMORY_S * sfreq), real=True)
        self._hertz = fft.rfftfreq(self._n_fft, 1 / sfreq)
        # From one candidate to the next, the highest harmonic moves by half the width of a line.
        step = 1 / (2 * MEMORY_S * max(BAND[1], self._top))
        self._periods = np.exp(np.arange(math.log(PERIODS[0]), math.log(PERIODS[1]), step))
        first, last = np.ceil(BAND[0] * self._periods), np.floor(self._top * self._periods)
        starts = np.append(0, np.cumsum(last - first + 1)).astype(np.intp)
        row = np.repeat(np.arange(len(self._periods)), np.diff(starts))
        harmonics = (np.arange(starts[-1]) - starts[row] + first[row]) / self._periods[row]
        bins = np.rint(harmonics * self._n_fft / sfreq).astype(np.int32)
        self._combs = sparse.csr_array(
            (np.ones(len(bins), np.float32), bins, starts),
            shape=(len(self._periods), self._n_fft // 2 + 1),
        )

    def _usable(self, n_fft: int) -> NDArray[np.bool_]:
        """The frequencies in the band, apart from where the mains' harmonics fold into it."""
        hertz = fft.rfftfreq(n_fft, 1 / self._sfreq)
        hum = _folded(np.outer(MAINS, [1, 2, 3]).ravel(), self._raw_sfreq)
        return (hertz >= BAND[0]) & (hertz <= self._top) & ~_near(hertz, hum, 0.2)

    def _fast_spectra(
        self, white: Signal, cues: Collection[int], length: int, real: Hertz
    ) -> NDArray[np.complex64]:
        """Shape (n_cues, n_components, n_frequencies), where no response to a cue is expected."""
        hertz = fft.rfftfreq(length, 1 / self._sfreq)
        usable = self._usable(length) & (hertz >= EVOKED_BELOW) & ~_near(hertz, real, _ONSET_WIDTH)
        return fft.rfft(np.stack([white[:, cue : cue + length] for cue in cues]))[..., usable]

    def whiten(self, signal: Signal) -> Signal:
        """Uncorrelated components (n_components, n_times) of a signal (n_channels, n_times).

        They have a level spectrum over the band and no transients. A flat signal has none.
        """
        n_times = signal.shape[1]
        n_fft = fft.next_fast_len(n_times, real=True)
        usable, width = self._usable(n_fft), round(_SMOOTH * n_fft / self._sfreq)
        taper = tukey(n_times, self._sfreq / n_times).astype(np.float32)
        spectra = np.ascontiguousarray(fft.rfft(signal * taper, n_fft)[:, usable], np.complex128)
        if not spectra.any():
            return signal[:0]

        def level(power: NDArray[np.floating]) -> NDArray[np.floating]:
            return np.sqrt(uniform_filter1d(power, width).clip(1e-12 * power.mean()))

        spectra /= level(_power(spectra).mean(0))
        parts = spectra.view(np.float64)  # real and imaginary, side by side
        variances, axes = np.linalg.eigh(parts @ parts.T)
        kept = variances > 1e-8 * variances[-1]  # A common reference leaves an empty direction.
        spectra = (axes[:, kept].T @ parts).view(np.complex128)
        spectra /= spectra.std(1, keepdims=True)
        whole = np.zeros((len(spectra), len(usable)), np.complex64)
        whole[:, usable] = spectra / level(_power(spectra))
        white = fft.irfft(whole, n_fft)[:, :n_times]
        white /= white.std()
        # Two bursts of muscle or movement would pass for a repeat.
        loudness = uniform_filter1d(np.square(white).mean(0), round(self._sfreq / 4))
        white /= np.sqrt(loudness.clip(np.median(loudness) + 1e-12))
        return white.clip(-3, 3)

    def responses(self, white: Signal, targets: Collection[float]) -> Hertz:
        """The frequencies at which a real SSVEP to some ``targets`` may be.

        Of many targets only the strongest count, since together they would cover the band.
        """
        lines = [_harmonics(target) for target in targets]
        if len(lines) > _MAX_WATCHED:
            peaks = maximum_filter1d(_power(fft.rfft(white, self._n_fft)).mean(0), 5)
            n_first = _SSVEP_HARMONICS[0]
            lines.sort(key=lambda each: -np.interp(each[:n_first], self._hertz, peaks).sum())
        return np.concatenate([[], *lines[:_MAX_WATCHED]])

    def repeating(
        self, white: Signal, events: NDArray[np.intp], real: Hertz
    ) -> tuple[float, float]:
        """The highest score of any period, and that period in seconds.

        A period's score is the excess power at its harmonics, which is the autocorrelation averaged
        over its multiples. Frequencies at which the ``events`` themselves repeat do not count,
        and nor do those of ``real`` responses.
        """
        pulses = np.bincount(events, minlength=white.shape[1])
        driven = _power(fft.rfft(pulses, self._n_fft)) > 6 * len(events)
        watched = _near(self._hertz, real, _SSVEP_WIDTH)
        usable = self._usable(self._n_fft) & ~maximum_filter1d(driven, 5) & ~watched
        if not usable.any():
            return 0.0, 0.0
        # A cube root makes power nearly normal, and lines raise only its upper half.
        power = _power(fft.rfft(white, self._n_fft)).mean(0)
        root = np.cbrt(power[usable])
        low, middle = np.quantile(root, [0.1587, 0.5])
        evidence = np.zeros(len(usable), np.float32)
        evidence[usable] = ((root - middle) / (middle - low + 1e-12)).clip(-_CAP, _CAP)
        scores = self._combs @ evidence / np.sqrt(self._combs @ usable.astype(np.float32) + 1e-6)
        best = scores[_MIN_REPEATS * self._periods <= white.shape[1] / self._sfreq].argmax()
        found = float(scores[best]), float(self._periods[best])
        return max(found, self._clipped(power, watched, evidence)) if watched[1:-1].any() else found

    def _clipped(
        self, power: NDArray[np.floating], watched: NDArray[np.bool_], evidence: Signal
    ) -> tuple[float, float]:
        """How much the strongest ``watched`` tone looks like a square wave, and its period.

        A template that spends its budget on one tone is clipped to the budget. That gives it odd
        harmonics far above those of any brain, and with no amplifier's filter to stop them folding.
        """
        peak = 1 + np.where(watched, power, -1)[1:-1].argmax()
        before, top, after = np.sqrt(power[peak - 1 : peak + 2])
        # A parabola finds the peak between bins, as the highest overtone needs.
        shift = (after - before) / max(2 * (2 * top - before - after), 1e-12)
        tone = (peak + np.clip(shift, -0.5, 0.5)) * self._hertz[1]
        lines = _folded(tone * _OVERTONES, self._raw_sfreq)
        is_new = ~np.tril(abs(lines[:, None] - lines) < _SSVEP_WIDTH, -1).any(1)
        weights = 1 / np.sqrt(_OVERTONES)
        found = np.interp(lines, self._hertz, evidence, right=0) @ (weights * is_new)
        return float(_ONE_TONE * found / np.linalg.norm(weights)), float(1 / tone)

    def locked(self, white: Signal, cues: NDArray[np.intp], longest: float, real: Hertz) -> float:
        """How alike the segments after the ``cues`` are, each up to ``longest`` seconds."""
        cues = np.unique(cues)
        if len(cues) < 2:
            return 0.0
        length = int(min(longest * self._sfreq, np.median(np.diff(cues))))
        apart: list[int] = []  # Shared samples would be alike whatever they held.
        for cue in cues[cues + length <= white.shape[1]]:
            if not apart or cue - apart[-1] >= length:
                apart.append(cue)
        if len(apart) < 2 or not (spectra := self._fast_spectra(white, apart, length, real)).size:
            return 0.0
        own = _power(spectra)
        # Sums over all pairs of trials, of their products and of the products' variances.
        products = (_power(spectra.sum(0)) - own.sum(0)).sum(0)
        variances = (own.sum(0) ** 2 - np.square(own).sum(0)).sum(0)
        return float(_summed(products, variances))

    def chosen(
        self, white: Signal, flashes: NDArray[np.intp], lit: NDArray[np.bool_], seconds: float
    ) -> float:
        """How alike the segments after one key's flashes are, for the key where they are most so.

        What follows every flash does not count, and nor does what the best key gets by chance.

        Args:
            white: From ``whiten``.
            flashes: The positions of one character's flashes, shape (n_flashes,).
            lit: The keys that each one lights, shape (n_flashes, n_keys).
            seconds: How long after a flash the decoder looks.
        """
        length = math.ceil(min(seconds, _MAX_FLASH_S) * self._sfreq)
        whole = np.flatnonzero(flashes + length <= white.shape[1])[-_MAX_FLASHES:]
        flashes, weights = flashes[whole], lit[whole].astype(np.float32)
        apart = abs(flashes[:, None] - flashes) >= length
        if not apart.any():
            return 0.0
        spectra = self._fast_spectra(white, flashes, length, np.empty(0))
        if not spectra.size:
            return 0.0
        spectra -= spectra.mean(0)
        parts = np.ascontiguousarray(spectra.transpose(2, 0, 1)).view(np.float32)
        pairs = (parts @ parts.transpose(0, 2, 1)) * apart  # (n_frequencies, n_flashes, n_flashes)
        # Taking off the mean left every pair a little unlike.
        pairs -= apart * pairs.sum((1, 2), keepdims=True) / np.float32(apart.sum())
        products = (pairs @ weights * weights).sum(1)  # (n_frequencies, n_keys)
        variances = 2 * (np.square(pairs) @ weights * weights).sum(1)
        return float(_summed(products, variances).max() + special.ndtri(1 / lit.shape[1]))


def _summed(
    products: NDArray[np.floating], variances: NDArray[np.floating]
) -> NDArray[np.floating]:
    """The capped evidence of each frequency, which is the first axis, as one standard score."""
    evidence = (products / np.sqrt(variances.clip(1e-20))).clip(-_CAP, _CAP)
    return evidence.sum(0) / math.sqrt(len(evidence))
