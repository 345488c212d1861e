"""The EEG that the page's jobs work on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ... import audit
from ...core import Recording

if TYPE_CHECKING:
    from ...decoder import Decoder


@dataclass(frozen=True)
class JobData:
    """Names recordings as the command line does. Only a worker reads them."""

    craft_on: tuple[str, ...]

    def crafting(self, victim: "Decoder") -> list[Recording]:
        """What templates are crafted on, which is never what is tested on."""
        return audit.training_data(victim, list(self.craft_on))
