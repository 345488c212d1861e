"""FGSM and PGD: what an attacker who sees each trial first could do."""

from typing import TYPE_CHECKING

from pydantic import Field

from .base import TrialAttack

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


class Pgd(TrialAttack):
    """Small steps from a random start (Madry et al. 2018)."""

    name = "pgd"
    title = "Many steps on each trial (PGD)"
    summary = (
        "PGD tailors a perturbation to each trial in many steps, which no live attacker could."
    )

    steps: int = Field(default=20, ge=1, le=10**4, description="Steps for each trial.")
    step_size: float = Field(default=0.125, gt=0, le=2, description="As a share of the budget.")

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
