"""``neurojam inspect``, ``dataset`` and ``export``: files on their way in and out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

from rich.columns import Columns
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text
from typer import Argument, Option

from ... import audit, jammer, streamer
from ...core import InputError, listing
from ...core.eeg.event_text import quote_name
from ...core.eeg.names import Channel, Role
from ...core.storage import stored_kind
from ...decoder import DecoderSpec
from ...streamer import Source
from .. import options
from ..destination import claim
from ..options import DATASET_HELP, fetch_dataset
from ..output import out, print_json, report, strong, warn

if TYPE_CHECKING:
    from ...decoder.export import ExportedGraph


def inspect(
    source: Annotated[Source, options.source_argument("RECORDING", options.SOURCES_HELP)],
    as_json: options.Json = False,
) -> None:
    """Show a recording's rate, length and events, and each channel's role and unit."""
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
    if found.channels:
        yield strong("\nRoles, and the units of the stored numbers")
        yield _roles(found.channels)
    if found.assumed:
        yield strong("\nAssumed")
        yield from found.assumed
    yield strong(f"\nEvents: {len(found.events)}")
    for label, count in found.event_counts().items():
        yield f"{count:6}  {quote_name(label)}"


def _roles(channels: Sequence[Channel]) -> Table:
    """A row for each kind of channel."""
    kinds: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, *kind in sorted(channels, key=lambda each: get_args(Role).index(each.role)):
        kinds[tuple(kind)].append(name)
    table = Table("Role", "Unit", "Why", "Channels", box=None, pad_edge=False)
    for (role, unit, reason), names in kinds.items():
        table.add_row(*map(Text, (role, unit or "none", reason, ", ".join(names))))
    return table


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
        ...,
        "--out",
        help="A recording as .fif, .vhdr or .edf; a template as .csv, .npy or .npz; a decoder as "
        ".onnx.",
    ),
    source: Annotated[
        Source | None,
        options.source_argument("RECORDING|DECODER", "Without one, the template is written."),
    ] = None,
    checked_on: Annotated[
        list[str] | None,
        Argument(metavar="RECORDING", help="After a decoder: check its graph on these too."),
    ] = None,
    template_path: options.TemplateFile = None,
    spell: options.Spell = None,
    trust_code: options.TrustCode = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write a decoder, a template, or a recording with one added, for other programs."""
    if path.suffix.lower() == ".onnx" or (source and stored_kind(source.path) == "decoder"):
        if not source or template_path or spell:
            raise InputError("An ONNX file holds a decoder. Name one, and no template.")
        _export_decoder(source, checked_on or [], path, trust_code, overwrite, as_json)
        return
    if checked_on:
        raise InputError("One file holds one recording. Export each by itself.")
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
        del found  # Writing EDF needs its room.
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


def _export_decoder(
    source: Source, typed: list[str], path: Path, trust_code: bool, overwrite: bool, as_json: bool
) -> None:
    DecoderSpec.load(source.path)  # A missing or foreign file is refused before torch loads.
    from ...decoder import Decoder
    from ...decoder.export import export_onnx, is_exported_graph

    if not typed:
        options.refuse_reading(dict(source.options))
    # The reading options came with the first argument, and are meant for the recordings.
    sources = [Source.parse(each).with_defaults(source.options) for each in typed]
    inputs = [source, *sources]
    destination = claim(path, "graph", overwrite, inputs=inputs, is_ours=is_exported_graph)
    recordings = options.read_recordings([each for source in sources for each in source.expand()])
    decoder = Decoder.load(source.path, "cpu", trust_code=trust_code)
    with destination.replacing():
        result = export_onnx(decoder, path, recordings, overwrite=True)
    report(result, as_json, _exported(result), path)


def _exported(graph: "ExportedGraph") -> Iterator[str]:
    shape = f"(batch, {len(graph.ch_names)}, {graph.n_times})"
    yield f"Input     {graph.input} {shape}, unfiltered, at {graph.sfreq:g} Hz"
    yield f"Channels  {listing(graph.ch_names, 8)}"
    yield f"Offset    {graph.offset} samples from the cue, with a lead-in of {graph.lead_in}"
    yield f"Output    {graph.output} of {listing(graph.classes)}"
    for check in graph.checks:
        yield (
            f"On {check.source}, ONNX Runtime gives the decoder's decision on {check.n_equal} of "
            f"{check.n_trials} trials. Logits differ by at most {check.max_difference:.1e}."
        )
