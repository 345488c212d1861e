"""Writing a study's outputs into its folder. Only files that an audit wrote are ever replaced."""

import base64
import json
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from ...core import InputError, option
from ...core.storage import free_name, write_atomically
from ..results import Results
from ..results.wording import percent
from ..study import PROTOCOLS
from .blocks import Picture, Section, Table
from .junit import junit_xml
from .latex import to_latex
from .sheets import characters_csv, records_csv, trials_csv

FILES = (
    *("report.html", "results.json", "junit.xml"),
    *("summary.csv", "trials.csv", "characters.csv", "comparisons.csv", "inclusion.csv"),
)


class OutputFolder:
    """Refuses, before any work, a place where the outputs would destroy other files."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.cells = self.path / "cells"
        self._manifest = self.path / ".neurojam-audit.json"
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{option('out', str(self.path))} is a file. Name a folder.")
        self._ours: set[str] = set()
        if self._manifest.exists():
            self._ours = self._read_manifest()
            self._refuse(FILES)
        else:
            self._refuse([*FILES, "figures", "tables"])

    def _read_manifest(self) -> set[str]:
        try:
            listed = set(json.loads(self._manifest.read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            raise InputError(
                f"{self._manifest} is damaged. Choose another {option('out')}."
            ) from error
        drawn = [*self.path.glob("figures/*.svg"), *self.path.glob("tables/*.tex")]
        return listed & {*FILES, *(path.relative_to(self.path).as_posix() for path in drawn)}

    def _refuse(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._ours and (self.path / name).exists():
                raise InputError(
                    f"{self.path / name} was not written by an audit, so it is kept. Move it, or "
                    f"choose another {option('out')}."
                )

    def claim(self, names: Iterable[str] = ()) -> None:
        """Note these files as ours before they exist, so that a crash leaves none unknown."""
        self._ours.update(names)
        write_atomically(self._manifest, json.dumps(sorted(self._ours)).encode())

    def replace(self, files: Mapping[str, Iterable[str]]) -> None:
        """Write each file's pieces of text, and remove what an earlier study left."""
        self._refuse(files)
        self.claim(files)
        for name, pieces in files.items():
            write_atomically(self.path / name, (piece.encode() for piece in pieces))
        for name in self._ours - set(files):
            (self.path / name).unlink(missing_ok=True)
        self._ours = set(files)
        self.claim()


def write_outputs(results: Results, folder: OutputFolder) -> None:
    from ..drawing import style
    from .sections import SECTIONS

    with style():
        sections = [section for make in SECTIONS if (section := make(results)).blocks]
    outputs: dict[str, Iterable[str]] = {
        "results.json": [json.dumps(results.to_json(), indent=1, allow_nan=False), "\n"],
        "junit.xml": [junit_xml(results)],
        "trials.csv": trials_csv(results),
    }
    for name, records in results.sheets().items():
        if records or name == "summary":
            outputs[f"{name}.csv"] = [records_csv(records)]
    if results.study.paradigm.speller:
        outputs["characters.csv"] = characters_csv(results)
    paths = {}
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Picture):
            paths[id(block)] = path = _free_name("figures/{}.svg", block.name, outputs)
            outputs[path] = [block.svg]
        elif isinstance(block, Table):
            paths[id(block)] = path = _free_name("tables/{}.tex", block.name, outputs)
            outputs[path] = [to_latex(block, f"tab:{Path(path).stem}", results.caveat)]
    outputs["report.html"] = [_page(results, sections, paths)]
    folder.replace(outputs)


def _free_name(pattern: str, name: str, taken: Container[str]) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", name.casefold())[:80].strip("-")
    return pattern.format(free_name(stem, lambda each: pattern.format(each) in taken))


def _page(results: Results, sections: Sequence[Section], paths: dict[int, str]) -> str:
    from jinja2 import Environment, StrictUndefined

    static = files(__package__) / "static"
    pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters.update(
        percent=percent,
        protocol=PROTOCOLS.get,
        base64=lambda text: base64.b64encode(text.encode()).decode(),
        kind=lambda block: type(block).__name__.lower(),
        path=lambda block: paths[id(block)],
    )
    return pages.from_string((static / "report.html").read_text("utf-8")).render(
        results=results, sections=sections, css=(static / "report.css").read_text("utf-8")
    )
