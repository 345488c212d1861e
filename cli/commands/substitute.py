"""``neurojam substitute``."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from rich.console import RenderableType
from typer import Argument, Option

from ...audit import substitutes
from ...audit.substitutes import N_TEST_IMAGES, TIMEOUT_S, Extraction
from ...core import DEFAULT_XI, InputError
from .. import options
from ..destination import claim, claim_picture
from ..options import OtherHosts, setting
from ..output import err, progress_bar, report, table, warn

_VICTIM = "A decoder, an image classifier, digits, photos, or the URL of a prediction endpoint."
_COLUMNS = {
    "query_agreement": "Agreement on new queries",
    "agreement": "On real data",
    "accuracy": "Accuracy",
    "transfer": "Transfer",
}
_AIMS = {"non_target": "untargeted", "target": "targeted"}


def substitute(
    source: Annotated[str, Argument(metavar="VICTIM", help=_VICTIM)],
    queries: Annotated[int, Option(min=1, help="The budget. It is never exceeded.")],
    path: Annotated[Path, Option("--out", help="Where to write the substitute.")],
    labels_only: bool = setting(Extraction, "labels_only", "--labels-only"),
    method: str = setting(Extraction, "method"),
    model: str | None = setting(Extraction, "model"),
    tests: list[str] | None = Option(
        None,
        "--test",
        metavar="DATA",
        help="Afterwards, score it on these images, or on this recording (repeatable). "
        "Scoring asks the victim outside the budget.",
    ),
    images: int = Option(N_TEST_IMAGES, min=1, help="How many --test takes."),
    limit: float | None = Option(
        None,
        "--limit",
        "--xi",
        help="The size of the attacks of --test. "
        f"[default: xi {DEFAULT_XI} for EEG, 0.25 for grey images, 8/255 for colour]",
    ),
    figure: Path | None = Option(
        None, help="Where to plot the curve. [default: a PNG beside --out]"
    ),
    timeout: float = Option(TIMEOUT_S, help="Seconds to wait for a URL."),
    network: OtherHosts = False,
    trust_code: options.TrustCode = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Copy a model from its answers to made-up queries, with no data and no gradient.

    The queries are kept beside --out. The same command resumes, also with a larger budget.
    """
    if path.is_dir() or path.suffix.lower() == ".png":
        raise InputError(f"--out {path} cannot hold a model. End its name in .safetensors.")
    figure = figure or path.with_suffix(".png")
    plot = claim_picture(figure, overwrite)
    kept_in = path.with_name(f"{path.stem}-queries")
    how = Extraction(method=method, model=model, labels_only=labels_only, seed=seed)
    substitutes.victim_kind(source)  # What is no model is refused before torch loads.
    with progress_bar("Querying") as progress:
        found = substitutes.audit_substitute(
            source,
            queries,
            how,
            test=tests or None,
            n_images=images,
            limit=limit,
            keep_in=kept_in,
            on_resume=lambda count: err.print(f"Resuming: {count} queries are paid for already."),
            claim=lambda kind: claim(path, kind, overwrite, inputs=[source, *(tests or [])]).write,
            timeout=timeout,
            network=network,
            trust_code=trust_code,
            device=device,
            progress=progress,
        )
    warn(*(found.test or {}).get("warnings", ()))
    plot.write(substitutes.draw_curve(found))
    files = {"out": path, "figure": figure, "kept_in": kept_in}
    trained = f"Trained {found.title}, with {queries} queries."
    wrote = f"Wrote {path} and {figure}. The queries are in {kept_in}"
    report(files | found.model_dump(), as_json, [trained, *_scores(found), wrote])


def _scores(found: "substitutes.SubstituteAudit") -> Iterator[RenderableType]:
    shown = [key for key in _COLUMNS if found.curve[-1].get(key) is not None]
    rows = []
    for point in found.curve if found.test else found.curve[1:]:
        cells = ("-" if point[key] is None else f"{point[key]:.2f}" for key in shown)
        rows.append([str(point["queries"]), *cells])
    yield table(["Queries", *(_COLUMNS[key] for key in shown)], rows)
    if not found.test:
        yield "Add --test DATA to measure transfer on real data."
        return
    yield f"Transfer is the {found.transfer_title}."
    if attacks := found.test.get("attacks"):
        rows = [[_AIMS[aim], *(f"{rate:.2f}" for rate in attacks[aim].values())] for aim in attacks]
        yield table(["", "FGSM", "BIM", "PGD", "C&W"], rows)
        yield f"Counted on the {found.test['n_attacked']} images that the victim gets right."
