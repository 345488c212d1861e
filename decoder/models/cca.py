"""Filter-bank canonical correlation analysis (Chen et al. 2015): the classical SSVEP decoder.

In each sub-band, a target's correlation is the highest between any mix of the channels and any mix
of the sines and cosines of its harmonics. Its score is the weighted sum of their squares. The
sub-bands are cut from the window's spectrum, and the correlations are taken there too.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import InputError, option
from ...core.eeg.victim import Logits
from .. import spd
from ..classifier import Classifier, Stage, Stages
from ..spec import SSVEP_HARMONICS, DecoderSpec
from .base import Arrays

_SUB_BANDS = 3
_MARGIN_HZ = 2.0  # sub-band m starts this far below m times the lowest frequency
_SHRINKAGE = 1e-3  # of a covariance towards the identity
_FLOOR = 1e-12
_PENALTIES = (0.05, 0.1)  # on the square of the scale, and of each bias


class FilterBankCca(Classifier):
    """A class's logit is ``scale`` times its score, plus its ``bias``. `rest` has only the bias.

    The biases take off what the EEG gives each frequency by itself, such as alpha near 10 Hz.
    """

    def __init__(self, spec: DecoderSpec, scale: float, bias: NDArray[np.float64]) -> None:
        self._scale, self._bias = scale, torch.tensor(bias)
        sfreq, top = spec.sfreq / spec.decim, spec.preprocessing.band[1]
        hertz = np.fft.rfftfreq(spec.n_times, 1 / sfreq)
        fundamentals = [spec.frequencies.get(name, np.inf) for name in spec.classes]
        edges = min(fundamentals) * np.arange(1, _SUB_BANDS + 1) - _MARGIN_HZ
        self._bins = slice(hertz.searchsorted(edges[0]), hertz.searchsorted(top, "right"))
        self._bands = []  # each one's first column, weight and references
        for number, edge in enumerate(edges[edges + _MARGIN_HZ <= top], 1):
            first = 2 * int(hertz[self._bins].searchsorted(edge))
            waves = [self._waves(each, edge, top, sfreq, spec.n_times) for each in fundamentals]
            references = _orthonormal([each[:, first:] for each in waves])
            self._bands.append((first, number**-1.25 + 0.25, references))

    def _waves(self, hertz: float, low: float, top: float, sfreq: float, n_times: int) -> Tensor:
        """The spectra (2 * n_harmonics, n_columns) of a target's harmonics within a sub-band."""
        harmonics = hertz * np.arange(1, SSVEP_HARMONICS + 1)
        inside = (harmonics >= low) & (harmonics <= top)
        angles = 2 * np.pi * np.outer(np.where(inside, harmonics, 0), np.arange(n_times)) / sfreq
        spectra = self._spectra(torch.tensor(np.vstack([np.sin(angles), np.cos(angles)])))
        return spectra[torch.from_numpy(np.tile(inside, 2))]

    def _spectra(self, windows: Tensor) -> Tensor:
        """Shape (..., n_columns): each frequency's real and imaginary part, side by side."""
        spectra = torch.fft.rfft(windows, norm="ortho")[..., self._bins]
        return torch.view_as_real(spectra).flatten(-2).double()

    def _scores(self, spectra: Tensor) -> Tensor:
        """Shape (B, n_classes), from spectra (B, n_channels, n_columns)."""
        scores = spectra.new_zeros(len(spectra), len(self._bias))
        for first, weight, references in self._bands:
            band = spectra[..., first:]
            factor = torch.linalg.cholesky(_covariance(band))
            white = torch.linalg.solve_triangular(factor, band @ references, upper=False)
            by_class = self._by_class(white)
            scores = scores + weight * torch.linalg.eigvalsh(by_class.mT @ by_class)[..., -1]
        return scores

    def _by_class(self, products: Tensor) -> Tensor:
        """From (B, n_channels, n_classes * n_waves) to (B, n_classes, n_channels, n_waves)."""
        return products.unflatten(-1, (len(self._bias), -1)).transpose(1, 2)

    def _tail(self, spectra: Tensor) -> Tensor:
        return (self._scale * self._scores(spectra) + self._bias).float()

    def logits(self, windows: Tensor) -> Tensor:
        return self._tail(self._spectra(windows))

    def by_products(self, n_times: int) -> Stage:
        """``logits`` with no transform and no decomposition, which ONNX lacks or is slow at."""
        basis = torch.cat([self._spectra(rows) for rows in torch.eye(n_times).split(256)]).float()

        def logits(windows: Tensor) -> Tensor:
            spectra = (windows @ basis).double()
            bands = [(spectra[..., first:], references) for first, _, references in self._bands]
            covariances = torch.stack([_covariance(band) for band, _ in bands])
            inverses = spd.inverse_by_products(covariances, _SHRINKAGE / spectra.shape[1])
            squares = []
            for inverse, (band, references) in zip(inverses, bands, strict=True):
                products = self._by_class(band @ references)
                products = torch.nn.functional.pad(products, (0, width - products.shape[-1]))
                squares.append(products.mT @ inverse[:, None] @ products)
            scores = (weights * spd.top_eigenvalue_by_products(torch.stack(squares))).sum(0)
            return (self._scale * scores + self._bias).float()

        width = max(references.shape[1] for *_, references in self._bands) // len(self._bias)
        weights = torch.tensor([[[weight]] for _, weight, _ in self._bands], dtype=torch.float64)
        return logits

    def perturbed(self, windows: Tensor) -> Logits:
        return Stages(self._tail, self._spectra).perturbed(windows)

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        finite = np.isfinite(windows).all((1, 2))
        logits = np.full((len(windows), len(self._bias)), np.nan, np.float32)
        if finite.any():
            logits[finite] = self(torch.from_numpy(windows[finite])).numpy()
        return logits

    def arrays(self) -> dict[str, np.ndarray]:
        return {"scale": np.array([self._scale]), "bias": self._bias.numpy()}

    @classmethod
    def load(cls, spec: DecoderSpec, arrays: Arrays) -> Self:
        shapes = {name: array.shape for name, array in arrays.items()}
        if shapes != {"scale": (1,), "bias": (len(spec.classes),)}:
            raise ValueError("its weights are not those of filter-bank CCA")
        return cls(spec, float(arrays["scale"][0]), arrays["bias"].astype(np.float64))

    @classmethod
    def of(cls, spec: DecoderSpec, windows: NDArray[np.float32], labels: NDArray[np.intp]) -> Self:
        """The scale and the biases by logistic regression, on windows (N, n_channels, n_times)."""
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        n_classes = len(spec.classes)
        plain = cls(spec, 1.0, np.zeros(n_classes))
        scores = plain.predict(windows).astype(float)
        size = scores.std() + _FLOOR
        scores /= size
        truth = np.eye(n_classes)[labels]
        # Every class weighs as much as eight trials, however many windows it has.
        weights = 8 / truth.sum(0)[labels]
        penalties = np.repeat(_PENALTIES, [1, n_classes])

        def loss(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            log_p = log_softmax(values[0] * scores + values[1:], axis=1)
            errors = weights[:, None] * (np.exp(log_p) - truth)
            slope = np.append((errors * scores).sum(), errors.sum(0)) + 2 * penalties * values
            return penalties @ values**2 - weights @ (log_p * truth).sum(1), slope

        # A stronger response never speaks against its own target.
        bounds = [(0.1, None)] + [(None, None)] * n_classes
        values = minimize(loss, np.eye(n_classes + 1)[0], jac=True, bounds=bounds).x
        return cls(spec, values[0] / size, values[1:])


def check_targets(spec: DecoderSpec) -> None:
    """Refuse classes that differ in something that CCA cannot hear."""
    hertz = [spec.frequencies.get(name) for name in spec.classes]
    if len(set(hertz)) < len(hertz):
        raise InputError(
            "CCA tells classes apart only by their frequencies, and two of these have the same or "
            f"none. Give each its own with {option('frequencies')}, or change {option('model')}."
        )


def _covariance(band: Tensor) -> Tensor:
    return spd.shrink(spd.scatter(band), _SHRINKAGE) + _FLOOR * torch.eye(band.shape[1])


def _orthonormal(waves: Sequence[Tensor]) -> Tensor:
    """Each class's basis (n_columns, n_waves) side by side. Zeros make them equally wide."""
    width = max(map(len, waves))
    bases = [torch.linalg.qr(each.T).Q for each in waves]
    return torch.hstack(
        [torch.nn.functional.pad(each, (0, width - each.shape[1])) for each in bases]
    )
