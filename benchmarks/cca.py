"""Deciding on one SSVEP window, against scikit-learn's CCA for each target, as MOABB runs it.

The rival has one band, and filter-bank CCA has three.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.cross_decomposition import CCA

from neurojam.decoder import PARADIGMS, DecoderSpec, Preprocessing
from neurojam.decoder.models.cca import FilterBankCca

from . import Row
from .timing import race

SFREQ = 250.0
CASES = ((8, 4), (9, 40), (64, 40))  # channels, targets


def _best_target(window: np.ndarray, references: list[np.ndarray]) -> int:
    pairs = (CCA(n_components=1).fit_transform(window.T, each) for each in references)
    return int(np.argmax([np.corrcoef(x.T, y.T)[0, 1] for x, y in pairs]))


def run() -> Iterator[Row]:
    for n_channels, n_targets in CASES:
        hertz = np.linspace(8, 15.8, n_targets).round(1)
        classes = [f"{each}Hz" for each in hertz]
        spec = DecoderSpec(
            model="classical",
            paradigm="ssvep",
            ch_names=[f"E{n}" for n in range(n_channels)],
            spread_uv=np.ones(n_channels),
            preprocessing=Preprocessing.of(PARADIGMS["ssvep"], SFREQ),
            event_map={name: name for name in classes},
            classes=classes,
        )
        turns = 2 * np.pi * np.arange(spec.n_times)[:, None] / SFREQ * [1, 2, 3]
        references = [np.hstack([np.sin(each * turns), np.cos(each * turns)]) for each in hertz]
        noise = np.random.default_rng(0).standard_normal((n_channels, spec.n_times))
        window = (noise + 0.3 * references[2][:, 0]).astype(np.float32)
        ours = partial(FilterBankCca(spec, 1.0, np.zeros(n_targets)).predict, window[None])
        theirs = partial(_best_target, window, references)
        assert ours().argmax() == theirs() == 2
        name = f"CCA of one window, {n_channels} x {spec.n_times}, {n_targets} targets"
        yield race(name, ours, "scikit-learn", {"a CCA for each target": theirs}, 2, rounds=7)
