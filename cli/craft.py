"""``neurojam craft``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .. import audit, jammer
from ..core import Inject, InputError, Timing
from . import options
from .destination import claim
from .output import describe_template, out, print_json, progress_bar, warn


def _penalised(
    method: str, penalty: Literal["l1", "l2"] | None, weight: float | None
) -> jammer.Tlm | None:
    if penalty is None:
        if weight is not None:
            raise InputError("--weight is a penalty's. Add --penalty l1 or --penalty l2.")
        return None
    if method.lower() != "tlm":
        raise InputError("Only the tlm method takes a penalty. Leave --penalty out.")
    default = 10.0 if penalty == "l1" else 100.0
    return jammer.Tlm(penalty=penalty, weight=default if weight is None else weight)


def craft(
    decoder_path: options.DecoderFile,
    path: Annotated[Path, typer.Option("--out", help="Where to write the template.")],
    sources: options.OptionalRecordings = None,
    method: Annotated[str, typer.Option(help="tlm, deepfool, or noise as a baseline.")] = "tlm",
    target: Annotated[
        str | None, typer.Option(help="The class to force. Without it, any wrong class will do.")
    ] = None,
    xi: Annotated[
        float, typer.Option(help="The largest value added, as a share of each channel's spread.")
    ] = 0.2,
    timing: Annotated[
        Timing | None,
        typer.Option(
            case_sensitive=False,
            help="free repeats, locked starts at each cue, mini is a small piece at random places. "
            "[default: free for imagery on the stream, else locked]",
        ),
    ] = None,
    inject: Annotated[
        Inject,
        typer.Option(case_sensitive=False, help="Add it to the raw stream, or to each epoch."),
    ] = "stream",
    mini_channels: Annotated[int | None, typer.Option(help="Channels of a mini template.")] = None,
    samples: Annotated[int | None, typer.Option(help="The template's length.")] = None,
    penalty: Annotated[
        Literal["l1", "l2"] | None,
        typer.Option(case_sensitive=False, help="Make a tlm template sparse (l1) or small (l2)."),
    ] = None,
    weight: Annotated[
        float | None, typer.Option(help="The penalty's weight. [default: 10 for l1, 100 for l2]")
    ] = None,
    cue_interval: Annotated[
        float | None,
        typer.Option(
            help="For a substitute with no recording: the seconds between cues. "
            "[default: 0.2 for P300, else far apart]"
        ),
    ] = None,
    trust_code: options.TrustCode = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Craft a universal template against a decoder, on recordings that you will not test on.

    A file made by `substitute` needs no recording.
    """
    destination = claim(path, "template", overwrite, inputs=[decoder_path, *(sources or [])])
    settings = _penalised(method, penalty, weight)
    recordings = options.read_recordings(sources or [])

    from ..decoder import Decoder

    decoder = Decoder.load(decoder_path, device, trust_code=trust_code)
    with progress_bar("Crafting") as progress:
        template = jammer.craft(
            decoder,
            recordings,
            target=target,
            xi=xi,
            method=method,
            timing=timing,
            inject=inject,
            n_channels=mini_channels,
            n_samples=samples,
            cue_interval=cue_interval,
            settings=settings,
            seed=seed,
            progress=progress,
        )
    with destination.replacing():
        template.save(path)

    for message in decoder.spec.warnings():
        warn(message)
    rate = clean_rate = None
    if recordings and template.method != "noise":
        rate, clean_rate = audit.evaluate(decoder, recordings, template).rates()
    synthetic = template.origin.get("synthetic", False)
    if as_json:
        print_json(
            {
                "out": str(path),
                "method": template.method,
                "target": template.target,
                "timing": template.timing,
                "inject": template.inject,
                "xi": template.xi,
                "max_uv": template.max_uv,
                "shape": template.pattern.shape,
                "crafting_rate": rate,
                "clean_target_rate": clean_rate,
                "synthetic": synthetic,
                "simulated": template.origin["simulated"],
                "warnings": decoder.spec.warnings(),
            }
        )
        return
    data = " on simulated EEG" if template.origin["simulated"] else ""
    out.print(f"Crafted{data}: {describe_template(template)}.")
    if synthetic:
        out.print("It was crafted on noise. `evaluate` measures it on the victim and real data.")
    elif rate is not None:
        measure = "Fooling" if template.target is None else "Target"
        before = "" if clean_rate is None else f" ({clean_rate:.2f} without it)"
        out.print(
            f"{measure} rate {rate:.2f}{before} on the trials that it was crafted on. "
            "`evaluate` measures it on new ones."
        )
    out.print(f"Wrote {path}")
