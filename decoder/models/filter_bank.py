"""The band-power decoder's filters, and how they learn from their worst case.

A signal of at most xi moves a filter's RMS by no more than xi times the absolute sum of its
spatial weights times its ``Reach.rms_gain``. Training meets every window with each RMS moved that
far against it, so the filters drop the channels and frequencies that they can spare.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from ...core import Progress
from ...core.adam import Adam
from ..bounds.reach import Reach, filtered
from ..spec import DecoderSpec
from .base import Mask, Training, class_weights, shuffled

FLOOR = 1e-3  # squared spreads; added to a power before its logarithm

_FILTERS, _BANDS = 16, 12
_SECONDS = 0.5  # of a temporal filter
_NEIGHBOURS = 4  # of a channel, in the filters that training starts from
_MOST_WINDOWS = 200  # that those filters are chosen on
_BATCH_SIZE = 32
_RATES = (0.015, 0.03)  # of the filters and of the linear layer; they fall to zero
_RAMP = 0.4  # of the steps, over which the budget grows from nothing
_CLEAN_SHARE = 0.5  # of the loss
_GAIN = 0.2  # the standard deviation of a window's log gain
_DECAY = 0.02  # of the linear layer


def learn(
    training: Training, fitted: Mask, xi: float, n_steps: int, progress: Progress
) -> list[Tensor]:
    """The spatial filters, taps, weights and biases, from the trials in a mask."""
    spec, trials = training.spec, training.trials
    windows, labels = torch.from_numpy(trials.windows), torch.from_numpy(trials.window_labels)
    index, n_classes = torch.from_numpy(trials.windows_of(fitted)), len(spec.classes)
    reach, shares = Reach.of(spec.preprocessing), class_weights(labels[index], n_classes)
    some = index[:: math.ceil(len(index) / _MOST_WINDOWS)]
    filters = [each.requires_grad_() for each in _first_filters(spec, windows[some], labels[some])]
    weight = torch.zeros(n_classes, _FILTERS, requires_grad=True)
    bias = torch.zeros(n_classes, requires_grad=True)
    optimiser = Adam(filters)
    optimiser.add([weight, bias], _RATES[1] / _RATES[0])
    order = shuffled(index, _BATCH_SIZE, np.random.default_rng(spec.seed))
    centre = torch.zeros(_FILTERS)  # of the log powers; the linear layer sees them without it
    for step in range(n_steps):
        done, batch = step / n_steps, next(order)
        if step % 20 == 0:
            progress(done, "fitting")
        optimiser.lr = _RATES[0] * (1 + math.cos(math.pi * done)) / 2
        (spatial, taps), truth = map(normalize, filters), labels[batch]
        sources = _varied(filtered(spatial, taps, windows[batch]), truth, spec.paradigm.blend)
        n_times = sources.shape[-1]
        rms = torch.linalg.vector_norm(sources, dim=-1) / math.sqrt(n_times)
        moved = xi * min(1.0, done / _RAMP) * spatial.abs().sum(1) * reach.rms_gain(taps, n_times)
        sizes = torch.stack([rms, (rms - moved).relu(), rms + moved])
        clean, low, high = (sizes.square() + FLOOR).log()[:, :, None]  # each (B, 1, F)
        centre = centre.lerp(clean.detach().mean((0, 1)), 0.1 if step else 1.0)
        rival = weight - weight[truth, None]  # (B, K, F): each class against the true one
        worst = torch.where(rival > 0, high, low)
        loss = _DECAY * weight.square().sum()
        for share, features in ((_CLEAN_SHARE, clean), (1 - _CLEAN_SHARE, worst)):
            logits = (rival * (features - centre)).sum(-1) + bias
            loss = loss + share * cross_entropy(logits, truth, shares)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return [each.detach() for each in (*map(normalize, filters), weight, bias - weight @ centre)]


def _varied(sources: Tensor, labels: Tensor, blend: bool) -> Tensor:
    """Each window with a random gain, and with `blend` mixed with another of its class."""
    count = len(labels)
    if blend:
        is_alike = (labels == labels[:, None]).fill_diagonal_(False)
        others = (is_alike * (1 + torch.rand(count, count))).argmax(1)
        angle = (is_alike.any(1) * (torch.rand(count) - 0.5) * math.pi / 2)[:, None, None]
        sources = sources * angle.cos() + sources[others] * angle.sin()
    return sources * (_GAIN * torch.randn(count, 1, 1)).exp()


def _first_filters(spec: DecoderSpec, windows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The sparse filters whose log power parts the classes best, by Fisher's ratio.

    Each is a wavelet on one channel, alone or without what its neighbours predict of it. From a
    random start, the filters learn a few trials by heart instead.
    """
    rate, (low, high) = spec.sfreq / spec.decim, spec.preprocessing.band
    n_taps = max(1, min(round(_SECONDS * rate), spec.n_times // 2))
    hertz = low + (high - low) * (torch.arange(_BANDS) + 0.25) / _BANDS
    time = (torch.arange(n_taps) - (n_taps - 1) / 2) / rate
    wavelets = torch.cos(2 * math.pi * hertz[:, None] * time) * torch.hann_window(n_taps + 1)[1:]
    spectra, mixtures, ratios = torch.fft.rfft(windows), [], []
    for gains in torch.fft.rfft(wavelets, spec.n_times).abs():
        passed = gains >= 0.2 * gains.max()
        in_band = torch.view_as_real(spectra[..., passed] * gains[passed]).flatten(2)
        mixtures.append(_local_mixtures(torch.einsum("bct,bdt->cd", in_band, in_band)))
        powers = ((mixtures[-1] @ in_band).square().mean(-1) + FLOOR).log()
        means = torch.stack([powers[labels == each].mean(0) for each in labels.unique()])
        ratios.append(means.var(0, correction=0) / (powers.var(0, correction=0) + 1e-12))
    best = torch.cat(ratios).topk(_FILTERS).indices
    return torch.cat(mixtures)[best], wavelets[best // len(mixtures[0])]


def _local_mixtures(covariance: Tensor) -> Tensor:
    """Each channel, and each less its regression on those most like it: shape (2 C, C)."""
    identity, sizes = torch.eye(len(covariance)), covariance.diag().sqrt()
    likeness = (covariance / sizes / sizes[:, None]).abs().fill_diagonal_(-1)
    near = likeness.topk(min(_NEIGHBOURS, len(covariance) - 1)).indices
    among = covariance[near[:, :, None], near[:, None]] * (1 + 0.01 * torch.eye(near.shape[1]))
    weights = torch.linalg.solve(among, covariance.gather(1, near)[..., None])[..., 0]
    return torch.cat([identity, identity.scatter(1, near, -weights)])
