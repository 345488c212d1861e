"""Training, validation and test data. The three share no sample, and so no window.

A speller's are cut only between characters.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, pairwise

from ...core import Event, InputError, listing
from ...core.eeg.provenance import Span
from ...core.eeg.spelling import by_character
from .data import StudyData
from .schema import Study
from .tables import at

MIN_TRAINING_TRIALS = 3  # of each class


@dataclass(frozen=True)
class Segment:
    """Part of the recording with this digest. Positions are in raw samples."""

    digest: str
    start: int
    stop: int


@dataclass(frozen=True)
class Split:
    protocol: str
    subject: str  # whose trials are tested
    fold: int  # from 1
    training: tuple[Segment, ...]
    validation: tuple[Segment, ...]
    test: tuple[Segment, ...]
    n_known: int  # trials in the training and validation data: those that an attacker has
    n_characters: int = 0  # of a speller, whole or not, that this subject's folds test in all
    n_earlier: int = 0  # those of them that earlier folds test


class Blocks:
    """A subject's trials in time order, cut into contiguous blocks of equal count.

    What is counted are trials, or else the whole ``characters`` of each recording.
    """

    def __init__(
        self,
        parts: Sequence[Segment],
        trials: Mapping[str, Sequence[Event]],
        extent: tuple[int, int],
        n_blocks: int,
        characters: Mapping[str, Sequence[Span]] | None = None,
    ) -> None:
        first, last = extent
        self._parts, self._reach = parts, last - first
        # Where each trial starts: at its cue, or earlier if a decoder's window does.
        self._cues = [
            [cue.sample + first for cue in _within(part, trials[part.digest], extent)]
            for part in parts
        ]
        self._n_blocks, self._n_units = n_blocks, 0
        self._units = []  # the number of each trial, or of the whole character that it goes with
        for part, cues in zip(parts, self._cues, strict=True):
            starts = cues
            numbers: Iterable[int] = range(len(cues))
            if characters:
                whole = _whole(part, characters[part.digest], extent)
                starts = [start + first for start, _ in whole]
                numbers = (max(bisect_right(starts, cue) - 1, 0) for cue in cues)
            self._units.append([self._n_units + number for number in numbers])
            self._n_units += len(starts)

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


def make_splits(study: Study, data: StudyData) -> list[Split]:
    """`within`: each block is tested once, the next one validates and the rest train (3:1:1).

    `cross`: each subject is tested once, and the last quarter of each other subject validates.

    With one fold, all that the pretrained decoders were not made from is tested at once.

    What the file of a decoder or template was made from is in no block, and only ever trains.
    """
    splits = []
    seen, unseen = {}, {}
    for subject in data.subjects:
        seen[subject], unseen[subject] = _by_use(data, subject)
    for protocol in study.protocols:
        n_blocks = study.folds if protocol == "within" else 4
        blocks = {
            subject: Blocks(segments, data.trials, data.extent(subject), n_blocks, data.characters)
            for subject, segments in unseen.items()
        }
        for subject, own in blocks.items():
            if protocol == "within" and n_blocks == 1:
                if not seen[subject]:
                    raise _nothing_to_craft_on(data, subject)
                parts, always = [[(), (), own.segments({0})]], seen[subject]
            elif protocol == "within":
                pairs = [(fold, (fold + 1) % n_blocks) for fold in range(n_blocks)]
                parts = [
                    [own.segments(each) for each in (set(range(n_blocks)) - {a, b}, {b}, {a})]
                    for a, b in pairs
                ]
                always = seen[subject]
            else:
                others = [each for each in blocks.values() if each is not own]
                known = [
                    tuple(segment for other in others for segment in other.segments(quarters))
                    for quarters in ({0, 1, 2}, {3})
                ]
                parts = [[*known, own.segments(range(n_blocks))]]
                always = tuple(each for name in seen if name != subject for each in seen[name])
            sizes = [_count_characters(data, subject, test) for _, _, test in parts]
            for fold, (blocked, validation, test) in enumerate(parts, 1):
                training = always + blocked
                counts = [_count(data, subject, each) for each in (training, validation, test)]
                where = f"fold {fold} of the {protocol}-subject protocol"
                with at(f"subjects.{subject}"):
                    _check_characters(study, data, subject, where, training, validation, test)
                    _check(study, where, counts)
                n_known = counts[0].total() + counts[1].total()
                place = sum(sizes), sum(sizes[: fold - 1])
                splits.append(
                    Split(protocol, subject, fold, training, validation, test, n_known, *place)
                )
    return splits


def _by_use(data: StudyData, subject: str) -> tuple[tuple[Segment, ...], tuple[Segment, ...]]:
    """The segments that the study's files were made from, and the others. Each holds a trial."""
    parts: list[list[Segment]] = [[], []]
    for each in data.subjects[subject]:
        edges = [each.start, *chain(*data.seen.get(each.digest, ())), each.stop]
        for number, (start, stop) in enumerate(pairwise(edges)):
            if _count(data, subject, [part := Segment(each.digest, start, stop)]):
                parts[number % 2].append(part)
    unseen, seen = parts
    return tuple(seen), tuple(unseen)


def _within(segment: Segment, cues: Iterable[Event], extent: tuple[int, int]) -> list[Event]:
    """The cues whose whole trials lie in the segment."""
    return [
        cue for cue in cues if segment.start - extent[0] <= cue.sample <= segment.stop - extent[1]
    ]


def _count(data: StudyData, subject: str, segments: Iterable[Segment]) -> Counter[str]:
    """The whole trials of each class."""
    extent = data.extent(subject)
    return Counter(
        cue.label for each in segments for cue in _within(each, data.trials[each.digest], extent)
    )


def _whole(segment: Segment, characters: Iterable[Span], extent: tuple[int, int]) -> list[Span]:
    """The characters whose every trial lies in the segment."""
    least, most = segment.start - extent[0], segment.stop - extent[1]
    return [(first, last) for first, last in characters if least <= first and last <= most]


def _count_characters(data: StudyData, subject: str, segments: Iterable[Segment]) -> int:
    """Whole or not, as the attacker's text meets them."""
    if not (speller := data.speller(subject)):
        return 0
    recordings = {each.digest: each for each in data.subjects[subject]}
    crops = (recordings[each.digest].crop(each.start, each.stop) for each in segments)
    return sum(len(by_character(speller.flashes(each))) for each in crops)


def _check_characters(
    study: Study, data: StudyData, subject: str, where: str, *parts: Sequence[Segment]
) -> None:
    """A speller needs a whole character in each of the three parts that it uses."""
    if not study.paradigm.speller:
        return
    extent = data.extent(subject)
    for use, segments in zip(("train", "validate", "test"), parts, strict=True):
        is_needed = use != "validate" or study.folds > 1
        if is_needed and not any(_whole(s, data.characters[s.digest], extent) for s in segments):
            count = sum(len(data.characters[each.digest]) for each in data.subjects[subject])
            way_out = ", or lower `folds`" if study.folds > 3 else ""
            raise InputError(
                f"No whole character is left to {use} on in {where}. A speller's recordings are "
                f"cut only between characters, and these have {count} that are whole. Add "
                f"recordings{way_out}."
            )


def _check(study: Study, where: str, counts: Sequence[Counter[str]]) -> None:
    training, validation, test = counts
    rarest = min(study.classes, key=training.__getitem__)
    if training[rarest] < MIN_TRAINING_TRIALS:
        raise InputError(
            f"The class {rarest!r} has {training[rarest]} trial(s) to train on in {where}, and "
            f"needs {MIN_TRAINING_TRIALS}. Add recordings, or correct `events`."
        )
    if not test or (not validation and study.folds > 1):
        raise InputError(
            f"No whole trial is left to validate or test on in {where}. Add recordings, or lower "
            "`folds`."
        )


def _nothing_to_craft_on(data: StudyData, subject: str) -> InputError:
    names = {source.name for spec in data.specs[subject].values() for source in spec.trained_on}
    return InputError(
        "No recording is left to craft on. Add those that the decoder was made from: "
        f"{listing(sorted(names))}. Without them, write a study file with folds = 5."
    )
