"""What the demo makes once, in a process of its own, and keeps in a folder of the home."""

import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from ...core import Progress, Template, silent
from ...core.storage import file_hash, write_atomically
from ...core.workers import Worker
from ..engine import environment
from .split import Part

Stage = Callable[[str], AbstractContextManager[Progress]]
"""Is entered with the title of each long step, and gives that step's ``progress``."""

DECODER = "plain.safetensors"
_MANIFEST = "manifest.json"


class DemoAssets(BaseModel):
    """The demo's files in a folder. All but the folder and ``reused`` is its manifest."""

    folder: Path
    reused: bool
    files: dict[str, str]  # the hash of each, by its path in the folder
    warnings: list[str]
    defences: list[str]  # that suit its model; kept so that reusing it loads no torch
    # For the user's own decoder: its `Split`, why no twin of it can be trained, and its kind.
    parts: dict[str, list[Part]] = {}
    why_no_twin: str | None = None
    holds_code: bool = False

    @property
    def decoder(self) -> Path:
        return self.folder / DECODER

    @property
    def templates(self) -> list[Path]:
        return [self.folder / name for name in self.files if name != DECODER]


class Made(NamedTuple):
    files: dict[str, bytes]  # by their paths in the folder
    facts: dict[str, Any]  # the other fields of the manifest


class Title(str):
    """The note that begins a stage."""


def no_stage(title: str) -> AbstractContextManager[Progress]:
    return nullcontext(silent)


def template_files(templates: Mapping[str, Template], decoder: bytes) -> dict[str, bytes]:
    sha256 = file_hash(decoder)
    return {
        f"templates/{name}.safetensors": template.made_for(sha256).to_bytes()
        for name, template in templates.items()
    }


def kept_or_made(home: Path, key: object, make: Callable[..., Made], stage: Stage) -> DemoAssets:
    """What ``make`` gave for this key and this code, or else gives now.

    It runs in a worker, with ``progress`` as a keyword, so this process never holds torch.
    """
    folder = home / "demo" / file_hash(json.dumps([key, environment()]).encode())[:16]
    with suppress(OSError, ValueError, TypeError):
        kept = DemoAssets(
            folder=folder, reused=True, **json.loads((folder / _MANIFEST).read_bytes())
        )
        if kept.files == _hashes({name: (folder / name).read_bytes() for name in kept.files}):
            return kept

    write_atomically(folder.parent / "README.txt", b"Made by `neurojam demo`. Safe to delete.\n")
    files, facts = _make_apart(make, stage)
    manifest = {"files": _hashes(files), **facts}
    files[_MANIFEST] = json.dumps(manifest, indent=2).encode()  # It is written last.
    for name, content in files.items():
        write_atomically(folder / name, content)
    return DemoAssets.model_validate({"folder": folder, "reused": False, **manifest})


def _hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: file_hash(content) for name, content in files.items()}


def _make_apart(make: Callable[..., Made], stage: Stage) -> Made:
    """Run it in a worker, and enter each of its stages here."""
    with closing(Worker(alone=True)) as worker, ExitStack() as current:
        report: Progress = silent

        def follow(done: float, note: str) -> None:
            nonlocal report
            if isinstance(note, Title):
                current.close()
                report = current.enter_context(stage(note))
            else:
                report(done, note)

        return worker.call(make, progress=follow)
