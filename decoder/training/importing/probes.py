"""A few epochs beside the raw signal that they were cut from, to try descriptions on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ....core import Recording
from ...external.description import Description
from ...external.inputs import InputSteps
from .locating import without_delay

TOLERANCE = 0.01  # of an epoch's size. A shift by one sample is 10% or more.


@dataclass(frozen=True, eq=False)
class Probes:
    """The recordings have the channels and the rate of the descriptions that are tried."""

    epochs: NDArray[np.float64]  # (n_probes, n_channels, n_times)
    recordings: Sequence[Recording]  # that of each probe
    cues: Sequence[int]

    def signal(self, description: Description) -> NDArray[np.float64]:
        """What a description makes of the same trials, (n_probes, n_rows, n_times), microvolts."""
        preprocessing, cut = description.preprocessing(), description.cut
        after = len(preprocessing.taps) // 2
        before = len(preprocessing.impulse_response()) - 1 - after
        windows = []
        for recording, cue in zip(self.recordings, self.cues, strict=True):
            index = cue - recording.start + np.arange(cut[0] - before, cut[-1] + 1 + after)
            filtered = without_delay(recording.data.take(index, 1, mode="clip"), preprocessing)
            windows.append(filtered[:, before :: cut.step][:, : len(cut)])
        return InputSteps(description).prepared(torch.tensor(np.stack(windows))).numpy()

    def misfit(self, description: Description) -> float:
        """How far its filter and its times are off, whatever the baseline and the mixing."""
        return rms(fit_mixing(self.signal(description), self.epochs)[1])


def fit_mixing(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that best makes ``theirs`` of ``ours``, and each of their channels' error.

    Both have the shape (n, n_rows, n_times). Each window's mean plays no part.
    """
    inputs, outputs = (np.hstack(list(centred(each))) for each in (ours, theirs))
    matrix = outputs @ inputs.T @ np.linalg.pinv(inputs @ inputs.T, 1e-12, hermitian=True)
    return matrix, channel_errors((matrix @ inputs)[None], outputs[None])


def centred(windows: np.ndarray) -> np.ndarray:
    return windows - windows.mean(-1, keepdims=True)


def channel_errors(ours: np.ndarray, theirs: np.ndarray, axis: tuple = (0, 2)) -> np.ndarray:
    """The difference of windows (n, n_channels, n_times) as a share of each channel's size."""
    sizes = np.sqrt(np.square(centred(theirs)).mean(axis))
    # A channel that is its own reference is flat.
    sizes = np.maximum(sizes, 0.01 * sizes.mean(-1, keepdims=True)).clip(min=1e-30)
    return np.sqrt(np.square(ours - theirs).mean(axis)) / sizes


def rms(errors: np.ndarray) -> float:
    return math.sqrt(np.square(errors).mean())
