"""DeepFool-UAP (Moosavi-Dezfooli et al. 2017, for EEG in Liu et al. 2021). Non-target only.

Each trial whose decision the pattern has not yet changed adds its DeepFool move, the shortest way
to the nearest linearised class boundary. The sum is then clipped to the budget.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ...core import Progress
from ...core.progress import part
from .base import Aim, Found, TemplateAttack
from .settings import setting

if TYPE_CHECKING:
    from ..problem import Problem

_LOOK_AHEAD = 16  # windows checked at once in the search for one that is not fooled yet
_CHECK_EVERY = 32  # moves between measurements of the fooling rate
_CHECK_SIZE = 256  # windows that it is measured on


@dataclass(frozen=True)
class DeepFool(TemplateAttack):
    """The defaults are those of Liu et al. 2021."""

    name = "deepfool"
    title = "Nearest boundary (DeepFool-UAP)"
    summary = "DeepFool-UAP builds a template from small corrections, trial by trial."
    can_target = False

    max_passes: int = setting(int, 10, "Passes over the trials.", least=1)
    wanted_rate: float = setting(float, 0.8, "The fooling rate at which it stops.", least=1e-9)
    max_steps: int = setting(int, 50, "Steps for one trial.", least=1)
    overshoot: float = setting(float, 0.02, "How far a move passes the boundary.", least=1e-9)
    from_clean: bool = setting(
        bool, False, "Start each move at the clean trial, as the authors do."
    )

    def run(self, problem: "Problem", aims: Sequence[Aim], progress: Progress) -> list[Found]:
        return [
            self._passes(problem, xi, part(progress, n / len(aims), (n + 1) / len(aims)))
            for n, (_, xi) in enumerate(aims)
        ]

    def _passes(self, problem: "Problem", xi: float, progress: Progress) -> Found:
        """The pattern with the highest fooling rate that the passes come across."""
        rng, trial = np.random.default_rng([problem.seed, 3]), problem.examples.trial
        moves = _Moves(xi, problem, self)
        sample = rng.permutation(len(trial))[:_CHECK_SIZE]
        checks = np.array_split(sample, min(len(sample), 8 if problem.placement.varies else 4))
        first, sizes = np.unique(trial, return_index=True, return_counts=True)[1:]
        best, best_rate, n_moves = Found(np.zeros(problem.shape, np.float32)), -1.0, 0

        def keep_if_best() -> bool:
            """Whether the wanted rate has been reached."""
            nonlocal best, best_rate
            fooled = [moves.fooled(windows, place) for place, windows in enumerate(checks)]
            if (rate := float(np.concatenate(fooled).mean())) > best_rate:
                best_rate = rate
                best = Found((moves.pattern * xi).cpu().numpy(), {"steps": n_moves})
            return best_rate >= self.wanted_rate

        for n_passes in range(self.max_passes):
            queue = rng.permutation(first + rng.integers(sizes))  # one window of each trial
            while len(queue):
                place = int(rng.integers(2**32))
                fooled = moves.fooled(queue[:_LOOK_AHEAD], place)
                if fooled.all():
                    queue = queue[len(fooled) :]
                    continue
                window, queue = np.split(queue[fooled.argmin() :], [1])
                moves.move(window, place)
                n_moves += 1
                if n_moves % _CHECK_EVERY == 0 and keep_if_best():
                    break
            reached = keep_if_best()
            progress(1.0 if reached else (n_passes + 1) / self.max_passes, f"rate {best_rate:.2f}")
            if reached:
                break
        return best


class _Moves:
    """One pattern, in units of xi. A place is a seed: one draw of where the pattern lands."""

    def __init__(self, xi: float, problem: "Problem", settings: DeepFool) -> None:
        self._xi, self._problem, self._settings = xi, problem, settings
        clean_logits = problem.examples.clean_logits()
        self._clean = clean_logits.argmax(1)
        self.pattern = clean_logits.new_zeros(problem.shape)

    def fooled(self, windows: NDArray[np.intp], place: int) -> NDArray[np.bool_]:
        logits = self._problem.logits(self.pattern[None], self._xi, windows, place)
        return (logits[0].argmax(1) != self._clean[windows]).cpu().numpy()

    def move(self, window: NDArray[np.intp], place: int) -> None:
        """Add the DeepFool move of one window, shape (1,), and clip."""
        import torch

        settings, own = self._settings, int(self._clean[window[0]])
        rivals = self._clean.new_tensor([k for k in range(self._problem.n_classes) if k != own])
        total = torch.zeros_like(self.pattern)
        start = total.clone() if settings.from_clean else self.pattern
        for _ in range(settings.max_steps):
            # One copy for each rival class gives all their gradients in one backward pass.
            copies = (start + total).expand(len(rivals), -1, -1).clone().requires_grad_()
            logits = self._problem.logits(copies, self._xi, window, place)[:, 0]
            gaps = logits.gather(1, rivals[:, None])[:, 0] - logits[:, own]
            if gaps.max() > 0:
                break
            (slopes,) = torch.autograd.grad(gaps.sum(), copies)
            norms = slopes.flatten(1).norm(dim=1).clamp(min=1e-12)
            distances = (1e-4 - gaps.detach()) / norms
            nearest = distances.argmin()
            scale = (1 + settings.overshoot) * distances[nearest] / norms[nearest]
            total.addcmul_(slopes[nearest], scale)
        self.pattern = (self.pattern + total.nan_to_num()).clamp_(-1, 1)
