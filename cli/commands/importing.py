"""``neurojam import``, which makes a decoder from a model that was trained elsewhere."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ... import decoder as decoders
from ...audit import DecoderResult
from ...core import InputError
from ...core.storage import read_file
from .. import options
from ..destination import claim
from ..output import report


def import_model(
    description: Annotated[
        Path,
        Argument(
            metavar="EPOCHS|DESCRIPTION",
            help="The -epo.fif file that it was trained on, or its input's description in TOML.",
        ),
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
    typed_keys: list[str] = Option(
        [],
        "--set",
        metavar="KEY=VALUE",
        help="Add or override a key of the description, as in unit=uV or 'arguments={n_chans=8}'.",
    ),
    predictions: Path | None = Option(
        None,
        help="Check it against your own labels, class indices or scores for the same trials, as "
        ".npy, .csv or text.",
    ),
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Make a decoder from your own model, given the recordings that it was trained on."""
    files = [description, factory and factory.rpartition(":")[0], weights, onnx, sklearn]
    destination = claim(path, "decoder", overwrite, inputs=[*files, predictions, *sources])
    if sum(map(bool, (factory, onnx, sklearn))) != 1 or bool(factory) != bool(weights):
        raise InputError("Name one model: --torch with --weights, or --onnx, or --sklearn.")
    named = {"description": description, "weights": weights, "model": onnx, "pickle": sklearn}
    for kind, file in (named | {"file of predictions": predictions}).items():
        if file and not file.exists():
            read_file(file, kind)  # It refuses that before torch loads.
    keys = {key: _value(str(text)) for key, text in options.parse_settings(typed_keys).items()}
    given: dict[str, Any] = {"description": description, "keys": keys, "predictions": predictions}
    given["recordings"] = options.read_recordings(sources)
    if factory:
        decoder = decoders.from_torch(factory, weights=weights, device=device, **given)
    elif onnx:
        decoder = decoders.from_onnx(onnx, **given)
    else:
        decoder = decoders.from_sklearn(sklearn, **given)
    destination.write(decoder.to_bytes())
    result = DecoderResult(decoder=decoder)
    report(result, as_json, _imported(result), path)


def _value(text: str) -> Any:
    """As in a TOML file, where text needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text


def _imported(result: DecoderResult) -> Iterator[str]:
    spec, check = result.decoder.spec, result.decoder.spec.origin["check"]
    trials = "simulated trials" if spec.simulated else "trials"
    names = {"epochs": "its own on the Epochs", "predictions": "your predictions"}
    compared = {name: check[key] for key, name in names.items() if key in check}
    yield (
        f"Imported the {spec.model} model. Balanced accuracy {check['bca']:.2f} on the "
        f"{check['n_trials']} {trials} given"
        + ("." if compared else ", which should be what your own code gets on them.")
    )
    if "epochs" in check:
        steps = decoders.Description.of(spec.origin["description"]).summary()
        yield f"From the Epochs: {steps}; the paradigm {spec.paradigm.name}."
    for name, counts in compared.items():
        excuse = ", at near ties or beside an end or an artefact" if counts["n_differ"] else ""
        share = f"{counts['n_differ']} of {counts['n_compared']}"
        yield f"{share} decisions differ from {name}{excuse}."
    if not compared:
        yield "To check each decision, give the Epochs in place of the file, or --predictions."
    yield result.decoder.gradient_note
    if result.delay_s:
        yield f"Its zero-phase filter makes each decision wait {result.delay_s:.2f} s."
    if result.decoder.holds_code:
        yield "It holds code: use it with --trust-code."
