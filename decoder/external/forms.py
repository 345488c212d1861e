"""Scikit-learn pipelines that are linear or band-power decoders, by the steps that they hold.

Autograd reads the weights off steps that are known to be affine. It does not decide that they are.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..bounds.forms import Form, LinearForm, PowerForm
from ..bounds.reach import NoProof
from ..classifier import Stage
from ..spec import DecoderSpec
from .classifier import External, NoGradient, logit_of_each_class
from .copies import pipeline
from .copies.steps import Step
from .models import SklearnModel

_LOGISTIC = ("sklearn.LogisticRegression", "sklearn.LogisticRegressionCV")
# Each treats every sample alike and alone.
_SPATIAL = (
    *("mne.Scaler", "mne.UnsupervisedSpatialFilter", "mne.XdawnTransformer"),
    "pyriemann.Xdawn",
)
_MNE_POWER, _RIEMANN_POWER = ("mne.CSP", "mne.SPoC"), ("pyriemann.CSP", "pyriemann.SPoC")
_NEITHER = "its steps are neither all linear, nor the log power of CSP and then linear"
_LINEAR_ODDS = 20.0  # Beyond this, one minus a probability has too few digits left.
_LONGEST = 2**12  # samples of a band-power pipeline's window; its steps along time are a matrix


def form_of_pipeline(external: External, spec: DecoderSpec) -> Form:
    """Raises ``NoProof`` for any other model or pipeline."""
    model = external.model
    if not isinstance(model, SklearnModel):
        raise NoProof("the steps of a torch module or an ONNX graph are not analysed")
    if external.description.scaling:
        raise NoProof("its scaling is not linear")
    estimators = pipeline.flatten(model.estimator)
    _check_probabilities(estimators[-1], external)
    try:
        steps = pipeline.classifier_steps(model.estimator)
        if all(step.affine for step in steps):
            return _linear(external, spec, _to_logits(steps, model))
        return _band_power(external, spec, estimators, steps)
    except NoGradient as reason:
        raise NoProof(str(reason).replace("has no torch copy", "is not analysed")) from None


def _check_probabilities(classifier: Any, external: External) -> None:
    """Probabilities other than a softmax can tie or part where the logits do not."""
    kind = pipeline.kind_of(classifier)
    if kind not in (*pipeline.LINEAR_CLASSIFIERS, *pipeline.SUPPORT_VECTOR_MACHINES):
        raise NoProof(f"its {type(classifier).__name__} is not a linear classifier")
    if not hasattr(classifier, "predict_proba"):
        is_sound = external.output == "logits"
    else:
        is_logistic = kind in _LOGISTIC or getattr(classifier, "loss", "") == "log_loss"
        is_multinomial = (
            kind in _LOGISTIC
            and classifier.solver != "liblinear"
            and getattr(classifier, "multi_class", "") != "ovr"
        )
        is_softmax = is_logistic if len(classifier.classes_) == 2 else is_multinomial
        is_softmax |= kind == "sklearn.LinearDiscriminantAnalysis"
        is_sound = is_softmax and external.output == "probabilities"
    if not is_sound:
        name = type(classifier).__name__
        raise NoProof(f"the probabilities of its {name} are no softmax of its scores")


def _to_logits(steps: Sequence[Step], model: SklearnModel) -> Stage:
    columns = [column for column, _ in model.own_classes()]
    return lambda values: logit_of_each_class(pipeline.chain(steps)(values))[:, columns]


def _weights(affine: Stage, *shape: int) -> tuple[Tensor, Tensor]:
    """The weights (n_outputs, *shape) and biases (n_outputs,) of a stage on inputs (B, *shape)."""
    zeros = torch.zeros(shape, dtype=torch.double)

    def outputs(values: Tensor) -> Tensor:
        return affine(values[None]).flatten()

    return torch.autograd.functional.jacobian(outputs, zeros), outputs(zeros)


def _linear(external: External, spec: DecoderSpec, to_logits: Stage) -> LinearForm:
    steps, shape = external.steps, (len(spec.ch_names), spec.n_times)

    def of_signal(signal: Tensor) -> Tensor:
        return to_logits(steps.shaped(signal))

    weight, bias = _weights(lambda windows: of_signal(external.signal(windows)), *shape)
    late, _ = _weights(of_signal, *external.signal(torch.zeros(1, *shape)).shape[1:])
    return LinearForm(
        weight,
        bias,
        late.abs().sum(2) @ external.steps.rounding(external.scale, spec.n_times),
        _LINEAR_ODDS,
    )


def _band_power(
    external: External, spec: DecoderSpec, estimators: Sequence[Any], steps: Sequence[Step]
) -> PowerForm:
    """Spatial steps, then CSP with the logarithm of its power, then affine steps."""
    from sklearn.pipeline import make_pipeline

    kinds = list(map(pipeline.kind_of, estimators))
    n_spatial = next(place for place, kind in enumerate(kinds) if kind not in _SPATIAL)
    if len(estimators) < n_spatial + 2:
        raise NoProof(_NEITHER)
    first, second = estimators[n_spatial : n_spatial + 2]
    kind, next_kind = kinds[n_spatial : n_spatial + 2]
    if kind in _MNE_POWER and first.transform_into == "average_power" and first.log in (None, True):
        filters, n_front, is_centred, n_lost = first.filters_[: first.n_components], 1, False, 0
    elif kind == "pyriemann.Covariances" and next_kind in _RIEMANN_POWER and second.log:
        if first.estimator not in ("scm", "cov") or first.kwds.keys() - {"assume_centered"}:
            raise NoProof(f"its covariances, by {first.estimator}, are not plain mean squares")
        filters, n_front, is_centred = second.filters_, 2, not first.kwds.get("assume_centered")
        n_lost = int(first.estimator == "cov")  # degrees of freedom
    else:
        raise NoProof(_NEITHER)

    def steps_from(place: int) -> list[Step]:
        return pipeline.classifier_steps(make_pipeline(*estimators[place:]))

    before, after = steps[: -len(steps_from(n_spatial))], steps_from(n_spatial + n_front)
    has_rows = external.description.axes == ("batch", "channels", "times")
    if not (has_rows and all(step.affine for step in (*before, *after))):
        raise NoProof(_NEITHER)
    if spec.n_times > _LONGEST:
        raise NoProof(f"its windows have more than {_LONGEST} samples")

    def of_signal(signal: Tensor) -> Tensor:
        return torch.tensor(filters).double() @ pipeline.chain(before)(
            external.steps.shaped(signal)
        )

    across = external.steps.across_channels(torch.diag(external.scale[:, 0].double()))
    late, offset = _weights(of_signal, len(across), 1)
    identity = torch.eye(spec.n_times, dtype=torch.double)
    course = external.steps.along_time(identity)
    n_times = course.shape[1]
    if is_centred:
        course, offset = course - course.mean(1, keepdim=True), 0 * offset
    assert isinstance(external.model, SklearnModel)
    weight, bias = _weights(_to_logits(after, external.model), len(filters))
    bias = bias + weight.sum(1) * torch.tensor(n_times / (n_times - n_lost), dtype=bias.dtype).log()
    late = late[..., 0]
    return PowerForm(
        spatial=late @ across,
        taps=late.new_ones(len(late), 1),
        weight=weight,
        bias=bias,
        course=None if course is identity else course,
        offset=offset,
        rounding=late.abs() @ external.steps.rounding(external.scale, spec.n_times),
    )
