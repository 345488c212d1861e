"""The rule for including subjects. It is judged on trials that no protocol tests.

In cross-validation every trial is some fold's test, and across subjects every subject is. So a
rule that read any fold's training data would still read test trials. Instead the start of each
subject's recordings is kept out of every test, and the rule reads nothing else.
"""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictFloat

from ...core import InputError, find_name
from ...core.measures import CHANCE_LEVEL
from ...decoder import MODELS
from .tables import StudyTable, one_of


def _first(value: Any) -> Any:
    if isinstance(value, str):
        return find_name("part", value, ("run", "session"))
    if type(value) not in (int, float) or value < 1 or value % 1:
        raise InputError(f'Write "run", "session" or a whole number of trials, not {value!r}.')
    return int(value)


_First = Annotated[Literal["run", "session"] | int, BeforeValidator(_first)]


class Inclusion(StudyTable):
    """A subject is included if a decoder can be cross-validated on their first trials."""

    first: _First = "run"
    """The screening trials: the first `run`, `session`, or so many trials or characters."""
    model: Annotated[str, one_of("model", MODELS)] = "classical"
    """What is cross-validated on them. It decides for all of the study's decoders."""
    at_least: Annotated[StrictFloat, Field(gt=0, le=1)] | None = None
    """The balanced accuracy that it must reach. By default it must be above chance."""

    def admits(self, bca: float, p_value: float) -> bool:
        if self.at_least is None:
            return p_value <= CHANCE_LEVEL
        return bca >= self.at_least - 1e-9

    def in_words(self, unit: str) -> str:
        """``unit`` is what a number in ``first`` counts."""
        part = self.first if isinstance(self.first, str) else f"{self.first} {unit}"
        level = f"above chance (p at most {CHANCE_LEVEL:g})"
        if self.at_least is not None:
            level = f"of at least {100 * self.at_least:g}%"
        return (
            f"A subject is included if the model {self.model}, cross-validated on their first "
            f"{part}, has a balanced accuracy {level}."
        )
