"""``neurojam inspect``, ``dataset`` and ``export``: recordings on their way in and out."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from rich.columns import Columns
from rich.console import RenderableType
from typer import Argument, Option

from ... import audit, jammer, streamer
from ...core import InputError
from ...streamer import Source
from .. import options
from ..destination import claim
from ..options import DATASET_HELP, fetch_dataset
from ..output import out, print_json, report, strong, warn


def inspect(
    source: Annotated[Source, options.source_argument("RECORDING", options.SOURCES_HELP)],
    as_json: options.Json = False,
) -> None:
    """Show a recording's rate, length, EEG channels and events."""
    result = audit.inspect_recording(streamer.read_recording(source))
    report(result, as_json, _inspected(result))


def _inspected(result: "audit.Inspection") -> Iterator[RenderableType]:
    found = result.recording
    marks = {" (simulated EEG)": found.simulated, " (perturbed)": found.perturbed}
    yield strong(found.name + "".join(mark for mark, applies in marks.items() if applies))
    yield f"{found.sfreq:g} Hz, {found.n_times} samples, {found.n_times / found.sfreq:.1f} s"
    yield strong(f"\nEEG channels: {len(found.ch_names)} (unfiltered standard deviation, uV)")
    width = max(map(len, found.ch_names))
    cells = [
        f"{name:<{width}} " + (f"{std:6.0e}" if 0 < std < 0.1 else f"{std:6.1f}")
        for name, std in zip(found.ch_names, result.std_uv, strict=True)
    ]
    yield Columns(cells, padding=(0, 4))
    yield strong(f"\nEvents: {len(found.events)}")
    for label, count in found.event_counts().items():
        yield f"{count:6}  {label}"


def dataset(
    name: str = Argument(metavar="NAME[:SUBJECT]", help=DATASET_HELP), as_json: options.Json = False
) -> None:
    """Download one subject of a public data set, and list its files."""
    found = fetch_dataset(name)
    if as_json:
        print_json(asdict(found))
        return
    task = {"paradigm": found.paradigm, "events": found.events, "window": found.window}
    out.print(*(options.as_flag(name, value) for name, value in task.items() if value))
    out.print(strong("Training"), *found.training, strong("Held out"), *found.held_out, sep="\n")


def export(
    path: Path = Option(
        ..., "--out", help="A recording as .fif, .vhdr or .edf; a template as .csv, .npy or .npz."
    ),
    source: Annotated[
        Source | None,
        options.source_argument("[RECORDING]", "Without one, the template is written."),
    ] = None,
    template_path: options.TemplateFile = None,
    spell: options.Spell = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write a recording with a template added, or a template, for other programs."""
    template = options.read_template(template_path, spell)
    result: dict[str, object] = {}
    if source:
        destination = claim(
            path,
            "recording",
            overwrite,
            inputs=[source, template_path],
            companions=streamer.companion_files(path),
            is_ours=streamer.is_exported_recording,
        )
        (found,) = options.read_recordings([source])
        written = jammer.add_template(found, template) if template else found
        if written.sfreq != found.sfreq:
            warn(f"{found.name} was resampled to the template's {written.sfreq:g} Hz.")
        with destination.replacing():
            files = streamer.write_recording(written, path, overwrite=True)
        rounding = streamer.rounding_uv(written, path)
        result = {"perturbed": written.perturbed, "sfreq": written.sfreq, "rounding_uv": rounding}
    elif template:
        is_ours = partial(jammer.is_exported_template, template=template)
        destination = claim(path, "template", overwrite, inputs=[template_path], is_ours=is_ours)
        with destination.replacing():
            jammer.write_template(template, path, overwrite=True)
        files = [path]
    else:
        raise InputError("Name a recording, a template with --template, or both.")
    marked = ", marked as perturbed" if result.get("perturbed") else ""
    wrote = f"Wrote {', '.join(map(str, files))}{marked}"
    report({"out": path, "files": files, **result}, as_json, [wrote])
