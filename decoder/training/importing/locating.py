"""Which event of which recording each epoch was cut at.

The signal itself tells. The Epochs' own events do not: they count from ``first_samp``, through
every recording that was joined, and under names and codes of the user's choice.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import detrend, oaconvolve

from ....core import Recording
from ....core.eeg.tags import read_tags
from ...preprocessing import Preprocessing

N_ROWS = 8  # channels that are enough to know an epoch by
_N_POINTS = 64  # and samples of each
_BLOCK = 1024  # events


class Places(NamedTuple):
    """For each epoch, the event whose window is most like it. Each has shape (n_epochs,)."""

    recording: NDArray[np.intp]
    cue: NDArray[np.intp]  # the position in that recording
    likeness: NDArray[np.float32]  # a correlation


def spaced(count: int, most: int) -> NDArray[np.intp]:
    """Up to ``most`` indices below ``count``, spread evenly."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def cues_of(recording: Recording) -> NDArray[np.intp]:
    """The position of every event but those that begin a speller's character."""
    samples = [at for at, label in recording.events if read_tags(label).meant is None]
    return np.unique(np.array(samples, np.intp))


def without_delay(data: np.ndarray, preprocessing: Preprocessing) -> NDArray[np.float64]:
    """The decoder's filter on (..., n_times), by FFT, and with a zero-phase filter on time."""
    response, delay = preprocessing.impulse_response(), len(preprocessing.taps) // 2
    level = np.nan_to_num(data[..., :1]).astype(np.float64)
    centred = np.nan_to_num(data - level)
    centred = np.concatenate([centred, centred[..., -1:].repeat(delay, -1)], -1)
    kernel = response.reshape((1,) * (data.ndim - 1) + (-1,))
    filtered = oaconvolve(centred, kernel, axes=-1)[..., delay : delay + data.shape[-1]]
    return filtered if preprocessing.band[0] else filtered + level


class Locator:
    """Finds epochs among the events of recordings.

    Args:
        recordings: At the rate of ``preprocessing``.
        signals: A few rows from each, which stand for the same rows of the epochs.
        preprocessing: It has the filter that they are put through.
    """

    def __init__(
        self,
        recordings: Sequence[Recording],
        signals: Iterable[np.ndarray],
        preprocessing: Preprocessing,
    ) -> None:
        self._recordings, self._cues = recordings, list(map(cues_of, recordings))
        self._signals = [without_delay(each, preprocessing).astype(np.float32) for each in signals]

    def find(self, epochs: np.ndarray, first: int, step: float) -> Places:
        """Of ``epochs`` (n_epochs, n_rows, n_times), from ``first`` raw samples after their cues.

        One of their samples is ``step`` raw ones.
        """
        points = spaced(epochs.shape[2], _N_POINTS)
        offsets = first + np.round(points * step).astype(np.intp)
        theirs = _outlines(epochs[..., points])
        where, at = np.zeros((2, len(epochs)), np.intp)
        best = np.full(len(epochs), -1, np.float32)
        for number, (signal, cues) in enumerate(zip(self._signals, self._cues, strict=True)):
            for some in np.array_split(cues, math.ceil(len(cues) / _BLOCK)) if len(cues) else ():
                index = some[:, None] - self._recordings[number].start + offsets
                windows = signal.take(index, axis=1, mode="clip").swapaxes(0, 1)
                likeness = theirs @ _outlines(windows).T
                better = likeness.max(1) > best
                where[better], at[better] = number, some[likeness.argmax(1)][better]
                best[better] = likeness.max(1)[better]
        return Places(where, at, best)


def _outlines(windows: np.ndarray) -> NDArray[np.float32]:
    """Unit vectors of windows (n, n_rows, n_points) that no baseline, reference or unit changes."""
    windows = detrend(windows) if windows.shape[2] > 4 else windows
    if windows.shape[1] > 2:
        windows = windows - np.median(windows, axis=1, keepdims=True)
    flat = _unit(windows).reshape(len(windows), -1)
    return _unit(flat).astype(np.float32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def clearance(recording: Recording, cues: NDArray[np.intp], cut: range) -> NDArray[np.intp]:
    """The samples from the ``cut`` of each cue to the nearest end, bad span or missing sample.

    Near those, the decoder's filter starts afresh, and no two programs filter alike.
    """
    missing = recording.unusable()
    breaks = recording.start + np.concatenate([[-1], np.flatnonzero(missing), [len(missing)]])
    first, last = cues + cut[0], cues + cut[-1]
    after = np.searchsorted(breaks, first).clip(1, len(breaks) - 1)
    return np.minimum(first - breaks[after - 1], breaks[after] - last) - 1


def clearances(
    recordings: Sequence[Recording], recording: np.ndarray, cue: np.ndarray, cut: range
) -> NDArray[np.intp]:
    """The same for trials of several recordings, each with an index into those and a position."""
    found = np.zeros(len(cue), np.intp)
    for number, each in enumerate(recordings):
        found[recording == number] = clearance(each, cue[recording == number], cut)
    return found
