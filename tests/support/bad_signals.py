"""Ways to spoil a stretch of signal. Each changes (n_channels, n_times) microvolts in place."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np


class Spoiler(NamedTuple):
    cause: str
    rows: slice  # the channels concerned
    values: Callable  # of their data and their times in seconds

    def apply(self, data, sfreq):
        data[self.rows] = self.values(data[self.rows], np.arange(data.shape[1]) / sfreq)

    def of(self, recording, start_s, stop_s):
        data, sfreq = recording.data.copy(), recording.sfreq
        self.apply(data[:, round(start_s * sfreq) : round(stop_s * sfreq)], sfreq)
        return replace(recording, data=data)


def noise(data, times):
    return np.random.default_rng(1).normal(0, 2000, data.shape)


def railed(level, step, lowest=0):
    return lambda x, _: level + step * np.random.default_rng(1).integers(lowest, 2, x.shape)


def only_hum(data, times):
    return 30 * np.sin(100 * np.pi * times + np.arange(len(data))[:, None])


def holes(data, times):
    return np.where(np.diff(times // 1.5, prepend=-1) > 0, np.nan, data)


ALL, SECOND = slice(None), slice(1, 2)
BAD_SIGNALS = {
    "zeros": Spoiler("flat", ALL, lambda x, _: 0),
    "railed": Spoiler("flat", SECOND, railed(187_500, 0.02)),
    "railed in half microvolts": Spoiler("flat", SECOND, railed(187_500, 0.5, -1)),
    "railed in coarse steps": Spoiler("flat", SECOND, railed(-187_500, 22.9, -1)),
    "loose": Spoiler("too_large", SECOND, noise),
    "swaying": Spoiler("too_large", SECOND, lambda x, t: x + 2500 * np.cos(2 * np.pi * t)),
    "humming": Spoiler("too_large", SECOND, lambda x, t: x + 2000 * np.cos(100 * np.pi * t)),
    "too large": Spoiler("too_large", ALL, lambda x, _: 1000 * x),
    "too small": Spoiler("too_small", ALL, lambda x, _: x / 1000),
    "holes": Spoiler("missing", SECOND, holes),
}
