"""Which jobs a bench can do, so that a page can say so before a click."""

from typing import Self

from pydantic import BaseModel, Field

from ...decoder import MODELS
from ..errors import Refusal
from ..state.decoders import DecoderStatus
from .data import JobData


class Ability(BaseModel):
    possible: bool
    reason: str | None = Field(description="Why not, and the way out.")
    records_s: float | None = Field(
        default=None, description="If the job first records the stream: for how many seconds."
    )

    @classmethod
    def unless(cls, reason: str | None, records_s: float | None = None) -> Self:
        return cls(possible=reason is None, reason=reason, records_s=records_s)

    def require(self) -> None:
        if self.reason:
            raise Refusal(self.reason, 409)


class Abilities(BaseModel):
    craft: Ability
    train: Ability = Field(description="Training the first decoder again.")
    breaking_point: Ability

    @classmethod
    def of(cls, data: JobData, first: DecoderStatus) -> Self:
        seconds = data.feed.seconds if data.feed else 0
        to_craft = seconds if data.records_to_craft else 0
        to_test = 0 if data.test_on else seconds
        no_crafting = data.why_no_crafting()
        no_testing = no_crafting or data.why_no_testing()
        return cls(
            craft=Ability.unless(no_crafting, to_craft or None),
            train=Ability.unless(_why_no_training(data, first)),
            breaking_point=Ability.unless(no_testing, to_craft + to_test or None),
        )


def _why_no_training(data: JobData, first: DecoderStatus) -> str | None:
    if first.model not in MODELS:
        return (
            f"{first.id} is a model of your own, which the dashboard cannot train again. Make its "
            "twin with `neurojam train --defence` or with your own code, and start `demo` on that."
        )
    if not data.craft_on:
        return (
            f"The dashboard has none of the data that {first.id} was trained on. Name those "
            "recordings to `demo`, or to `serve` with --craft-on."
        )
    return None
