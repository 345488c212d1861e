"""What the HTTP API takes and answers. Rates are shares from 0 to 1."""

from pydantic import BaseModel, ConfigDict, Field

from ..core import Inject, Timing


class Problem(BaseModel):
    detail: str = Field(description="The cause and the way out.")


class Health(BaseModel):
    ready: bool = Field(description="Whether all four services are at work.")
    services: dict[str, str] = Field(
        description="Each one's state: starting, waiting, running, paused, finished, stopped, "
        "lost or stale."
    )
    details: dict[str, str] = Field(description="What a service is waiting for, if it says.")


class TemplateInfo(BaseModel):
    id: str
    method: str
    target: str | None = Field(description="Null for a non-target template and for noise.")
    timing: Timing
    inject: Inject
    xi: float = Field(description="The budget, as a share of each channel's spread.")
    max_uv: float = Field(description="The most that is added to any channel, in microvolts.")
    misfit: str | None = Field(description="Why it cannot be added to the running stream.")


class JammerRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    template: str | None = Field(description="A template's id, or null for off.")
    gain: float = Field(default=1.0, ge=0, le=1, description="Scales the template, from 0 to 1.")


class JammerState(BaseModel):
    template: str | None = Field(description="The template in force, or null for off.")
    gain: float
    from_sample: int | None = Field(
        description="Index of the first sample that it applies to. Null before the first swap."
    )


class Accuracy(BaseModel):
    rca: float = Field(description="Raw classification accuracy.")
    bca: float = Field(description="Balanced accuracy, over the classes that have had a trial.")


class Effect(Accuracy):
    fooling_rate: float
    target_rate: float | None


class Stats(BaseModel):
    template: str | None
    target: str | None
    trials: int = Field(description="Distinct trials. One that a loop repeats counts once.")
    windows: int = Field(description="Sliding windows, without those that straddle the swap.")
    samples_lost: int
    class_rates: dict[str, float] | None = Field(description="Over windows of the jammed stream.")
    clean_class_rates: dict[str, float] | None = Field(description="The same windows, clean.")
    fooling_rate: float | None = Field(description="The share of windows whose decision changed.")
    target_rate: float | None = Field(description="The target's class rate, if there is one.")
    clean_target_rate: float | None
    n_trials: int = Field(description="The same as `trials`, under the name that `evaluate` uses.")
    clean: Accuracy | None = Field(description="Over trials.")
    attacked: Effect | None = Field(description="Over trials. Null while the jammer is off.")
    simulated: bool = Field(description="Whether these figures come from simulated EEG.")
