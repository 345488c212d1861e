"""``neurojam export``."""

from pathlib import Path
from typing import Annotated

import typer

from .. import jammer, streamer
from ..core import InputError, Template
from ..streamer.export import rounding_uv
from ..streamer.readers import split_source
from . import options
from .output import out, print_json, warn
from .reading import reads


@reads()
def export(
    path: Annotated[
        Path,
        typer.Option(
            "--out", help="A recording as .fif, .vhdr or .edf; a template as .csv, .npy or .npz."
        ),
    ],
    recording: Annotated[
        str | None,
        typer.Argument(metavar="[RECORDING]", help="Without one, the template itself is written."),
    ] = None,
    template_path: Annotated[
        Path | None, typer.Option("--template", help="A file made by `craft`.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out.")] = False,
    as_json: options.Json = False,
) -> None:
    """Write a recording with a template added, or a template, for other programs."""
    template = Template.load(template_path) if template_path else None
    result: dict[str, object] = {}
    if recording:
        if path.exists() and path.resolve() == Path(split_source(recording)[0]).resolve():
            raise InputError(f"--out {path} is the recording itself. Choose another name.")
        (found,) = options.read_recordings([recording])
        written = jammer.add_template(found, template) if template else found
        if written.sfreq != found.sfreq:
            warn(f"{found.name} was resampled to the template's {written.sfreq:g} Hz.")
        rounding = rounding_uv(written, path)
        if template and rounding > 0.1 * template.budget_uv.min():
            raise InputError(
                f"EDF would round samples by up to {rounding:.2g} uV, too much for a template of "
                f"{template.budget_uv.min():.2g} uV. Export it as .fif or .vhdr."
            )
        files = streamer.write_recording(written, path, overwrite=overwrite)
        result = {"perturbed": written.perturbed, "sfreq": written.sfreq, "rounding_uv": rounding}
    elif template:
        jammer.write_template(template, path, overwrite=overwrite)
        files = [path]
    else:
        raise InputError("Name a recording, a template with --template, or both.")
    if as_json:
        print_json({"out": str(path), "files": list(map(str, files)), **result})
    else:
        marked = ", marked as perturbed" if result.get("perturbed") else ""
        out.print(f"Wrote {', '.join(map(str, files))}{marked}")
