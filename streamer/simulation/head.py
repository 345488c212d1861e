"""A simulated head: how sources in the brain appear at the electrodes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

# Degrees from the vertex towards the nose, for each row of the 10-10 system.
_ROWS = {"Fp": 72, "F": 36, "FC": 18, "C": 0, "CP": -18, "P": -36, "PO": -54, "O": -72}
_DEGREES_PER_COLUMN = 18
_SOURCE_RADIUS = 0.6  # deeper than the cortex, which stands in for the skull's blurring
_N_BACKGROUND_SOURCES = 120


def _direction(name: str) -> Floats:
    """The unit vector towards a 10-10 position such as ``FC3`` or ``Pz``, shape (3,)."""
    column = 0 if name[-1] == "z" else int(name[-1])
    steps = -(column + 1) // 2 if column % 2 else column // 2  # odd numbers are on the left
    forward, sideways = np.radians([_ROWS[name[:-1]], _DEGREES_PER_COLUMN * steps])
    return np.array(
        [np.sin(sideways), np.cos(sideways) * np.sin(forward), np.cos(sideways) * np.cos(forward)]
    )


class Head:
    """One subject's anatomy under one cap. ``rng`` places and tilts the sources.

    It is a unit sphere of uniform conductor, with x to the right, y to the nose and z up.
    """

    def __init__(self, ch_names: Sequence[str], rng: np.random.Generator) -> None:
        self._electrodes = np.array([_direction(name) for name in ch_names])  # (n_channels, 3)
        self._rng = rng

    def under(self, name: str) -> Floats:
        """The scalp pattern of a source near a 10-10 position, shape (n_channels,), peak 1."""
        place = _unit(_direction(name) + self._rng.normal(0, 0.04, 3))
        moment = _unit(place + self._rng.normal(0, 0.12, 3))
        pattern = self._potential(_SOURCE_RADIUS * place, moment)
        return pattern / np.abs(pattern).max()

    def eyes(self) -> Floats:
        """The scalp pattern of a blink, shape (n_channels,), as a share of its size at Fpz."""
        return np.exp(-2.2 * np.linalg.norm(self._electrodes - _direction("Fpz"), axis=1))

    def background(self) -> Floats:
        """Mixes independent unit signals as scattered sources would, (n_channels, n_channels).

        The channels come out with a variance of 1 on average.
        """
        places, moments = self._rng.normal(size=(2, _N_BACKGROUND_SOURCES, 3))
        places[:, 2] = np.abs(places[:, 2])
        patterns = np.array(
            [
                self._potential(_SOURCE_RADIUS * _unit(place), _unit(_unit(place) + 0.4 * moment))
                for place, moment in zip(places, moments, strict=True)
            ]
        )
        covariance = patterns.T @ patterns
        covariance /= covariance.diagonal().mean()
        return np.linalg.cholesky(0.98 * covariance + 0.02 * np.eye(len(covariance)))

    def _potential(self, place: Floats, moment: Floats) -> Floats:
        """A current dipole's potential at each electrode: moment . r / |r|^3."""
        offsets = self._electrodes - place
        return offsets @ moment / np.linalg.norm(offsets, axis=1) ** 3


def _unit(vector: Floats) -> Floats:
    return vector / np.linalg.norm(vector)
