"""What a caller can choose about crafting."""

from dataclasses import dataclass
from typing import Literal

from ..core import InputError
from ..core.errors import unknown


@dataclass(frozen=True)
class Goal:
    """What one template should do, and how large it may be."""

    target: str | None = None  # a class; None just changes the decision
    xi: float = 0.2


@dataclass(frozen=True)
class Tlm:
    """The optimiser of TLM-UAP. Steps are optimiser steps."""

    batch_size: int = 64
    learning_rate: float = 0.3  # in units of xi
    decay_steps: float = 50.0  # the rate is divided by 1 + steps / decay_steps
    max_steps: int = 600
    check_every: int = 10
    patience: int = 30  # steps without a gain on the validation trials
    min_gain: float = 0.01  # in the mean probability of success
    penalty: Literal["l1", "l2"] | None = None  # the mean of |v| or of v squared
    weight: float = 0.0  # the paper's alpha
    random_start: bool = False  # anywhere within the budget, and not at zero

    def __post_init__(self) -> None:
        for name in ("batch_size", "learning_rate", "decay_steps", "max_steps", "check_every"):
            if not getattr(self, name) > 0:
                raise InputError(f"{name} must be above 0, not {getattr(self, name)}.")
        if self.penalty not in (None, "l1", "l2"):
            raise unknown("penalty", self.penalty, ("l1", "l2"))
        if not 0 <= self.weight < float("inf"):
            raise InputError(f"The penalty's weight must be 0 or more, not {self.weight}.")


THOROUGH = Tlm(check_every=25, patience=100, min_gain=0.002)  # a defence makes the gains slow


@dataclass(frozen=True)
class DeepFool:
    """The loop of DeepFool-UAP, with the values of Liu et al. 2021."""

    max_passes: int = 10
    wanted_rate: float = 0.8  # the fooling rate at which it stops
    max_steps: int = 50  # of DeepFool, for one trial
    overshoot: float = 0.02
    from_clean: bool = False  # start DeepFool at the clean trial, as the authors' code does

    def __post_init__(self) -> None:
        for name in ("max_passes", "wanted_rate", "max_steps", "overshoot"):
            if not getattr(self, name) > 0:
                raise InputError(f"{name} must be above 0, not {getattr(self, name)}.")
