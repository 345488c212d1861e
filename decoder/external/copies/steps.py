"""The steps that a pipeline's copy is made of: the general ones, and those of pyRiemann.

The latter go from signals (B, n, n_times) to covariances (B, n, n), and onwards.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ... import spd
from ...classifier import Stage
from ..classifier import NoGradient

_LEAST = 1e-12  # of a covariance's squared size: it is then as good as a multiple of the identity


class Step(NamedTuple):
    """One operation of a pipeline. It works in the precision of its input."""

    apply: Stage
    affine: bool = False


def unsupported(estimator: Any, setting: str = "") -> NoGradient:
    detail = f" with {setting}" if setting else ""
    return NoGradient(f"the step {type(estimator).__name__}{detail} has no torch copy")


def constant(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, np.float64))


def scaled(gain: ArrayLike, shift: ArrayLike = 0.0) -> Step:
    """``values * gain + shift``, along the last axis."""
    gains, shifts = constant(gain), constant(shift)
    return Step(lambda x: torch.addcmul(shifts.to(x), x, gains.to(x)), affine=True)


def dense(weight: ArrayLike, bias: ArrayLike = 0.0) -> Step:
    """A map of the last axis, with ``weight`` of shape (n_outputs, n_inputs)."""
    weights, biases = constant(weight), constant(bias)
    return Step(lambda x: x @ weights.to(x).T + biases.to(x), affine=True)


def spatial(filters: ArrayLike) -> Step:
    """Filters (n_filters, n_channels) on signals (B, n_channels, n_times)."""
    weights = constant(filters)
    return Step(lambda x: weights.to(x) @ x, affine=True)


def from_pyriemann(step: Any) -> list[Step]:
    """The steps of one of pyRiemann's fitted transformers."""
    match type(step).__name__:
        case "Covariances":
            return _covariances(step)
        case "XdawnCovariances" if step.applyfilters:
            return [spatial(step.Xd_.filters_), _below(step.P_), *_covariances(step)]
        case "ERPCovariances" | "XdawnCovariances":
            return [_below(step.P_), *_covariances(step)]
        case "Shrinkage":
            return [Step(lambda x: spd.shrink(x, step.shrinkage), affine=True)]
        case "Xdawn":
            return [spatial(step.filters_)]
        case "CSP" | "SPoC" if step.log:
            return [_congruence(step.filters_), Step(lambda x: spd.diagonal(x).log())]
        case "CSP" | "SPoC":
            return [_congruence(step.filters_)]
        case "Whitening":
            return [_congruence(step.filters_.T)]
        case "ElectrodeSelection":
            kept = torch.tensor(np.array(step.subelec_))
            return [Step(lambda x: x[:, kept][:, :, kept], affine=True)]
        case "TangentSpace":
            return [*_maps(step)[0], Step(spd.upper, affine=True)]
        case "FGDA":  # Only LDA's directions in the tangent space stay, so the rank is low.
            directions, size = step._lda.coef_, len(step._ts.reference_)
            back = dense(directions.T @ np.linalg.pinv(directions @ directions.T))
            matrices = Step(lambda x: spd.from_upper(x, size), affine=True)
            projected = [*from_pyriemann(step._ts), dense(directions), back]
            return [*projected, matrices, *_maps(step._ts)[1]]
        case "MDM":
            return [*squared_distances(step), Step(torch.sqrt)]
    raise unsupported(step)


def _sample(signals: Tensor) -> Tensor:
    return spd.scatter(signals) / signals.shape[-1]


def _correlation(signals: Tensor) -> Tensor:
    scatter = spd.scatter(signals)
    scale = spd.diagonal(scatter).rsqrt()
    return scatter * scale[:, None] * scale[..., None]


def _shrunk(signals: Tensor, *, oracle: bool) -> Tensor:
    """The covariance, shrunk by the estimate's variance over its distance from a sphere.

    That is Ledoit and Wolf 2004. The ``oracle`` is that of Chen et al. 2010, without the terms in
    2 / n that scikit-learn leaves out too.
    """
    _, size, n_times = signals.shape
    covariances = _sample(signals)
    trace = spd.diagonal(covariances).sum(1)
    # Dividing first keeps the fourth powers of volts within single precision.
    squared_norm = (covariances / trace[:, None, None]).square().sum((1, 2))
    if oracle:
        variance = (squared_norm + 1) / (n_times + 1)
    else:
        powers = (signals * signals).sum(1) / trace[:, None]
        variance = (powers.square().mean(1) - squared_norm) / n_times
    share = variance / (squared_norm - 1 / size).clamp(min=_LEAST)
    return spd.shrink(covariances, share.clamp(max=1)[:, None, None])


_ESTIMATORS: dict[str, Stage] = {
    "scm": _sample,
    "cov": lambda signals: spd.scatter(signals) / (signals.shape[-1] - 1),
    "corr": _correlation,
    "lwf": partial(_shrunk, oracle=False),
    "oas": partial(_shrunk, oracle=True),
}


def _covariances(step: Any) -> list[Step]:
    if step.estimator not in _ESTIMATORS:
        raise unsupported(step, f"the estimator {step.estimator!r}")
    estimate = Step(_ESTIMATORS[step.estimator])
    if step.kwds.get("assume_centered"):
        return [estimate]
    return [Step(lambda x: x - x.mean(-1, keepdim=True), affine=True), estimate]


def _below(responses: np.ndarray) -> Step:
    """The signals, stacked below the classes' mean responses (n_rows, n_times)."""
    above = constant(responses)
    return Step(lambda x: torch.cat([above.to(x).expand(len(x), -1, -1), x], 1), affine=True)


def _congruence(filters: Any) -> Step:
    """``filters @ C @ filters.T``: the filtered signals' covariance, in two large products."""
    weights = constant(filters)
    return Step(lambda x: (x @ weights.to(x).T).mT @ weights.to(x).T, affine=True)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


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
        whitening, colouring = (_congruence(_power(reference, each)) for each in (-0.5, 0.5))
        return [whitening, Step(spd.logm)], [Step(spd.expm), colouring]
    # The difference of logarithms, times the exponential's derivative at the reference. In the
    # reference's eigenbasis, that derivative scales each element by itself.
    values, vectors = np.linalg.eigh(reference)
    slopes, origin = spd.log_slopes(constant(values)).numpy(), np.diag(np.log(values))
    into, out_of = _congruence(vectors.T), _congruence(vectors)
    return (
        [Step(spd.logm), into, scaled(1 / slopes, -origin / slopes), out_of],
        [into, scaled(slopes, origin), out_of, Step(spd.expm)],
    )


def squared_distances(mdm: Any) -> list[Step]:
    """To each class's mean, shape (B, n_classes)."""
    metric, means = _metric(mdm, "distance"), constant(mdm.covmeans_)
    if metric == "riemann":
        whitenings = [_congruence(_power(mean, -0.5)) for mean in mdm.covmeans_]

        def geodesic(x: Tensor) -> Tensor:
            whitened = torch.stack([each.apply(x) for each in whitenings], 1)
            return spd.squared_log_norm(whitened)

        return [Step(geodesic)]
    centres = spd.logm(means) if metric == "logeuclid" else means
    straight = Step(lambda x: (x[:, None] - centres.to(x)).square().sum((2, 3)))
    return [Step(spd.logm), straight] if metric == "logeuclid" else [straight]
