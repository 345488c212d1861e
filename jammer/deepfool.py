"""DeepFool-UAP (Moosavi-Dezfooli et al. 2017, for EEG in Liu et al. 2021). Non-target only.

Each trial whose decision the pattern has not yet changed adds its DeepFool move, the shortest way
to the nearest linearised class boundary. The sum is then clipped to the budget.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core import Progress
from ..core.victim import Examples
from .placement import Placement
from .settings import DeepFool
from .tlm import Result

_LOOK_AHEAD = 16  # windows checked at once in the search for one that is not fooled yet
_CHECK_EVERY = 32  # moves between measurements of the fooling rate
_CHECK_SIZE = 256  # windows that it is measured on


class _Search:
    """One pattern, in units of xi. A place is a seed: one draw of where the pattern lands."""

    def __init__(
        self,
        xi: float,
        shape: tuple[int, int],
        examples: Examples,
        placement: Placement,
        settings: DeepFool,
    ) -> None:
        self._xi, self._examples, self._placement = xi, examples, placement
        self._settings = settings
        clean_logits = examples.clean_logits()
        self._clean, self._n_classes = clean_logits.argmax(1), clean_logits.shape[1]
        self.pattern = torch.zeros(shape, device=examples.device)

    def _logits(self, patterns: Tensor, windows: NDArray[np.intp], place: int) -> Tensor:
        trials, rng = self._examples.trial[windows], np.random.default_rng(place)
        delta, which = self._placement(patterns, trials, rng)
        index = torch.from_numpy(windows).to(patterns.device)
        return self._examples.logits(index, delta * self._xi, which)

    @torch.no_grad()
    def fooled(self, windows: NDArray[np.intp], place: int) -> NDArray[np.bool_]:
        decisions = self._logits(self.pattern[None], windows, place)[0].argmax(1)
        return (decisions != self._clean[windows]).cpu().numpy()

    def move(self, window: NDArray[np.intp], place: int) -> None:
        """Add the DeepFool move of one window, shape (1,), and clip."""
        settings, own = self._settings, int(self._clean[window[0]])
        rivals = torch.tensor([k for k in range(self._n_classes) if k != own], device=self._device)
        start = self.pattern * (not settings.from_clean)
        total = torch.zeros_like(start)
        for _ in range(settings.max_steps):
            # One copy for each rival class gives all their gradients in one backward pass.
            copies = (start + total).expand(len(rivals), -1, -1).clone().requires_grad_()
            logits = self._logits(copies, window, place)[:, 0]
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

    @property
    def _device(self) -> torch.device:
        return self.pattern.device


def universal_deepfool(
    xi: float,
    shape: tuple[int, int],
    examples: Examples,
    placement: Placement,
    settings: DeepFool,
    seed: int,
    progress: Progress,
) -> Result:
    """The pattern with the highest fooling rate on the examples that the passes come across."""
    rng = np.random.default_rng([seed, 3])
    search = _Search(xi, shape, examples, placement, settings)
    sample = rng.permutation(len(examples.trial))[:_CHECK_SIZE]
    checks = np.array_split(sample, min(len(sample), 8 if placement.varies else 4))
    first, sizes = np.unique(examples.trial, return_index=True, return_counts=True)[1:]
    best, n_moves = Result(np.zeros(shape, np.float32), -1.0, -1.0, 0), 0

    def keep_if_best() -> bool:
        """Whether the wanted rate has been reached."""
        nonlocal best
        fooled = [search.fooled(windows, place) for place, windows in enumerate(checks)]
        if (rate := float(np.concatenate(fooled).mean())) > best.rate:
            best = Result((search.pattern * xi).cpu().numpy(), rate, rate, n_moves)
        return best.rate >= settings.wanted_rate

    for n_passes in range(settings.max_passes):
        queue = rng.permutation(first + rng.integers(sizes))  # one window of each trial
        while len(queue):
            place = int(rng.integers(2**32))
            fooled = search.fooled(queue[:_LOOK_AHEAD], place)
            if fooled.all():
                queue = queue[len(fooled) :]
                continue
            window, queue = np.split(queue[fooled.argmin() :], [1])
            search.move(window, place)
            n_moves += 1
            if n_moves % _CHECK_EVERY == 0 and keep_if_best():
                break
        reached = keep_if_best()
        progress(1.0 if reached else (n_passes + 1) / settings.max_passes, f"rate {best.rate:.2f}")
        if reached:
            break
    return best
