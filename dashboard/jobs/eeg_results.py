"""The results of the jobs that craft and train."""

from pydantic import BaseModel, Field

from ...core import Inject, Speller, Timing
from ...decoder import Scaling, Thresholds, Validation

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
    rejected: list[float] = Field(default=[], description="The hertz at which it stops mains hum.")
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
