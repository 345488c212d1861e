"""The budget that the band-power decoder is trained for, as a defence's setting."""

from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from ...core.eeg.template import MAX_XI
from ..spec import CERTIFIED_XI
from .base import Defence

if TYPE_CHECKING:
    from ..models.base import Fitted, Model, Training


class CertifiedTraining(Defence):
    """The band-power decoder learns from the proven worst case at a budget.

    With no defence it does so at the default budget.

    Attributes:
        xi: That budget, as a share of each channel's spread. With 0 it learns from clean windows.
    """

    name = "certified"
    title = "Certified training"
    summary = "The band-power decoder learns from the proven worst case at a chosen budget."
    is_for = "the model bandpower"
    off: ClassVar[dict[str, Any]] = {"xi": 0.0}

    xi: float = Field(CERTIFIED_XI, ge=0, le=MAX_XI, description="The budget that it prepares for.")

    @classmethod
    def suits(cls, model: "type[Model]") -> bool:
        return model.name == "bandpower"

    def fit(self, model: Any, training: "Training") -> "Fitted":
        return model.fit(training, self.xi)
