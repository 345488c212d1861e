"""A linear decoder for evoked responses: xDAWN, means over short bins, and shrinkage LDA.

The three steps are multiplied out, so that a logit is one weighted sum of the window's values.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import Progress
from ...core.eeg.victim import Logits
from ..classifier import Classifier, Stages
from ..spec import DecoderSpec
from .base import Arrays, Fitted, Mask, Model, Training
from .classical import Matrix, for_each_class, xdawn

_BIN_SECONDS = 0.04
_MOST_FEATURES = 1500  # The bins widen to keep within this.


@dataclass(frozen=True, eq=False)
class Linear(Classifier, Model):
    """Decisions come from NumPy in double precision, and attacks follow the same sum in torch."""

    title = "Linear decoder"
    summary = "The linear decoder, for evoked responses, is xDAWN and LDA, and can be proven."

    weight: Matrix  # (n_classes, n_channels, n_times)
    bias: Matrix  # (n_classes,)

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        logits = np.einsum("bct,kct->bk", windows, self.weight) + self.bias
        return logits.astype(np.float32)

    def logits(self, windows: Tensor) -> Tensor:
        weight, bias = windows.new_tensor(self.weight), windows.new_tensor(self.bias)
        return windows.flatten(1) @ weight.flatten(1).T + bias

    def perturbed(self, windows: Tensor) -> Logits:
        return Stages(lambda logits: logits, self.logits).perturbed(windows)

    @classmethod
    def fit(cls, training: Training) -> Fitted:
        trials, spec = training.trials, training.spec

        def fit(fitted: Mask, progress: Progress) -> Classifier:
            progress(0.0, "fitting")
            index = trials.windows_of(fitted)
            return cls.of(
                trials.windows[index], trials.window_labels[index], spec.sfreq / spec.decim
            )

        return training.cross_validate(fit)

    @classmethod
    def of(cls, windows: NDArray[np.float32], labels: NDArray[np.intp], sfreq: float) -> Self:
        """Fitted to windows (n_windows, n_channels, n_times) at ``sfreq`` Hz."""
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        filters, _ = xdawn(windows.astype(np.float64), labels)
        n_times, n_classes = windows.shape[2], len(np.unique(labels))
        n_bins = min(round(n_times / sfreq / _BIN_SECONDS), _MOST_FEATURES // len(filters), n_times)
        n_bins = max(n_bins, 1)
        means = np.eye(n_bins)[np.arange(n_times) * n_bins // n_times]  # (n_times, n_bins)
        means /= means.sum(0)
        features = (filters @ (windows @ means)).reshape(len(windows), -1)
        priors = np.full(n_classes, 1 / n_classes)
        model = LinearDiscriminantAnalysis("lsqr", "auto", priors).fit(features, labels)
        weight, bias = for_each_class(model.coef_, model.intercept_)
        return cls(filters.T @ weight.reshape(n_classes, len(filters), n_bins) @ means.T, bias)

    def arrays(self) -> dict[str, Matrix]:
        return {"weight": self.weight, "bias": self.bias}

    @classmethod
    def load(cls, spec: DecoderSpec, arrays: Arrays, device: torch.device) -> Self:
        n_classes = len(spec.classes)
        expected = {"weight": (n_classes, len(spec.ch_names), spec.n_times), "bias": (n_classes,)}
        if {name: array.shape for name, array in arrays.items()} != expected:
            raise ValueError("its weights are not those of a linear decoder")
        return cls(**{name: array.astype(np.float64) for name, array in arrays.items()})
