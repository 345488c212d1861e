"""A bank of spatio-temporal filters into log power and a linear layer, trained on its worst case.

A signal of at most xi moves a filter's RMS by no more than xi times the absolute sum of its
spatial weights times its temporal gain. Training meets every window with each power moved that far
against it, so the filters drop the channels and frequencies that they can spare.
"""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import conv1d, cross_entropy

from ...core import InputError, Progress, option
from ...core.eeg.victim import Logits
from ..bounds.reach import Reach, convolve
from ..classifier import Classifier, Stages, batches
from ..spec import DecoderSpec
from .base import Arrays, Fitted, Mask, Model, Training, class_weights, shuffled

TRAINED_XI = 0.05
FLOOR = 1e-3  # squared spreads; added to a power before its logarithm

_FILTERS = 16
_SECONDS = 0.25  # of a temporal filter
_STEPS, _BATCH_SIZE, _RATE = 300, 32, 0.03
_RAMP = 0.4  # of the steps, over which the budget grows from nothing
_CLEAN_SHARE = 0.3  # of the loss
_GAIN = 0.2  # the standard deviation of a window's log gain
_DECAY = 1e-3  # of the linear layer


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
            self._tail(_filtered(self.spatial, self.taps, x.double())) for x in parts if len(x)
        ]
        return torch.cat([self.bias.new_empty(0, len(self.bias)), *logits]).float().numpy()

    def logits(self, windows: Tensor) -> Tensor:
        sources = self.spatial @ windows
        return self._tail(conv1d(sources, self.taps[:, None], groups=len(self.taps)))

    def perturbed(self, windows: Tensor) -> Logits:
        return Stages(self._tail, lambda x: _filtered(self.spatial, self.taps, x)).perturbed(
            windows
        )

    def _tail(self, sources: Tensor) -> Tensor:
        features = (sources.square().mean(-1) + FLOOR).log()
        return features @ self.weight.to(features).T + self.bias.to(features)

    @classmethod
    def fit(cls, training: Training, xi: float = TRAINED_XI) -> Fitted:
        """``xi`` is the budget whose worst case it learns from."""
        _check(training.spec)
        n_steps = training.max_steps or _STEPS

        def fit(fitted: Mask, progress: Progress) -> Classifier:
            return cls(*_learn(training, fitted, xi, n_steps, progress))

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


def _filtered(spatial: Tensor, taps: Tensor, windows: Tensor) -> Tensor:
    """The filters' outputs (B, n_filters, n_times - n_taps + 1), by FFT."""
    sources = convolve(spatial.to(windows) @ windows, taps.to(windows).flip(-1))
    return sources[..., taps.shape[-1] - 1 : windows.shape[-1]]


def _first_filters(spec: DecoderSpec, windows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Wavelets that are spread over the band, and random mixtures of the channels."""
    rate = spec.sfreq / spec.decim
    n_taps = max(1, min(round(_SECONDS * rate), spec.n_times // 2))
    low, high = spec.preprocessing.band
    hertz = low + (high - low) * (torch.arange(_FILTERS) + 0.5) / _FILTERS
    time = (torch.arange(n_taps) - (n_taps - 1) / 2) / rate
    taps = torch.cos(2 * math.pi * hertz[:, None] * time) * torch.hann_window(n_taps + 1)[1:]
    return 0.1 * torch.randn(_FILTERS, len(spec.ch_names)), taps


def _learn(
    training: Training, fitted: Mask, xi: float, n_steps: int, progress: Progress
) -> list[Tensor]:
    """The fields of a ``BandPower`` that has learned from the trials in a mask."""
    spec, trials = training.spec, training.trials
    windows, labels = torch.from_numpy(trials.windows), torch.from_numpy(trials.window_labels)
    index, n_classes = torch.from_numpy(trials.windows_of(fitted)), len(spec.classes)
    reach, shares = Reach.of(spec.preprocessing), class_weights(labels[index], n_classes)
    mixing, shapes = _first_filters(spec, windows[index], labels[index])
    weight, bias = torch.zeros(n_classes, _FILTERS), torch.zeros(n_classes)
    learned = [each.requires_grad_() for each in (mixing, shapes, weight, bias)]
    optimiser = torch.optim.Adam(learned, _RATE, fused=True)
    order = shuffled(index, _BATCH_SIZE, np.random.default_rng(spec.seed))
    centre = torch.zeros(_FILTERS)  # of the features, which the linear layer sees without it
    for step in range(n_steps):
        if step % 20 == 0:
            progress(step / n_steps, "fitting")
        done, batch = step / n_steps, next(order)
        optimiser.param_groups[0]["lr"] = _RATE * (1 + math.cos(math.pi * done)) / 2
        spatial, taps = (each / each.norm(dim=1, keepdim=True) for each in (mixing, shapes))
        sources = _filtered(spatial, taps, windows[batch])
        gain = (_GAIN * torch.randn(len(batch), 1)).exp()
        rms = gain * torch.linalg.vector_norm(sources, dim=-1) / math.sqrt(sources.shape[-1])
        budget = xi * min(1.0, done / _RAMP)
        moved = budget * spatial.abs().sum(1) * reach.rms_gain(taps, sources.shape[-1])
        clean, low, high = (
            (each.square() + FLOOR).log() for each in (rms, (rms - moved).relu(), rms + moved)
        )
        mean = clean.detach().mean(0)
        centre = centre.lerp(mean, 0.1 if step else 1.0)
        truth = labels[batch]
        rival = weight - weight[truth, None]  # (B, n_classes, n_filters): against the true class
        worst = torch.where(rival > 0, high[:, None], low[:, None])
        loss = _DECAY * weight.square().sum()
        for share, features in ((_CLEAN_SHARE, clean[:, None]), (1 - _CLEAN_SHARE, worst)):
            logits = (rival * (features - centre)).sum(-1) + bias
            loss = loss + share * cross_entropy(logits, truth, shares)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    spatial, taps = (each / each.norm(dim=1, keepdim=True) for each in (mixing, shapes))
    return [each.detach() for each in (spatial, taps, weight, bias - weight @ centre)]
