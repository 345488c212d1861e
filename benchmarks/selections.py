"""Writes docs/results/spellers.md: `python -m benchmarks.selections FOLDER PART...`.

`PARTS` names the parts. Decoders and templates are kept in FOLDER. What is not named here is the
default. Each row is also printed as JSON.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from neurojam.audit import evaluate
from neurojam.core import Recording, Template
from neurojam.decoder import AdversarialTraining, Decoder, train
from neurojam.jammer import craft
from neurojam.streamer import read_recording

from . import Row
from .real_data import speller_runs, ssvep_runs
from .tables import Table, grouped, mean_rate, write_parts_in_folder

SEEDS = {"eegnet": (0, 1, 2), "classical": (0,)}  # A classical decoder's training draws nothing.
TITLES = {"eegnet": "EEGNet", "classical": "Classical"}
SPELLERS = (6, 7, 8, 9)
USABLE = (7, 8, 9)  # Subject 6 gets too few characters right for anyone to use that speller.
SPELLER_XIS = (0.1, 0.2, 0.3)
FLICKERS = (1, 2, 3, 4, 5, 6, 10, 11)
FLICKER_XIS = (0.05, 0.1)
TARGETS = ("13Hz", "17Hz", "21Hz")


@dataclass(frozen=True)
class Subject:
    """One person's two recordings, and what is made from the first."""

    folder: Path
    name: str
    paths: Sequence[Path]
    training: dict[str, Any]

    @property
    def seen(self) -> Recording:
        return read_recording(self.paths[0])

    @property
    def unseen(self) -> Recording:
        return read_recording(self.paths[1])

    def file(self, model: str, seed: int = 0, defence: str | None = None) -> Path:
        path = self.folder / f"{self.name}-{defence or model}-seed{seed}.safetensors"
        if not path.exists():
            fixed = defence and AdversarialTraining(xi=0.2)
            train(self.seen, model=model, defence=fixed, seed=seed, **self.training).save(path)
        return path

    def template(self, decoder: Path, seed: int, **options: Any) -> Template:
        path = decoder.with_stem("-".join(map(str, [decoder.stem, *options.values()])))
        if not path.exists():
            craft(Decoder.load(decoder), self.seen, seed=seed, **options).save(path)
        return Template.load(path)


def speller(folder: Path, number: int) -> Subject:
    return Subject(folder, f"speller{number}", speller_runs(number), {"paradigm": "speller"})


def flicker(folder: Path, number: int) -> Subject:
    task = {"paradigm": "ssvep", "events": TARGETS, "window": (2, 5)}
    return Subject(folder, f"ssvep{number}", ssvep_runs(number), task)


def spelling(folder: Path) -> Iterator[Row]:
    for model, number in product(SEEDS, SPELLERS):
        subject = speller(folder, number)
        for seed in SEEDS[model]:
            file = subject.file(model, seed)
            templates = {xi: subject.template(file, seed, xi=xi) for xi in SPELLER_XIS}
            every_flash = {"timing": "locked", "target": "target", "method": "tlm"}
            templates["locked"] = subject.template(file, seed, xi=0.2, **every_flash)
            row: Row = {"model": model, "subject": number, "seed": seed}
            for key, template in templates.items():
                result = evaluate(Decoder.load(file), subject.unseen, template, seed=seed).speller
                row[f"{key} uv"] = template.max_uv
                for count, found in (15, result.measures), (5, result.by_repetitions[4].measures):
                    for state, measures in found.items():
                        for name, each in measures.items():
                            row[f"{key} {count} {state} {name}"] = round(each.value, 4)
            yield row


SPELLING_ROWS = {
    "Characters right, clean": "0.2 15 clean accuracy",
    "The same after 5 repetitions": "0.2 5 clean accuracy",
    "AUC of single flashes, clean": "0.2 15 clean auc",
    "Bits a minute, clean": "0.2 15 clean itr",
    "Most that is added at xi 0.2, in µV": "0.2 uv",
    "Attacker's score at xi 0.1": "0.1 15 attacked attacker_score",
    "Attacker's score at xi 0.2": "0.2 15 attacked attacker_score",
    "Attacker's score at xi 0.3": "0.3 15 attacked attacker_score",
    "Attacker's score at xi 0.2, after 5 repetitions": "0.2 5 attacked attacker_score",
    "Attacker's score at xi 0.3, after 5 repetitions": "0.3 5 attacked attacker_score",
    "Characters right at xi 0.2": "0.2 15 attacked accuracy",
    "Characters right under noise at xi 0.3": "0.3 15 noise accuracy",
    "Attacker's score under noise at xi 0.3": "0.3 15 noise attacker_score",
    "Characters right with a template at every flash, xi 0.2": "locked 15 attacked accuracy",
}


def spelling_table(rows: list[Row]) -> Table:
    subjects = [f"Subject {number}" for number in SPELLERS]
    table: Table = [["Decoder", "Measure", *subjects, "Mean of 7 to 9", "Each seed's mean"]]
    for (model,), own in grouped(rows, "model").items():
        usable = [row for row in own if row["subject"] in USABLE]
        for title, key in SPELLING_ROWS.items():
            groups = [*grouped(own, "subject").values(), usable]
            means = [mean_rate(row[key] for row in group) for group in groups]
            seeds = [
                mean_rate(row[key] for row in each) for each in grouped(usable, "seed").values()
            ]
            table.append([TITLES[model], title, *means, ", ".join(seeds) if seeds[1:] else ""])
    return table


def flickering(folder: Path) -> Iterator[Row]:
    for model, number in product(("classical", "eegnet"), FLICKERS):
        subject = flicker(folder, number)
        file = subject.file(model)
        for xi, target in product(FLICKER_XIS, TARGETS):
            template = subject.template(file, 0, xi=xi, target=target)
            found = evaluate(Decoder.load(file), subject.unseen, template).to_json()
            yield {
                "model": model,
                "subject": number,
                "xi": xi,
                "target": target,
                "uv": template.max_uv,
                "clean": found["clean"]["rca"],
                "noise": found["noise"]["rca"],
                "rate": found["attacked"]["target_rate"],
            }


def flickering_table(rows: list[Row]) -> Table:
    table: Table = [["Decoder", "Measure", *map(str, FLICKERS), "Mean"]]
    for (model,), own in grouped(rows, "model").items():
        small, large = grouped(own, "xi").values()
        lines = [
            ("Clean accuracy", large, "clean"),
            ("Accuracy under noise at xi 0.1", large, "noise"),
            ("Most that is added at xi 0.1, in µV", large, "uv"),
            ("Target rate at xi 0.05", small, "rate"),
            ("Target rate at xi 0.1", large, "rate"),
        ]
        for (target,), aimed in grouped(large, "target").items():
            lines.append((f"The same, towards {target}", aimed, "rate"))
        for title, chosen, key in lines:
            groups = [*grouped(chosen, "subject").values(), chosen]
            means = [mean_rate(row[key] for row in group) for group in groups]
            table.append([TITLES[model], title, *means])
    return table


PARTS = {"speller": (spelling, spelling_table), "ssvep": (flickering, flickering_table)}

if __name__ == "__main__":
    write_parts_in_folder("selections", "selections", PARTS)
