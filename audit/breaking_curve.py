"""One decoder's accuracy against the microvolts that are added, as a page draws it."""

from pydantic import BaseModel, Field

from ..core.measures import Estimate


class CurvePoint(BaseModel):
    max_uv: float = Field(description="The most that is added to any channel, in microvolts.")
    accuracy: Estimate


class BudgetCurve(BaseModel):
    """Under one kind of budget. Its first five keys are those of an audit's `breaking_points`."""

    xi: float | None
    max_uv: float | None = Field(description="The breaking point. Null if nothing broke it.")
    low: float = Field(description="Its 95% interval lies above so many microvolts.")
    high: float | None = Field(description="And ends here. Null if beyond all that was tried.")
    attack: str
    largest_uv: float = Field(description="The largest budget that was tried.")
    in_words: str = Field(description="The breaking point and its interval, as a report has them.")
    attacked: Estimate | None = Field(description="The accuracy at the breaking point.")
    curve: list[CurvePoint] = Field(description="Under the strongest template of each budget.")
    noise: list[CurvePoint] = Field(description="Under noise, as the control.")


class BreakingCurve(BaseModel):
    """The curves are null for a decoder that cannot be told from guessing."""

    verdict: str = Field(description="The finding, in one sentence.")
    notes: list[str] = Field(description="What it means, and what it leaves out.")
    measure: str = Field(description="Balanced accuracy, or a speller's accuracy of characters.")
    simulated: bool = Field(description="Whether the EEG is, or that which the decoder learned.")
    crafted_on: list[str] = Field(description="The recordings that the templates were made on.")
    tested_on: list[str] = Field(description="Those that every figure is from.")
    n_trials: int
    n_characters: int | None = Field(description="A speller's, which it is judged on.")
    clean: Estimate = Field(description="The accuracy with nothing added.")
    chance: float = Field(description="That of guessing.")
    threshold: float | None = Field(description="At or below it, the decoder counts as broken.")
    by_spread: BudgetCurve | None = Field(description="Each channel gets xi times its spread.")
    uniform: BudgetCurve | None = Field(description="Every channel may get the same microvolts.")
