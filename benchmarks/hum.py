"""What mains hum does to a decoder, for docs/results/reliability.md: `python -m benchmarks.hum`.

Each training is also printed as a line of JSON.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurojam.core import Recording
from neurojam.decoder import Decoder, Windower, train
from neurojam.streamer import read_recording

from . import Row
from .real_data import EVENTS, imagery_runs, p300_runs, ssvep_runs
from .tables import Table, grouped, printed, write_table

SEEDS = (0, 1, 2)
MAINS = (50, 60)
MODELS = {"eegnet": "EEGNet", "shallow": "ShallowCNN", "classical": "classical"}
_HARMONICS = {2: 0.1, 3: 0.3}  # each one's size beside the fundamental's
_LOUDEST_UV = 200.0
_WANDER_HZ, _WANDER_S = 0.2, 37.0
PEOPLE: dict[str, tuple[list[Path], dict[str, Any]]] = {
    "Imagery 42": (imagery_runs(42), {"events": EVENTS}),
    "Imagery 1": (imagery_runs(1), {"events": EVENTS}),
    "P300 1": (p300_runs(1), {"paradigm": "p300"}),
    "SSVEP 1": (ssvep_runs(1), {"window": (2, 5)}),
}


def with_hum(recording: Recording, hertz: float) -> Recording:
    """With hum that wanders, and with those of its harmonics that lie below half the rate.

    Each channel has its own phases, and from half of ``uv`` to all of it as its amplitude.
    """
    rng = np.random.default_rng(0)
    times = np.arange(recording.n_times) / recording.sfreq
    frequency = hertz + _WANDER_HZ * np.sin(2 * np.pi * times / _WANDER_S)
    phase = 2 * np.pi * np.cumsum(frequency) / recording.sfreq
    sizes = _LOUDEST_UV * rng.permutation(np.linspace(1, 0.5, len(recording.ch_names)))[:, None]
    shares = {1: 1.0} | {
        n: each for n, each in _HARMONICS.items() if 2 * n * hertz < recording.sfreq
    }
    hum = sum(
        share * sizes * np.sin(number * phase + rng.uniform(0, 2 * np.pi, sizes.shape))
        for number, share in shares.items()
    )
    return replace(recording, data=(recording.data + hum).astype(np.float32))


def decisions(decoder: Decoder, recording: Recording) -> dict[str, NDArray[np.intp]]:
    """The class of each `trial`, and of each sliding `window`."""
    windower = Windower(decoder.spec, recording.ch_names, recording.sfreq)
    windows = windower.push(next(recording.chunks(recording.n_times)))
    chosen, kinds = decoder.decide(windows).argmax(1), np.array([each.kind for each in windows])
    return {kind: chosen[kinds == kind] for kind in ("trial", "window")}


def budget_change(seen: list[Recording], **training: Any) -> float:
    """The largest share by which hum in training changes a channel's budget in microvolts.

    The spreads do not depend on the model or on the seed.
    """
    versions = [seen, *([with_hum(each, hertz) for each in seen] for hertz in MAINS)]
    clean, *hummed = (
        train(each, model="classical", **training).spec.spread_uv for each in versions
    )
    return float(abs(np.array(hummed) / clean - 1).max())


def measure() -> Iterator[Row]:
    for (person, (files, task)), mains in product(PEOPLE.items(), (MAINS, ())):
        *seen, unseen = map(read_recording, files)
        budget = budget_change(seen, mains=mains, **task)
        for model in MODELS:
            for seed in SEEDS[:1] if model == "classical" else SEEDS:
                decoder = train(seen, model=model, mains=mains, seed=seed, device="cpu", **task)
                clean = decisions(decoder, unseen)
                hummed = [decisions(decoder, with_hum(unseen, hertz)) for hertz in MAINS]
                row = {"name": f"{person}, {MODELS[model]}", "mains": mains, "budget": budget}
                for kind, chosen in clean.items():
                    row[kind] = [int(np.sum(each[kind] != chosen)) for each in hummed]
                    row[f"n_{kind}s"] = len(chosen)
                yield row


def table(rows: list[Row]) -> Table:
    def worst(own: list[Row]) -> list[str]:
        counts = [
            f"{max(max(row[kind]) for row in own)} of {own[0][f'n_{kind}s']}"
            for kind in ("trial", "window")
        ]
        return [*counts, f"{own[0]['budget']:.1%}"]

    found, columns = grouped(rows, "name", "mains"), ["Trials", "Windows", "Budget"]
    return [
        ["Subject and decoder", *columns, *(f"{each}, no stops" for each in columns)],
        *(
            [name, *worst(found[name, MAINS]), *worst(found[name, ()])]
            for (name,) in grouped(rows, "name")
        ),
    ]


if __name__ == "__main__":
    write_table("hum", "python -m benchmarks.hum", table(printed(measure())))
