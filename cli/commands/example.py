"""``neurojam example``: the studies that come with neurojam, to start from."""

import tomllib
from pathlib import Path

from typer import Argument, Option

from ... import examples
from ...core import InputError, find_name
from .. import options
from ..destination import claim
from ..output import out, report, table

FOLDER = Path(examples.__file__).parent


def example(
    name: str | None = Argument(None, help="With none, they are listed."),
    path: Path | None = Option(
        None, "--out", help="The study's file, or a folder for it. [default: NAME.toml]"
    ),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write an example study to start from, with any script that it needs."""
    studies = _studies()
    if name is None:
        if path:
            raise InputError("--out is for one study. Name it, as in `neurojam example quick`.")
        titles = {
            key: tomllib.loads(file.read_text("utf-8"))["title"] for key, file in studies.items()
        }
        report({"examples": titles}, as_json, [table(["name", "title"], titles.items())])
        return
    typed = name.replace("\\", "/").removeprefix("examples/").removesuffix(".toml")
    study = studies[find_name("example", typed, studies)]
    path = path or Path()
    if path.suffix.lower() != ".toml":
        path /= study.name
    text = study.read_text("utf-8")
    scripts = [script for script in study.parent.glob("*.py") if script.name in text]
    shown = f'"{path.name}"' if " " in path.name else path.name
    contents = {path: text.replace(f"audit {study.name}", f"audit {shown}").encode()}
    contents |= {path.with_name(script.name): script.read_bytes() for script in scripts}
    # A study is the user's own work once it is edited, so only an untouched copy is written over.
    claimed = [
        claim(file, "fresh example", overwrite, is_ours=lambda x: x.read_bytes() == contents[x])
        for file in contents
    ]
    for destination in claimed:
        destination.write(contents[destination.path])
    report({"files": list(contents)}, as_json, [f"Wrote {file}" for file in contents])
    if not as_json:
        out.print("Its first lines say how to run it.")


def _studies() -> dict[str, Path]:
    """Each file by its name, such as ``quick`` or ``public/imagery``."""
    files = [*sorted(FOLDER.glob("*.toml")), *sorted(FOLDER.glob("*/*.toml"))]
    return {
        file.relative_to(FOLDER).with_suffix("").as_posix(): file
        for file in files
        if file.name != "pyproject.toml"
    }
