"""Epochs as one recording: end to end, with a missing sample between two that do not overlap."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...core import Event


def join_epochs(
    epochs: NDArray[np.floating],
    labels: Sequence[str],
    first: int,
    cues: Sequence[int] | None = None,
) -> tuple[NDArray[np.float64], list[Event]]:
    """The signal (n_channels, n_times) and the events of epochs (n_epochs, n_channels, n_times).

    Each starts ``first`` samples after its cue. Epochs whose ``cues`` show that they share samples
    are put together again, so that a split and a template treat those samples as one.
    """
    n_channels, length = epochs.shape[1:]
    gap = np.full((n_channels, max(first, 0) + 1), np.nan)
    parts: list[NDArray[np.floating]] = []
    last: NDArray[np.floating] | None = None
    events, n_times = [], 0
    for number, epoch in enumerate(epochs):
        shift = cues[number] - cues[number - 1] if cues is not None and number else length
        offset = None if last is None else _offset(last, epoch, shift)
        if offset is None:
            last, new = epoch, [gap, epoch] if number or first > 0 else [epoch]
        else:
            last = epoch + offset
            new = [last[:, length - shift :]]
        parts += new
        n_times += sum(part.shape[1] for part in new)
        events.append(Event(min(n_times - length - first, n_times - 1), labels[number]))
    return np.hstack(parts, dtype=float), events


def _offset(
    last: NDArray[np.floating], epoch: NDArray[np.floating], shift: int
) -> NDArray[np.floating] | None:
    """What baseline correction took from each channel, if ``epoch`` continues ``last``."""
    if not 0 < shift < last.shape[1] - 1:
        return None
    difference = last[:, shift:] - epoch[:, :-shift]
    agree = np.ptp(difference, axis=1) <= 1e-3 * np.ptp(epoch, axis=1)
    return difference.mean(axis=1, keepdims=True) if agree.all() else None
