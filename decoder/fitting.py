"""Fitting networks to windows, with early stopping on validation trials."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..core import Progress
from .classifiers import Classifier, NetworkClassifier
from .models import Network


@dataclass(frozen=True)
class Schedule:
    """Adam's settings and when to stop. Steps are optimiser steps."""

    learning_rate: float = 1e-3
    batch_size: int = 64
    check_every: int = 20
    patience: int = 100  # steps without a better validation loss
    min_gain: float = 0.01  # by which the loss must fall to count as better
    max_steps: int = 5000

    def for_size(self, n_windows: int) -> "Schedule":
        """Stretched for many windows, so that patience lasts at least four passes over them."""
        stretch = math.ceil(4 * n_windows / self.batch_size / self.patience)
        return replace(
            self, check_every=stretch * self.check_every, patience=stretch * self.patience
        )


def class_weights(labels: Tensor, n_classes: int) -> Tensor:
    """Weights (n_classes,) that give every class the same share of the loss."""
    counts = torch.bincount(labels, minlength=n_classes).clamp(min=1)
    return len(labels) / (n_classes * counts.float())


def shuffled(index: Tensor, size: int, rng: np.random.Generator) -> Iterator[Tensor]:
    """Whole batches of ``index`` for ever, in a new order on each pass."""
    size = min(size, len(index))
    while True:
        order = index[torch.from_numpy(rng.permutation(len(index)))]
        yield from order[: len(order) // size * size].split(size)


class Fit:
    """One network on its way through training."""

    def __init__(
        self,
        network: Network,
        prepared: Any,
        labels: Tensor,
        index: NDArray[np.intp],
        schedule: Schedule,
        rng: np.random.Generator,
    ) -> None:
        """``prepared`` is from ``Network.prepare``; ``index`` picks the windows to learn from."""
        self.network = network.train()
        self._trainer = network.bind(prepared)
        self._labels = labels
        self._index = torch.from_numpy(index).to(labels.device)
        self._weights = class_weights(labels[self._index], int(labels.max()) + 1)
        parameters = self.learned.parameters()
        self._optimiser = torch.optim.Adam(parameters, schedule.learning_rate, fused=True)
        self._batches = shuffled(self._index, schedule.batch_size, rng)

    @property
    def learned(self) -> nn.Module:
        """All that training changes."""
        return self.network

    def _training_logits(self, batch: Tensor) -> Tensor:
        return self._trainer(batch)

    def advance(self, n_steps: int) -> None:
        for _ in range(n_steps):
            batch = next(self._batches)
            loss = cross_entropy(self._training_logits(batch), self._labels[batch], self._weights)
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
            self.network.constrain()

    def logits(self, windows: Tensor) -> Tensor:
        """What the present weights make of validation windows."""
        return self.network.fold()(windows)

    def classifier(self) -> Classifier:
        """The finished classifier."""
        return NetworkClassifier(self.network)

    def calibrate(self, at_most: int | None = None) -> None:
        """Set the batch norms from the training windows, or from an even sample of them."""
        stride = -(-len(self._index) // at_most) if at_most else 1
        self._trainer.calibrate(self._index[::stride])


@dataclass(frozen=True)
class Stop:
    """Where the validation loss was lowest."""

    steps: int
    logits: Tensor  # (n_held_out_windows, n_classes), the fits' in turn
    weights: list[dict[str, Tensor]]  # of each fit


def stop_early(
    fits: Sequence[Fit],
    held_out: Sequence[Tensor],
    labels: Tensor,
    schedule: Schedule,
    progress: Progress,
) -> Stop:
    """Advance ``fits`` together until their pooled, class-weighted validation loss stops falling.

    ``held_out`` holds each fit's validation windows, and ``labels`` those of all in turn.
    """
    best, best_loss, steps, last_gain, mark = None, np.inf, 0, 0, np.inf
    done = 0.0
    while best is None or (steps < schedule.max_steps and steps - last_gain < schedule.patience):
        n_steps = min(schedule.check_every, schedule.max_steps - steps)
        steps += n_steps
        for fit in fits:
            fit.advance(n_steps)
            fit.calibrate(at_most=256)
        pairs = zip(fits, held_out, strict=True)
        logits = torch.cat([fit.logits(windows) for fit, windows in pairs])
        loss = float(cross_entropy(logits, labels, class_weights(labels, logits.shape[1])))
        if loss < mark - schedule.min_gain:
            mark, last_gain = loss, steps
        if best is None or loss < best_loss:
            weights = [copy.deepcopy(fit.learned.state_dict()) for fit in fits]
            best, best_loss = Stop(steps, logits, weights), loss
        # The end moves away with each gain, so the bar shows the share of the steps now due.
        done = max(done, steps / min(last_gain + schedule.patience, schedule.max_steps))
        progress(min(done, 1.0), f"validation loss {best_loss:.3f}")
    return best
