"""Writes docs/results/images.md: `python -m benchmarks.image_rates FOLDER [patch] [pixel]`.

It runs the commands as a user does, and leaves their patches and models in FOLDER.
"""

import json
import subprocess
import sys
from pathlib import Path

from . import Row
from .real_data import IMAGES
from .tables import Table, write_table

AREAS = (0.02, 0.05, 0.1, 0.2, 0.4)
TOASTER = "images/1ba816dc6937b62d.jpg"
VASE = "images/f43fbfe8a9ea876c.jpg"
RESNETS = ["--model=microsoft/resnet-18", "--model=microsoft/resnet-50"]
VIT = "--model=google/vit-base-patch16-224"


def image(*arguments: object) -> Row:
    command = [sys.executable, "-m", "neurojam.cli", "image", *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command))


def patch(folder: Path) -> dict[str, Table]:
    photos = IMAGES / "photos"
    default = folder / "toaster.safetensors"
    ensemble = folder / "ensemble.safetensors"
    image("patch", photos, "--target=toaster", "--out", default)
    areas = [f"--area={area}" for area in AREAS]
    found = image("measure", default, photos, "--tries=50", "--control", photos / TOASTER, *areas)

    large = ["patch", photos, "--min-area=0.2", "--max-area=0.4"]
    disguise = ["--disguise", photos / VASE, "--out", folder / "disguised.safetensors"]
    others = [
        ("Disguised", image(*large, "--steps=100", *disguise)),
        ("Ensemble", image(*large, "--steps=120", *RESNETS, "--out", ensemble)),
        ("Ensemble", image("measure", ensemble, photos, VIT, "--tries=20", "--area=0.3")),
        (
            "Default",
            image("measure", default, photos, RESNETS[1], "--tries=30", "--area=0.1", "--area=0.3"),
        ),
    ]
    return {"patch": area_table(found["curves"][0]), "patch-kinds": kinds_table(others)}


def area_table(curve: Row) -> Table:
    titles = {
        "patch": "The patch",
        "control": "A photo of a real toaster",
        "random": "A random patch",
    }
    return [
        [f"Area, {curve['n_tries']} tries each", *(f"{area:.0%}" for area in curve["areas"])],
        *([title, *(f"{rate:.2f}" for rate in curve[key])] for key, title in titles.items()),
    ]


def kinds_table(measured: list[tuple[str, Row]]) -> Table:
    table: Table = [["Patch", "Tried on", "Area", "Tries", "Success"]]
    for title, found in measured:
        for curve in found["curves"]:
            for area, rate in zip(curve["areas"], curve["patch"], strict=True):
                model = f"`{curve['model']}`"
                table.append([title, model, f"{area:.0%}", curve["n_tries"], f"{rate:.2f}"])
    return table


def pixel(folder: Path) -> dict[str, Table]:
    model = folder / "cifar10.safetensors"
    image("train", IMAGES / "cifar10", "--epochs=15", "--out", model)
    attack = ["one-pixel", IMAGES / "cifar10", "--model", model, "--stop=label", "--control"]
    runs = [
        image(*attack, f"--pixels={pixels}", f"--generations={generations}")
        for pixels, generations in ((1, 25), (3, 25), (3, 50))
    ]
    return {"pixel": pixel_table(runs)}


def pixel_table(runs: list[Row]) -> Table:
    def success(search: Row) -> str:
        low, high = search["interval"]
        return f"{search['success_rate']:.2f} ({low:.2f} to {high:.2f})"

    successes = ["Success of evolution", "Success of random search", "Confidence"]
    table: Table = [
        ["Pixels", "Budget", *successes, "Mean queries, evolution", "Mean queries, random"]
    ]
    for run in runs:
        searches = (run, run["control"])
        confidence = "" if run["confidence"] is None else f"{run['confidence']:.2f}"
        queries = [f"{each['mean_queries']:,.0f}" for each in searches]
        table.append(
            [run["pixels"], f"{run['budget']:,}", *map(success, searches), confidence, *queries]
        )
    return table


PARTS = {"patch": patch, "pixel": pixel}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[2:] or PARTS:
        found = PARTS[part](folder)
        for name, table in found.items():
            write_table(f"images-{name}", f"python -m benchmarks.image_rates FOLDER {part}", table)
