"""Parts of recordings, the trials in them, and cutting them between trials."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from ...core import Event
from ...core.eeg.provenance import Span
from .data import StudyData


@dataclass(frozen=True)
class Segment:
    """Part of the recording with this digest. Positions are in raw samples."""

    digest: str
    start: int
    stop: int


class Blocks:
    """A subject's trials in time order, cut into contiguous blocks of equal count.

    What is counted are trials, or else the whole ``characters`` of each recording. With no
    ``n_blocks``, each is a block.
    """

    def __init__(
        self,
        parts: Sequence[Segment],
        trials: Mapping[str, Sequence[Event]],
        extent: tuple[int, int],
        n_blocks: int | None,
        characters: Mapping[str, Sequence[Span]] | None = None,
    ) -> None:
        first, last = extent
        self._parts, self._reach = parts, last - first
        # Where each trial starts: at its cue, or earlier if a decoder's window does.
        self._cues = [
            [cue.sample + first for cue in _within(part, trials[part.digest], extent)]
            for part in parts
        ]
        self._n_units = 0
        self._units = []  # the number of each trial, or of the whole character that it goes with
        for part, cues in zip(parts, self._cues, strict=True):
            starts = cues
            numbers: Iterable[int] = range(len(cues))
            if characters:
                whole = whole_characters(part, characters[part.digest], extent)
                starts = [start + first for start, _ in whole]
                numbers = (max(bisect_right(starts, cue) - 1, 0) for cue in cues)
            self._units.append([self._n_units + number for number in numbers])
            self._n_units += len(starts)
        self._n_blocks = n_blocks or self._n_units

    def __len__(self) -> int:
        """The trials, or the whole characters."""
        return self._n_units

    def segments(self, blocks: Collection[int]) -> tuple[Segment, ...]:
        """The samples of these blocks. A trial whose window crosses a cut belongs to no segment."""
        found, count = [], max(self._n_units, 1)
        for part, cues, units in zip(self._parts, self._cues, self._units, strict=True):
            wanted = [min(n, count - 1) * self._n_blocks // count in blocks for n in units]
            for is_wanted, run in groupby(range(len(cues)), wanted.__getitem__):
                trials = list(run)
                start, stop = (self._cut(part, cues, n) for n in (trials[0], trials[-1] + 1))
                if is_wanted and cues[trials[0]] + self._reach <= stop:
                    found.append(Segment(part.digest, start, stop))
        return tuple(found)

    def _cut(self, part: Segment, cues: Sequence[int], trial: int) -> int:
        """Where to cut before a trial: in the middle of the pause, or else where it starts."""
        if trial in (0, len(cues)):
            return part.stop if trial else part.start
        return min(cues[trial], (cues[trial - 1] + self._reach + cues[trial]) // 2)


def _within(segment: Segment, cues: Iterable[Event], extent: tuple[int, int]) -> list[Event]:
    """The cues whose whole trials lie in the segment."""
    return [
        cue for cue in cues if segment.start - extent[0] <= cue.sample <= segment.stop - extent[1]
    ]


def count_trials(data: StudyData, subject: str, segments: Iterable[Segment]) -> Counter[str]:
    """The whole trials of each class."""
    extent = data.extent(subject)
    return Counter(
        cue.label for each in segments for cue in _within(each, data.trials[each.digest], extent)
    )


def whole_characters(
    segment: Segment, characters: Iterable[Span], extent: tuple[int, int]
) -> list[Span]:
    """The characters whose every trial lies in the segment."""
    least, most = segment.start - extent[0], segment.stop - extent[1]
    return [(first, last) for first, last in characters if least <= first and last <= most]
