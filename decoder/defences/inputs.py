"""A classifier behind the step of an input defence, and the gradient through that step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import InputError
from ...core.memory import raise_if_out_of_memory
from ..classifier import Classifier, batches, explained
from ..models.base import Fitted, Model, Training
from ..spec import DecoderSpec

Transform = Callable[[Tensor, DecoderSpec], Tensor]

_PROBE_XI = 0.2


@dataclass(eq=False)
class Transformed(Classifier):
    """``exact`` chooses the step's own gradient or the stand-in's. None takes the better."""

    inner: Classifier
    spec: DecoderSpec
    transform: Transform
    stand_in: Transform
    exact: bool | None = None

    def __post_init__(self) -> None:
        self.device = self.inner.device

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        return self.inner.predict(_apply(self.transform, windows, self.spec, self.device))

    def logits(self, windows: Tensor) -> Tensor:
        if self._follows_own_gradient:
            return self.inner.logits(self._with_own_gradient(windows))
        close = self.stand_in(windows, self.spec)
        return self.inner.logits(
            self.transform(windows.detach(), self.spec) + (close - close.detach())
        )

    @property
    def has_gradient(self) -> bool:
        return self.inner.has_gradient

    @property
    def gradient_note(self) -> str:
        if self._follows_own_gradient:
            return self.inner.gradient_note
        return "The defence hides its gradient, so attacks follow that of a stand-in (BPDA)."

    def features(self, windows: Tensor) -> Tensor | None:
        return self.inner.features(self.transform(windows, self.spec))

    def arrays(self) -> dict[str, np.ndarray]:
        return self.inner.arrays()

    def _with_own_gradient(self, windows: Tensor) -> Tensor:
        """The step's result. Its gradient is zero if the step leaves autograd, as for NumPy."""
        try:
            result = self.transform(windows, self.spec)
        except RuntimeError as error:
            raise_if_out_of_memory(error)
            result = self.transform(windows.detach(), self.spec)
        return result + 0 * windows

    @cached_property
    @torch.inference_mode(False)  # This turns autograd on, whoever asks first.
    def _follows_own_gradient(self) -> bool:
        """By default, whether that gradient foretells most of the change that a template makes."""
        if self.exact is not None:
            return self.exact
        shape = 2, 2, len(self.spec.ch_names), self.spec.n_times
        x, noise = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(self.device)
        added = _PROBE_XI * noise.sign()
        clean = self._with_own_gradient(x.requires_grad_())
        change = self.transform(x.detach() + added, self.spec) - clean.detach()
        (slope,) = torch.autograd.grad((clean * change.detach()).sum(), x)
        return bool(0.5 < (slope * added).sum() / change.square().sum() < 2)


@torch.no_grad()
def _apply(
    transform: Transform, windows: NDArray[np.float32], spec: DecoderSpec, device: torch.device
) -> NDArray[np.float32]:
    with explained("The defence's `transform` fails", "Check its code and its settings."):
        parts = batches(torch.tensor(windows, dtype=torch.float32, device=device), 256)
        return torch.cat([transform(part, spec) for part in parts]).numpy(force=True)


def fit_transformed(
    transform: Transform, stand_in: Transform, model: type[Model], training: Training
) -> Fitted:
    spec, trials = training.spec, training.trials
    windows = _apply(transform, trials.windows, spec, training.device)
    alone = _apply(transform, trials.windows[-1:], spec, training.device)
    if windows.shape != trials.windows.shape or not np.allclose(alone, windows[-1:], atol=1e-4):
        raise InputError(
            "The defence's `transform` must keep the windows' shape, and give finite values that "
            "depend neither on the rest of the batch nor on chance. Change its code."
        )
    inner, validation = model.fit(replace(training, trials=replace(trials, windows=windows)))
    return Transformed(inner, spec, transform, stand_in), validation
