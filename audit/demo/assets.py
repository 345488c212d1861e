"""The decoder and the templates that the demo makes, and keeps."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel

from ...core import Progress, Recording, Template, silent
from ...core.eeg.victim import target_class
from ...core.storage import file_hash, slug, write_atomically
from ...core.workers import Worker
from ...decoder import DEFENCES, MODELS
from ...jammer import Goal, craft, craft_many, noise_like
from ..engine import environment
from ..evaluation import evaluate
from ..workflows import TrainingOptions, train_and_validate

if TYPE_CHECKING:
    from ...decoder import Decoder

Stage = Callable[[str], AbstractContextManager[Progress]]

_DECODER = "plain.safetensors"
_SPELLER_XIS = (0.2, 0.3, 0.5, 0.8)
_MANIFEST = "manifest.json"


class DemoAssets(BaseModel):
    """The demo's files in a folder. All but the folder and ``reused`` is its manifest."""

    folder: Path
    reused: bool
    files: dict[str, str]  # the hash of each, by its path in the folder
    warnings: list[str]
    defences: list[str]  # that suit its model; kept so that reusing it loads no torch

    @property
    def decoder(self) -> Path:
        return self.folder / _DECODER

    @property
    def templates(self) -> list[Path]:
        return [self.folder / name for name in self.files if name != _DECODER]


class _Made(NamedTuple):
    files: dict[str, bytes]  # by their paths in the folder
    warnings: list[str]
    defences: list[str]


class _Title(str):
    """The note that begins a stage."""


def prepare_demo(
    training: Sequence[Recording],
    held_out: Recording,
    options: TrainingOptions,
    home: Path,
    device: str = "auto",
    stage: Stage = lambda title: nullcontext(silent),
) -> DemoAssets:
    """The decoder and templates for this data, these options and this code: kept, or made anew.

    They are made in a process of their own, so this one never holds torch or the training.

    Args:
        training: What to train and craft on.
        held_out: It is only checked. Nothing that is made depends on it.
        options: What to train. Its seed is also that of the templates.
        home: Its folder `demo` keeps them.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        stage: Is entered with the title of each long step, and gives that step's ``progress``.
    """
    digests = [recording.digest for recording in (*training, held_out)]
    key = json.dumps([digests, options.model_dump(), device, environment()])
    folder = home / "demo" / file_hash(key.encode())[:16]
    with suppress(OSError, ValueError, TypeError):
        kept = DemoAssets(
            folder=folder, reused=True, **json.loads((folder / _MANIFEST).read_bytes())
        )
        if kept.files == _hashes({name: (folder / name).read_bytes() for name in kept.files}):
            return kept

    write_atomically(folder.parent / "README.txt", b"Made by `neurojam demo`. Safe to delete.\n")
    files, warnings, defences = _make_apart(training, held_out, options, device, stage=stage)
    manifest = {"files": _hashes(files), "warnings": warnings, "defences": defences}
    files[_MANIFEST] = json.dumps(manifest, indent=2).encode()  # It is written last.
    for name, content in files.items():
        write_atomically(folder / name, content)
    return DemoAssets.model_validate({"folder": folder, "reused": False, **manifest})


def _hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: file_hash(content) for name, content in files.items()}


def _make_apart(*arguments: object, stage: Stage) -> _Made:
    """Run ``_make`` in a worker, and enter each of its stages here."""
    with closing(Worker(alone=True)) as worker, ExitStack() as current:
        report: Progress = silent

        def follow(done: float, note: str) -> None:
            nonlocal report
            if isinstance(note, _Title):
                current.close()
                report = current.enter_context(stage(note))
            else:
                report(done, note)

        return worker.call(_make, *arguments, progress=follow)


def _make(
    training: Sequence[Recording],
    held_out: Recording,
    options: TrainingOptions,
    device: str,
    progress: Progress,
) -> _Made:
    progress(0.0, _Title("Training the decoder"))
    made = train_and_validate(training, options, quick=True, device=device, progress=progress)
    decoder, seed = made.decoder, options.seed
    notes = evaluate(decoder, held_out).warnings
    warnings = decoder.spec.warnings() + [f"{held_out.source.name}: {note}" for note in notes]

    templates = _templates(decoder, training, seed, progress)
    files = {_DECODER: decoder.to_bytes()}
    for name, template in templates.items():
        files[f"templates/{name}.safetensors"] = template.to_bytes()
    model = MODELS[options.model]
    defences = [name for name, kind in DEFENCES.usable().items() if kind.suits(model)]
    return _Made(files, warnings, defences)


def _templates(
    decoder: "Decoder", training: Sequence[Recording], seed: int, progress: Progress
) -> dict[str, Template]:
    crafted = partial(craft, decoder, training, seed=seed)
    spec = decoder.spec
    if spec.speller:
        progress(0.0, _Title("Crafting a template that spells"))
        ladder = craft(
            decoder, training, xi=_SPELLER_XIS, method="tlm", seed=seed, progress=progress
        )
        spelling = next((each for each in ladder if _spells(decoder, training, each)), ladder[-1])
        progress(0.0, _Title("Crafting one for every flash, to compare"))
        target, xi = spec.classes[target_class(spec)], spelling.xi
        locked = crafted(target=target, xi=xi, timing="locked", method="tlm", progress=progress)
        return {"speller": spelling, "every-flash": locked, "noise": noise_like(spelling, seed)}

    progress(0.0, _Title("Crafting a template for each class"))
    goals = [Goal(target=name) for name in spec.classes]
    targeted = craft_many(decoder, training, goals, seed=seed, progress=progress)
    # Short bursts do less than a whole template, so they aim where that did most.
    easiest = max(targeted, key=_ease).target
    progress(0.0, _Title("Crafting a mini template"))
    mini = crafted(target=easiest, timing="mini", progress=progress)
    return name_templates(targeted, {"mini": mini, "noise": crafted(method="noise")})


def _ease(template: Template) -> tuple[float, float]:
    """The share of the other decisions that it turned to its target, and its gain for a tie."""
    origin = template.origin
    gain, missed = origin["gain"], 1 - origin["tried"][origin["chosen"]]
    return (gain / (gain + missed) if gain > 0 else 0.0), gain


def _spells(decoder: "Decoder", training: Sequence[Recording], template: Template) -> bool:
    """Whether it writes every character of one text, on the data that it was crafted on."""
    assert template.speller
    written = evaluate(decoder, training, template, spell=template.speller.keys[::-1]).speller
    return bool(written and written.attacked == written.wanted)


def name_templates(
    targeted: Sequence[Template], others: Mapping[str, Template]
) -> dict[str, Template]:
    """Name each targeted template after its class, with a number if that name is taken."""
    named: dict[str, Template] = {}
    for template in targeted:
        name = stem = slug(str(template.target), "template")[:40].rstrip("-")
        number = 1
        while name in named or name in others:
            number += 1
            name = f"{stem}-{number}"
        named[name] = template
    return {**named, **others}
