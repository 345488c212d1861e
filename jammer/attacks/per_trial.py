"""FGSM and PGD: what an attacker who sees each trial first could do."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .base import TrialAttack
from .settings import setting

if TYPE_CHECKING:
    from torch import Tensor

    from ..pgd import Model


class Fgsm(TrialAttack):
    """One step of the size of the budget (Goodfellow et al. 2015)."""

    name = "fgsm"
    title = "One step on each trial (FGSM)"
    summary = "FGSM tailors a perturbation to each trial in one step, which no live attacker could."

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
        from ..pgd import pgd

        return pgd(model, inputs, labels, xi, n_steps=1, step_size=xi, targeted=targeted)


@dataclass(frozen=True)
class Pgd(TrialAttack):
    """Small steps from a random start (Madry et al. 2018)."""

    name = "pgd"
    title = "Many steps on each trial (PGD)"
    summary = (
        "PGD tailors a perturbation to each trial in many steps, which no live attacker could."
    )

    steps: int = setting(int, 20, "Steps for each trial.", least=1)
    step_size: float = setting(float, 0.125, "As a share of the budget.", least=1e-9, most=2)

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
        import torch

        from ..pgd import pgd

        return pgd(
            model,
            inputs,
            labels,
            xi,
            n_steps=self.steps,
            step_size=self.step_size * xi,
            targeted=targeted,
            random_start=torch.Generator().manual_seed(seed),
        )
