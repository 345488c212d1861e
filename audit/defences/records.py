"""What the evaluation of a defence finds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...core import Result, Summarised, Template, Unlisted
from ...core.measures import Trial
from ...jammer.attacks import MASKING_GAP


@dataclass(frozen=True)
class Attempt:
    """One attack towards one target.

    With no target, the rate is a template's fooling rate, or a per-trial attack's error rate. For a
    template that spells, it is the attacker's score.
    """

    attack: str
    target: str | None
    rate: float
    trials: tuple[Trial, ...]
    template: Unlisted[Template | None] = field(default=None, repr=False)  # None for each trial


@dataclass(frozen=True)
class WorstCase:
    """Towards one target: target rates, with no target fooling rates, or attacker's scores."""

    target: str | None
    attack: str  # whose template did best
    rate: float  # under that template
    any_rate: float  # of the trials on which any one template succeeded
    clean_rate: float  # with nothing added
    plain_rate: float  # of the plain decoder, under the template crafted on it
    plain_clean_rate: float


@dataclass(frozen=True)
class Sign:
    """A check for gradient masking (Athalye et al. 2018). ``rates`` is what was compared."""

    name: str
    present: bool
    rates: tuple[float, float]


class Robustness(Summarised, Result):
    """A hardened decoder under attacks made for it, beside the plain decoder.

    ``model_dump`` gives its JSON, which has the properties too.

    Attributes:
        defence: The hardened decoder's.
        xi: The budget, as a share of each channel's spread.
        accuracy: Its clean `rca` and `bca`.
        plain_accuracy: Those of the plain decoder.
        delay_ms: The median time of one decision.
        plain_delay_ms: That of the plain decoder.
        attempts: Each attack with a template on the stream, towards each target.
        per_trial: The attacks on each trial, which no stream allows. Not in the worst case.
        worst: The worst case for each target.
        signs: The checks for gradient masking.
        warnings: Those of ``evaluate`` on the test recordings.
    """

    defence: str | None
    xi: float
    accuracy: Mapping[str, float]
    plain_accuracy: Mapping[str, float]
    delay_ms: float
    plain_delay_ms: float
    attempts: tuple[Attempt, ...]
    per_trial: tuple[Attempt, ...]
    worst: tuple[WorstCase, ...]
    signs: tuple[Sign, ...]
    warnings: tuple[str, ...]

    @property
    def clean_cost(self) -> float:
        """The balanced accuracy that the defence gives up."""
        return self.plain_accuracy["bca"] - self.accuracy["bca"]

    @property
    def rate(self) -> float:
        """The worst case, as the mean over the targets."""
        return sum(case.rate for case in self.worst) / len(self.worst)

    @property
    def rise(self) -> float:
        """That rate less the one with nothing added."""
        return sum(case.rate - case.clean_rate for case in self.worst) / len(self.worst)

    @property
    def plain_rise(self) -> float:
        """The rise of the plain decoder, under the template crafted on it."""
        return sum(case.plain_rate - case.plain_clean_rate for case in self.worst) / len(self.worst)

    @property
    def removed(self) -> float | None:
        """The share of the plain decoder's rise that is gone. None if it had none."""
        return 1 - self.rise / self.plain_rise if self.plain_rise > 0 else None

    @property
    def masks_gradients(self) -> bool:
        """Whether any sign of gradient masking is present."""
        return any(sign.present for sign in self.signs)

    def _about(self) -> dict[str, Any]:
        shown = ("rate", "rise", "plain_rise", "removed", "clean_cost", "masks_gradients")
        return {name: getattr(self, name) for name in shown}

    def _facts(self) -> dict[str, object]:
        figures = {
            name: round(value, 2) if isinstance(value, float) else value
            for name, value in self._about().items()
        }
        return {"defence": self.defence, **figures, "warnings": " ".join(self.warnings) or None}


def masking_sign(name: str, weak: float, strong: float) -> Sign:
    """Present if an attack that should be the weaker did clearly more."""
    return Sign(name, weak > strong + MASKING_GAP, (weak, strong))


def gradient_signs(rates: Mapping[str, float]) -> tuple[Sign, ...]:
    """The attacks that should not beat `exact`, which follows the true gradient, from all rates."""
    rivals = {
        "bpda": "BPDA",
        "transfer": "transfer",
        "gradient-free": "a gradient-free search",
        "noise": "noise",
    }
    return tuple(
        masking_sign(f"{title} beats the exact gradient", rates[attack], rates["exact"])
        for attack, title in rivals.items()
        if attack in rates
    )


def per_trial_signs(rates: Mapping[str, float]) -> tuple[Sign, ...]:
    return (
        masking_sign("one step beats many", rates["fgsm"], rates["pgd"]),
        masking_sign("a huge budget still fails", 1.0, rates["unbounded"]),
    )
