"""Scores for what repeats in a stretch of EEG: at a steady period, or after each cue.

EEG is smooth over the scalp and in frequency, and a template is not. Whitening in both lifts the
template out of the EEG. Each score then adds up evidence over frequencies, in standard deviations
of what noise would give. One frequency's evidence is capped, so no single rhythm can make a score.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import fft, sparse
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal.windows import tukey

Signal = NDArray[np.float32]

BAND = (4.0, 44.0)  # Hz
PERIODS = (0.1, 6.0)  # seconds
EVOKED_BELOW = 14.0  # Hz; real responses to a cue are mostly slower than this
_MAINS = (50.0, 60.0)  # Hz
_SMOOTH = 3.0  # Hz, over which a spectrum is taken as level
_CAP = 5.0  # standard deviations
_MIN_REPEATS = 3


def _power(spectra: NDArray[np.complexfloating]) -> NDArray[np.floating]:
    return spectra.real**2 + spectra.imag**2


class Scorer:
    """Scores stretches of up to ``seconds``, decimated from ``raw_sfreq`` to ``sfreq``."""

    def __init__(self, sfreq: float, raw_sfreq: float, seconds: float) -> None:
        self._sfreq, self._raw_sfreq = sfreq, raw_sfreq
        self._n_fft = fft.next_fast_len(round(2 * seconds * sfreq), real=True)
        # From one candidate to the next, the highest harmonic moves by half the width of a line.
        step = 1 / (2 * seconds * BAND[1])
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

    @property
    def _top(self) -> float:
        return min(BAND[1], 0.48 * self._sfreq)

    def _usable(self, n_fft: int) -> NDArray[np.bool_]:
        """The frequencies in the band, apart from where the mains' harmonics fold into it."""
        hertz, raw = fft.rfftfreq(n_fft, 1 / self._sfreq), self._raw_sfreq
        hum = abs((np.outer(_MAINS, [1, 2, 3]).ravel() + raw / 2) % raw - raw / 2)
        near = abs(hertz[:, None] - hum).min(1) < 0.2
        return (hertz >= BAND[0]) & (hertz <= self._top) & ~near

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

    def repeating(self, white: Signal, events: NDArray[np.intp]) -> tuple[float, float]:
        """The highest score of any period, and that period in seconds.

        A period's score is the excess power at its harmonics, which is the autocorrelation averaged
        over its multiples. Frequencies at which the ``events`` themselves repeat do not count.
        """
        pulses = np.bincount(events, minlength=white.shape[1])
        driven = _power(fft.rfft(pulses, self._n_fft)) > 6 * len(events)
        usable = self._usable(self._n_fft) & ~maximum_filter1d(driven, 5)
        if not usable.any():
            return 0.0, 0.0
        evidence = np.zeros(len(usable), np.float32)
        evidence[usable] = _standard(_power(fft.rfft(white, self._n_fft)).mean(0)[usable])
        scores = self._combs @ evidence / np.sqrt(self._combs @ usable.astype(np.float32) + 1e-6)
        best = scores[_MIN_REPEATS * self._periods <= white.shape[1] / self._sfreq].argmax()
        return float(scores[best]), float(self._periods[best])

    def locked(self, white: Signal, cues: NDArray[np.intp], longest: float) -> float:
        """How alike the stretches after the ``cues`` are, each up to ``longest`` seconds."""
        cues = np.unique(cues)
        if len(cues) < 2:
            return 0.0
        length = int(min(longest * self._sfreq, np.median(np.diff(cues))))
        apart: list[int] = []  # Shared samples would be alike whatever they held.
        for cue in cues[cues + length <= white.shape[1]]:
            if not apart or cue - apart[-1] >= length:
                apart.append(cue)
        usable = self._usable(length) & (fft.rfftfreq(length, 1 / self._sfreq) >= EVOKED_BELOW)
        if len(apart) < 2 or not usable.any():
            return 0.0
        spectra = fft.rfft(np.stack([white[:, cue : cue + length] for cue in apart]))[..., usable]
        own = _power(spectra)
        # Sums over all pairs of trials, of their products and of the products' variances.
        products = (_power(spectra.sum(0)) - own.sum(0)).sum(0)
        variances = (own.sum(0) ** 2 - np.square(own).sum(0)).sum(0)
        evidence = (products / np.sqrt(variances.clip(1e-20))).clip(-_CAP, _CAP)
        return float(evidence.sum() / math.sqrt(len(evidence)))


def _standard(power: NDArray[np.floating]) -> NDArray[np.floating]:
    """Power (n_frequencies,) as capped standard scores. A cube root makes it nearly normal."""
    root = np.cbrt(power)
    low, middle = np.quantile(root, [0.1587, 0.5])  # Lines raise only the upper half.
    return ((root - middle) / (middle - low + 1e-12)).clip(-_CAP, _CAP)
