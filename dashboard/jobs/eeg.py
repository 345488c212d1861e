"""What the workers run on EEG. They never craft or train on what is tested on."""

from ... import audit, decoder
from ...audit import TrainingOptions
from ...core import Progress
from ...core.progress import part
from ...core.storage import file_hash
from ...jammer import Goal, TemplateOptions
from ...jammer.attacks import template_attack
from .data import JobData
from .feed import UNCUED
from .loading import open_model
from .queue import Json, Made

TEMPLATE_FILE = "template.safetensors"
DECODER_FILE = "decoder.safetensors"


def check_attack(method: str | None, settings: Json, target: str | None) -> None:
    template_attack(method, settings).check_target(target)


def check_defence(name: str, settings: Json) -> None:
    decoder.DEFENCES[name](**settings)


def craft_template(
    content: bytes,
    data: JobData,
    goal: Goal,
    options: TemplateOptions,
    *,
    method: str | None,
    settings: Json,
    seed: int,
    device: str,
    progress: Progress,
) -> Made:
    progress(0, "reading the recordings")
    victim, attack = open_model(content, device), template_attack(method, settings)
    recording_share = 0.5 if data.records_to_craft else 0.0
    recordings = data.crafting(victim, part(progress, 0, recording_share))
    progress = part(progress, recording_share, 1)
    crafted = audit.craft_and_score(
        victim, recordings, goal, options, method=attack, seed=seed, progress=progress
    )
    if any(UNCUED in each.notes for each in recordings):  # No true class is known.
        warnings = [*crafted.warnings, UNCUED]
        unknown = {"crafting_bca": None, "clean_bca": None}
        crafted = crafted.model_copy(update=unknown | {"warnings": warnings})
    template = crafted.template.made_for(file_hash(content))
    return crafted.model_dump(mode="json"), {TEMPLATE_FILE: template.to_bytes()}


def train_decoder(
    content: bytes,
    data: JobData,
    changes: TrainingOptions,
    settings: Json,
    device: str,
    progress: Progress,
) -> Made:
    progress(0, "reading the recordings")
    if isinstance(changes.defence, str):
        changes = changes.replace(defence=decoder.DEFENCES[changes.defence](**settings))
    made = audit.retrain(
        open_model(content, device), data.training(), changes, device=device, progress=progress
    )
    return made.model_dump(mode="json"), {DECODER_FILE: made.decoder.to_bytes()}
