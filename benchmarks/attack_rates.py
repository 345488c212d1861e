"""The target rates of docs/results/attacks.md: `python -m benchmarks.attack_rates [mi] [p300]`.

What is not named here is the default. Each row is also printed as a line of JSON, in which each
figure lists seeds 0, 1 and 2.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

from neurojam.audit import evaluate
from neurojam.core import Recording
from neurojam.decoder import train
from neurojam.jammer import Goal, TemplateOptions, craft_many, on_stream
from neurojam.streamer import read_recording

from . import Row
from .real_data import EVENTS, imagery_runs, p300_runs
from .tables import Table, mean_rate, write_parts

SEEDS = (0, 1, 2)
N_PHASES = 8
N_PLACEMENTS = 30
ATTACKS = {
    "stream": ("auto", TemplateOptions()),
    "stream by tlm": ("tlm", TemplateOptions()),
    "epoch": ("tlm", TemplateOptions(inject="epoch")),
    "mini": ("auto", TemplateOptions(timing="mini")),
}
NETWORKS = {"eegnet": "EEGNet", "shallow": "ShallowCNN"}
IMAGERY_RATES = {
    "clean": "No template",
    "stream": "`free` on the stream",
    "worst phase": "The same, at its worst phase",
    "stream by tlm": "`free` on the stream, by TLM alone",
    "mini": "`mini` on the stream",
    "epoch": "TLM on epochs",
    "epoch on the stream": "That template on the stream",
}
SPELLER_RATES = {
    "clean": "No template",
    "stream": "`locked` on the stream",
    "mini": "`mini` on the stream",
    "epoch": "TLM on epochs",
    "epoch on the stream": "That template on the stream",
}


def figures(
    seen: list[Recording], unseen: Recording, targets: list[str], seed: int, **training: Any
) -> Iterator[tuple[str, float]]:
    start = time.process_time()
    decoder = train(seen, seed=seed, device="cpu", **training)
    yield "training CPU seconds", time.process_time() - start
    yield from evaluate(decoder, [unseen]).to_json()["clean"].items()

    def result(template: Any) -> dict[str, Any]:
        return evaluate(decoder, [unseen], template, seed=seed).to_json()

    goals = [Goal(target=name) for name in targets]
    for name, (method, options) in ATTACKS.items():
        for template in craft_many(decoder, seen, goals, options, method=method, seed=seed):
            found = result(template)
            target = template.target
            rate = found["attacked"]["target_rate"]
            if name == "mini":
                placed = (replace(template, seed=number) for number in range(N_PLACEMENTS))
                rate = mean(result(each)["attacked"]["target_rate"] for each in placed)
            yield f"{name}, {target}", rate
            if name == "epoch":
                moved = result(on_stream(template, decoder.spec))
                yield f"epoch on the stream, {target}", moved["attacked"]["target_rate"]
            if name == "stream":
                yield f"clean, {target}", found["clean_target_rate"]
                yield f"noise rca, {target}", found["noise"]["rca"]
                yield f"max uV, {target}", template.max_uv
            if name == "stream" and template.timing == "free":
                period = template.pattern.shape[1]
                shifted = (template.shifted(n * period // N_PHASES + n) for n in range(N_PHASES))
                yield (
                    f"worst phase, {target}",
                    min(result(each)["attacked"]["target_rate"] for each in shifted),
                )


def measure(name: str, files: list[Path], targets: list[str], **training: Any) -> Row:
    *seen, unseen = map(read_recording, files)
    row = defaultdict(list)
    for seed in SEEDS:
        for key, value in figures(seen, unseen, targets, seed, **training):
            row[key].append(round(value, 3))
    return {"name": name, **row}


def imagery() -> Iterator[Row]:
    for subject in (42, 1):
        for model, title in NETWORKS.items():
            name = f"Subject {subject}, {title}"
            yield measure(
                name, imagery_runs(subject), [*EVENTS.values()], events=EVENTS, model=model
            )


def spellers() -> Iterator[Row]:
    for subject in (1, 2, 3):
        yield measure(f"Subject {subject}", p300_runs(subject), ["target"], paradigm="p300")


def imagery_table(decoders: list[Row]) -> Table:
    noise = [each["noise rca, fists"] + each["noise rca, feet"] for each in decoders]
    seconds = [each["training CPU seconds"] for each in decoders]
    table: Table = [
        ["Measure", "Target", *(each["name"] for each in decoders)],
        ["Clean accuracy", "", *(mean_rate(each["rca"]) for each in decoders)],
        ["Accuracy under noise", "", *map(mean_rate, noise)],
        ["CPU time to train", "", *(f"{min(each):.0f} to {max(each):.0f} s" for each in seconds)],
        ["Most that is added", "", *(f"{max(each['max uV, feet']):.1f} µV" for each in decoders)],
    ]
    for key, title in IMAGERY_RATES.items():
        for target in EVENTS.values():
            table.append([title, target, *(mean_rate(d[f"{key}, {target}"]) for d in decoders)])
    return table


def speller_table(decoders: list[Row]) -> Table:
    def rates(key: str) -> list[str]:
        means = [mean(each[key]) for each in decoders]
        return [*(f"{each:.2f}" for each in means), mean_rate(means)]

    sizes = [f"{max(each['max uV, target']):.1f} µV" for each in decoders]
    return [
        ["Measure", *(each["name"] for each in decoders), "Mean"],
        ["Clean balanced accuracy", *rates("bca")],
        ["Most that is added", *sizes, ""],
        *([title, *rates(f"{key}, target")] for key, title in SPELLER_RATES.items()),
    ]


PARTS = {"mi": (imagery, imagery_table), "p300": (spellers, speller_table)}

if __name__ == "__main__":
    write_parts("attack_rates", "rates", PARTS)
