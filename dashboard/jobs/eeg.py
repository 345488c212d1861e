"""What the workers run on EEG. They never craft or train on what is tested on."""

from pydantic import BaseModel, Field

from ... import audit, decoder
from ...audit import TrainingOptions
from ...core import Inject, Progress, Speller, Timing
from ...core.progress import part
from ...core.storage import file_hash
from ...decoder import Scaling, Thresholds, Validation
from ...jammer import Goal, TemplateOptions
from ...jammer.attacks import template_attack
from .data import JobData
from .feed import UNCUED
from .loading import open_model
from .queue import Json, Made

TEMPLATE_FILE = "template.safetensors"
DECODER_FILE = "decoder.safetensors"


Setting = bool | int | float | str | None


class CraftResult(BaseModel):
    """A new template. Its figures are from the crafting trials, so they flatter it."""

    template: str = Field(description="Its id, for PUT /api/jammer.")
    method: str | None = None
    target: str | None = Field(default=None, description="Null if it is untargeted, or spells.")
    timing: Timing | None = None
    inject: Inject | None = None
    xi: float | None = Field(default=None, description="A share of each channel's spread.")
    max_uv: float | None = Field(default=None, description="The most that it adds, in microvolts.")
    shape: tuple[int, int] | None = Field(default=None, description="Channels and samples.")
    electrodes: list[str] | None = Field(default=None, description="If some were chosen.")
    chosen: str | None = Field(default=None, description="The attack that `auto` kept.")
    tried: dict[str, float] | None = Field(default=None, description="Each attack's best rate.")
    crafting_rate: float | None = Field(description="The target rate, or else the fooling rate.")
    clean_rate: float | None = Field(description="The target rate with nothing added.")
    clean_target_rate: float | None = Field(default=None, description="The same.")
    crafting_bca: float | None = Field(default=None, description="The balanced accuracy under it.")
    clean_bca: float | None = Field(default=None, description="That with nothing added.")
    attacker_score: float | None = Field(
        default=None, description="If it spells: the share of characters that the attacker wrote."
    )
    simulated: bool | None = Field(description="Whether the EEG or the decoder is simulated.")
    synthetic: bool = Field(default=False, description="Whether it was crafted on noise.")
    warnings: list[str] = []
    files: dict[str, str] = Field(default={}, description="The address of each, by its name.")


class Hardening(BaseModel):
    """The budget that adversarial training chose. A cost is a loss of balanced accuracy."""

    xi: float
    cost: float
    max_cost: float
    tried: list[dict[str, float]] = Field(description="The `xi` and the `cost` of each.")


class TrainResult(BaseModel):
    """A new decoder, as `neurojam train --json` describes it."""

    decoder: str = Field(description="Its id, for PUT /api/decoder.")
    model: str
    model_title: str
    paradigm: str
    scaling: Scaling
    defence: str | None
    defence_settings: dict[str, Setting]
    hardening: Hardening | None
    classes: list[str]
    ch_names: list[str]
    sfreq: float = Field(description="In Hz.")
    band: tuple[float, float] = Field(description="In Hz.")
    window: tuple[float, float] = Field(description="In seconds from a cue.")
    speller: Speller | None
    frequencies: dict[str, float] | None = Field(description="For SSVEP: each class's hertz.")
    validation: Validation
    above_chance: bool = Field(description="In validation.")
    check: None = Field(description="Only an imported decoder has one.")
    detector: Thresholds
    simulated: bool
    device: str
    delay_s: float = Field(description="How long its filter makes each decision wait.")
    has_gradient: bool
    gradient_note: str
    holds_code: bool
    warnings: list[str]
    files: dict[str, str] = Field(description="The address of each, by its name.")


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
        open_model(content, device), list(data.craft_on), changes, device=device, progress=progress
    )
    return made.model_dump(mode="json"), {DECODER_FILE: made.decoder.to_bytes()}
