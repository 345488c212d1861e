"""Training and hardening beside release 0.1.0: `python -m benchmarks.retraining FOLDER [MODEL]`.

Each version's `train` command runs in turn on the same recordings, and today's code scores both
decoders on a held-out one. FOLDER keeps each figure, so a run of unchanged code can be resumed.
With a MODEL, or `hardened`, it measures that part alone and writes no table.
"""

import json
import sys
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from statistics import geometric_mean, mean
from typing import NamedTuple

from neurojam.audit import evaluate
from neurojam.decoder import Decoder
from neurojam.streamer import read_recording, write_recording

from . import Row
from .hardening import breaking_point
from .real_data import EEG, imagery_runs
from .release import RELEASE, compile_both, neurojam
from .tables import Table, grouped, mean_rate, printed, write_table
from .verdict import SEEDS, SUBJECTS, microvolts

COMMAND = "python -m benchmarks.retraining FOLDER"
MODELS = {"eegnet": "EEGNet", "shallow": "ShallowCNN"}
# The options of each way to harden, and whether they are the release's.
HARDENINGS = {
    f"{RELEASE}, at xi 0.2": (["--defence-xi=0.2"], True),
    "Today, at xi 0.2": (["--defence-xi=0.2"], False),
    "Today, choosing xi": ([], False),
}


class Task(NamedTuple):
    name: str
    paradigm: str
    seen: list[Path]
    unseen: list[Path]
    events: str | None = None


def _imagery() -> Iterator[Task]:
    for subject in SUBJECTS:
        *seen, unseen = imagery_runs(subject)
        yield Task(f"feet{subject}", "mi", seen, [unseen], "T1=fists,T2=feet")
    for folder in sorted(EEG.glob("eegmmidb/S*")):
        *seen, unseen = (folder / f"{folder.name}R{run:02}.edf" for run in (4, 8, 12))
        yield Task(f"hands{folder.name}", "mi", seen, [unseen], "T1=left,T2=right")


def _p300(folder: Path) -> Iterator[Task]:
    for seen in sorted(EEG.glob("p300_*/*_train_raw.fif")):
        unseen = seen.with_name(seen.name.replace("train", "test"))
        flashes = [label for label in read_recording(seen).event_counts() if "target" in label]
        events = ",".join(f"{label}={label.split('/')[0]}" for label in flashes)
        yield Task(seen.name.split("_")[0], "p300", [seen], [unseen], events)
    for subject in sorted(EEG.glob("p300_muse/subject*")):
        files = sorted(subject.glob("*/*.csv.gz"))
        yield Task(f"muse-{subject.name}", "p300", files[:-2], files[-2:], "1=nontarget,2=target")
    whole = read_recording(EEG / "p300_bi2012/subject01_raw.fif")
    cut, seen, unseen = 2 * whole.n_times // 3, folder / "seen_raw.fif", folder / "unseen_raw.fif"
    if not unseen.exists():
        write_recording(whole.crop(0, cut), seen)
        write_recording(whole.crop(cut, whole.n_times), unseen)
    yield Task("invaders", "p300", [seen], [unseen])


def _trained(
    task: Task, options: list[str], released: bool, kept: Path, score: Callable[[Decoder], Row]
) -> Row:
    if not kept.exists():
        out = kept.with_suffix(".safetensors")
        out.unlink(missing_ok=True)
        line = ["train", *task.seen, f"--paradigm={task.paradigm}", f"--out={out}", *options]
        if task.events:
            line.append(f"--events={task.events}")
        seconds = neurojam(*line, "--device=cpu", released=released).seconds
        kept.write_text(json.dumps({"seconds": seconds} | score(Decoder.load(out, device="cpu"))))
    return json.loads(kept.read_text())


def plain(folder: Path, model: str) -> Iterator[Row]:
    for seed, task in product(SEEDS, [*_imagery(), *_p300(folder)]):

        def score(decoder: Decoder, task: Task = task) -> Row:
            return {"clean": evaluate(decoder, task.unseen).to_json()["clean"]["bca"]}

        row: Row = {"model": model, "paradigm": task.paradigm, "task": task.name, "seed": seed}
        for side in ("ours", "theirs"):
            kept = folder / f"{model}-{task.name}-{seed}-{side}.json"
            options = [f"--model={model}", f"--seed={seed}"]
            row[side] = _trained(task, options, side == "theirs", kept, score)
        yield row


def hardened(folder: Path) -> Iterator[Row]:
    tasks = [task for task in _imagery() if task.name.startswith("feet")]
    for seed, task, (number, way) in product(SEEDS, tasks, enumerate(HARDENINGS)):

        def score(decoder: Decoder, task: Task = task, seed: int = seed) -> Row:
            *seen, unseen = map(read_recording, [*task.seen, *task.unseen])
            return breaking_point(decoder, seen, unseen, seed)

        options, released = HARDENINGS[way]
        options = [*options, "--defence=adversarial", f"--seed={seed}"]
        kept = folder / f"hardened-{task.name}-{seed}-{number}.json"
        yield {"way": way, "task": task.name} | _trained(task, options, released, kept, score)


def plain_table(rows: list[Row]) -> Table:
    header = ["Network", "Data", "Trainings", f"{RELEASE} takes", "Today takes", "Ratio"]
    lines: Table = [[*header, f"Accuracy, {RELEASE}", "Accuracy, today"]]
    for (model,), own in grouped(rows, "model").items():
        for (paradigm,), some in [*grouped(own, "paradigm").items(), (("All",), own)]:
            sides = [[row[side] for row in some] for side in ("theirs", "ours")]
            slow, fast = (mean(each["seconds"] for each in side) for side in sides)
            clean = [f"{mean(each['clean'] for each in side):.3f}" for side in sides]
            data = {"mi": "Imagery", "p300": "P300"}.get(paradigm, paradigm)
            times = [f"{slow:.1f} s", f"{fast:.1f} s", f"{slow / fast:.1f}x"]
            lines.append([MODELS[model], data, len(some), *times, *clean])
    return lines


def hardened_table(rows: list[Row]) -> Table:
    subjects = [f"Subject {subject} breaks at" for subject in SUBJECTS]
    lines: Table = [["Hardening", "Takes", "Ratio", "Clean accuracy", *subjects, "Geometric mean"]]
    ways = grouped(rows, "way")
    seconds = [mean(row["seconds"] for row in own) for own in ways.values()]
    for ((way,), own), taken in zip(ways.items(), seconds, strict=True):
        points = [
            ", ".join(microvolts(row["max_uv"]) for row in seeds)
            for seeds in grouped(own, "task").values()
        ]
        overall = microvolts(geometric_mean(row["max_uv"] for row in own))
        times = [f"{taken:.1f} s", f"{seconds[0] / taken:.1f}x"]
        lines.append([way, *times, mean_rate(row["clean"] for row in own), *points, overall])
    return lines


def main(folder: str, part: str | None = None) -> None:
    kept = Path(folder)
    kept.mkdir(parents=True, exist_ok=True)
    compile_both()
    if part:
        printed(hardened(kept) if part == "hardened" else plain(kept, part))
        return
    rows = [row for model in MODELS for row in printed(plain(kept, model))]
    write_table("retraining", COMMAND, plain_table(rows))
    write_table("rehardening", COMMAND, hardened_table(printed(hardened(kept))))


if __name__ == "__main__":
    main(*sys.argv[1:])
