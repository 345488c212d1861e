"""Any scikit-learn pipeline as a ``Model``, so that it is fitted anew for each fold."""

from typing import Any, ClassVar, Self

import numpy as np
import torch

from ...core import Progress
from ..classifier import Classifier, explained
from ..external.classifier import External
from ..external.description import Description
from ..external.models import SklearnModel
from ..models.base import Arrays, Fitted, Mask, Model, Training
from ..own_code import OwnCode
from ..spec import DecoderSpec
from .networks import run


class OwnPipeline(Model):
    """It learns from one epoch of each trial, as in MNE or MOABB: (n_trials, channels, times).

    They are in microvolts, unless a scaling has standardised them. The shifted copies that networks
    get would leak through a pipeline's inner cross-validation.
    """

    name = "pipeline"
    title = "Your pipeline"
    code = "a pickle"
    _estimator: ClassVar[Any]
    _code: ClassVar[OwnCode]

    @classmethod
    def around(cls, estimator: Any, title: str, code: OwnCode | None) -> type[Self]:
        facts = {"name": cls.name, "title": title, "summary": f"{title} is your own pipeline."}
        own = {"_estimator": estimator, "_code": code or OwnCode(title, {})}
        return type(cls.__name__, (cls,), facts | own)

    @classmethod
    def fit(cls, training: Training) -> Fitted:
        import mne
        from sklearn.base import clone

        spec, trials = training.spec, training.trials
        unit = spec.spread_uv[:, None] if spec.scaling == "fixed" else 1

        def fit(mask: Mask, progress: Progress) -> Classifier:
            progress(0.0, "fitting")
            epochs = (trials.windows[trials.decisive[mask]] * unit).astype(np.float64)
            way_out = (
                "It must be a classifier that takes (trials, channels, times). For flat features, "
                "start it with mne.decoding.Vectorizer()."
            )
            failure = f"{cls.title} fails on epochs of shape {epochs.shape}"
            with explained(failure, way_out), mne.use_log_level("warning"):
                estimator = clone(cls._estimator)
                settings = estimator.get_params().items()
                unset = (k for k, v in settings if k.endswith("random_state") and v is None)
                estimator.set_params(**dict.fromkeys(unset, spec.seed))
                estimator.fit(epochs, trials.labels[mask])
                if not hasattr(estimator, "classes_"):
                    raise TypeError("its last step is no classifier")
            return _classifier(estimator, cls._code, spec)

        return training.cross_validate(fit)

    @classmethod
    def load(cls, spec: DecoderSpec, arrays: Arrays, device: torch.device) -> Classifier:
        parts = {name: array.tobytes() for name, array in arrays.items()}
        code = OwnCode(spec.origin["model"], parts)
        return _classifier(run(code), code, spec, parts)


class _Refitted(SklearnModel):
    """Its pickle comes with the file that defines its steps."""

    def __init__(
        self, estimator: Any, description: Description, code: OwnCode, stored: dict[str, bytes]
    ) -> None:
        super().__init__(estimator, description)
        self._code, self._stored = code, stored

    def parts(self) -> dict[str, bytes]:
        if not self._stored:
            with explained(f"{self._code.title} cannot be pickled", "Change that step."):
                self._stored = dict(self._code.holding(self.estimator).parts)
        return self._stored


def _classifier(
    estimator: Any, code: OwnCode, spec: DecoderSpec, stored: dict[str, bytes] | None = None
) -> External:
    # `moving` tells `External` that the windows are standardised already.
    size = {"unit": "uV"} if spec.scaling == "fixed" else {"scaling": "moving"}
    steps = {"sfreq": spec.sfreq, "band": spec.paradigm.band, "window": spec.paradigm.window}
    names = {"channels": spec.ch_names, "classes": range(len(spec.classes))}
    description = Description.of({**names, **steps, **size})
    gives_margins = hasattr(estimator, "decision_function") and not hasattr(
        estimator, "predict_proba"
    )
    model = _Refitted(estimator, description, code, stored or {})
    return External(model, description, spec, "logits" if gives_margins else "probabilities")
