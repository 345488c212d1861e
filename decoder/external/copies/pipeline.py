"""A fitted pipeline as torch steps: its structure, and the steps that come from MNE."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import riemann_steps, sklearn_steps
from .steps import Convert, Step, chain, kind_of, scaled, spatial, unsupported

# Estimators that only hand their input on, and the attributes that hold who gets it.
_WRAPPERS = {
    "sklearn.GridSearchCV": ["best_estimator_"],
    "sklearn.RandomizedSearchCV": ["best_estimator_"],
    "sklearn.HalvingGridSearchCV": ["best_estimator_"],
    "sklearn.HalvingRandomSearchCV": ["best_estimator_"],
    "sklearn.FrozenEstimator": ["estimator"],
    "mne.LinearModel": ["model_"],
    "pyriemann.TSClassifier": ["_pipe"],
    "pyriemann.FgMDM": ["_fgda", "_mdm"],
}


def flatten(estimator: Any) -> list[Any]:
    """The estimators that an input passes through in turn, out of their pipelines and wrappers."""
    if estimator is None or isinstance(estimator, str):  # "passthrough"
        return []
    kind = kind_of(estimator)
    if kind == "sklearn.Pipeline":
        inner = [step for _, step in estimator.steps]
    elif kind in _WRAPPERS and all(hasattr(estimator, name) for name in _WRAPPERS[kind]):
        inner = [getattr(estimator, name) for name in _WRAPPERS[kind]]
    else:
        return [estimator]
    return [each for step in inner for each in flatten(step)]


def classifier_steps(estimator: Any) -> list[Step]:
    """To logits (B, n_classes) in the order of ``classes_``, or to the second class's (B, 1)."""
    *transformers, classifier = flatten(estimator)
    steps = [step for each in transformers for step in _transformer_steps(each)]
    return steps + _convert(classifier, _CLASSIFIERS)


def _transformer_steps(estimator: Any) -> list[Step]:
    return [step for each in flatten(estimator) for step in _convert(each, _TRANSFORMERS)]


def _convert(estimator: Any, table: dict[str, Convert]) -> list[Step]:
    if kind_of(estimator) not in table:
        raise unsupported(estimator)
    try:
        return table[kind_of(estimator)](estimator)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise unsupported(estimator, "these settings, or of this version,") from error


def _union(union: Any) -> list[Step]:
    """The features of all branches, side by side."""
    weights, branches = union.transformer_weights or {}, []
    for name, transformer in union.transformer_list:
        if transformer != "drop":
            steps = _transformer_steps(transformer)
            branches.append([*steps, scaled(weights[name])] if name in weights else steps)
    stages = [chain(steps) for steps in branches]

    def joined(x: Tensor) -> Tensor:
        return torch.cat([stage(x) for stage in stages], 1)

    return [Step(joined, affine=all(step.affine for steps in branches for step in steps))]


def _across_channels(steps: list[Step]) -> list[Step]:
    """Steps that take each sample of signals (B, n_channels, n_times) as a row of features."""
    swap = Step(lambda x: x.mT if x.ndim == 3 else x, affine=True)
    return [swap, *steps, swap, Step(Tensor.contiguous, affine=True)]


def _csp(csp: Any) -> list[Step]:
    steps = [spatial(csp.filters_[: csp.n_components])]
    if csp.transform_into == "csp_space":
        return steps
    steps.append(Step(lambda x: x.square().mean(2)))
    if csp.log is None or csp.log:
        return [*steps, Step(torch.log)]
    return [*steps, scaled(1 / csp.std_, -csp.mean_ / csp.std_)]


def _xdawn(xdawn: Any) -> list[Step]:
    # MNE's releases lay the filters out differently. Their response to unit inputs is the same.
    n_channels = xdawn.filters_.shape[-1]
    return [spatial(xdawn.transform(np.eye(n_channels)[None])[0])]


def _scaler(scaler: Any) -> list[Step]:
    return _across_channels(_transformer_steps(scaler.scaler_))


def _unsupervised(step: Any) -> list[Step]:
    return _across_channels(_transformer_steps(step.estimator_))


_TRANSFORMERS: dict[str, Convert] = {
    "sklearn.FeatureUnion": _union,
    "mne.CSP": _csp,
    "mne.SPoC": _csp,
    "mne.XdawnTransformer": _xdawn,
    "mne.Vectorizer": lambda _: [Step(lambda x: x.flatten(1), affine=True)],
    "mne.Scaler": _scaler,
    "mne._ConstantScaler": lambda scaler: [scaled(1 / scaler.std_, -scaler.mean_ / scaler.std_)],
    "mne.UnsupervisedSpatialFilter": _unsupervised,
    **sklearn_steps.TRANSFORMERS,
    **riemann_steps.TRANSFORMERS,
}
_CLASSIFIERS = sklearn_steps.CLASSIFIERS | riemann_steps.CLASSIFIERS
