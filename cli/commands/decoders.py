"""``neurojam train`` and ``neurojam import``, which make a decoder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option

from ... import decoder as decoders
from ...audit import DecoderResult, TrainingOptions, train_and_validate
from ...core import DEFAULT_XI, InputError
from ...core.eeg.names import parse_events
from ...core.errors import spelled
from ...decoder import DEFENCES, MODELS, Defence
from .. import options
from ..destination import claim
from ..options import setting
from ..output import if_simulated, progress_bar, report


def train(
    ctx: Context,
    sources: options.Recordings,
    path: options.Out,
    paradigm: options.Paradigm = None,
    events: options.Events = None,
    band: str | None = setting(TrainingOptions, "band", metavar="LOW,HIGH"),
    window: options.Window = None,
    layout: options.Layout = None,
    frequencies: options.Frequencies = None,
    model: options.Model = MODELS.default,
    scaling: Literal["fixed", "zscore", "moving"] = setting(TrainingOptions, "scaling"),
    defence: Annotated[str | None, options.one_of(DEFENCES, "What to harden it with.")] = None,
    defence_xi: float | None = Option(
        None, help=f"The budget that a defence prepares for. [default: {DEFAULT_XI}]"
    ),
    typed_settings: options.Set = None,
    max_steps: int | None = setting(TrainingOptions, "max_steps"),
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a decoder on the cues of one or more recordings."""
    destination = claim(path, "decoder", overwrite, inputs=sources)
    classes = None if events is None else parse_events(events)
    hardening = _defence(defence, options.parse_settings(typed_settings, xi=defence_xi))
    wanted = options.settings_of(ctx, TrainingOptions, events=classes, defence=hardening)
    recordings = options.read_recordings(sources)
    with progress_bar(f"Training {model}") as progress:
        result = train_and_validate(recordings, wanted, device=device, progress=progress)
    destination.write(result.decoder.to_bytes())
    report(result, as_json, _trained(result), path)


def _defence(name: str | None, settings: dict[str, object]) -> Defence | None:
    """A setting that only another defence has leads to that one."""
    for key in settings:
        owners = [each for each, kind in DEFENCES.usable().items() if key in kind.model_fields]
        if name not in owners and (owners or not name):
            way_out = options.as_flag("defence", owners[0] if owners else None)
            raise InputError(f"{key} is a setting of a defence. Add {way_out}.")
    with spelled(lambda key, _: key):  # They have no flags of their own.
        return DEFENCES[name](**settings) if name else None


def _trained(result: DecoderResult) -> Iterator[str]:
    spec, check = result.decoder.spec, result.decoder.spec.validation
    assert check is not None
    hardened = f" with the {spec.defence} defence" if spec.defence else ""
    yield (
        f"Trained {spec.model}{hardened}{if_simulated(spec.simulated)} to tell apart "
        f"{', '.join(spec.classes)} ({len(spec.ch_names)} channels, {spec.sfreq:g} Hz).\n"
        f"Balanced validation accuracy {check.bca:.2f} on {check.n_trials} trials; "
        f"chance is {1 / len(spec.classes):.2f}. `evaluate` measures it on new ones."
    )
    if speller := spec.speller:
        yield (
            f"The speller's keys are {' '.join(speller.layout)}. A character has "
            f"{speller.repetitions} repetition(s) of {speller.n_groups} flashes."
        )
    if spec.paradigm.flicker:
        hertz = (f"{name} at {each:g} Hz" for name, each in spec.frequencies.items())
        yield f"The targets flicker: {', '.join(hertz)}."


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
