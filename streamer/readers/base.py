"""What a reader hands on, and the steps that several formats share."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ContextDecorator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...core import Event, InputError
from ...core.eeg.blocks import ALL, block_length, slices
from ...core.eeg.names import BREAKS, Channel, plain_label
from ...core.eeg.provenance import Span
from .clock import Timestamps

# The events by which an exported file says what it is, in every format.
PERTURBED = "neurojam: perturbed"
SIMULATED = "neurojam: simulated"

_BLOCKS_A_PART = 4  # Each call to a library costs time of its own.


@dataclass(frozen=True, eq=False)
class Unread:
    """Samples (n_channels, n_times) that are read part by part, so that only one copy is held.

    Attributes:
        shape: That of the whole.
        read: Gives the samples in a slice of rows and a slice of times.
        parts: Such pairs of slices, which cover the whole.
    """

    shape: tuple[int, int]
    read: Callable[[slice, slice], NDArray[np.number]]
    parts: Sequence[tuple[slice, slice]]

    @classmethod
    def in_blocks(
        cls, shape: tuple[int, int], read: Callable[[slice, slice], NDArray[np.number]]
    ) -> Self:
        """With parts that each hold all rows."""
        blocks = slices(shape[1], _BLOCKS_A_PART * block_length(shape[0]))
        return cls(shape, read, [(ALL, block) for block in blocks])


@dataclass(frozen=True, eq=False)
class Signal:
    """What a ``Reader`` finds in a file. The user's options are applied to it afterwards.

    Most formats need only the first five attributes.

    Attributes:
        data: The samples, shape (n_channels, n_times), of any type of number. A missing one is NaN.
        ch_names: A name for each row of ``data``.
        sfreq: The rate in Hz, or 0 if the file states none.
        unit: What one of ``data`` is: ``V``, ``mV``, ``uV``, ``nV``, or so many microvolts, for
            all channels or as a list with one for each.
        events: Pairs of a sample, counted from 0, and a label.
        bad_spans: The start and stop, in samples, of each segment that is marked as bad.
        notes: What the user should be warned of.
        clock: The samples' timestamps, where the file has them.
        started: The first sample's Unix time, where the file has a date.
        simulated: Whether the file says that no person produced it.
        perturbed: Whether the file says that a template has been added.
        channels: Left empty by a reader, for neurojam to tell the EEG from triggers and the rest.
        assumed: What was taken for granted, in sentences.
    """

    data: NDArray[np.number] | Unread
    ch_names: Sequence[str]
    sfreq: float
    unit: str | float | Sequence[str | float] = "uV"
    events: Sequence[tuple[int, str]] = ()
    bad_spans: Sequence[Span] = ()
    notes: Sequence[str] = ()
    clock: Timestamps | None = None
    started: float | None = None
    simulated: bool = False
    perturbed: bool = False
    channels: Sequence[Channel] = ()
    assumed: Sequence[str] = ()


def read_within(signal: Signal, context: ContextDecorator) -> Signal:
    """With what is still to be read, read in a context."""
    if not isinstance(signal.data, Unread):
        return signal
    return replace(signal, data=replace(signal.data, read=context(signal.data.read)))


def no_samples(path: object) -> InputError:
    return InputError(f"{path} holds no samples. Copy, download or export it again.")


def cut_off(path: object, evidence: str) -> InputError:
    return InputError(f"{path} is cut off: {evidence}. Copy, download or export it again.")


def check_spacing(samples: NDArray[np.floating], n_times: int, sfreq: float, path: object) -> None:
    """Refuse events that crowd into a moment of the recording, as times in a wrong unit do."""
    if len(samples) > 4 and 0 < np.ptp(samples) < min(0.05 * sfreq * len(samples), 0.02 * n_times):
        raise InputError(
            f"All {len(samples)} events in {path} lie within {np.ptp(samples) / sfreq:.2g} s. "
            "Check their unit, and write them with no separator for thousands."
        )


def marked_spans(events: Iterable[tuple[int, int, str]]) -> list[Span]:
    """Of events as (start, stop, label), the bad spans and breaks, by their usual labels."""
    spans = []
    for start, stop, label in events:
        if plain_label(label).startswith("bad") and (stop > start or "boundary" in label):
            spans.append((start, max(stop, start + 1)))
        elif plain_label(label).startswith(BREAKS) and start > 0:
            spans.append((start, start + 1))
    return spans


def join_epochs(
    epochs: NDArray[np.number],
    labels: Sequence[str],
    first: int,
    cues: Sequence[int] = (),
    longest_pause: int = 0,
) -> tuple[NDArray[np.float64], list[Event]]:
    """The signal (n_channels, n_times) and the events of epochs (n_epochs, n_channels, n_times).

    Each starts ``first`` samples after its cue, and a missing sample lies between two. Those whose
    ``cues`` show that they share samples are put together again, so that a split and a template
    treat those samples as one. Others stay as far apart as they were, up to ``longest_pause``.
    """
    n_channels, length = epochs.shape[1:]
    parts: list[NDArray[np.number]] = []
    events = []
    n_times, last = 0, epochs[0]
    for number, epoch in enumerate(epochs):
        shift = cues[number] - cues[number - 1] if cues and number else length
        if (offset := _offset(last, epoch, shift)) is None:
            last, pause = epoch, min(shift - length, longest_pause)
            gap = np.full((n_channels, max(first + 1, pause, 1)), np.nan)
            new = [gap, epoch] if number or first > 0 else [epoch]
        else:
            last = epoch + offset
            new = [last[:, length - shift :]]
        parts += new
        n_times += sum(part.shape[1] for part in new)
        events.append(Event(min(n_times - length - first, n_times - 1), labels[number]))
    return np.hstack(parts, dtype=float), events


def _offset(last: np.ndarray, epoch: np.ndarray, shift: int) -> np.ndarray | None:
    """What baseline correction took from each channel, if ``epoch`` continues ``last``."""
    if not 0 < shift < last.shape[1] - 1:
        return None
    difference = last[:, shift:] - epoch[:, :-shift]
    agree = np.ptp(difference, axis=1) <= 1e-3 * np.ptp(epoch, axis=1)
    return difference.mean(axis=1, keepdims=True) if agree.all() else None
