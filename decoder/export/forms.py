"""Each kind of classifier in a form that torch can trace, and that is quick in ONNX Runtime."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..classifier import Classifier, Stage
from ..defences.inputs import Transformed
from ..defences.peers import PeerClassifier
from ..external import OnnxModel, TorchModel
from ..external.classifier import External, NoGradient, made_up_windows
from ..models.cca import FilterBankCca
from ..models.network import NetworkClassifier
from ..own.fusing import fuse
from ..spec import DecoderSpec
from .graphs import Finish, Unexportable
from .guests import Guest


class Exportable(NamedTuple):
    """How a classifier is exported.

    Attributes:
        logits: What is traced, on one window (1, n_channels, n_times).
        expected: The logits that the graph must give, by the classifier's own code.
        finish: What is then done to the traced model.
    """

    logits: Stage
    expected: Callable[[NDArray[np.float32]], NDArray[np.float32]]
    finish: Finish | None = None


def exportable(classifier: Classifier, spec: DecoderSpec) -> Exportable:
    """A classifier of another package is traced through its ``logits``."""
    if isinstance(classifier, Transformed):
        inner = exportable(classifier.inner, spec)
        return Exportable(lambda x: inner.logits(classifier.transform(x, spec)), classifier.predict)
    if isinstance(classifier, External):
        return _imported(classifier, spec)
    if isinstance(classifier, PeerClassifier):
        backbone = _plain(classifier.backbone, spec, headless=True)
        return Exportable(
            replace(classifier, backbone=backbone, gradient="exact").logits, classifier.predict
        )
    if isinstance(classifier, NetworkClassifier):
        return Exportable(_plain(classifier, spec, headless=False).logits, classifier.predict)
    if isinstance(classifier, FilterBankCca):
        return Exportable(classifier.by_products(spec.n_times), classifier.predict)
    if not classifier.has_gradient:
        raise Unexportable(
            f"{type(classifier).__name__} decides outside torch",
            "Give that class a method `logits` in torch.",
        )
    return Exportable(classifier.logits, classifier.predict)


def _plain(
    classifier: NetworkClassifier, spec: DecoderSpec, *, headless: bool
) -> NetworkClassifier:
    """The textbook module in place of a fast form, which works in place and cannot be traced."""
    network = copy.deepcopy(classifier.network)
    fuse(network, made_up_windows(spec)[:2])
    if headless:
        _ = network.readout  # Finding it runs the network, which must not be traced.
    return NetworkClassifier(network, headless)


def _imported(classifier: External, spec: DecoderSpec) -> Exportable:
    """It gives the scores that probabilities are made from, where those are within reach."""
    source = classifier.unsaturated
    model, inputs = source.model, source.inputs(made_up_windows(spec)[:1])
    traced: Any = copy.copy(source)  # the same steps before and after another model
    if isinstance(model, TorchModel):
        traced.model = model.in_single_precision()
    if isinstance(model, OnnxModel):
        traced.model = Guest(model, inputs)
        return Exportable(traced.own_logits, source.predict, traced.model.put_into)
    try:
        if copies := model.copies(inputs):
            traced.model, traced.output = copies[-1].logits, "logits"
    except NoGradient as reason:
        raise Unexportable(str(reason), "Fit the pipeline with another step.") from reason
    return Exportable(traced.own_logits, source.predict)
