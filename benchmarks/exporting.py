"""Writes docs/results/exporting.md: `python -m benchmarks.exporting FOLDER [DATA...]`.

`DATA` is any of `TASKS`. Decoders are kept in FOLDER. Each row is also printed as JSON.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from neurojam.core import Chunk, Event, Recording
from neurojam.core.storage import slug
from neurojam.decoder import AdversarialTraining, Decoder, Windower, train
from neurojam.decoder.export import ExportedGraph, export_onnx
from neurojam.streamer import read_recording

from . import Row
from .real_data import EVENTS, imagery_runs, p300_runs, speller_runs, ssvep_runs
from .tables import Table, printed, write_table
from .timing import cpu_seconds

DECODERS: dict[str, dict[str, Any]] = {
    "EEGNet": {},
    "EEGNet, hardened": {"defence": AdversarialTraining(xi=0.1), "max_steps": 200},
    "EEGNet with peers": {"defence": "peers"},
    "ShallowCNN": {"model": "shallow"},
    "DeepCNN, zscore": {"model": "deep", "scaling": "zscore"},
    "Band power": {"model": "bandpower"},
    "Classical": {"model": "classical"},
    "Classical, moving": {"model": "classical", "scaling": "moving"},
}
USUAL = ("EEGNet", "Classical")


class Task(NamedTuple):
    title: str
    files: Sequence[Path]  # All but the last are trained on.
    training: dict[str, Any]
    decoders: Sequence[str]


def imagery(subject: int, decoders: Sequence[str]) -> Task:
    return Task(f"Imagery {subject}", imagery_runs(subject), {"events": EVENTS}, decoders)


TASKS = {
    "mi42": imagery(42, [*DECODERS]),
    "mi1": imagery(1, ["EEGNet", "EEGNet, hardened", "Classical"]),
    "p300": Task("P300 1", p300_runs(1), {"paradigm": "p300"}, USUAL),
    "speller": Task("Speller 8", speller_runs(8), {"paradigm": "speller"}, USUAL),
    "ssvep": Task(
        "SSVEP 1",
        ssvep_runs(1),
        {"paradigm": "ssvep", "events": ("13Hz", "17Hz", "21Hz"), "window": (2, 5)},
        USUAL,
    ),
}


def decision_times(
    decoder: Decoder, graph: ExportedGraph, path: Path, recording: Recording
) -> dict[str, float]:
    """For one trial: the graph, the decoder from the same raw samples, and its classifier alone."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    # A lead-in may be longer than the recording.
    raw = recording.data.take(range(graph.n_times), axis=1, mode="wrap")
    feed = {graph.input: raw[None].copy()}
    spec = decoder.spec
    spec = spec.replace(paradigm=spec.paradigm.replace(speller=None, timing="locked"))
    windower = Windower(spec, spec.ch_names, spec.sfreq, sliding=False)
    chunk = Chunk(raw, 0, (Event(-graph.offset, next(iter(graph.events))),))
    windows = windower.push(chunk)
    assert len(windows) == 1
    work = {
        "graph": lambda: session.run(None, feed),
        "decoder": lambda: decoder.decide(windower.push(chunk)),
        "classifier": lambda: decoder.decide(windows),
    }
    rounds = [[cpu_seconds(each, 0.05) for each in work.values()] for _ in range(5)]
    return dict(zip(work, np.median(rounds, axis=0).tolist(), strict=True))


def measure(folder: Path, key: str) -> Iterator[Row]:
    task = TASKS[key]
    recordings = [read_recording(file) for file in task.files]
    for name in task.decoders:
        stored = folder / f"{key}-{slug(name)}.safetensors"
        if not stored.exists():
            train(recordings[:-1], **task.training, **DECODERS[name]).save(stored)
        decoder, path = Decoder.load(stored, "cpu"), stored.with_suffix(".onnx")
        graph = export_onnx(decoder, path, recordings, overwrite=True)
        _, *checks = graph.checks
        yield {
            "name": f"{task.title}: {name}",
            "n_trials": sum(check.n_trials for check in checks),
            "n_equal": sum(check.n_equal for check in checks),
            "difference": max(check.max_difference for check in checks),
            "lead_in_s": graph.lead_in / graph.sfreq,
            "kib": path.stat().st_size / 1024,
            **decision_times(decoder, graph, path, recordings[-1]),
        }


def export_table(rows: list[Row]) -> Table:
    header = [
        "Data and decoder",
        "Equal decisions",
        "Largest difference",
        "Lead-in, s",
        "File, KiB",
    ]
    table: Table = [[*header, "Graph, ms", "Decoder, ms", "Classifier, ms"]]
    for row in rows:
        agreement = f"{row['n_equal']} of {row['n_trials']}", f"{row['difference']:.0e}"
        sizes = f"{row['lead_in_s']:.1f}", f"{row['kib']:.0f}"
        times = (f"{1e3 * row[key]:.2f}" for key in ("graph", "decoder", "classifier"))
        table.append([row["name"], *agreement, *sizes, *times])
    return table


if __name__ == "__main__":
    where = Path(sys.argv[1])
    where.mkdir(parents=True, exist_ok=True)
    for each in sys.argv[2:] or TASKS:
        measured = export_table(printed(measure(where, each)))
        write_table("export", "python -m benchmarks.exporting FOLDER", measured, update=True)
