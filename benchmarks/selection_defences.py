"""Defences of spellers and SSVEP: `python -m benchmarks.selection_defences FOLDER PART...`.

It writes tables of docs/results/spellers.md, and shares FOLDER with `benchmarks.selections`.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from neurojam.audit import evaluate
from neurojam.audit.defences import watch
from neurojam.core import Recording, Template
from neurojam.decoder import Decoder

from . import Row
from .selections import FLICKERS, SPELLERS, TARGETS, USABLE, flicker, speller
from .tables import Table, grouped, mean_rate, write_parts_in_folder
from .verdict import microvolts

TEXTS = ("HELLO", "7Q_CZ")
HARDENED_FLICKERS = (3, 4, 10)
DECODERS = {
    "Classical": {"model": "classical"},
    "EEGNet": {"model": "eegnet"},
    "Hardened EEGNet": {"model": "eegnet", "defence": "adversarial"},
}


def breaking(folder: Path) -> Iterator[Row]:
    """Each decoder through the whole command, as a user runs it."""
    subjects = [("Speller", number, speller(folder, number)) for number in USABLE]
    subjects += [("SSVEP", number, flicker(folder, number)) for number in HARDENED_FLICKERS]
    for (task, number, subject), (name, training) in product(subjects, DECODERS.items()):
        command = [sys.executable, "-m", "neurojam.cli", "audit", subject.file(**training)]
        with tempfile.TemporaryDirectory() as out:
            command += [*subject.paths, "--json", "--out", out]
            found = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
        point = next(iter(found["breaking_points"]), None)
        yield {"task": task, "subject": number, "decoder": name, "point": point}


def breaking_table(rows: list[Row]) -> Table:
    about = ["Task", "Subject", "Decoder", "Clean accuracy"]
    table: Table = [[*about, "Breaking point", "95% interval", "xi"]]
    for row in rows:
        cells = ["at chance", "", "", ""]
        if point := row["point"]:
            clean = point.get("clean_character_accuracy") or point["clean_bca"]
            interval = f"{microvolts(point['low'])} to {microvolts(point['high'])}"
            xi = f"{point['xi']:.2g}" if point["xi"] else ""
            cells = [f"{clean['value']:.2f}", microvolts(point["max_uv"]), interval, xi]
        table.append([row["task"], row["subject"], row["decoder"], *cells])
    return table


def only(template: Template, keep: Callable[[np.ndarray], np.ndarray]) -> Template:
    """The template with only the frequencies that ``keep`` takes, scaled back to its budget."""
    n_times = template.pattern.shape[1]
    hertz = np.fft.rfftfreq(n_times, 1 / template.sfreq)
    pattern = np.fft.irfft(np.fft.rfft(template.one_copy) * keep(hertz), n_times)
    pattern *= template.xi / abs(pattern).max(1, keepdims=True).clip(1e-9)
    return replace(template, pattern=pattern, drive=1.0)


def watched(case: str, file: Path, recording: Recording, template: Template | None = None) -> Row:
    decoder = Decoder.load(file)
    (run,) = watch(decoder, recording, template).recordings
    row: Row = {"case": case, "first_s": run.alarms_s[0] if run.alarms_s else None}
    if template:
        found = evaluate(decoder, recording, template)
        row["success"] = found.rates()[0]
        if found.speller:
            row["success"] = found.speller.measures["attacked"]["attacker_score"].value
    return row | {"seconds": run.seconds}


def detecting(folder: Path) -> Iterator[Row]:
    for number in SPELLERS:
        subject = speller(folder, number)
        file, unseen = subject.file("eegnet"), subject.unseen
        floor = np.random.default_rng(0).normal(0, 3, unseen.data.shape).astype(np.float32)
        noisy = replace(unseen, data=unseen.data + floor)
        yield watched("Speller, nothing added", file, unseen)
        for xi, text in product((0.2, 0.3), TEXTS):
            template, case = subject.template(file, 0, xi=xi).spelling(text), f"Speller, xi {xi}"
            smooth = only(template, lambda hertz: hertz < 10)
            yield watched(case, file, unseen, template)
            yield watched(f"{case}, with 3 µV of white noise in the EEG", file, noisy, template)
            yield watched(f"{case}, low-passed at 10 Hz", file, unseen, smooth)
    for number in FLICKERS:
        subject = flicker(folder, number)
        file, unseen = subject.file("classical"), subject.unseen
        yield watched("SSVEP, nothing added", file, unseen)
        for xi, target in product((0.05, 0.1), TARGETS):
            template = subject.template(file, 0, xi=xi, target=target)
            yield watched(f"SSVEP, xi {xi}", file, unseen, template)
            if xi == 0.1:
                own = float(target.removesuffix("Hz"))
                pure = only(template, lambda hertz, own=own: np.isin(hertz, [own, 2 * own]))
                yield watched(f"SSVEP, xi {xi}, only two harmonics", file, unseen, pure)


def detecting_table(rows: list[Row]) -> Table:
    table: Table = [["Case", "Minutes", "Runs with an alarm", "Median first alarm", "Success"]]
    for (case,), own in grouped(rows, "case").items():
        firsts = [row["first_s"] for row in own if row["first_s"] is not None]
        table.append(
            [
                case,
                f"{sum(row['seconds'] for row in own) / 60:.0f}",
                f"{len(firsts)} of {len(own)}",
                f"{median(firsts):.0f} s" if firsts else "",
                mean_rate(row["success"] for row in own) if "success" in own[0] else "",
            ]
        )
    return table


PARTS = {"breaking": (breaking, breaking_table), "detector": (detecting, detecting_table)}

if __name__ == "__main__":
    write_parts_in_folder("selection_defences", "selections", PARTS)
