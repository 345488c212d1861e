"""A bank of spatio-temporal filters into log power and a linear layer, which can be proven."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import conv1d

from ...core import InputError, Progress, option
from ...core.eeg.victim import Logits
from ..bounds.reach import filtered
from ..classifier import Classifier, Stages, batches
from ..spec import CERTIFIED_XI, DecoderSpec
from .base import Arrays, Fitted, Mask, Model, Training
from .filter_bank import FLOOR, learn

_STEPS = 200


@dataclass(frozen=True, eq=False)
class BandPower(Classifier, Model):
    """Decisions are taken in double precision, and attacks follow the same steps in single."""

    title = "Band-power decoder"
    summary = "The band-power decoder is a filter bank that is trained so that it can be proven."

    spatial: Tensor  # (n_filters, n_channels)
    taps: Tensor  # (n_filters, n_taps); each output is their sum with that many samples in turn
    weight: Tensor  # (n_classes, n_filters)
    bias: Tensor  # (n_classes,)

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        parts = batches(torch.tensor(windows))
        logits = [
            self._tail(filtered(self.spatial, self.taps, x.double())) for x in parts if len(x)
        ]
        return torch.cat([self.bias.new_empty(0, len(self.bias)), *logits]).float().numpy()

    def logits(self, windows: Tensor) -> Tensor:
        sources = self.spatial @ windows
        return self._tail(conv1d(sources, self.taps[:, None], groups=len(self.taps)))

    def perturbed(self, windows: Tensor) -> Logits:
        return Stages(self._tail, lambda x: filtered(self.spatial, self.taps, x)).perturbed(windows)

    def _tail(self, sources: Tensor) -> Tensor:
        features = (sources.square().mean(-1) + FLOOR).log()
        return features @ self.weight.to(features).T + self.bias.to(features)

    @classmethod
    def fit(cls, training: Training, xi: float = CERTIFIED_XI) -> Fitted:
        """``xi`` is the budget whose worst case it learns from."""
        _check(training.spec)
        n_steps = training.max_steps or _STEPS

        def fit(fitted: Mask, progress: Progress) -> Classifier:
            return cls(*learn(training, fitted, xi, n_steps, progress))

        return training.cross_validate(fit, n_steps)

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name).numpy() for field in fields(self)}

    @classmethod
    def load(cls, spec: DecoderSpec, arrays: Arrays, device: torch.device) -> Self:
        (n_filters, n_taps), n_classes = arrays["taps"].shape, len(spec.classes)
        expected = {
            "spatial": (n_filters, len(spec.ch_names)),
            "taps": (n_filters, n_taps),
            "weight": (n_classes, n_filters),
            "bias": (n_classes,),
        }
        shapes = {name: array.shape for name, array in arrays.items()}
        if shapes != expected or not (0 < n_filters <= 1024 and 0 < n_taps <= spec.n_times):
            raise ValueError("its weights are not those of a band-power decoder")
        return cls(**{name: torch.tensor(array).float() for name, array in arrays.items()})


def _check(spec: DecoderSpec) -> None:
    paradigm = spec.paradigm
    if paradigm.evoked or paradigm.flicker:
        kind = "a waveform after the cue" if paradigm.evoked else "a line in the spectrum"
        better = option("model", "linear" if paradigm.evoked else "classical")
        raise InputError(
            f"The band-power decoder is for the power of rhythms, as in motor imagery, and in "
            f"{paradigm.title} a class is {kind}. Use {better}."
        )
    if spec.scaling != "fixed":
        raise InputError(
            f"{spec.scaling} scaling takes away the power that the band-power decoder reads, and "
            f"its proof too. Use {option('scaling', 'fixed')}."
        )
