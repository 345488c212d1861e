"""``neurojam inspect``: what a recording holds."""

from typing import Annotated

import numpy as np
import typer
from rich.columns import Columns

from .options import Json
from .output import out, print_json


def inspect(
    recording: Annotated[
        str,
        typer.Argument(
            metavar="RECORDING", help="An EEG file, or simulated:mi, simulated:p300, simulated:ern."
        ),
    ],
    as_json: Json = False,
) -> None:
    """Show a recording's rate, length, EEG channels and events."""
    from ..streamer import read_recording

    found = read_recording(recording)
    std_uv = [float(channel.std(dtype=np.float64)) for channel in found.data]
    events = found.event_counts()
    if as_json:
        print_json(
            {
                "sfreq": found.sfreq,
                "n_times": found.n_times,
                "ch_names": list(found.ch_names),
                "std_uv": std_uv,
                "events": events,
                "simulated": found.simulated,
            }
        )
        return

    out.print(found.name + (" (simulated EEG)" if found.simulated else ""), style="bold")
    out.print(f"{found.sfreq:g} Hz, {found.n_times} samples, {found.n_times / found.sfreq:.1f} s")
    out.print(f"\nEEG channels: {len(std_uv)} (unfiltered standard deviation, uV)", style="bold")
    width = max(map(len, found.ch_names))
    cells = [
        f"{name:<{width}} {std:6.1f}" for name, std in zip(found.ch_names, std_uv, strict=True)
    ]
    out.print(Columns(cells, padding=(0, 4)), soft_wrap=False)
    out.print(f"\nEvents: {len(found.events)}", style="bold")
    for label, count in events.items():
        out.print(f"{count:6}  {label}")
