"""Proofs beside attacks: `python -m benchmarks.proofs [imagery] [budgets] [p300] [speller]`.

It writes the tables of docs/results/proofs.md, and prints each row that it measures as a line of
JSON. It stops if an attack turns a proven trial.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

from neurojam.audit import evaluate, prove
from neurojam.core import Recording
from neurojam.core.measures import balanced_accuracy
from neurojam.decoder import CertifiedTraining, Decoder, train
from neurojam.jammer import craft
from neurojam.streamer import read_recording
from tests.support.raw_attack import cut, turns

from . import Row
from .real_data import EVENTS, imagery_runs, p300_runs, speller_runs
from .tables import Table, write_parts

SEEDS = (0, 1, 2)
SUBJECTS = (1, 42)
XI = 0.05
IMAGERY = {"Band power": "bandpower", "Classical": "classical"}
TRAINED_XI = (0.0, 0.05, 0.1)
TESTED_XI = (0.02, 0.05, 0.1, 0.2)
P300_XI = (0.02, 0.05)
SPELLER_XI = (0.01, 0.05)

read = cache(read_recording)


def bracket(
    decoder: Decoder, seen: list[Recording], unseen: Recording, xi: float, seed: int
) -> Row:
    """The balanced accuracy that is proven, and that which two kinds of attack leave."""
    proof = prove(decoder, unseen)
    result = evaluate(decoder, unseen, craft(decoder, seen, xi=xi, seed=seed))
    stream, budget = unseen.pick(decoder.spec.ch_names), xi * decoder.spec.spread_uv.astype(float)
    effort = {"n_steps": 1, "n_starts": 1} if proof.form == "linear" else {}  # One step is optimal.
    turned = np.array([turns(decoder, stream, w, budget, **effort) for w in cut(decoder, stream)])
    wrong = np.array([trial.attacked != trial.label for trial in result.trials])
    assert not (proof.proven(xi) & (turned | wrong)).any(), "An attack turned a proven trial."
    labels = np.array([trial.label for trial in result.trials])
    return {
        "xi": xi,
        "max_uv": float(budget.max()),
        "clean": result.measures()["clean"]["bca"].value,
        "template": result.measures()["attacked"]["bca"].value,
        "each trial": balanced_accuracy(labels, np.where(turned, "", labels)),
        "proven": proof.measures(xi)["bca"].value,
    }


def imagery() -> Iterator[Row]:
    for subject, (name, model), seed in product(SUBJECTS, IMAGERY.items(), SEEDS):
        if seed and model == "classical":  # Its training draws nothing.
            continue
        *seen, unseen = map(read, imagery_runs(subject))
        decoder = train(seen, events=EVENTS, model=model, seed=seed, device="cpu")
        about = {"subject": subject, "decoder": name, "seed": seed}
        yield about | bracket(decoder, seen, unseen, XI, seed)


def p300() -> Iterator[Row]:
    for subject in (1, 2, 3):
        seen, unseen = map(read, p300_runs(subject))
        decoder = train(seen, paradigm="p300", model="linear", device="cpu")
        for xi in P300_XI:
            yield {"subject": subject} | bracket(decoder, [seen], unseen, xi, 0)


def _brackets(rows: list[Row], *keys: str) -> Table:
    columns = {
        "clean": "Clean",
        "template": "Under a template",
        "each trial": "Each trial attacked",
        "proven": "Proven",
    }
    names = [key if key == "xi" else key.capitalize() for key in keys]
    table: Table = [[*names, "Most added, \N{MICRO SIGN}V", *columns.values()]]
    for row in rows:
        figures = (f"{row[key]:.2f}" for key in ("max_uv", *columns))
        table.append([*(row[key] for key in keys), *figures])
    return table


def imagery_table(rows: list[Row]) -> Table:
    return _brackets(rows, "subject", "decoder", "seed")


def p300_table(rows: list[Row]) -> Table:
    return _brackets(rows, "subject", "xi")


def budgets() -> Iterator[Row]:
    """The band-power decoder, trained for each budget with the first seed."""
    for subject, trained in product(SUBJECTS, TRAINED_XI):
        *seen, unseen = map(read, imagery_runs(subject))
        options = {"model": "bandpower", "defence": CertifiedTraining(xi=trained)}
        proof = prove(train(seen, events=EVENTS, device="cpu", **options), unseen)
        yield {
            "subject": subject,
            "trained": trained,
            "clean": proof.evaluation.measures()["clean"]["bca"].value,
            "proven": [proof.measures(xi)["bca"].value for xi in TESTED_XI],
        }


def budgets_table(rows: list[Row]) -> Table:
    table: Table = [["Subject", "Trained for xi", "Clean", *(f"Proven at {x}" for x in TESTED_XI)]]
    for row in rows:
        shares = (f"{each:.2f}" for each in (row["clean"], *row["proven"]))
        table.append([row["subject"], f"{row['trained']:g}", *shares])
    return table


def speller() -> Iterator[Row]:
    """The linear decoder's five test characters, under a template that spells HELLO."""
    for subject in (6, 7, 8, 9):
        seen, unseen = map(read, speller_runs(subject))
        decoder = train(seen, paradigm="speller", model="linear", device="cpu")
        proof, pairs = prove(decoder, unseen), []
        for template in craft(decoder, seen, xi=list(SPELLER_XI)):
            measures = evaluate(decoder, unseen, template, spell="HELLO").speller.measures
            attacked = measures["attacked"]["accuracy"].value
            pairs.append((proof.measures(template.xi)["character_accuracy"].value, attacked))
            assert pairs[-1][0] <= attacked + 1e-9, "An attack turned a proven character."
        yield {"subject": subject, "clean": measures["clean"]["accuracy"].value, "pairs": pairs}


def speller_table(rows: list[Row]) -> Table:
    table: Table = [["Subject", "Clean", *(f"At xi {xi}" for xi in SPELLER_XI)]]
    for row in rows:
        pairs = (f"{proven:.2f} to {attacked:.2f}" for proven, attacked in row["pairs"])
        table.append([row["subject"], f"{row['clean']:.2f}", *pairs])
    return table


PARTS = {
    "imagery": (imagery, imagery_table),
    "budgets": (budgets, budgets_table),
    "p300": (p300, p300_table),
    "speller": (speller, speller_table),
}

if __name__ == "__main__":
    write_parts("proofs", "proofs", PARTS)
