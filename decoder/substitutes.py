"""Our networks as substitutes for a victim: trained on whatever batch comes, with no dropout."""

from collections.abc import Callable
from typing import cast

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.fft import irfft, rfft
from torch.nn import functional as F

from ..core.adam import Adam
from ..core.images import Shape
from ..jammer.substitute import Substitute
from .images import networks as image_networks
from .models import MODELS
from .models.eegnet import EEGNet
from .models.fast import frozen
from .models.network import Network, Trainer
from .spec import DecoderSpec


class EegSubstitute(Substitute):
    network: Network

    def __init__(self, network: Network) -> None:
        self.network = network
        network.remove_dropout()

    def logits(self, inputs: Tensor) -> Tensor:
        return self._bind(inputs)(torch.arange(len(inputs), device=inputs.device))

    def calibrate(self, inputs: Tensor) -> None:
        self._bind(inputs).calibrate(torch.arange(len(inputs), device=inputs.device))

    def frozen(self) -> Callable[[Tensor], Tensor]:
        return self.network.fold().logits

    def _bind(self, inputs: Tensor) -> Trainer:
        return self.network.bind(self.network.prepare(inputs))


class EEGNetSubstitute(EegSubstitute):
    """Starts with each map's power speaking for one class, and changes that only slowly.

    Otherwise the class that any loud input favours takes every map, and the victim's filters for
    the others are never found. The batch norms keep their first statistics: the power of a batch of
    queries varies, and normalising by it would drown the detail that there is to learn.
    """

    network: EEGNet

    def __init__(self, network: EEGNet) -> None:
        super().__init__(network)
        noise = 0.5 * torch.randn(8, network.n_chans, network.n_times)
        super().calibrate(noise.to(network.dense.weight.device))
        with torch.no_grad():
            network.depthwise.weight.fill_(1 / 16)
            nn.init.dirac_(network.pointwise.weight)
            network.separable_norm.reset_running_stats()
            readout = network.dense.weight.zero_().view(network.n_outputs, 16, -1)
            readout[torch.arange(16) % network.n_outputs, torch.arange(16)] = 5 / readout.shape[2]

    def optimiser(self, rate: float) -> Adam:
        weights = dict(self.network.named_parameters())
        slow = [weights.pop(f"{name}.weight") for name in ("depthwise", "pointwise", "dense")]
        optimiser = Adam(weights.values(), rate)
        optimiser.add(slow, 0.1)
        return optimiser

    def calibrate(self, inputs: Tensor) -> None:
        """The statistics are fixed."""

    def logits(self, inputs: Tensor) -> Tensor:
        """The network in inference mode, with its channels mixed before they are filtered."""
        net, n_times = self.network, self.network.n_times
        scale, shift = (each.repeat_interleave(2) for each in frozen(net.temporal_norm))
        next_scale, next_shift = frozen(net.spatial_norm)
        mixing, taps = net.spatial.weight.flatten(1), net.temporal.weight.flatten(1)
        x = torch.bmm((mixing * (scale * next_scale)[:, None]).expand(len(inputs), -1, -1), inputs)
        size = next_fast_len(n_times + 32, real=True)  # What wraps around is cut off.
        x = irfft(rfft(x, size) * rfft(taps.flip(1), size).repeat_interleave(2, 0), size)
        x = x[..., 32 : 32 + n_times] + (shift * mixing.sum(1) * next_scale + next_shift)[:, None]
        x = F.pad(_pool(F.elu(x), 4), (7, 8))
        x = F.conv1d(x, net.pointwise.weight[:, :, 0] * net.depthwise.weight[:, 0, 0])
        scale, shift = frozen(net.separable_norm)
        return net.dense(_pool(F.elu(x * scale[:, None] + shift[:, None]), 8).flatten(1))


def _pool(x: Tensor, size: int) -> Tensor:
    whole = x[..., : x.shape[-1] // size * size]
    return whole.unflatten(-1, (-1, size)) @ x.new_full((size,), 1 / size)


def eeg_substitute(spec: DecoderSpec, device: torch.device) -> EegSubstitute:
    """An untrained ``spec.model``, which may be any ``Network``.

    Args:
        spec: The substitute's channels, preprocessing and classes.
        device: Where it runs.
    """
    network = cast(type[Network], MODELS[spec.model]).build(spec).to(device)
    return EEGNetSubstitute(network) if type(network) is EEGNet else EegSubstitute(network)


class ImageSubstitute(Substitute):
    """An untrained image network that learns to imitate a classifier.

    Args:
        model: The name of its architecture.
        shape: An image's height, width and channels.
        n_classes: How many scores it gives.
        device: Where it runs.
    """

    def __init__(self, model: str, shape: Shape, n_classes: int, device: torch.device) -> None:
        self.network = image_networks.build_network(model, shape, n_classes)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in self.network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1.0

    def logits(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)

    @torch.no_grad()
    def calibrate(self, inputs: Tensor) -> None:
        self.network(inputs)

    def frozen(self) -> Callable[[Tensor], Tensor]:
        return image_networks.fold(self.network)
