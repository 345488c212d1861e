"""What a simulated brain produces: its background, and its response in each paradigm."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .head import Floats, Head

SFREQ = 128.0
BACKGROUND_UV = 12.0
SENSOR_NOISE_UV = 1.0

# The patches of motor cortex whose rhythms weaken during each kind of imagery.
MOTOR_AREAS = {"left": ("C4",), "right": ("C3",), "feet": ("Cz",), "tongue": ("C5", "C6")}
# Whole fractions of a screen's 60 Hz.
FLICKER_HZ = {"8.57Hz": 60 / 7, "10Hz": 10.0, "12Hz": 12.0, "15Hz": 15.0}
_HARMONICS_UV = (1.6, 0.8, 0.3)  # amplitudes, from the fundamental on


@dataclass(frozen=True)
class SimulatedRun:
    """A run being made. ``traits`` is the same for all of a subject's runs, ``rng`` is not."""

    head: Head
    traits: np.random.Generator
    rng: np.random.Generator
    cues: NDArray[np.int64]  # (n_trials,), samples
    labels: NDArray[np.str_]  # (n_trials,)
    n_times: int

    def noise(self, n_rows: int, gain: Callable[[Floats], Floats]) -> Floats:
        """Gaussian signals of unit variance, (n_rows, n_times), with amplitude ``gain(hertz)``."""
        n_fft = math.ceil(self.n_times / 4096) * 4096
        gains = gain(np.fft.rfftfreq(n_fft, 1 / SFREQ))
        spectrum = self.rng.standard_normal((n_rows, 2 * len(gains))).view(np.complex128) * gains
        signals = np.fft.irfft(spectrum)[:, : self.n_times]
        return signals / signals.std(axis=1, keepdims=True)

    def rhythm(self, peak_hz: float, width_hz: float) -> Floats:
        """A rhythm that waxes and wanes, shape (n_times,), unit variance."""
        return self.noise(1, lambda hz: _bell(hz, peak_hz, width_hz))[0]

    def repeat(self, shape: Floats, starts: NDArray[np.int64], sizes: Floats) -> Floats:
        """The sum of scaled copies of ``shape``, one from each start, shape (n_times,)."""
        signal = np.zeros(self.n_times + len(shape))
        for start, size in zip(starts, sizes, strict=True):
            signal[start : start + len(shape)] += size * shape
        return signal[: self.n_times]

    def wave(
        self, label: str | None, under: str, peak_uv: float, latency_s: float, width_s: float
    ) -> Floats:
        """One peak of the response to each cue with ``label``, or to all, (n_channels, n_times).

        Its size and latency vary from trial to trial.
        """
        cues = self.cues if label is None else self.cues[self.labels == label]
        latency_s *= self.traits.uniform(0.93, 1.07)
        shape = _bell(_seconds(latency_s + 4 * width_s), latency_s, width_s)
        jitter = np.rint(self.rng.normal(0, 0.06 * latency_s * SFREQ, len(cues))).astype(np.int64)
        sizes = peak_uv * self.rng.gamma(6, 1 / 6, len(cues))
        return np.outer(self.head.under(under), self.repeat(shape, cues + jitter, sizes))


def _seconds(duration_s: float) -> Floats:
    return np.arange(round(duration_s * SFREQ)) / SFREQ


def _bell(x: Floats, centre: float, width: float) -> Floats:
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def background(run: SimulatedRun) -> Floats:
    """Mixed 1/f activity, occipital alpha, blinks and sensor noise, (n_channels, n_times), uV."""
    mixing = run.head.background()
    pink = run.noise(len(mixing), lambda hz: hz / (hz**2 + 0.3**2) ** 0.8)
    data = BACKGROUND_UV * mixing @ pink
    alpha_hz = run.traits.uniform(9, 10.5)
    for side in ("PO3", "PO4"):
        data += np.outer(run.head.under(side), 5 * run.rhythm(alpha_hz, 0.8))
    n_blinks = run.rng.poisson(run.n_times / SFREQ / 7)
    starts = run.rng.integers(run.n_times, size=n_blinks)
    blink = _bell(_seconds(0.6), 0.3, 0.07)
    sizes = run.rng.uniform(120, 220, n_blinks)
    data += np.outer(run.head.eyes(), run.repeat(blink, starts, sizes))
    return data + SENSOR_NOISE_UV * run.rng.standard_normal(data.shape)


def imagery(run: SimulatedRun) -> Floats:
    """Mu and beta rhythms that weaken over the imagined limb's area, from 0.5 to 4 s."""
    mu_hz, beta_hz = run.traits.uniform(10, 12), run.traits.uniform(19, 24)
    effort = np.interp(_seconds(4.6), [0.2, 0.7, 4.0, 4.6], [0, 1, 1, 0])
    patterns, sources = [], []
    for label, areas in MOTOR_AREAS.items():
        cues = run.cues[run.labels == label]
        drop = run.repeat(effort, cues, run.rng.beta(2.5, 3.2, len(cues)))  # share of the amplitude
        for area in areas:
            patterns.append(run.head.under(area))
            sources.append((1 - drop) * (8 * run.rhythm(mu_hz, 1) + 4 * run.rhythm(beta_hz, 2.5)))
    return np.transpose(patterns) @ np.array(sources)


def oddball(run: SimulatedRun) -> Floats:
    """A visual response to every flash, and an N200 and a P300 to the attended ones."""
    return (
        run.wave(None, "Oz", 2.5, 0.10, 0.02)
        + run.wave(None, "Oz", -3.0, 0.17, 0.025)
        + run.wave("target", "PO7", -7.0, 0.22, 0.03)
        + run.wave("target", "PO8", -7.0, 0.22, 0.03)
        + run.wave("target", "Pz", 14.0, 0.36, 0.07)
    )


def speller(run: SimulatedRun) -> Floats:
    """As ``oddball``, from a practised user, whose response is a little larger."""
    return 1.15 * oddball(run)


def flicker(run: SimulatedRun) -> Floats:
    """The watched target's frequency and two harmonics over the visual cortex, for 4 s."""
    seconds = _seconds(4.3)
    gaze = np.interp(seconds, [0.15, 0.45, 4.0, 4.3], [0, 1, 1, 0])
    data = []
    for harmonic, peak_uv in enumerate(_HARMONICS_UV, 1):
        source = np.zeros(run.n_times)
        for label, hz in FLICKER_HZ.items():
            cues = run.cues[run.labels == label]
            phase = run.traits.uniform(0, 2 * np.pi)
            shape = gaze * np.sin(2 * np.pi * harmonic * hz * seconds + phase)
            source += run.repeat(shape, cues, peak_uv * run.rng.gamma(8, 1 / 8, len(cues)))
        data.append(np.outer(run.head.under("Oz"), source))
    return np.sum(data, axis=0)


def feedback(run: SimulatedRun) -> Floats:
    """A response to every feedback, and a frontal negativity and a later positivity to errors."""
    return (
        run.wave(None, "Oz", -4.0, 0.16, 0.025)
        + run.wave(None, "Cz", 4.0, 0.22, 0.04)
        + run.wave("error", "FCz", -18.0, 0.27, 0.035)
        + run.wave("error", "Cz", 16.0, 0.42, 0.07)
    )
