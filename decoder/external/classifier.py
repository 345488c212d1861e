"""A user's model as a classifier: its input in the form that it wants, its output as logits."""

import textwrap
from abc import ABC, abstractmethod
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import InputError
from ...core.units import parse_unit
from ..classifiers import Classifier
from ..spec import DecoderSpec
from .description import Description

Output = Literal["logits", "probabilities"]
_BATCH = 64
_LEAST = 1e-30  # a probability


class Model(ABC):
    """One kind of model. It gives a score for each class, or one for the second of two."""

    kind: str
    has_gradient = False
    device = torch.device("cpu")

    @abstractmethod
    def __call__(self, inputs: Tensor) -> Tensor: ...

    @abstractmethod
    def parts(self) -> dict[str, bytes]:
        """What a decoder's file must hold to make it again."""


class External(Classifier):
    def __init__(
        self, model: Model, description: Description, spec: DecoderSpec, output: Output
    ) -> None:
        self.model, self.device, self._output = model, model.device, output
        self._description, self._n_classes = description, len(spec.classes)

        def column(values: object) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=self.device).reshape(-1, 1)

        scale = spec.spread_uv / parse_unit(description.unit or 1)
        self._scale = column(1.0 if description.scaling == "moving" else scale)
        self._mean, self._std = column(description.mean or 0.0), column(description.std or 1.0)
        rate, start = spec.sfreq / spec.decim, description.window[0]
        edges = [round((time - start) * rate) for time in description.baseline]
        self._baseline = slice(edges[0], edges[1] + 1) if edges else None

    def _inputs(self, windows: Tensor) -> Tensor:
        described, signal = self._description, windows * self._scale
        if described.reference:
            signal = signal - signal.mean(1, keepdim=True)
        if self._baseline:
            signal = signal - signal[..., self._baseline].mean(2, keepdim=True)
        if described.scaling == "zscore":
            signal = signal - signal.mean(2, keepdim=True)
            signal = signal * signal.square().mean(2, keepdim=True).clamp(min=1e-12).rsqrt()
        signal = (signal - self._mean) / self._std
        axes = list(described.axes)
        if "features" in axes:
            signal = signal.flatten(1)
        elif axes.index("times") < axes.index("channels"):
            signal = signal.transpose(1, 2)
        for position, axis in enumerate(axes):
            signal = signal.unsqueeze(position) if axis == "1" else signal
        return signal.contiguous()

    def scores(self, windows: Tensor) -> Tensor:
        """The model's own output for windows in spreads, shape (B, n_classes) or (B, 1)."""
        inputs = self._inputs(windows)
        try:
            scores = self.model(inputs)
        except (torch.OutOfMemoryError, MemoryError):
            raise
        except Exception as error:  # It is the user's code, and may raise anything.
            raise InputError(
                f"The model fails on an input of shape {tuple(inputs.shape)}: "
                f"{textwrap.shorten(str(error), 400)} Check `channels`, `window`, `n_times` and "
                "`axes` in its description."
            ) from error
        shape = tuple(scores.shape)
        if scores.ndim != 2 and shape[:1] == (len(inputs),):  # A score at each time is averaged.
            scores = scores.reshape(len(inputs), (*shape, 1)[1], -1).mean(2)
        widths = (self._n_classes, 1) if self._n_classes == 2 else (self._n_classes,)
        if tuple(scores.shape) not in [(len(inputs), width) for width in widths]:
            raise InputError(
                f"The model's output for {len(inputs)} windows has the shape {shape}, and its "
                f"description has {self._n_classes} classes. Correct `classes`."
            )
        return scores.float()

    def _logits(self, windows: Tensor) -> Tensor:
        scores = self.scores(windows)
        if self._output == "logits":
            return scores if scores.shape[1] > 1 else torch.cat([-scores, scores], 1) / 2
        shares = scores if scores.shape[1] > 1 else torch.cat([1 - scores, scores], 1)
        return shares.clamp(min=_LEAST).log()

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        with torch.no_grad():
            batches = torch.tensor(windows, device=self.device).split(_BATCH)
            logits = torch.cat([self._logits(batch) for batch in batches]).numpy(force=True)
        if not np.isfinite(logits.max(axis=1)).all():
            raise InputError("The model's output is not a number. Check `unit` in its description.")
        return logits

    @property
    def has_gradient(self) -> bool:
        return self.model.has_gradient

    def logits(self, windows: Tensor) -> Tensor:
        return self._logits(windows if self.has_gradient else windows.detach())

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.frombuffer(part, np.uint8) for name, part in self.model.parts().items()}


def output_kind(scores: Tensor) -> Output:
    """What a model's scores on many windows are. Log-probabilities serve as logits."""
    sums = scores.shape[1] == 1 or bool(((scores.sum(1) - 1).abs() < 1e-3).all())
    return "probabilities" if sums and bool(((scores >= 0) & (scores <= 1)).all()) else "logits"
