"""scikit-learn's scalers, projections and classifiers in torch. Features are on the last axis."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .steps import Convert, Step, constant, dense, scaled, unsupported

# Each decides for the class with the highest `decision_function`, and so do its probabilities.
LINEAR_CLASSIFIERS = tuple(
    f"sklearn.{name}"
    for name in (
        *("LinearDiscriminantAnalysis", "LogisticRegression", "LogisticRegressionCV"),
        *("RidgeClassifier", "RidgeClassifierCV", "SGDClassifier", "Perceptron", "LinearSVC"),
    )
)
SUPPORT_VECTOR_MACHINES = ("sklearn.SVC", "sklearn.NuSVC")

_FUNCTIONS = {
    np.log: torch.log,
    np.log10: torch.log10,
    np.log1p: torch.log1p,
    np.sqrt: torch.sqrt,
    np.square: torch.square,
    np.abs: torch.abs,
}


def _standard(scaler: Any) -> list[Step]:
    scale = scaler.scale_ if scaler.with_std else 1.0
    return [scaled(1 / scale, -scaler.mean_ / scale if scaler.with_mean else 0.0)]


def _robust(scaler: Any) -> list[Step]:
    scale = scaler.scale_ if scaler.with_scaling else 1.0
    return [scaled(1 / scale, -scaler.center_ / scale if scaler.with_centering else 0.0)]


def _min_max(scaler: Any) -> list[Step]:
    steps = [scaled(scaler.scale_, scaler.min_)]
    if scaler.clip:
        steps.append(Step(lambda x: x.clamp(*scaler.feature_range)))
    return steps


def _normalizer(normalizer: Any) -> list[Step]:
    order = {"l1": 1.0, "l2": 2.0, "max": np.inf}[normalizer.norm]
    return [Step(lambda x: torch.nn.functional.normalize(x, order, dim=-1, eps=1e-30))]


def _pca(pca: Any) -> list[Step]:
    weight = pca.components_
    if pca.whiten:
        deviations = np.sqrt(pca.explained_variance_).clip(min=np.finfo(float).eps)
        weight = weight / deviations[:, None]
    return [dense(weight, -weight @ pca.mean_)]


def _ica(ica: Any) -> list[Step]:
    return [dense(ica.components_, -ica.components_ @ ica.mean_ if ica.whiten else 0.0)]


def _selection(selector: Any) -> list[Step]:
    kept = torch.tensor(selector.get_support(indices=True))
    return [Step(lambda x: x.index_select(-1, kept), affine=True)]


def _function(transformer: Any) -> list[Step]:
    if transformer.func is None:
        return []
    if transformer.func not in _FUNCTIONS or transformer.kw_args:
        name = getattr(transformer.func, "__name__", "")
        raise unsupported(transformer, f"the function {name}".strip())
    return [Step(_FUNCTIONS[transformer.func])]


def _linear(classifier: Any) -> list[Step]:
    return [dense(np.atleast_2d(classifier.coef_), classifier.intercept_)]


def platt_scaling(machine: Any) -> tuple[float, float] | None:
    """The slope and shift from a two-class SVC's decision value to the logit of its probability."""
    if not hasattr(machine, "predict_proba") or len(machine.classes_) > 2:
        return None
    return -float(machine._probA[0]), float(machine._probB[0])


def _support_vectors(machine: Any) -> list[Step]:
    n_classes = len(machine.classes_)
    if n_classes > 2 and hasattr(machine, "predict_proba"):
        raise unsupported(machine, "probabilities of more than two classes")
    if machine.kernel == "linear":
        steps = _linear(machine)
    else:
        steps = [_kernel(machine), dense(_pair_weights(machine), machine.intercept_)]
    if n_classes > 2:
        steps.append(_votes(n_classes))
    elif platt := platt_scaling(machine):
        steps.append(scaled(*platt))
    return steps


def _kernel(machine: Any) -> Step:
    """From features (B, n_features) to their kernel with each support vector (B, n_vectors)."""
    vectors, gamma = constant(machine.support_vectors_), float(machine._gamma)

    def radial(x: Tensor) -> Tensor:
        others = vectors.to(x)
        squared = x.square().sum(1, keepdim=True) - 2 * x @ others.T + others.square().sum(1)
        return torch.exp(-gamma * squared)

    def polynomial(x: Tensor) -> Tensor:
        return (gamma * x @ vectors.to(x).T + machine.coef0) ** machine.degree

    if machine.kernel not in ("rbf", "poly"):
        raise unsupported(machine, f"the kernel {machine.kernel!r}")
    return Step(radial if machine.kernel == "rbf" else polynomial)


def _pair_weights(machine: Any) -> np.ndarray:
    """Each support vector's weight for each pair of classes, shape (n_pairs, n_vectors)."""
    n_classes, dual = len(machine.classes_), machine.dual_coef_
    owner = np.repeat(np.arange(n_classes), machine.n_support_)
    return np.stack(
        [
            dual[second - 1] * (owner == first) + dual[first] * (owner == second)
            for first, second in combinations(range(n_classes), 2)
        ]
    )


def _votes(n_classes: int) -> Step:
    """From a margin for each pair of classes to a class's wins, with its margins to break ties."""
    pairs = torch.tensor(list(combinations(range(n_classes), 2)))
    sides = torch.eye(n_classes)[pairs]  # (n_pairs, 2, n_classes)

    def count(margins: Tensor) -> Tensor:
        first, second = sides.to(margins).unbind(1)
        won = (margins >= 0).to(margins)
        total = margins @ (first - second)
        return won @ first + (1 - won) @ second + total / (3 * (total.abs() + 1))

    return Step(count)


_SELECTORS = (
    *("SelectKBest", "SelectPercentile", "SelectFpr", "SelectFdr", "SelectFwe"),
    *("SelectFromModel", "VarianceThreshold", "RFE", "RFECV", "SequentialFeatureSelector"),
)
TRANSFORMERS: dict[str, Convert] = {
    "sklearn.StandardScaler": _standard,
    "sklearn.RobustScaler": _robust,
    "sklearn.MinMaxScaler": _min_max,
    "sklearn.MaxAbsScaler": lambda scaler: [scaled(1 / scaler.scale_)],
    "sklearn.Normalizer": _normalizer,
    "sklearn.PCA": _pca,
    "sklearn.FastICA": _ica,
    "sklearn.TruncatedSVD": lambda svd: [dense(svd.components_)],
    "sklearn.FunctionTransformer": _function,
    **{f"sklearn.{name}": _selection for name in _SELECTORS},
}
CLASSIFIERS: dict[str, Convert] = {
    **dict.fromkeys(LINEAR_CLASSIFIERS, _linear),
    **dict.fromkeys(SUPPORT_VECTOR_MACHINES, _support_vectors),
}
