"""The strength of `auto`: `python -m benchmarks.verdict [breaking] [pipelines] [p300]`.

Every setting is the default. It writes tables of docs/results/attacks.md, and prints each row that
it measures as a line of JSON.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import median

from neurojam.audit import defences, evaluate
from neurojam.decoder import AdversarialTraining
from neurojam.jammer import Goal, craft_many
from neurojam.streamer import read_recording

from . import Row
from .pipelines import KINDS, Subject
from .real_data import EVENTS, imagery_runs, p300_runs
from .tables import Table, grouped, mean_rate, write_parts

SEEDS = (0, 1, 2)
SUBJECTS = (1, 42)
DECODERS = {
    "EEGNet": {},
    "ShallowCNN": {"model": "shallow"},
    "Classical": {"model": "classical"},
    "Hardened EEGNet": {"defence": AdversarialTraining(xi=0.2)},
}
ATTACKS = {"auto": "`auto`", "tlm": "TLM", "square wave": "Square wave", "noise": "Noise"}


def breaking() -> Iterator[Row]:
    """Each decoder through the whole command, as a user runs it."""
    for subject, (name, training), seed in product(SUBJECTS, DECODERS.items(), SEEDS):
        paths = imagery_runs(subject)
        seen = [read_recording(path) for path in paths[:2]]
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "decoder.safetensors")
            defences.train(seen, events=EVENTS, seed=seed, device="cpu", **training).save(file)
            command = [sys.executable, "-m", "neurojam.cli", "audit", file, *paths, "--json"]
            command += ["--out", Path(folder, "audit"), "--seed", str(seed), "--device", "cpu"]
            start = time.perf_counter()
            output = subprocess.run(command, capture_output=True, check=False).stdout
            seconds = round(time.perf_counter() - start, 1)
        result = json.loads(output)
        found = {"bca": result["decoders"][0]["bca"]["value"], "points": result["breaking_points"]}
        yield {"subject": subject, "decoder": name, "seed": seed, "seconds": seconds, **found}


def microvolts(value: float | None) -> str:
    if value is None or value == math.inf:
        return "over the largest budget"
    return f"{value:.2f}" if value < 1 else f"{value:.1f}"


def size(point: Row | None) -> float:
    """A breaking point in microvolts. A decoder that nothing broke counts as the strongest."""
    return math.inf if point is None or point["max_uv"] is None else point["max_uv"]


def breaking_table(rows: list[Row]) -> Table:
    about = ["Subject", "Decoder", "Clean balanced accuracy"]
    table: Table = [[*about, "Breaking point", "95% interval", "xi", "Each seed", "Uniform"]]
    for (subject, decoder), seeds in grouped(rows, "subject", "decoder").items():
        points = [point for row in seeds for point in row["points"]]  # One at chance has none.
        middle = sorted(points, key=size)[(len(points) - 1) // 2]
        each = [
            microvolts(row["points"][0]["max_uv"]) if row["points"] else "none" for row in seeds
        ]
        table.append(
            [
                subject,
                decoder,
                mean_rate(row["bca"] for row in seeds),
                microvolts(middle["max_uv"]),
                f"{microvolts(middle['low'])} to {microvolts(middle['high'])}",
                "" if middle["xi"] is None else f"{middle['xi']:#.2g}",
                ", ".join(each),
                microvolts(median(size(point["uniform"]) for point in points)),
            ]
        )
    return table


def pipelines() -> Iterator[Row]:
    goals = [Goal(target=target, xi=xi) for xi in (0.05, 0.2) for target in EVENTS.values()]
    for number in SUBJECTS:
        subject = Subject(number)
        for kind in KINDS:
            decoder, copy = subject.decoders(kind)
            for goal, hits in zip(goals, subject.hits(decoder, copy, goals), strict=True):
                where = {"subject": number, "decoder": kind, "gradient": decoder.has_gradient}
                yield {**where, "xi": goal.xi, "target": goal.target, **hits}


def pipelines_table(rows: list[Row]) -> Table:
    columns = [f"{title}, {target}" for target in EVENTS.values() for title in ATTACKS.values()]
    table: Table = [["Subject", "Decoder", "xi", *columns]]
    for about, targets in grouped(rows, "subject", "decoder", "xi").items():
        table.append([*about, *(row[attack] for row in targets for attack in ATTACKS)])
    return table


def p300() -> Iterator[Row]:
    """The balanced accuracy with no target, beside that towards each class."""
    for subject, name, seed in product((1, 2, 3), ("EEGNet", "Classical"), SEEDS):
        seen, unseen = map(read_recording, p300_runs(subject))
        decoder = defences.train([seen], paradigm="p300", seed=seed, device="cpu", **DECODERS[name])
        found = {"clean": evaluate(decoder, [unseen]).to_json()["clean"]["bca"]}
        goals = [Goal(target=target) for target in (None, *decoder.spec.classes)]
        for template in craft_many(decoder, [seen], goals, seed=seed):
            result = evaluate(decoder, [unseen], template).to_json()
            found[template.target or "any"] = result["attacked"]["bca"]
        yield {"subject": subject, "decoder": name, "seed": seed, **found}


def p300_table(rows: list[Row]) -> Table:
    columns = {
        "clean": "Clean",
        "any": "Untargeted",
        "nontarget": "Towards `nontarget`",
        "target": "Towards `target`",
    }
    table: Table = [["Subject", "Decoder", *columns.values(), "Largest gap"]]
    for about, seeds in grouped(rows, "subject", "decoder").items():
        means = [mean_rate(row[key] for row in seeds) for key in columns]
        gaps = [row["any"] - min(row["nontarget"], row["target"]) for row in seeds]
        table.append([*about, *means, f"{max(0, *gaps):.3f}"])
    return table


PARTS = {
    "breaking": (breaking, breaking_table),
    "pipelines": (pipelines, pipelines_table),
    "p300": (p300, p300_table),
}

if __name__ == "__main__":
    write_parts("verdict", "verdict", PARTS)
