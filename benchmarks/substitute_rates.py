"""Writes docs/results/substitutes.md: `python -m benchmarks.substitute_rates SET FOLDER`.

SET is mnist, cifar10 or eeg. Victims are trained once and kept in FOLDER. Each row is also printed
as a line of JSON.
"""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from neurojam.audit import evaluate
from neurojam.audit.substitutes import (
    EegJudge,
    Extraction,
    ImageJudge,
    held_out,
    substitute_classifiers,
    substitute_decoders,
)
from neurojam.core import Recording
from neurojam.core.images import ImageData, ImageSet
from neurojam.decoder import Decoder, images, train
from neurojam.jammer import Goal, craft_many
from neurojam.jammer.substitute import decisions
from neurojam.streamer import read_recording
from neurojam.streamer.images import read_images

from . import Row
from .real_data import EVENTS, IMAGES, imagery_runs
from .tables import Table, grouped, mean_rate, printed, write_table

RUNS = {
    "default-p": {},
    "default-l": {"labels_only": True},
    "dast-p": {"method": "dast"},
    "dast-l": {"method": "dast", "labels_only": True},
    "random-p": {"method": "random"},
    "random-l": {"method": "random", "labels_only": True},
    "shallow-p": {"model": "shallow"},
}
ROWS = {
    "mnist": [
        "default-p",
        "default-l",
        "dast-p",
        "dast-l",
        "random-p",
        "random-l",
        "untrained",
        "real",
    ],
    "cifar10": ["default-p", "untrained"],
    "eeg": ["white-box", "default-p", "default-l", "random-p", "dast-p", "shallow-p", "untrained"],
}
TITLES = {
    "white-box": "White box",
    "default-p": "`replay`",
    "default-l": "`replay`, labels only",
    "dast-p": "`dast`",
    "dast-l": "`dast`, labels only",
    "random-p": "`random`",
    "random-l": "`random`, labels only",
    "shallow-p": "`replay`, with a ShallowCNN",
    "untrained": "Untrained",
    "real": "Trained on real images",
}
N_ATTACKED = 200


def on_real_images(
    victim: images.ImageClassifier, data: ImageData, n_queries: int
) -> images.ImageClassifier:
    """A control: a network trained on the victim's labels for ``n_queries`` real images."""
    seed = 1  # With the victim's own, it would start from the victim's first weights.
    chosen = np.random.default_rng(seed).permutation(len(data.train))[:n_queries]
    views, classes = victim.spec.crop(data.train.images[chosen]), victim.spec.classes
    labelled = ImageSet(views, decisions(victim.probabilities, views, len(classes)).argmax(1))
    asked = ImageData(data.name, classes, labelled, labelled.take(slice(1000)))
    return images.train(asked, epochs=2, seed=seed)


def image_rows(data_path: Path, folder: Path, names: Sequence[str], budget: int) -> Iterator[Row]:
    data = read_images(data_path)
    path = folder / f"{data_path.name}.safetensors"
    if not path.exists():
        images.train(data, epochs=3 if data_path.name == "mnist" else 15).save(path)
    victim = images.ImageClassifier.load(path)
    every, some = (
        ImageJudge(victim, held_out(data, victim.spec, count))
        for count in (len(data.test), N_ATTACKED)
    )
    for name in names:
        start = time.process_time()
        if name == "real":
            count = min(budget, len(data.train))
            found = {count: on_real_images(victim, data, count)}
        elif name == "untrained":
            found = substitute_classifiers(victim, [0])
        else:
            counts = [budget // 100, budget // 10, budget]
            found = substitute_classifiers(victim, counts, Extraction(**RUNS[name]))
        yield {
            "name": name,
            "cpu_s": round(time.process_time() - start),
            "victim_accuracy": victim.origin["accuracy"],
            "curve": {count: every.likeness(each) for count, each in found.items()},
            "n_attacked": some.n_attacked,
            **some.table(found[max(found)]),
        }


def target_rates(
    victim: Decoder,
    unseen: Recording,
    attacked: Decoder,
    seen: Sequence[Recording],
    method: str,
    seed: int,
) -> Row:
    """The victim's rate towards each class, under templates that were crafted on ``attacked``."""
    goals = [Goal(target=name) for name in victim.spec.classes]
    return {
        str(each.target): evaluate(victim, [unseen], each, seed=seed).rates()[0]
        for each in craft_many(attacked, seen, goals, method=method, seed=seed)
    }


def eeg_rows(
    folder: Path, names: Sequence[str], budget: int, seeds: Sequence[int]
) -> Iterator[Row]:
    for number in (42, 1):
        subject = f"S{number:03}"
        *seen, unseen = map(read_recording, imagery_runs(number))
        for seed in seeds:
            path = folder / f"{subject}-eegnet-seed{seed}.safetensors"
            if not path.exists():
                train(seen, events=EVENTS, seed=seed).save(path)
            victim = Decoder.load(path)
            judge = EegJudge(victim, [unseen], seed=seed)
            for name in names:
                row = {"name": name, "subject": subject, "seed": seed, "queries": None}
                start = time.process_time()
                if name == "white-box":
                    yield row | {
                        method: target_rates(victim, unseen, victim, seen, method, seed)
                        for method in ("tlm", "auto")
                    }
                    continue
                counts = {
                    "untrained": [0],
                    "default-p": [budget // 10, budget],
                    "random-p": [budget // 10, budget],
                }
                how = Extraction(**RUNS.get(name, {}), seed=seed)
                found = substitute_decoders(victim, counts.get(name, [budget]), how)
                row["cpu_s"] = round(time.process_time() - start)
                for count, substitute in found.items():
                    point = judge.point(substitute)  # which crafts with auto
                    yield row | {
                        "queries": count,
                        "accuracy": point["accuracy"],
                        "agreement": point["agreement"],
                        "tlm": target_rates(victim, unseen, substitute, [], "tlm", seed),
                        "auto": point["target_rates"],
                    }


def image_table(rows: list[Row]) -> Table:
    attacks = {"fgsm": "FGSM", "bim": "BIM", "pgd": "PGD", "cw": "C&W"}
    table: Table = [["Substitute", "Its accuracy", "Aim", *attacks.values()]]
    for row in rows:
        accuracy = row["curve"][max(row["curve"])]["accuracy"]
        for key, aim in (("non_target", "Untargeted"), ("target", "Targeted")):
            rates = [f"{row[key][attack]:.2f}" for attack in attacks]
            table.append([TITLES[row["name"]], f"{accuracy:.3f}", aim, *rates])
    return table


def eeg_table(rows: list[Row]) -> Table:
    subjects = [f"Subject {int(name[1:])}" for (name,) in grouped(rows, "subject")]
    table: Table = [["Attacker", "Queries", *subjects]]
    for (name, queries), same in grouped(rows, "name", "queries").items():
        rates = [
            mean_rate(rate for row in seeds for rate in row["tlm"].values())
            for seeds in grouped(same, "subject").values()
        ]
        table.append([TITLES[name], "" if queries is None else f"{queries:,}", *rates])
    return table


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.substitute_rates", description=__doc__)
    parser.add_argument("set", choices=ROWS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", nargs="+", choices=[*RUNS, "white-box", "untrained", "real"])
    parser.add_argument("--queries", type=int, help="default: 100,000, and 10,000 for EEG")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="for EEG")
    given = parser.parse_args()
    names = given.rows or ROWS[given.set]
    given.folder.mkdir(parents=True, exist_ok=True)
    if given.set == "eeg":
        budget = given.queries or 10_000
        rows = eeg_rows(given.folder, names, budget, given.seeds)
        table = eeg_table(printed(rows))
    else:
        budget = given.queries or 100_000
        rows = image_rows(IMAGES / given.set, given.folder, names, budget)
        table = image_table(printed(rows))
    words = ["FOLDER" if Path(word) == given.folder else word for word in sys.argv[1:]]
    write_table(f"substitutes-{given.set}", " ".join([parser.prog, *words]), table)


if __name__ == "__main__":
    main()
