"""``neurojam image patch``, ``measure``, ``apply`` and ``export``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from ...audit import images
from ...core import InputError
from ...core.images import ImageData, ImageVictim
from ...core.images.settings import (
    AREAS,
    DEFAULT_TARGET,
    MIN_AREA,
    N_TRIES,
    PatchPlacement,
    PatchTraining,
)
from ...core.storage import read_file
from .. import options
from ..destination import claim, claim_picture
from ..options import setting
from ..output import progress_bar, report, warn
from .image_inputs import DATA_HELP, DEFAULT_MODEL, MODEL_HELP, read_data, warn_of

PatchFile = Annotated[Path, Argument(metavar="PATCH", help="A file made by `image patch`.")]
Data = Annotated[
    str | None,
    Argument(metavar="[DATA]", help=f"{DATA_HELP} By default digits for that model, else photos."),
]
Models = Annotated[
    list[str] | None, Option("--model", help=f"{MODEL_HELP} Repeatable. [default: {DEFAULT_MODEL}]")
]


def _open(
    models: Sequence[str] | None, source: str | None, device: str
) -> tuple[list[ImageVictim], ImageData]:
    names = models or [DEFAULT_MODEL]
    if source is None and names[0] not in ("digits", "photos"):
        warn("With no DATA the images are crops of two sample photos. Name a folder of your own.")
    default = "digits" if names[0] == "digits" else "photos"
    if source not in (None, "digits", "photos") and not Path(str(source)).exists():
        read_data(source, default, None)  # It refuses that before a model loads.
    victims = [images.open_model(name, device) for name in names]
    data = read_data(source, default, victims[0].fit)
    warn_of(data)
    return victims, data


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
