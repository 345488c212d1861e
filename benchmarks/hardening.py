"""What hardening gains and costs: `python -m benchmarks.hardening FOLDER`. It needs braindecode.

Every setting is the default. FOLDER keeps each decoder and its figures, so a run can be resumed.
"""

import json
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import geometric_mean

from neurojam.audit import evaluate
from neurojam.audit.results.breaking import broken_below
from neurojam.core import Recording
from neurojam.decoder import Decoder, train
from neurojam.jammer import Goal, craft_many
from neurojam.jammer.attacks import LADDER, Ladder
from neurojam.streamer import read_recording

from . import Row
from .real_data import EVENTS, imagery_runs
from .tables import Table, grouped, mean_rate, printed, write_table
from .verdict import SEEDS, SUBJECTS, microvolts

MODELS = {
    "Our EEGNet": "eegnet",
    "braindecode's EEGNet": "braindecode.models:EEGNet",
    "Ten lines": f"{Path(__file__).parents[1]}/examples/own/net.py:Net",
}


def breaking_point(decoder: Decoder, seen: list[Recording], unseen: Recording, seed: int) -> Row:
    """As an audit finds it: the first rung of `auto`'s ladder that takes half the lead away."""
    goals = [Goal(xi=xi) for xi in LADDER]
    for template in craft_many(decoder, seen, goals, method=Ladder(), seed=seed):
        found = evaluate(decoder, unseen, template).to_json()
        clean = found["clean"]["bca"]
        if found["attacked"]["bca"] <= broken_below(clean, 0.5) + 1e-9:
            return {"clean": clean, "xi": template.xi, "max_uv": template.max_uv}
    raise RuntimeError("Nothing broke this decoder, so it has no ratio to give.")


def measure(folder: Path) -> Iterator[Row]:
    for seed, (name, model), subject in product(SEEDS, MODELS.items(), SUBJECTS):
        *seen, unseen = map(read_recording, imagery_runs(subject))
        row: Row = {"model": name, "subject": subject, "seed": seed}
        for state, defence in ("plain", None), ("hardened", "adversarial"):
            kept = folder / f"{name[:3].lower()}-{subject}-{seed}-{state}.json"
            if not kept.exists():
                options = {"model": model, "defence": defence, "seed": seed, "trust_code": True}
                decoder = train(seen, events=EVENTS, device="cpu", **options)
                decoder.save(kept.with_suffix(".safetensors"))
                found = breaking_point(decoder, seen, unseen, seed)
                kept.write_text(json.dumps(found | {"chose": decoder.spec.origin.get("hardening")}))
            row[state] = json.loads(kept.read_text())
        yield row


def table(rows: list[Row]) -> Table:
    header = ["Network", "Subject", "Chosen xi", "Clean, plain", "Clean, hardened"]
    lines: Table = [[*header, "Breaks at, plain", "Breaks at, hardened", "Gain"]]
    for (model,), own in grouped(rows, "model").items():
        for (subject,), seeds in [*grouped(own, "subject").items(), (("Both",), own)]:
            plain, hardened = ([row[state] for row in seeds] for state in ("plain", "hardened"))
            each = [
                [f"{row['chose']['xi']:g}" for row in hardened],
                *([microvolts(row["max_uv"]) for row in state] for state in (plain, hardened)),
            ]
            chosen, *points = ("" if seeds is own else ", ".join(cells) for cells in each)
            clean = [mean_rate(row["clean"] for row in state) for state in (plain, hardened)]
            gain = geometric_mean(row["hardened"]["xi"] / row["plain"]["xi"] for row in seeds)
            lines.append([model, subject, chosen, *clean, *points, f"{gain:.1f}"])
    return lines


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    found = printed(measure(Path(sys.argv[1])))
    write_table("hardening", "python -m benchmarks.hardening FOLDER", table(found))
