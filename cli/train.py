"""``neurojam train``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..core import InputError
from . import options
from .destination import claim
from .output import out, print_json, progress_bar, warn


def train(
    sources: options.Recordings,
    path: Annotated[Path, typer.Option("--out", help="Where to write the decoder.")],
    paradigm: options.Paradigm = None,
    events: options.Events = None,
    model: Annotated[str, typer.Option(help="eegnet, shallow, deep or classical.")] = "eegnet",
    scaling: Annotated[
        Literal["fixed", "zscore", "moving"],
        typer.Option(
            case_sensitive=False,
            help="Scale by the training data, by each window, or by the recent past.",
        ),
    ] = "fixed",
    defence: Annotated[
        Literal["adversarial", "peers"] | None,
        typer.Option(
            case_sensitive=False, help="Train under attack, or add a peer regularisation layer."
        ),
    ] = None,
    defence_xi: Annotated[
        float | None,
        typer.Option(help="The budget that adversarial training prepares for. [default: 0.2]"),
    ] = None,
    max_steps: Annotated[
        int | None, typer.Option(min=1, help="The most steps that a network takes.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a decoder on the cues of one or more recordings."""
    destination = claim(path, "decoder", overwrite, inputs=sources)
    if defence_xi is not None and defence != "adversarial":
        raise InputError("--defence-xi is for adversarial training. Add --defence adversarial.")
    event_map = options.parse_events(events)
    recordings = options.read_recordings(sources)

    from ..audit import defences
    from ..decoder.defences import calibration_warnings

    with progress_bar(f"Training {model}") as progress:
        decoder = defences.train(
            recordings,
            paradigm=paradigm,
            events=event_map,
            model=model,
            scaling=scaling,
            defence=defence,
            xi=0.2 if defence_xi is None else defence_xi,
            seed=seed,
            device=device,
            max_steps=max_steps,
            progress=progress,
        )
    with destination.replacing():
        decoder.save(path)

    spec, check = decoder.spec, decoder.spec.validation
    assert check is not None
    warnings = spec.warnings() + calibration_warnings(spec.thresholds)
    for message in warnings:
        warn(message)
    if as_json:
        print_json(
            {
                "out": str(path),
                "model": spec.model,
                "paradigm": spec.paradigm,
                "scaling": spec.scaling,
                "defence": spec.defence,
                "detector": asdict(spec.thresholds),
                "classes": spec.classes,
                "ch_names": spec.ch_names,
                "sfreq": spec.sfreq,
                "device": str(decoder.device),
                "validation": asdict(check),
                "above_chance": check.above_chance,
                "simulated": spec.simulated,
                "warnings": warnings,
            }
        )
        return
    data = " on simulated EEG" if spec.simulated else ""
    hardened = f" with the {spec.defence} defence" if spec.defence else ""
    out.print(
        f"Trained {spec.model}{hardened}{data} to tell apart {', '.join(spec.classes)} "
        f"({len(spec.ch_names)} channels, {spec.sfreq:g} Hz).\n"
        f"Balanced validation accuracy {check.bca:.2f} on {check.n_trials} trials; "
        f"chance is {1 / len(spec.classes):.2f}. `evaluate` measures it on new ones.\n"
        f"Wrote {path}"
    )
