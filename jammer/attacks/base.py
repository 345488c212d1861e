"""What every attack is. Torch is imported only when one runs, so that the relay never loads it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...core import InputError, Progress
from ...core.errors import unknown
from .settings import Setting

if TYPE_CHECKING:
    from torch import Tensor

    from ..pgd import Model
    from ..problem import Problem

Pattern = NDArray[np.float32]  # (n_rows, n_samples)


class Aim(NamedTuple):
    """What one pattern should do, and how large it may be."""

    target: int | None  # index into the classes; None for any wrong class
    xi: float

    def pushes(self, n_classes: int) -> list["Aim"]:
        """The aim itself, or with no target the aim towards each class."""
        targets = range(n_classes) if self.target is None else [self.target]
        return [Aim(target, self.xi) for target in targets]


def all_pushes(aims: Sequence[Aim], n_classes: int) -> list[Aim]:
    """The pushes of these aims, each once."""
    return list(dict.fromkeys(push for aim in aims for push in aim.pushes(n_classes)))


@dataclass(frozen=True, eq=False)
class Found:
    """What an attack returns for one aim."""

    pattern: Pattern  # in spreads
    origin: Mapping[str, Any] = field(default_factory=dict)  # how it came about, as JSON


@dataclass(frozen=True)
class Attack:
    """An attack with its settings. Each field is made with ``setting``."""

    name: ClassVar[str]
    title: ClassVar[str]  # for a menu
    summary: ClassVar[str]  # one sentence, for the help and the report
    can_target: ClassVar[bool] = True
    needs_gradient: ClassVar[bool] = True
    is_control: ClassVar[bool] = False  # it asks nothing of the decoder

    def __post_init__(self) -> None:
        for name, each in self.settings().items():
            object.__setattr__(self, name, each.parse(name, getattr(self, name)))

    @classmethod
    def settings(cls) -> dict[str, Setting]:
        return {each.name: each.metadata["setting"] for each in fields(cls)}

    @classmethod
    def with_settings(cls, values: Mapping[str, Any]) -> Self:
        known = cls.settings()
        for name in values:
            if not known:
                raise InputError(f"The {cls.name} method has no settings. Leave {name} out.")
            if name not in known:
                raise unknown(f"setting of the {cls.name} method", name, known)
        return cls(**values)

    def check_target(self, target: str | None) -> None:
        if target is not None and not self.can_target:
            raise InputError(
                f"The {self.name} method has no target. Leave the target out, or use auto."
            )


class TemplateAttack(Attack, ABC):
    """Makes one pattern for all trials. ``craft`` keeps the checks, budget and provenance."""

    @abstractmethod
    def run(self, problem: "Problem", aims: Sequence[Aim], progress: Progress) -> list[Found]:
        """A pattern for each aim."""

    def against_a_defence(self) -> Self:
        """The attack with the defaults that a defended decoder calls for."""
        return self


class TrialAttack(Attack, ABC):
    """Tailors a perturbation to each preprocessed trial, which no stream allows."""

    @abstractmethod
    def run(
        self,
        model: "Model",
        inputs: "Tensor",
        labels: "Tensor",
        xi: float,
        *,
        targeted: bool,
        seed: int,
    ) -> "Tensor":
        """``inputs`` (B, n_channels, n_times) moved away from ``labels`` (B,), or towards them."""
