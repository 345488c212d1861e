"""``neurojam train``, which makes a decoder from recordings."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Annotated, Literal

from typer import Context, Option

from ...audit import DecoderResult, TrainingOptions, train_and_validate
from ...core import InputError
from ...core.errors import spelled
from ...decoder import DEFENCES, MODELS, AdversarialTraining, Defence, OwnCode
from .. import options
from ..destination import claim
from ..options import setting
from ..output import if_simulated, progress_bar, report


def _model(typed: str) -> str:
    return typed if OwnCode.named_by(typed) else MODELS.find(typed)


def train(
    ctx: Context,
    sources: options.Recordings,
    path: options.Out,
    paradigm: options.Paradigm = None,
    events: options.Events = None,
    band: str | None = setting(TrainingOptions, "band", metavar="LOW,HIGH"),
    mains: str | None = setting(TrainingOptions, "mains", metavar="50|60|none"),
    window: options.Window = None,
    layout: options.Layout = None,
    frequencies: options.Frequencies = None,
    model: str = Option(
        MODELS.default,
        metavar="|".join([*MODELS, "FACTORY"]),
        callback=_model,
        help="What to train. A factory is file.py:name or package.module:name, and gives a torch "
        "module or a scikit-learn pipeline.",
    ),
    scaling: Literal["fixed", "zscore", "moving"] = setting(TrainingOptions, "scaling"),
    defence: Annotated[str | None, options.one_of(DEFENCES, "What to harden it with.")] = None,
    defence_xi: float | None = Option(
        None, help="The budget that a defence prepares for. [default: chosen by --max-cost]"
    ),
    max_cost: float | None = Option(
        None,
        help="The clean accuracy that adversarial training may give up. "
        f"[default: {AdversarialTraining.model_fields['max_cost'].default}]",
    ),
    typed_settings: options.Set = None,
    max_steps: int | None = setting(TrainingOptions, "max_steps"),
    seed: options.Seed = 0,
    device: options.Device = "auto",
    trust_code: options.TrustCode = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a decoder on the cues of one or more recordings."""
    own_files = [model, model.rpartition(":")[0]] if OwnCode.named_by(model) else []
    destination = claim(path, "decoder", overwrite, inputs=[*sources, *own_files])
    settings = options.parse_settings(typed_settings, xi=defence_xi, max_cost=max_cost)
    hardening = _defence(defence, settings, model)
    wanted = options.settings_of(ctx, TrainingOptions, events=events, defence=hardening)
    recordings = options.read_recordings(sources)
    # What a user's model prints must stay out of the JSON.
    with progress_bar(f"Training {model}") as progress, redirect_stdout(sys.stderr):
        result = train_and_validate(
            recordings, wanted, device=device, trust_code=trust_code, progress=progress
        )
    destination.write(result.decoder.to_bytes())
    report(result, as_json, _trained(result), path)


def _defence(name: str | None, settings: dict[str, object], model: str) -> Defence | None:
    """A setting that only another defence has leads to that one."""
    for key in settings:
        owners = [each for each, kind in DEFENCES.usable().items() if key in kind.model_fields]
        if name not in owners and (owners or not name):
            if model in MODELS:
                owners.sort(key=lambda each: not DEFENCES[each].suits(MODELS[model]))
            way_out = options.as_flag("defence", owners[0] if owners else None)
            raise InputError(f"{key} is a setting of a defence. Add {way_out}.")
    with spelled(lambda key, _: key):  # They have no flags of their own.
        return DEFENCES[name](**settings) if name else None


def _trained(result: DecoderResult) -> Iterator[str]:
    spec, check = result.decoder.spec, result.decoder.spec.validation
    assert check is not None
    model = spec.origin.get("model", spec.model)
    hardened = f" with the {spec.defence} defence" if spec.defence else ""
    yield (
        f"Trained {model}{hardened}{if_simulated(spec.simulated)} to tell apart "
        f"{', '.join(spec.classes)} ({len(spec.ch_names)} channels, {spec.sfreq:g} Hz).\n"
        f"Its band is {spec.preprocessing.in_words()}.\n"
        f"Balanced validation accuracy {check.bca:.2f} on {check.n_trials} trials; "
        f"chance is {1 / len(spec.classes):.2f}. `evaluate` measures it on new ones."
    )
    if chosen := spec.origin.get("hardening"):
        yield (
            f"It chose to train at xi {chosen['xi']:g}, which cost {chosen['cost']:.2f} of the "
            f"validation accuracy. The limit was {chosen['max_cost']:g}. `audit` measures the gain."
        )
    if speller := spec.speller:
        yield (
            f"The speller's keys are {' '.join(speller.layout)}. A character has "
            f"{speller.repetitions} repetition(s) of {speller.n_groups} flashes."
        )
    if spec.paradigm.flicker:
        hertz = (f"{name} at {each:g} Hz" for name, each in spec.frequencies.items())
        yield f"The targets flicker: {', '.join(hertz)}."
    if result.decoder.holds_code:
        yield f"{result.decoder.gradient_note} It holds code: use it with --trust-code."
