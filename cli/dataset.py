"""``neurojam dataset``."""

from typing import Annotated

import typer

from . import options
from .output import out, print_json
from .reading import DATASET_HELP, fetch_dataset


def dataset(
    name: Annotated[str, typer.Argument(metavar="NAME[:SUBJECT]", help=DATASET_HELP)],
    as_json: options.Json = False,
) -> None:
    """Download one subject of a public data set, and list its files."""
    found = fetch_dataset(name)
    files = {part: list(map(str, getattr(found, part))) for part in ("training", "held_out")}
    if as_json:
        print_json({"paradigm": found.paradigm, "events": found.events, **files})
        return
    out.print(f"--paradigm {found.paradigm} --events {options.spell_events(found.events)}")
    for title, paths in zip(("Training", "Held out"), files.values(), strict=True):
        out.print(title, style="bold")
        out.print("\n".join(paths))
