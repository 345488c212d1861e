"""How chunks travel over LSL: one row of float32 for each sample, its EEG and then ``EXTRAS``.

All that must stay with a sample is in its row, because a second stream would race with the first.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..eeg.recording import Chunk, Event, Recording
from .messages import Count, Hertz, Record

Frames = NDArray[np.float32]  # (n_times, n_channels + len(EXTRAS))

# A float32 counts exactly only up to BASE, so a larger number takes two: high * BASE + low.
BASE = 2**24
EXTRAS = (
    "index_high",
    "index_low",
    "position_high",
    "position_low",
    "swap_high",
    "swap_low",
    "segment",
    "held",  # seconds from the sample's timestamp until the streamer sent it
    "trigger",
)
INDEX, POSITION, SWAP, SEGMENT, HELD, TRIGGER = -9, -7, -5, -3, -2, -1


class Block(NamedTuple):
    """Rows with no gap, seam or swap between them."""

    rows: slice
    first_index: int
    swap: int
    chunk: Chunk  # its data are a view of the rows


class Layout(Record):
    """What a stream holds. It travels in the stream's header."""

    ch_names: tuple[str, ...] = Field(min_length=1)  # the EEG channels
    sfreq: Hertz
    triggers: tuple[tuple[str, ...], ...] = ()  # the labels meant by the codes 1, 2, ...
    n_recordings: int = Field(default=1, ge=1)  # segment `s` is of recording `s % n_recordings`
    first_index: Count = 0
    previous_stop: Count = 0  # where the stream before this one ended, as far as is known
    broker_port: int | None = None  # of its bench
    simulated: bool = False
    perturbs: str | None = None  # of a jammed stream: the LSL uid of the stream that it came from
    feed: str | None = None  # the name of another program's stream that it was made from
    usual_held_s: float = 0.0  # of a feed: its wait for markers, and any offset of its clock

    @cached_property
    def _codes(self) -> dict[tuple[str, ...], int]:
        return {labels: code for code, labels in enumerate(self.triggers, 1)}

    def age_s(self, frames: Frames) -> NDArray[np.float64]:
        """How late a feed's rows reached the bench, shape (n_times,). A replay's never do."""
        if self.feed is None:
            return np.zeros(len(frames))
        return np.maximum(frames[:, HELD].astype(float) - self.usual_held_s, 0)

    def pack(self, chunk: Chunk, index: int) -> Frames:
        """The rows of a chunk whose first sample has this index."""
        n_channels, n_times = chunk.data.shape
        frames = np.zeros((n_times, n_channels + len(EXTRAS)), np.float32)
        frames[:, :n_channels] = chunk.data.T
        for column, first in ((INDEX, index), (POSITION, chunk.start)):
            frames[:, column], frames[:, column + 1] = np.divmod(first + np.arange(n_times), BASE)
        frames[:, SEGMENT] = chunk.segment % (BASE - BASE % self.n_recordings)
        for sample, labels in _by_sample(chunk.events):
            frames[sample - chunk.start, TRIGGER] = self._codes[labels]
        return frames

    def unpack(self, frames: Frames) -> list[Block]:
        """One block, or several where rows are missing or the segment or the swap changes."""
        first, last = frames[0, INDEX:].tolist(), frames[-1, INDEX:].tolist()
        span = _number(last, INDEX) - _number(first, INDEX)
        if span == len(frames) - 1 and first[SWAP:HELD] == last[SWAP:HELD]:
            return [self._block(frames, slice(0, len(frames)), first)]
        changes = np.diff(frames[:, SWAP:HELD], axis=0).any(axis=1)
        cuts = np.flatnonzero(changes | (np.diff(indices(frames)) != 1)) + 1
        return [
            self._block(frames, slice(start, stop), frames[start, INDEX:].tolist())
            for start, stop in pairwise([0, *cuts.tolist(), len(frames)])
        ]

    def _block(self, frames: Frames, rows: slice, first: list[float]) -> Block:
        start, codes = _number(first, POSITION), frames[rows, TRIGGER].tolist()
        events: tuple[Event, ...] = ()
        if any(codes):
            events = tuple(
                Event(start + offset, label)
                for offset, code in enumerate(codes)
                if 1 <= code <= len(self.triggers)
                for label in self.triggers[int(code) - 1]
            )
        chunk = Chunk(frames[rows, :INDEX].T, start, events, int(first[SEGMENT]))
        return Block(rows, _number(first, INDEX), _number(first, SWAP), chunk)


def trigger_table(recordings: Iterable[Recording]) -> tuple[tuple[str, ...], ...]:
    """A code for each label, and then one for each group of labels that share a sample."""
    groups = {labels for recording in recordings for _, labels in _by_sample(recording.events)}
    groups |= {(label,) for labels in groups for label in labels}
    return tuple(sorted(groups, key=lambda labels: (len(labels), labels)))


def indices(frames: Frames) -> NDArray[np.int64]:
    """Each row's index, shape (n_times,)."""
    return frames[:, INDEX].astype(np.int64) * BASE + frames[:, INDEX + 1].astype(np.int64)


def mark_swap(frames: Frames, swap: int) -> None:
    frames[:, SWAP], frames[:, SWAP + 1] = divmod(swap, BASE)


def _number(extras: Sequence[float], column: int) -> int:
    return int(extras[column]) * BASE + int(extras[column + 1])


def _by_sample(events: Iterable[Event]) -> Iterable[tuple[int, tuple[str, ...]]]:
    for sample, group in groupby(events, key=lambda event: event.sample):
        yield sample, tuple(event.label for event in group)
