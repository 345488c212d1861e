"""What the workers run on EEG. They craft and train only on what the decoder was trained on."""

from ... import audit, decoder
from ...audit import TrainingOptions
from ...core import Progress
from ...jammer import Goal, TemplateOptions
from ...jammer.attacks import template_attack
from .data import JobData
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
    recordings = data.crafting(victim)
    crafted = audit.craft_and_score(
        victim, recordings, goal, options, method=attack, seed=seed, progress=progress
    )
    return crafted.model_dump(mode="json"), {TEMPLATE_FILE: crafted.template.to_bytes()}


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
        open_model(content, device), list(data.craft_on), changes, device=device, progress=progress
    )
    return made.model_dump(mode="json"), {DECODER_FILE: made.decoder.to_bytes()}
