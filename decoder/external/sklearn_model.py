"""A fitted scikit-learn estimator, such as a pyRiemann pipeline. It is stored as a pickle."""

import io
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ...core import InputError
from ...core.errors import listing
from .classifier import Model
from .description import Description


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

    def __call__(self, inputs: Tensor) -> Tensor:
        values, estimator = inputs.numpy().astype(np.float64), self._estimator
        if hasattr(estimator, "predict_proba"):
            scores = estimator.predict_proba(values)
        elif hasattr(estimator, "decision_function"):
            scores = estimator.decision_function(values)
            scores = np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
        else:
            scores = estimator.predict(values)[:, None] == self._known
        return torch.from_numpy(np.asarray(scores, np.float32)[:, self._columns])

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
