"""The peak memory of whole commands on an hour of simulated EEG, with 128 channels at 1 kHz.

A row's ratio is its limit over the peak, both as multiples of the recording's size in float32. It
is valid only if the peak grows no faster than the recording does from a tenth of that length.
The files take up to 5 GB in the temporary folder.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import Row, Skip
from .release import ROOT, environment, python_command

N_CHANNELS, SFREQ = 128, 1000
SHORT_S, LONG_S = 360, 3600
TRIAL_S = 6
FORMATS = {"EDF": "out.edf", "FIF": "out_raw.fif", "BrainVision": "out.vhdr"}
INSPECT_LIMIT, LIMIT = 1.5, 2.5
_WRITE = """
import sys
sys.path.append(sys.argv[1])
from benchmarks.memory import write_simulated
write_simulated(sys.argv[2], int(sys.argv[3]))
"""


class Cost(NamedTuple):
    peak: int  # resident bytes
    seconds: float  # of CPU time


def write_simulated(path: str, seconds: int) -> None:
    """Noise with a rhythm for each class and, as real files have, a bad span and a flat channel."""
    import numpy as np

    from neurojam.core import Event, Recording
    from neurojam.streamer import write_recording

    rng = np.random.default_rng(seconds)
    data = rng.standard_normal((N_CHANNELS, seconds * SFREQ), np.float32)
    data *= 30
    data[-1] = 0
    rhythm = 20 * np.sin(2 * np.pi * 12 * np.arange(4 * SFREQ) / SFREQ)
    events = []
    for cue in range(SFREQ, (seconds - TRIAL_S) * SFREQ, TRIAL_S * SFREQ):
        label = rng.integers(2)
        data[16 * label : 16 * (label + 1), cue : cue + len(rhythm)] += rhythm
        events.append(Event(cue, ("left", "right")[label]))
    names = tuple(f"E{row + 1}" for row in range(N_CHANNELS))
    bad = ((20 * SFREQ, 22 * SFREQ),)
    recording = Recording("", data, SFREQ, names, tuple(events), simulated=True, bad_spans=bad)
    write_recording(recording, path)


def measure(*arguments: object) -> Cost:
    """Of a Python process. Its peak starts at this one's, which therefore holds no recording."""
    command = python_command(*arguments)
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, env=environment(), stdout=log, stderr=log) as process,
    ):
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()}")
    return Cost(1024 * usage.ru_maxrss, usage.ru_utime + usage.ru_stime)


def neurojam(*arguments: object) -> Cost:
    return measure("-m", "neurojam.cli", *arguments)


def _made(folder: Path) -> dict[str, Cost]:
    """Train a decoder on the folder's recording, and craft a template for it."""
    source, decoder, cpu = folder / "in.edf", folder / "decoder", ("--device", "cpu")
    attack = ("--target", "left", "--method", "tlm", "--set", "max_steps=10")
    return {
        "train": neurojam("train", source, "--max-steps", 40, "--out", decoder, *cpu),
        "craft": neurojam("craft", decoder, source, *attack, "--out", folder / "template", *cpu),
    }


def _used(source: Path, other: Path) -> dict[str, Cost]:
    """With the decoder and the template in the folder of another recording."""
    template = ("--template", other / "template")
    costs = {
        "evaluate": neurojam("evaluate", other / "decoder", source, *template, "--device", "cpu")
    }
    for title, name in FORMATS.items():
        with tempfile.TemporaryDirectory(dir=source.parent) as folder:
            out = Path(folder, name)
            costs[f"export as {title}"] = neurojam("export", source, *template, "--out", out)
            costs[f"inspect {title}"] = neurojam("inspect", out)
    return costs


def run() -> Iterator[Row]:
    if sys.platform != "linux":
        raise Skip("peak memory is read as Linux counts it")
    with tempfile.TemporaryDirectory() as root:
        folders = {seconds: Path(root, str(seconds)) for seconds in (SHORT_S, LONG_S)}
        costs = {}
        for seconds, folder in folders.items():
            measure("-c", _WRITE, ROOT, folder / "in.edf", seconds)
            costs[seconds] = _made(folder)
        for seconds, other in ((SHORT_S, LONG_S), (LONG_S, SHORT_S)):
            costs[seconds] |= _used(folders[seconds] / "in.edf", folders[other])

    size = 4 * N_CHANNELS * SFREQ * LONG_S
    for work, long in costs[LONG_S].items():
        short, limit = costs[SHORT_S][work], INSPECT_LIMIT if work.startswith("inspect") else LIMIT
        yield {
            "name": f"Memory to {work}, an hour of simulated EEG",
            "rival": f"{limit:g} times its size",
            "ratio": limit * size / long.peak,
            "goal": 1.0,
            "valid": long.peak / short.peak <= LONG_S / SHORT_S,
            "ours": f"{long.peak / 1e9:.2f} GB",
            "detail": f"{long.peak / 1e9:.2f} GB, {long.peak / size:.2f} times its size (limit "
            f"{limit:g}), in {long.seconds:.0f} s; {short.peak / 1e9:.2f} GB on a tenth of it",
        }
