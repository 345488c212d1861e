"""``neurojam image one-pixel``."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from typer import Argument, Context, Option

from ...audit import images
from ...core import InputError
from ...core.images.settings import (
    N_IMAGES,
    PixelSearch,
)
from .. import options
from ..destination import claim_picture
from ..options import setting
from ..output import progress_bar, report
from .image_inputs import DATA_HELP, DEFAULT_MODEL, MODEL_HELP, read_data, warn_of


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

    data = read_data(source, "digits", victim.fit)
    warn_of(data)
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
