"""Classical decoders: spatial filters, a fixed feature and logistic regression.

MNE, pyRiemann and scikit-learn fit them. What they learn is kept as plain arrays, so a decoder's
file holds no code and deciding needs none of those libraries. Decisions come from NumPy, and
attacks get their gradient from the same steps in torch.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import Progress
from ...core.eeg.victim import Logits
from .. import spd
from ..classifier import Classifier, Stages
from ..pipeline.trials import TrialSet
from ..spec import DecoderSpec
from .base import Arrays, Fitted, Mask, Model, Training
from .cca import FilterBankCca, check_targets

Matrix = NDArray[np.float64]

_CSP_FILTERS = 6
_XDAWN_FILTERS = 5  # for each class
_SHRINKAGE = 0.01  # of a covariance towards the identity
FLOOR = 1e-12  # squared spreads; added to a power before its logarithm
_MOST_WINDOWS = 2000  # that surrogates are fitted to


@dataclass(frozen=True, eq=False)
class Classical(Classifier, Model):
    """CSP log power for imagery; xDAWN covariances in the log-Euclidean tangent space for ERPs.

    Ramoser et al. 2000 and Rivet et al. 2009. The two differ in whether there are prototypes. For
    flickering targets, it fits and loads a ``FilterBankCca`` instead.
    """

    title = "Classical decoder"
    summary = "The classical decoder is spatial filters with logistic regression, or CCA for SSVEP."

    filters: Matrix  # (n_filters, n_channels)
    prototypes: Matrix  # (n_filters or 0, n_times), each class's filtered response
    weight: Matrix  # (n_classes, n_features)
    bias: Matrix  # (n_classes,)

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        """Logits (n_windows, n_classes) of windows (n_windows, n_channels, n_times)."""
        features = _features(self.filters, self.prototypes, windows)
        return (features @ self.weight.T + self.bias).astype(np.float32)

    def logits(self, windows: Tensor) -> Tensor:
        return self._tail(self._sources(windows))

    def perturbed(self, windows: Tensor) -> Logits:
        return Stages(self._tail, self._sources).perturbed(windows)

    def _sources(self, windows: Tensor) -> Tensor:
        """The spatially filtered windows, shape (n_windows, n_filters, n_times)."""
        return torch.tensor(self.filters) @ windows.double()

    def _tail(self, sources: Tensor) -> Tensor:
        if len(self.prototypes):
            rows = torch.cat([torch.tensor(self.prototypes).expand_as(sources), sources], 1)
            covariances = spd.scatter(rows - rows.mean(-1, keepdim=True)) / rows.shape[-1]
            floor = FLOOR * torch.eye(rows.shape[1])
            features = spd.upper(spd.logm(spd.shrink(covariances, _SHRINKAGE) + floor))
        else:
            features = (sources.square().mean(-1) + FLOOR).log()
        return (features @ torch.tensor(self.weight).T + torch.tensor(self.bias)).float()

    @classmethod
    def fit(cls, training: Training) -> Fitted:
        trials, spec = training.trials, training.spec
        if spec.paradigm.flicker:
            check_targets(spec)

        def fit(fitted: Mask, progress: Progress) -> Classifier:
            progress(0.0, "fitting")
            index = trials.decisive[fitted] if spec.paradigm.flicker else trials.windows_of(fitted)
            return _fitted(spec, trials.windows[index], trials.window_labels[index])

        return training.cross_validate(fit)

    @classmethod
    def of(cls, windows: NDArray[np.float32], labels: NDArray[np.intp], *, evoked: bool) -> Self:
        """Fitted to windows (n_windows, n_channels, n_times)."""
        from sklearn.linear_model import LogisticRegression

        filters, prototypes = (xdawn if evoked else _csp)(windows.astype(np.float64), labels)
        model = LogisticRegression(class_weight="balanced", max_iter=500)
        features = _features(filters, prototypes, windows)
        centre = features.mean(0)
        # Tangent features outnumber the trials, so they take a stronger penalty. A weight on every
        # sample acts as `C`, which scikit-learn 1.10 deprecates.
        model.fit(features - centre, labels, np.full(len(labels), 0.1 if evoked else 1.0))
        weight, bias = for_each_class(model.coef_, model.intercept_ - model.coef_ @ centre)
        return cls(filters, prototypes, weight, bias)

    def arrays(self) -> dict[str, Matrix]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def load(cls, spec: DecoderSpec, arrays: Arrays, device: torch.device) -> Classifier:
        if spec.paradigm.flicker:
            return FilterBankCca.load(spec, arrays)
        n_classes = len(spec.classes)
        n_filters, n_prototypes = len(arrays["filters"]), len(arrays["prototypes"])
        n_rows = n_filters + n_prototypes
        expected = {
            "filters": (n_filters, len(spec.ch_names)),
            "prototypes": (n_filters if n_prototypes else 0, spec.n_times),
            "weight": (n_classes, n_rows * (n_rows + 1) // 2 if n_prototypes else n_rows),
            "bias": (n_classes,),
        }
        shapes = {name: array.shape for name, array in arrays.items()}
        if shapes != expected or not 0 < n_filters <= _XDAWN_FILTERS * n_classes:
            raise ValueError("its weights are not those of a classical decoder")
        return cls(**{name: array.astype(np.float64) for name, array in arrays.items()})


def for_each_class(weight: Matrix, bias: Matrix) -> tuple[Matrix, Matrix]:
    """scikit-learn's weights and biases, with its one row for two classes made into two."""
    if len(weight) > 1:
        return weight, bias
    return np.vstack([-weight, weight]) / 2, np.hstack([-bias, bias]) / 2


def _fitted(
    spec: DecoderSpec, windows: NDArray[np.float32], labels: NDArray[np.intp]
) -> Classifier:
    if spec.paradigm.flicker:
        return FilterBankCca.of(spec, windows, labels)
    return Classical.of(windows, labels, evoked=spec.paradigm.evoked)


def _features(filters: Matrix, prototypes: Matrix, windows: NDArray[np.float32]) -> Matrix:
    sources = filters @ windows
    if not len(prototypes):
        return np.log(np.square(sources).mean(-1) + FLOOR)
    rows = np.concatenate([np.broadcast_to(prototypes, sources.shape), sources], axis=1)
    finite = np.isfinite(rows).all((1, 2))
    rows = np.where(finite[:, None, None], rows - rows.mean(-1, keepdims=True), 0)
    values, vectors = np.linalg.eigh(rows @ rows.mT / rows.shape[-1])
    values = (1 - _SHRINKAGE) * values + _SHRINKAGE * values.mean(-1, keepdims=True) + FLOOR
    logarithm = (vectors * np.log(values)[:, None]) @ vectors.mT
    row, column = np.triu_indices(rows.shape[1])
    tangent = logarithm[:, row, column] * np.where(row == column, 1, np.sqrt(2))
    return np.where(finite[:, None], tangent, np.nan)


def _csp(windows: Matrix, labels: NDArray[np.intp]) -> tuple[Matrix, Matrix]:
    import mne

    with mne.use_log_level("error"):
        csp = mne.decoding.CSP(_CSP_FILTERS, reg=_SHRINKAGE, rank="full").fit(windows, labels)
    return csp.filters_[:_CSP_FILTERS], np.empty((0, windows.shape[2]))


def xdawn(windows: Matrix, labels: NDArray[np.intp]) -> tuple[Matrix, Matrix]:
    """Spatial filters (n_filters, n_channels), and the responses (n_filters, n_times) they find."""
    from pyriemann.spatialfilters import Xdawn

    n_filters = min(_XDAWN_FILTERS, max(1, windows.shape[1] // len(np.unique(labels))))
    fitted = Xdawn(n_filters, estimator="lwf").fit(windows, labels)
    return fitted.filters_, fitted.evokeds_


def surrogates(spec: DecoderSpec, trials: TrialSet) -> Iterator[Classifier | Stages]:
    """Simple classifiers of a decoder's own windows, whose gradients stand in where it has none.

    Decoders of one task listen to much the same, so what misleads these tends to mislead it. There
    are none if a class is too rare.
    """
    from sklearn.linear_model import Ridge

    some = np.random.default_rng(0).permutation(len(trials.windows))[:_MOST_WINDOWS]
    windows, labels = trials.windows[some], trials.window_labels[some]
    counts = np.bincount(labels, minlength=len(spec.classes))
    if counts.min() < 2:
        return
    yield _fitted(spec, windows, labels)
    if spec.paradigm.evoked:  # Ridge regression from every value, with classes of equal weight.
        values, weights = windows.reshape(len(windows), -1), 1 / counts[labels]
        penalty = float(values.var(0).sum())  # as much as one window's energy
        ridge = Ridge(penalty).fit(values, np.eye(len(counts))[labels], weights / weights.mean())
        weight, bias = (torch.tensor(each).float() for each in (ridge.coef_, ridge.intercept_))
        yield Stages(lambda x: x.flatten(1) @ weight.T + bias)
