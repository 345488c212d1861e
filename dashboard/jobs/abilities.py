"""Which jobs a bench can do, so that a page can say so before a click."""

from typing import Self

from pydantic import BaseModel, Field

from ... import audit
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
    def unless(cls, reason: str | None, records_s: float = 0) -> Self:
        return cls(possible=reason is None, reason=reason, records_s=records_s or None)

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
        to_test = seconds if data.records_to_test else 0
        no_crafting = data.why_no_crafting()
        no_testing = no_crafting or data.why_no_testing()
        no_training = audit.why_no_training(first.id, first.model, has_data=bool(data.craft_on))
        return cls(
            craft=Ability.unless(no_crafting, to_craft),
            train=Ability.unless(no_training and f"Training is not possible: {no_training}."),
            breaking_point=Ability.unless(no_testing, to_craft + to_test),
        )
