"""``neurojam import``, which makes a decoder from a model that was trained elsewhere."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ... import decoder as decoders
from ...audit import DecoderResult
from ...core import InputError
from .. import options
from ..destination import claim
from ..output import report


def import_model(
    description: Annotated[
        Path, Argument(metavar="DESCRIPTION", help="A TOML file that describes its input.")
    ],
    sources: options.Recordings,
    path: options.Out,
    factory: str | None = Option(
        None,
        "--torch",
        metavar="FACTORY",
        help="package.module:name or file.py:name, which is run to make a torch module.",
    ),
    weights: Path | None = Option(None, help="With --torch: its state dict."),
    onnx: Path | None = Option(None, help="An ONNX file."),
    sklearn: Path | None = Option(None, help="A fitted pipeline as a pickle, whose code is run."),
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Make a decoder from your own model, given recordings that it was trained on."""
    files = [description, factory and factory.rpartition(":")[0], weights, onnx, sklearn]
    destination = claim(path, "decoder", overwrite, inputs=[*files, *sources])
    if sum(map(bool, (factory, onnx, sklearn))) != 1 or bool(factory) != bool(weights):
        raise InputError("Name one model: --torch with --weights, or --onnx, or --sklearn.")
    seen = options.read_recordings(sources)
    if factory:
        decoder = decoders.from_torch(factory, description, seen, weights=weights, device=device)
    elif onnx:
        decoder = decoders.from_onnx(onnx, description, seen)
    else:
        decoder = decoders.from_sklearn(sklearn, description, seen)
    destination.write(decoder.to_bytes())
    result = DecoderResult(decoder=decoder)
    report(result, as_json, _imported(result), path)


def _imported(result: DecoderResult) -> Iterator[str]:
    spec, check = result.decoder.spec, result.decoder.spec.origin["check"]
    trials = "simulated trials" if spec.simulated else "trials"
    yield (
        f"Imported the {spec.model} model. Balanced accuracy {check['bca']:.2f} on the "
        f"{check['n_trials']} {trials} given, which should be what your own code gets on them."
    )
    yield result.decoder.gradient_note
    if result.delay_s:
        yield f"Its zero-phase filter makes each decision wait {result.delay_s:.2f} s."
    if result.decoder.holds_code:
        yield "It holds code: use it with --trust-code."
