"""Each kind of classifier in a form that torch can trace, and that is quick in ONNX Runtime."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..classifier import Classifier, Stage
from ..defences.inputs import Transformed
from ..defences.peers import PeerClassifier
from ..external import OnnxModel, SklearnModel, TorchModel
from ..external.classifier import External, NoGradient, made_up_windows
from ..models.cca import FilterBankCca
from ..models.deep import DeepCNN
from ..models.eegnet import EEGNet
from ..models.fast import Folded, frozen, merge
from ..models.network import NetworkClassifier
from ..models.shallow import ShallowCNN
from ..spec import DecoderSpec
from .graphs import Guest, Unexportable


class Form(NamedTuple):
    """How a classifier is exported.

    Attributes:
        logits: What is traced, on one window (1, n_channels, n_times).
        expected: The logits that the graph must give, by the classifier's own code.
        guest: An ONNX graph that ``logits`` calls.
    """

    logits: Stage
    expected: Callable[[NDArray[np.float32]], NDArray[np.float32]]
    guest: Guest | None = None


def form_of(classifier: Classifier, spec: DecoderSpec) -> Form:
    """A classifier of another package is traced through its ``logits``."""
    if isinstance(classifier, Transformed):
        inner = form_of(classifier.inner, spec)
        return Form(lambda x: inner.logits(classifier.transform(x, spec)), classifier.predict)
    if isinstance(classifier, External):
        return _imported(classifier, spec)
    if isinstance(classifier, PeerClassifier):
        backbone = _plain(classifier.backbone, headless=True)
        return Form(
            replace(classifier, backbone=backbone, gradient="exact").logits, classifier.predict
        )
    if isinstance(classifier, NetworkClassifier):
        return Form(_plain(classifier, headless=False).logits, classifier.predict)
    if isinstance(classifier, FilterBankCca):
        return Form(classifier.by_products(spec.n_times), classifier.predict)
    if not classifier.has_gradient:
        raise Unexportable(
            f"{type(classifier).__name__} decides outside torch",
            "Give that class a method `logits` in torch.",
        )
    return Form(classifier.logits, classifier.predict)


def _plain(classifier: NetworkClassifier, *, headless: bool) -> NetworkClassifier:
    """The textbook module in place of a fast form, which works in place and cannot be traced."""
    network = copy.deepcopy(classifier.network)
    if isinstance(classifier, Folded):
        _merge_first_layers(network)
    if headless:
        _ = network.readout  # Finding it runs the network, which must not be traced.
    return NetworkClassifier(network, headless)


@torch.no_grad()
def _merge_first_layers(net: Any) -> None:
    """Our networks filter each channel before they mix them, which is many times the work."""
    kind = type(net)
    if kind is EEGNet:
        scale, shift = (each.repeat_interleave(2) for each in frozen(net.temporal_norm))
        mixing = net.spatial.weight
        taps = net.temporal.weight.repeat_interleave(2, 0) * scale.view(-1, 1, 1, 1)
        net.spatial = nn.Sequential(
            _Mix(mixing.flatten(1)), _convolution(taps, shift * mixing.sum((1, 2, 3)), groups=16)
        )
        net.temporal = net.temporal_norm = nn.Identity()
    elif kind is ShallowCNN:
        net.spatial, net.temporal = _merged(net.temporal, net.spatial), nn.Identity()
    elif kind is DeepCNN:
        net.convs[0], net.temporal = _merged(net.temporal, net.convs[0]), nn.Identity()


class _Mix(nn.Module):
    """Spatial filters (n_maps, C), from signals (B, 1, C, T) to (B, n_maps, 1, T)."""

    def __init__(self, filters: Tensor) -> None:
        super().__init__()
        self._filters = filters.detach()

    def forward(self, x: Tensor) -> Tensor:
        return (self._filters @ x).transpose(1, 2)


class _ChannelsAsMaps(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2)


def _merged(temporal: nn.Conv2d, spatial: nn.Conv2d) -> nn.Module:
    kernel, bias = merge(temporal, spatial)
    return nn.Sequential(_ChannelsAsMaps(), _convolution(kernel[:, :, None], bias))


def _convolution(weight: Tensor, bias: Tensor, groups: int = 1) -> nn.Module:
    n_maps, n_inputs, _, n_taps = weight.shape
    layer = nn.Conv2d(n_inputs * groups, n_maps, (1, n_taps), groups=groups, device="meta")
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return layer


def _imported(classifier: External, spec: DecoderSpec) -> Form:
    model, inputs = classifier.model, classifier._inputs(made_up_windows(spec)[:1])
    if isinstance(model, TorchModel):
        return Form(classifier.own_logits, classifier.predict)
    if isinstance(model, OnnxModel):
        guest = Guest(model, inputs)
        return Form(
            _with(classifier, guest, classifier.output).own_logits, classifier.predict, guest
        )
    assert isinstance(model, SklearnModel)
    try:
        surest = model.copies(inputs)[-1]
    except NoGradient as reason:
        raise Unexportable(str(reason), "Fit the pipeline with another step.") from reason
    # The copy gives the scores that the pipeline's probabilities are made from.
    scores = model.unsaturated(inputs) or model
    return Form(
        _with(classifier, surest.logits, "logits").own_logits,
        _with(classifier, scores, "logits").predict,
    )


def _with(classifier: External, model: Any, output: Any) -> External:
    """The same steps before and after another model."""
    other = copy.copy(classifier)
    other.model, other.output = model, output
    return other
