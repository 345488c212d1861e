"""``neurojam evaluate``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from .. import audit
from ..core import InputError, Template
from ..core.measures import wilson_interval
from . import options
from .output import describe_template, out, print_json, progress_bar, warn
from .reading import reads


@reads("held_out")
def evaluate(
    decoder_path: options.DecoderFile,
    sources: options.Recordings,
    template_path: Annotated[
        Path | None, typer.Option("--template", help="A file made by `craft`.")
    ] = None,
    phase: Annotated[int, typer.Option(help="Advance a free template by this many samples.")] = 0,
    live: Annotated[
        bool, typer.Option("--live", help="Send the recordings through the real services.")
    ] = False,
    speed: Annotated[float, typer.Option(help="With --live: times real time.")] = 10.0,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Measure a decoder on held-out recordings: clean, under a template, and under noise."""
    template = Template.load(template_path) if template_path else None
    if phase:
        if template is None:
            raise InputError("--phase shifts a template. Name one with --template.")
        template = template.shifted(phase)
    recordings = options.read_recordings(sources)

    from ..decoder import Decoder

    decoder = Decoder.load(decoder_path, device, trust_code=trust_code)
    evaluation = audit.evaluate(decoder, recordings, template, seed=seed)
    figures = None
    if live:
        from .live import replay_live

        with progress_bar("Replaying") as progress:
            run = replay_live(
                decoder,
                recordings,
                sources,
                template,
                speed=speed,
                device=device,
                progress=progress,
            )
        figures = {
            "samples_sent": run.samples_sent,
            "samples_lost": run.samples_lost,
            "latency_ms": run.latency_ms,
            "latency_p99_ms": run.latency_p99_ms,
            "same_as_offline": run.trials == evaluation.trials,
        }
        evaluation = replace(evaluation, trials=run.trials)

    result = evaluation.to_json() | {"live": figures}
    for message in evaluation.warnings:
        warn(message)
    if as_json:
        print_json(result)
    else:
        _print_summary(result, template)


def _print_summary(result: dict[str, Any], template: Template | None) -> None:
    n_trials = result["n_trials"]
    out.print(f"{n_trials} trials{' (simulated EEG)' if result['simulated'] else ''}")
    if template:
        spr_db = result["budget"]["spr_db"]
        ratio = "" if spr_db is None else f", SPR {spr_db:.1f} dB"
        out.print(f"Template: {describe_template(template)}{ratio}")

    def cell(measures: dict[str, float | None], name: str) -> str:
        if (share := measures.get(name)) is None:
            return "-"
        if name == "bca":
            return f"{share:.2f}"
        return "{:.2f} ({:.2f}-{:.2f})".format(share, *wilson_interval(share, n_trials))

    columns = {"rca": "Accuracy", "bca": "Balanced"}
    rows = {"clean": result["clean"] | {"target_rate": result["clean_target_rate"]}}
    if template:
        columns["fooling_rate"] = "Fooling rate"
        rows |= {"noise": result["noise"], "attacked": result["attacked"]}
        if template.target is not None:
            columns["target_rate"] = "Target rate"
    table = Table("", *columns.values(), box=None, pad_edge=False)
    for title, measures in rows.items():
        table.add_row(title, *(cell(measures, name) for name in columns))
    out.print(table)
    out.print("In brackets: 95% intervals.")
    if live := result["live"]:
        verdict = "the same as" if live["same_as_offline"] else "NOT the same as"
        out.print(
            f"Live: {live['samples_sent']} samples sent, {live['samples_lost']} lost, median delay "
            f"{live['latency_ms']:.1f} ms. The decisions are {verdict} offline."
        )
