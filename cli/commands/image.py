"""``neurojam image``, and its command ``train``."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from .. import options
from ..destination import claim
from ..output import progress_bar, report
from .image_inputs import DATA_HELP, read_data, warn_of
from .image_patch import apply, export, measure, patch
from .image_pixel import one_pixel


def train(
    path: Annotated[Path, Option("--out", help="Where to write the classifier.")],
    source: str | None = Argument(None, metavar="[DATA]", help=f"{DATA_HELP} By default digits."),
    model: str = Option(
        "lenet", help="lenet, vgg, resnet, or the PeerNets pr-lenet and pr-resnet."
    ),
    epochs: int | None = Option(None, min=1, help="[default: 30, and fewer on large sets]"),
    size: int | None = Option(
        None, min=8, max=256, help="Scale the images to RGB squares this wide."
    ),
    flip: bool | None = Option(None, help="Also learn mirror images. [default: if in colour]"),
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a small image classifier to attack."""
    from ...core.images.pictures import fit_picture

    destination = claim(path, "classifier", overwrite, inputs=[source])
    fit = partial(fit_picture, shape=(size, size, 3)) if size else None
    data = read_data(source, "digits", fit)

    from ...decoder import images

    with progress_bar(f"Training {model}") as progress:
        classifier = images.train(
            data, model=model, epochs=epochs, flip=flip, seed=seed, device=device, progress=progress
        )
    destination.write(classifier.to_bytes())

    spec, origin = classifier.spec, classifier.origin
    facts = {"model": classifier.model, "classes": spec.classes, "shape": spec.canvas}
    measured_on = data.describe(origin["n_test"], "test images")
    lines = [
        f"Trained {classifier.model} on {data.describe(origin['n_train'], 'images')}, "
        f"{spec.canvas[1]} x {spec.canvas[0]} pixels each, in {len(spec.classes)} classes.",
        f"Accuracy {origin['accuracy']:.3f} on {measured_on}.",
    ]
    warn_of(data)
    evidence = {"measured_on": measured_on, "caveat": data.caveat}
    report(facts | origin | evidence, as_json, lines, path)


image = Typer(help="Attack image classifiers.", no_args_is_help=True, rich_markup_mode=None)
for command in (train, patch, measure, apply, export, one_pixel):
    image.command()(command)
