"""What is proven of each decoder, beside what the attacks did to the same trials.

No attack within a budget can leave less than the proven accuracy, and the strongest that was run
left the attacked one. So the worst case lies between the two.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from ...core import Result, Unlisted
from ...core.measures import Estimate
from ..study import PROTOCOLS, Budget
from .breaking import BreakingPoint
from .rows import Row
from .wording import accuracy_name, aim, attack_name, percent

NO_PROOF = "Attacks can show that it is weak, but never that it is safe."


def own_budget(row: Row) -> Budget:
    """The row's budget, as one of its victim's. Another decoder's spreads are not the victim's."""
    condition = row.condition
    if condition.budget.in_uv or (condition.is_direct and not condition.config.uniform):
        return condition.budget
    return Budget(row.max_uv, in_uv=True)


def proven_budget(row: Row) -> str:
    """That budget in words that never overstate it."""
    budget = own_budget(row)
    return str(budget) if budget == row.condition.budget else at_least(budget.size)


class Bracket(Result):
    """At one budget, the worst that any signal can do lies between ``proven`` and ``attacked``."""

    row: Unlisted[Row]  # of the attack that left the least
    proven: Estimate

    def line(self, with_protocol: bool) -> list[str]:
        """The decoder, the place and the budget, and the clean, attacked and proven accuracy."""
        row, condition = self.row, self.row.condition
        notes = [PROTOCOLS[condition.protocol]] if with_protocol else []
        if not row.valid:
            notes.append("not valid")
        shares = row.accuracy("clean"), row.accuracy("attacked"), self.proven
        who = ", ".join([condition.decoder, *notes])
        return [who, condition.added_to, proven_budget(row), *(percent(x.value) for x in shares)]

    def _about(self) -> dict[str, Any]:
        row, condition = self.row, self.row.condition
        return {
            **{key: getattr(row, key) for key in ("subject", "mean_of", "valid", "max_uv")},
            "added_to": condition.added_to,
            **own_budget(row).keys,
            "measure": row.accuracy_measure,
            "clean": vars(row.accuracy("clean")),
            "attack": f"{attack_name(condition)}, {aim(condition)}",
            "attacked": vars(row.accuracy("attacked")),
        }


class LowerLimit(Result):
    """No signal on the stream within these budgets breaks the decoder on this subject's trials."""

    subject: str
    xi: float
    max_uv: float  # that, on the channel that gets most
    uniform_uv: float  # with the same microvolts on every channel
    curve: Unlisted[Sequence[tuple[float, float]]]  # microvolts as in `max_uv`, and the accuracy
    point: Unlisted[BreakingPoint | None]  # the attacks' upper limit


class DecoderProof(Result):
    """One decoder under one protocol."""

    protocol: str
    decoder: str
    form: str | None  # `linear` or `band-power`; None if nothing is proven
    reason: str | None  # why not
    budgets: Sequence[Bracket] = ()
    breaking_points: Sequence[LowerLimit] = ()
    contradictions: Sequence[str] = ()  # each attack that turned a proven trial
    by_row: Unlisted[Mapping[Row, Estimate]] = Field(default_factory=dict)

    def text(self, row: Row | None) -> str:
        """What is proven in plain words, to follow a sentence on the attack of ``row``."""
        if self.form is None:
            return f"There is no proof for it, since {self.reason}. {NO_PROOF}"
        if self.contradictions:
            return "An attack turned trials that were proven, so neither figure can be trusted."
        sentences = []
        if row and row in self.by_row:
            least, unit = self.by_row[row].value, "characters" if row.speller else "trials"
            budget = proven_budget(row)
            sentences.append(
                f"A better attack within {budget} may leave as little as {percent(least)} on "
                f"these {unit}, and it is proven that none leaves less."
                if least
                else f"At {budget}, none of the {unit} is proven to hold."
            )
        limits = [each.uniform_uv for each in self.breaking_points]
        if min(limits, default=0) > 0:
            sentences.append(
                f"No signal of up to {at_least(min(limits))} on every channel can take away "
                f"half of its {accuracy_name(row and row.speller)} above chance"
                f"{', for any subject on whom it works' if len(limits) > 1 else ''}."
            )
        return " ".join(sentences)


def rounded_down(limit: float) -> float:
    """To two figures, or to one decimal from 1 upwards, so that a lower limit stays one."""
    if limit <= 0:
        return 0.0
    scale = 10 ** max(1, 1 - math.floor(math.log10(limit)))
    return math.floor(limit * scale) / scale


def at_least(microvolts: float) -> str:
    return f"{rounded_down(microvolts):g} \N{MICRO SIGN}V"
