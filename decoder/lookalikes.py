"""Simple classifiers of a decoder's own windows, whose gradients stand in where it has none.

Decoders of one task listen to much the same, so what misleads these tends to mislead it.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .classical import Classical
from .classifiers import Classifier

_MOST_WINDOWS = 2000


class _Linear(Classifier):
    """Ridge regression from every value of a window to the classes, each of equal weight."""

    def __init__(self, windows: NDArray[np.float32], labels: NDArray[np.intp]) -> None:
        from sklearn.linear_model import Ridge

        values = windows.reshape(len(windows), -1)
        penalty = float(values.var(0).sum())  # as much as one window's energy
        targets, weights = np.eye(labels.max() + 1)[labels], 1 / np.bincount(labels)[labels]
        model = Ridge(penalty).fit(values, targets, weights / weights.mean())
        self._weight = torch.tensor(model.coef_, dtype=torch.float32)
        self._bias = torch.tensor(model.intercept_, dtype=torch.float32)

    def logits(self, windows: Tensor) -> Tensor:
        return windows.flatten(1) @ self._weight.T + self._bias

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        return self.logits(torch.from_numpy(windows)).numpy()

    def arrays(self) -> dict[str, np.ndarray]:
        return {"weight": self._weight.numpy(), "bias": self._bias.numpy()}


def lookalikes(
    windows: NDArray[np.float32], labels: NDArray[np.intp], n_classes: int, *, evoked: bool
) -> Iterator[Classifier]:
    """Fitted to ``windows`` (n_windows, n_channels, n_times). None if a class is too rare."""
    some = np.random.default_rng(0).permutation(len(windows))[:_MOST_WINDOWS]
    windows, labels = windows[some], labels[some]
    if np.bincount(labels, minlength=n_classes).min() < 2:
        return
    yield Classical.fit(windows, labels, evoked=evoked)
    if evoked:
        yield _Linear(windows, labels)
