"""pyRiemann's steps in torch: signals (B, n, n_times) to covariances (B, n, n), and onwards."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import spd
from .steps import Convert, Step, constant, dense, scaled, spatial, unsupported

_LEAST = 1e-12  # of a covariance's squared size: it is then as good as a multiple of the identity


def _sample(signals: Tensor) -> Tensor:
    return spd.scatter(signals) / signals.shape[-1]


def _unbiased(signals: Tensor) -> Tensor:
    return spd.scatter(signals) / (signals.shape[-1] - 1)


def _correlation(signals: Tensor) -> Tensor:
    scatter = spd.scatter(signals)
    scale = scatter.diagonal(dim1=1, dim2=2).rsqrt()
    return scatter * scale[:, None] * scale[..., None]


def _size(covariances: Tensor) -> tuple[Tensor, Tensor]:
    """The trace, and the squared Frobenius norm over the squared trace, each of shape (B,)."""
    trace = covariances.diagonal(dim1=1, dim2=2).sum(1)
    # Dividing first keeps the fourth powers of volts within single precision.
    return trace, (covariances / trace[:, None, None]).square().sum((1, 2))


def _ledoit_wolf(signals: Tensor) -> Tensor:
    """Ledoit and Wolf 2004: shrink by the estimate's variance over its distance from a sphere."""
    covariances, (size, n_times) = _sample(signals), signals.shape[1:]
    trace, norm = _size(covariances)
    powers = (signals * signals).sum(1) / trace[:, None]
    variance = (powers.square().mean(1) - norm) / n_times
    share = variance / (norm - 1 / size).clamp(min=_LEAST)
    return spd.shrink(covariances, share.clamp(max=1)[:, None, None])


def _oracle_approximating(signals: Tensor) -> Tensor:
    """Chen et al. 2010, without the terms in 2 / n that scikit-learn leaves out too."""
    covariances, (size, n_times) = _sample(signals), signals.shape[1:]
    _, norm = _size(covariances)
    share = (norm + 1) / ((n_times + 1) * (norm - 1 / size).clamp(min=_LEAST))
    return spd.shrink(covariances, share.clamp(max=1)[:, None, None])


_ESTIMATORS = {
    "scm": _sample,
    "cov": _unbiased,
    "corr": _correlation,
    "lwf": _ledoit_wolf,
    "oas": _oracle_approximating,
}


def _covariances(step: Any) -> list[Step]:
    if step.estimator not in _ESTIMATORS:
        raise unsupported(step, f"the estimator {step.estimator!r}")
    estimate = Step(_ESTIMATORS[step.estimator])
    if step.kwds.get("assume_centered"):
        return [estimate]
    return [Step(lambda x: x - x.mean(-1, keepdim=True), affine=True), estimate]


def _erp_covariances(step: Any) -> list[Step]:
    prototypes = constant(step.P_)  # (n_prototypes, n_times)
    stacked = Step(lambda x: torch.cat([prototypes.to(x).expand(len(x), -1, -1), x], 1), True)
    return [stacked, *_covariances(step)]


def _xdawn_covariances(step: Any) -> list[Step]:
    filters = [spatial(step.Xd_.filters_)] if step.applyfilters else []
    return filters + _erp_covariances(step)


def _congruence(filters: Any) -> Step:
    """``filters @ C @ filters.T``: the covariance of the filtered signals."""
    weights = constant(filters)
    return Step(lambda x: spd.congruence(x, weights.to(x)), affine=True)


def _bilinear(step: Any) -> list[Step]:
    steps = [_congruence(step.filters_)]
    if step.log:
        steps.append(Step(lambda x: x.diagonal(dim1=1, dim2=2).log()))
    return steps


def _electrodes(step: Any) -> list[Step]:
    kept = torch.tensor(np.array(step.subelec_))
    return [Step(lambda x: x[:, kept][:, :, kept], affine=True)]


def _function_of(matrix: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T


def _whitening(matrix: np.ndarray) -> Step:
    return _congruence(_function_of(matrix, lambda values: values**-0.5))


def _metric(step: Any, use: str) -> str:
    metric = step.metric[use] if isinstance(step.metric, dict) else step.metric
    if metric not in ("riemann", "logeuclid", "euclid"):
        raise unsupported(step, f"the metric {metric!r}")
    return metric


def _maps(space: Any) -> tuple[list[Step], list[Step]]:
    """The steps from covariances to symmetric matrices in a ``TangentSpace``, and those back."""
    if space.tsupdate:
        raise unsupported(space, "tsupdate")
    metric, reference = _metric(space, "map"), space.reference_
    if metric == "euclid":
        return [scaled(1, -reference)], [scaled(1, reference)]
    if metric == "riemann":
        colouring = _congruence(_function_of(reference, np.sqrt))
        return [_whitening(reference), Step(spd.logm)], [Step(spd.expm), colouring]
    # The difference of logarithms, times the exponential's derivative at the reference. In the
    # reference's eigenbasis, that derivative scales each element by itself.
    values, vectors = np.linalg.eigh(reference)
    slopes, origin = spd.log_slopes(constant(values)).numpy(), np.diag(np.log(values))
    into, out_of = _congruence(vectors.T), _congruence(vectors)
    return (
        [Step(spd.logm), into, scaled(1 / slopes, -origin / slopes), out_of],
        [into, scaled(slopes, origin), out_of, Step(spd.expm)],
    )


def _tangent_space(space: Any) -> list[Step]:
    return [*_maps(space)[0], Step(spd.upper, affine=True)]


def _geodesic_filter(step: Any) -> list[Step]:
    """Keep only LDA's directions in the tangent space. The projection has their low rank."""
    directions, size = step._lda.coef_, len(step._ts.reference_)
    return [
        *_tangent_space(step._ts),
        dense(directions),
        dense(directions.T @ np.linalg.pinv(directions @ directions.T)),
        Step(lambda x: spd.from_upper(x, size), affine=True),
        *_maps(step._ts)[1],
    ]


def _squared_distances(mdm: Any) -> list[Step]:
    """To each class's mean, shape (B, n_classes)."""
    metric, means = _metric(mdm, "distance"), constant(mdm.covmeans_)
    if metric == "riemann":
        whitenings = [_whitening(mean) for mean in mdm.covmeans_]

        def geodesic(x: Tensor) -> Tensor:
            whitened = torch.stack([each.apply(x) for each in whitenings], 1)
            return spd.log_eigenvalues(whitened).square().sum(-1)

        return [Step(geodesic)]
    centres = spd.logm(means) if metric == "logeuclid" else means
    straight = Step(lambda x: (x[:, None] - centres.to(x)).square().sum((2, 3)))
    return [Step(spd.logm), straight] if metric == "logeuclid" else [straight]


TRANSFORMERS: dict[str, Convert] = {
    "pyriemann.Covariances": _covariances,
    "pyriemann.ERPCovariances": _erp_covariances,
    "pyriemann.XdawnCovariances": _xdawn_covariances,
    "pyriemann.Shrinkage": lambda step: [Step(lambda x: spd.shrink(x, step.shrinkage), True)],
    "pyriemann.Xdawn": lambda step: [spatial(step.filters_)],
    "pyriemann.CSP": _bilinear,
    "pyriemann.SPoC": _bilinear,
    "pyriemann.Whitening": lambda step: [_congruence(step.filters_.T)],
    "pyriemann.ElectrodeSelection": _electrodes,
    "pyriemann.TangentSpace": _tangent_space,
    "pyriemann.FGDA": _geodesic_filter,
    "pyriemann.MDM": lambda mdm: [*_squared_distances(mdm), Step(torch.sqrt)],
}
CLASSIFIERS: dict[str, Convert] = {
    "pyriemann.MDM": lambda mdm: [*_squared_distances(mdm), scaled(-1)],
}
