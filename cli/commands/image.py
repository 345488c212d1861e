"""``neurojam image``."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

from ...audit import images
from ...core import InputError
from ...core.images import ImageData, ImageVictim, Pixels
from ...core.images.settings import (
    AREAS,
    DEFAULT_TARGET,
    MIN_AREA,
    N_IMAGES,
    N_TRIES,
    PatchPlacement,
    PatchTraining,
    PixelSearch,
)
from ...core.storage import read_file
from .. import options
from ..destination import claim, claim_picture
from ..options import setting
from ..output import progress_bar, report, warn

DEFAULT_MODEL = "microsoft/resnet-18"
MODEL_HELP = "A file made by `image train`, a hub name, a transformers folder, digits or photos."
DATA_HELP = "An .npz, a folder with MNIST, CIFAR-10 or pictures, digits or photos."

PatchFile = Annotated[Path, Argument(metavar="PATCH", help="A file made by `image patch`.")]
Data = Annotated[
    str | None,
    Argument(metavar="[DATA]", help=f"{DATA_HELP} By default digits for that model, else photos."),
]
Models = Annotated[
    list[str] | None, Option("--model", help=f"{MODEL_HELP} Repeatable. [default: {DEFAULT_MODEL}]")
]


def _read_data(
    source: str | None, default: str, fit: Callable[[Pixels], Pixels] | None
) -> ImageData:
    """The images that the user named, or a bundled set."""
    from ...streamer.images import read_bundled, read_images

    return read_bundled(default, fit) if source is None else read_images(source, fit)


def _warn_of(data: ImageData) -> None:
    if data.caveat:
        warn(data.caveat)


def _open(
    models: Sequence[str] | None, source: str | None, device: str
) -> tuple[list[ImageVictim], ImageData]:
    names = models or [DEFAULT_MODEL]
    if source is None and names[0] not in ("digits", "photos"):
        warn("With no DATA the images are crops of two sample photos. Name a folder of your own.")
    default = "digits" if names[0] == "digits" else "photos"
    if source not in (None, "digits", "photos") and not Path(str(source)).exists():
        _read_data(source, default, None)  # It refuses that before a model loads.
    victims = [images.open_model(name, device) for name in names]
    data = _read_data(source, default, victims[0].fit)
    _warn_of(data)
    return victims, data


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
    data = _read_data(source, "digits", fit)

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
    _warn_of(data)
    evidence = {"measured_on": measured_on, "caveat": data.caveat}
    report(facts | origin | evidence, as_json, lines, path)


def patch(
    ctx: Context,
    path: Annotated[Path, Option("--out", help="Where to write the patch.")],
    source: Data = None,
    models: Models = None,
    target: str = Option(DEFAULT_TARGET, help="The class to force, or its number."),
    steps: int = setting(PatchTraining, "steps"),
    batch_size: int | None = setting(PatchTraining, "batch_size"),
    side: int | None = setting(PatchTraining, "side"),
    min_area: float | None = setting(PatchTraining, "min_area"),
    max_area: float | None = setting(PatchTraining, "max_area"),
    max_angle: float = setting(PatchTraining, "max_angle"),
    lighting: float = setting(PatchTraining, "lighting"),
    mask: str = Option(
        "disc", help="disc, square, or a picture that is white or opaque in the shape."
    ),
    disguise: Path | None = Option(None, help="A picture to look like."),
    weight: float | None = setting(PatchTraining, "weight"),
    limit: float | None = setting(PatchTraining, "limit"),
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train an adversarial patch against a model or an ensemble, and try it on test images."""
    from ...core.images.pictures import decode_mask, read_picture

    named = mask.lower() in ("disc", "square")
    inputs = [source, disguise, *(models or []), None if named else mask]
    destination = claim(path, "patch", overwrite, inputs=inputs)
    settings = options.settings_of(ctx, PatchTraining)
    settings.check_disguise(disguise)
    picture = read_picture(disguise) if disguise else None
    shape = mask.lower() if named else decode_mask(read_file(mask, "mask"), mask)
    victims, data = _open(models, source, device)
    area = settings.usual_area(victims[0].spec)
    with progress_bar("Training the patch") as progress:
        found = images.audit_patch(
            victims,
            data,
            target,
            settings,
            mask=shape,
            disguise=picture,
            on_trained=lambda made: destination.write(made.to_bytes()),
            areas=[area],
            seed=seed,
            progress=progress,
        )
    trained_on = data.describe(len(data.train), "images")
    lines = [f"Trained a patch towards {found.target!r} on {trained_on}."]
    lines += [
        f"{curve.model}: success {curve.patch[0]:.2f} at {area:.0%} area on {curve.measured_on}; "
        f"a random patch has {curve.random[0]:.2f}."
        for curve in found.curves
    ]
    report({**found.patch.origin, **found.model_dump(exclude={"control"})}, as_json, lines, path)


def measure(
    patch_path: PatchFile,
    source: Data = None,
    models: Models = None,
    areas: list[float] | None = Option(
        None, "--area", min=MIN_AREA, max=1, help="Repeatable. [default: 0.01 to 0.5]"
    ),
    tries: int = Option(N_TRIES, min=1, help="Placements at each area."),
    max_angle: float | None = Option(None, min=0, max=180, help="[default: as in training]"),
    control: Path | None = Option(None, help="An ordinary photo of the target, to compare with."),
    figure: Path | None = Option(None, help="Draw the curves to this PNG."),
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Measure a patch's success against its area, on test images. Any model tests transfer."""
    from ...core.images.patch import Patch
    from ...core.images.pictures import read_picture

    plot = claim_picture(figure, overwrite, inputs=[control]) if figure else None
    stored = Patch.load(patch_path)
    photo = (control.name, read_picture(control)) if control else None
    victims, data = _open(models, source, device)
    with progress_bar("Measuring") as progress:
        found = images.audit_patch(
            victims,
            data,
            stored,
            control=photo,
            areas=areas or AREAS,
            n_tries=tries,
            max_angle=max_angle,
            seed=seed,
            progress=progress,
        )
    if plot:
        plot.write(images.draw_curves(found))
    lines = [f"Share classified as {found.target!r}. The control is {found.control}."]
    for curve in found.curves:
        role = "trained against" if curve.white_box else "transfer"
        lines.append(f"\n{curve.model} ({role}), {tries} tries on {curve.measured_on}")
        lines.append("  area   patch  random  control")
        for row in zip(curve.areas, curve.patch, curve.random, curve.control, strict=True):
            lines.append("{:6.1%} {:7.2f} {:7.2f} {:8.2f}".format(*row))
    report(found, as_json, lines)


def apply(
    patch_path: PatchFile,
    picture: Annotated[Path, Argument(metavar="PICTURE", help="The picture to stick it on.")],
    path: Annotated[Path, Option("--out", help="Where to write the result, as PNG.")],
    model: str = Option(DEFAULT_MODEL, help=MODEL_HELP),
    x: float = setting(PatchPlacement, "x"),
    y: float = setting(PatchPlacement, "y"),
    angle: float = setting(PatchPlacement, "angle"),
    area: float | None = setting(PatchPlacement, "area"),
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Stick a patch on a picture, and show what the model says before and after."""
    from ...core.images.patch import Patch
    from ...core.images.pictures import read_picture

    destination = claim_picture(path, overwrite, inputs=[picture])
    place = PatchPlacement(x=x, y=y, angle=angle, area=area)
    stored = Patch.load(patch_path)
    pixels = read_picture(picture)
    outcome = images.try_patch(images.open_model(model, device), pixels, stored, place)
    destination.write(outcome.after.png)
    report(outcome, as_json, [outcome.describe()], path)


def export(
    patch_path: PatchFile,
    path: Annotated[Path, Option("--out", help="A .png with transparency, or a .pdf to print.")],
    size_cm: float = Option(10.0, help="The printed width."),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write a patch as a PNG with transparency, or as a PDF to print."""
    from ...core.images.patch import Patch

    suffix = path.suffix.lower()
    if suffix not in (".png", ".pdf"):
        raise InputError(f"Cannot tell the format of {path}. End its name in .png or .pdf.")
    destination = claim_picture(path, overwrite, suffix=suffix, inputs=[patch_path])
    stored = Patch.load(patch_path)
    destination.write(stored.to_png() if suffix == ".png" else stored.to_pdf(size_cm))
    report({"size_cm": size_cm if suffix == ".pdf" else None}, as_json, [], path)


def one_pixel(
    ctx: Context,
    source: str | None = Argument(
        None,
        metavar="[PICTURE|DATA]",
        help=f"One picture, or a set. {DATA_HELP} By default digits.",
    ),
    model: str | None = Option(
        None, help=f"{MODEL_HELP} [default: that of digits or photos, else {DEFAULT_MODEL}]"
    ),
    target: str | None = Option(
        None, help="The class to force. Without it, any other class will do."
    ),
    pixels: int = setting(PixelSearch, "pixels"),
    population: int = setting(PixelSearch, "population"),
    generations: int = setting(PixelSearch, "generations"),
    max_queries: int | None = setting(PixelSearch, "max_queries", "--queries"),
    stop: Literal["paper", "label"] = setting(PixelSearch, "stop"),
    control: bool = Option(
        False, "--control", help="Also run random search, with the same budget."
    ),
    path: Path | None = Option(None, "--out", help="A picture's result, as PNG."),
    before: Path | None = Option(None, help="The picture as it was attacked: at the model's size."),
    n_images: int = Option(N_IMAGES, "--images", min=1, help="Taken from a set."),
    all_targets: bool = Option(
        False, "--all-targets", help="Attack a set towards each other class in turn."
    ),
    figure: Path | None = Option(None, help="A set's class-pair heat map, as PNG."),
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Change a few pixels, found by differential evolution, in one picture or over a test set."""
    from ...core.images.pictures import read_picture
    from ...streamer.images import BUNDLED

    given = Path(source or "digits")
    bundled = source is None or (source in BUNDLED and not given.exists())
    single = not (bundled or given.is_dir() or given.suffix.lower() == ".npz")
    if single and (figure or all_targets):
        raise InputError("--figure and --all-targets are for a set of images. Name a set.")
    if not single and (path or before):
        raise InputError("--out and --before are for one picture. Name one, or use --figure.")
    after_file = claim_picture(path, overwrite, inputs=[source, before]) if path else None
    before_file = claim_picture(before, overwrite, inputs=[source]) if before else None
    plot = claim_picture(figure, overwrite) if figure else None
    picture = read_picture(given) if single else None
    search = options.settings_of(ctx, PixelSearch)
    victim = images.open_model(model or (given.name if bundled else DEFAULT_MODEL), device)
    if picture is not None:
        with progress_bar("Searching") as progress:
            outcome = images.try_pixels(
                victim, picture, target, search, control=control, seed=seed, progress=progress
            )
        for file, prediction in ((after_file, outcome.after), (before_file, outcome.before)):
            if file:
                file.write(prediction.png)
        report({"out": path, **outcome.model_dump()}, as_json, _outcome_lines(outcome, path))
        return

    data = _read_data(source, "digits", victim.fit)
    _warn_of(data)
    with progress_bar("Searching") as progress:
        found = images.audit_pixels(
            victim,
            data,
            search,
            target=target,
            all_targets=all_targets,
            n_images=n_images,
            control=control,
            seed=seed,
            progress=progress,
        )
    if plot:
        plot.write(images.draw_pairs(found))
    report(found, as_json, _audit_lines(found))


def _outcome_lines(outcome: "images.PixelOutcome", path: Path | None) -> Iterator[str]:
    yield outcome.describe()
    for change in outcome.changes:
        yield f"({change.x}, {change.y}): {change.before} to {change.after}"
    yield f"{outcome.queries} queries of at most {outcome.budget}."
    if outcome.control:
        verb = "succeeded" if outcome.control.success else "failed"
        yield f"Random search {verb}, with {outcome.control.queries} queries."
    if not outcome.success:
        yield "One failed search does not show that the model is safe. Try more --pixels."
    yield f"Wrote {path}" if path else "Add --out FILE.png to keep the result."


def _audit_lines(found: "images.PixelAudit") -> Iterator[str]:
    yield (
        f"{found.model}: {found.n_attempts} attempts on {found.measured_on}, "
        f"with {found.pixels} pixel(s) and at most {found.budget} queries."
    )
    for name, study in (("Evolution", found), ("Random search", found.control)):
        if study:
            low, high = study.interval
            confidence = "" if study.confidence is None else f", confidence {study.confidence:.2f}"
            yield (
                f"{name}: success {study.success_rate:.2f} (95% interval {low:.2f} to {high:.2f})"
                f"{confidence}, {study.mean_queries:.0f} queries on average."
            )
    reached = enumerate(found.n_target_classes)
    yield f"Images by classes reached: {', '.join(f'{n}: {count}' for n, count in reached)}"


image = Typer(help="Attack image classifiers.", no_args_is_help=True, rich_markup_mode=None)
for command in (train, patch, measure, apply, export, one_pixel):
    image.command()(command)
