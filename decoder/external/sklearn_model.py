"""A fitted scikit-learn estimator, such as a pyRiemann pipeline. It is stored as a pickle."""

import copy
import io
from itertools import takewhile
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from ...core import InputError
from ...core.errors import listing
from .classifier import Model
from .copies.pipeline import classifier_steps, flatten
from .copies.sklearn_steps import LINEAR_CLASSIFIERS, SUPPORT_VECTOR_MACHINES, platt_scaling
from .copies.steps import Copy, chain, kind_of
from .description import Description

_PRECISE = 1e-9  # A smaller probability may have been rounded as one minus another.


class SklearnModel(Model):
    kind = "sklearn"

    def __init__(self, estimator: Any, description: Description, pickled: bytes = b"") -> None:
        if not hasattr(estimator, "classes_"):
            raise InputError(
                f"The {type(estimator).__name__} is not a fitted classifier. Give a pipeline "
                "after its fit."
            )
        self._estimator, self._known = estimator, np.asarray(estimator.classes_)
        self._columns, self._pickled = _columns(self._known, description), pickled
        self._gives_logits = False

    def __call__(self, inputs: Tensor) -> Tensor:
        values, estimator = inputs.numpy().astype(np.float64), self._estimator
        if self._gives_logits:
            scores = _logits(estimator, values)
        elif hasattr(estimator, "predict_proba"):
            scores = estimator.predict_proba(values)
        elif hasattr(estimator, "decision_function"):
            scores = _for_each_class(estimator.decision_function(values))
        else:
            scores = estimator.predict(values)[:, None] == self._known
        return torch.from_numpy(np.asarray(scores, np.float32)[:, self._columns])

    def unsaturated(self, inputs: Tensor) -> Model | None:
        if not hasattr(self._estimator, "predict_proba"):
            return None
        model = copy.copy(self)
        model._gives_logits = True
        return model

    def copies(self, inputs: Tensor) -> list[Copy]:
        steps = classifier_steps(self._estimator)
        n_affine = len(list(takewhile(lambda step: step.affine, steps)))
        front, rest = chain(steps[:n_affine]), chain(steps[n_affine:])

        def tail(fronts: Tensor) -> Tensor:
            scores = rest(fronts)
            if scores.shape[1] == 1:
                scores = torch.cat([-scores, scores], 1) / 2
            return scores[:, self._columns]

        # Single precision is quicker, but too coarse for covariances that nearly lack rank.
        return [Copy(front, tail), Copy(lambda inputs: front(inputs.double()), tail)]

    def parts(self) -> dict[str, bytes]:
        import joblib

        if not self._pickled:
            joblib.dump(self._estimator, content := io.BytesIO())
            self._pickled = content.getvalue()
        return {"pickle": self._pickled}

    @classmethod
    def from_pickle(cls, content: bytes, description: Description) -> Self:
        """This runs whatever code the pickle names."""
        import joblib

        try:
            estimator = joblib.load(io.BytesIO(content))
        except Exception as error:  # A pickle may raise anything.
            raise InputError(
                f"Cannot load the pickle: {type(error).__name__}: {error}. It needs the packages "
                "that made it, and your own classes in a module on PYTHONPATH."
            ) from error
        return cls(estimator, description, content)


def _for_each_class(scores: np.ndarray) -> np.ndarray:
    return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores


def _logits(estimator: Any, values: np.ndarray) -> np.ndarray:
    """Scores (B, n_classes) in the order of the estimator's probabilities, that do not saturate."""
    *transformers, last = flatten(estimator)
    for transformer in transformers:
        values = transformer.transform(values)
    kind = kind_of(last)
    if kind in LINEAR_CLASSIFIERS:
        return _for_each_class(last.decision_function(values))
    if kind == "pyriemann.MDM":
        return -np.square(last.transform(values))
    if kind in SUPPORT_VECTOR_MACHINES and (platt := platt_scaling(last)):
        return _for_each_class(platt[0] * last.decision_function(values) + platt[1])
    shares = np.asarray(last.predict_proba(values), np.float64)
    if shares.min() > _PRECISE:
        return np.log(shares)
    # Other estimators' scores count only where their probabilities are made from them.
    for method in ("decision_function", "predict_log_proba"):
        if hasattr(last, method):
            with np.errstate(divide="ignore"):
                scores = _for_each_class(np.asarray(getattr(last, method)(values)))
            usable = scores.shape == shares.shape and np.isfinite(scores).all()
            if usable and np.allclose(softmax(scores, axis=1), shares, atol=1e-6):
                return scores
    return np.log(shares.clip(min=np.finfo(np.float64).tiny))


def _columns(known: np.ndarray, description: Description) -> list[int]:
    """The estimator's column for each class: by its name or its event, or else in order."""
    classes, labels = list(description.classes), [str(label) for label in known]
    named = [label if label in classes else description.events.get(label) for label in labels]
    # Numbers that an encoder gave the classes may look like other classes' event codes.
    if known.dtype.kind in "OUS" and len(named) == len(classes) and set(named) == set(classes):
        return [named.index(name) for name in classes]
    if len(labels) != len(classes):
        raise InputError(
            f"The estimator knows the classes {listing(labels)}, and its description has "
            f"{listing(classes)}. Correct `classes`."
        )
    return list(range(len(classes)))
