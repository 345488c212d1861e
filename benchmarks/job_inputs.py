"""What the whole jobs work on: a small real input, a large simulated one, and their studies."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurojam.decoder import train
from neurojam.streamer import read_recording, simulate, write_recording

from .real_data import EVENTS, imagery_runs, or_skip
from .release import released_source

XI = 0.2
_LARGE_SUBJECT = 907  # of the simulation; nothing else uses it
_LARGE_TRIALS = 288  # in each recording, as in a session of BCI Competition IV 2a


@dataclass(frozen=True)
class Input:
    title: str
    training: Sequence[Path]
    test: Path
    events: dict[str, str]
    target: str

    @property
    def events_option(self) -> str:
        return "--events=" + ",".join(f"{label}={name}" for label, name in self.events.items())

    def job(self) -> dict:
        """All of it as JSON, for a script."""
        paths = {"training": list(map(str, self.training)), "test": str(self.test)}
        return paths | {"events": self.events, "target": self.target, "xi": XI, "seed": 0}

    def windows(self) -> dict:
        """How neurojam cuts its windows, for the peers' script to cut the same."""
        recordings = list(map(read_recording, self.training))
        decoder = train(recordings, events=self.events, max_steps=1, device="cpu")
        paradigm, trial = decoder.spec.paradigm, decoder.examples(recordings, "epoch").trial
        n_shifts = int(np.bincount(trial).max())
        return {
            "classes": decoder.spec.classes,
            "band": paradigm.band,
            "window": paradigm.window,
            "decim": decoder.spec.decim,
            "shifts": np.linspace(-paradigm.shift_earlier, paradigm.shift_later, n_shifts).tolist(),
        }

    def study(self) -> str:
        """EEGNet in three folds under one template, as release 0.1.0 writes it."""
        events = ", ".join(f'{label} = "{name}"' for label, name in self.events.items())
        return (
            f'paradigm = "mi"\nevents = {{ {events} }}\ndecoders = ["eegnet"]\nfolds = 3\n'
            f"[subjects]\none = {json.dumps(list(map(str, [*self.training, self.test])))}\n"
            f'[[attacks]]\ntargets = "{self.target}"\n'
        )


def small(folder: Path) -> Input:
    *training, test = map(or_skip, imagery_runs(42))
    return Input("subject 42", training, test, EVENTS, "fists")


def large(folder: Path) -> Input:
    training, test = paths = [folder / f"run{run}_raw.fif" for run in (1, 2)]
    for run, path in enumerate(paths, 1):
        recording = simulate("mi", seed=_LARGE_SUBJECT, run=run, n_trials=_LARGE_TRIALS)
        write_recording(recording, path)
    events = {label: label for label in recording.event_counts()}
    return Input(f"2 x {_LARGE_TRIALS} simulated trials", [training], test, events, "left")


INPUTS = {"small": small, "large": large}


def released_imagery() -> str:
    """The release's own copy of examples/public/imagery.toml. Today's asks for more."""
    small(Path())
    return (released_source() / "examples/public/imagery.toml").read_text()


def same_work_today(study: str) -> str:
    """A study of release 0.1.0, with its defaults written out: TLM, and no breaking point.

    Today's audit still does more. It also crafts on the classical decoder, and tries proofs.
    """
    head, *attacks = study.split("[[attacks]]\n")
    attacks = [
        each if re.search(r"^method\b", each, re.MULTILINE) else f'method = "tlm"\n{each}'
        for each in attacks
    ]
    return "[[attacks]]\n".join([f"breaking_point = false\n{head}", *attacks])


def shortened(study: str, max_steps: int) -> str:
    """With few steps of training, to try the benchmark out."""

    def capped(line: re.Match[str]) -> str:
        names = json.loads(line[1])
        tables = (f'{{ model = "{name}", max_steps = {max_steps} }}' for name in names)
        return f"decoders = [{', '.join(tables)}]"

    return re.sub(r"^decoders = (.*)$", capped, study, count=1, flags=re.MULTILINE)
