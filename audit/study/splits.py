"""Training, validation and test data. The three share no sample, and so no window.

A speller's are cut only between characters.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

from ...core import InputError, listing
from ...core.eeg.spelling import count_characters
from .blocks import Blocks, Segment, count_trials, whole_characters
from .data import StudyData
from .protocols import PROTOCOLS, check_sessions, session_in
from .schema import Study
from .tables import at

MIN_TRAINING_TRIALS = 3  # of each class
_QUARTERS = 4  # of what is not tested; the last one validates

Segments = tuple[Segment, ...]
Fold = tuple[str, Segments, Segments, Segments]  # its name, its training, validation and test data


@dataclass(frozen=True)
class Split:
    protocol: str
    subject: str  # whose trials are tested
    fold: int  # from 1
    training: Segments
    validation: Segments
    test: Segments
    n_known: int  # trials in the training and validation data: those that an attacker has
    n_characters: int = 0  # of a speller, whole or not, that this subject's folds test in all
    n_earlier: int = 0  # those of them that earlier folds test
    tested: str = ""  # in words, such as "session 2"


def make_splits(study: Study, data: StudyData) -> list[Split]:
    """Each protocol's folds for each subject.

    Two kinds of data are never tested: what the file of a decoder or template was made from, and
    the screening trials of an inclusion rule.
    """
    kept, tested = {}, {}
    for subject in data.subjects:
        kept[subject], tested[subject] = _by_use(study, data, subject)
    splits: list[Split] = []
    for protocol in study.protocols:
        for subject in data.subjects:
            with at(f"subjects.{subject}"):
                if protocol == "within":
                    folds = _within(study, data, subject, kept[subject], tested[subject])
                elif protocol == "cross":
                    folds = _cross(data, subject, kept, tested)
                else:
                    groups = _groups(study, data, subject, protocol)
                    folds = _left_out(data, subject, groups, kept[subject], tested[subject])
                splits += _checked(study, data, protocol, subject, list(folds))
    return splits


def _blocks(data: StudyData, subject: str, parts: Sequence[Segment], count: int | None) -> Blocks:
    return Blocks(parts, data.trials, data.extent(subject), count, data.characters)


def _within(
    study: Study, data: StudyData, subject: str, kept: Segments, tested: Segments
) -> Iterator[Fold]:
    """Each block is tested once, the next one validates and the rest train (3:1:1).

    With one fold, all that the pretrained decoders were not made from is tested at once.
    """
    count = study.folds
    blocks = _blocks(data, subject, tested, count)
    if count == 1:
        if not kept:
            raise _nothing_to_craft_on(data, subject)
        yield "the rest", kept, (), blocks.segments({0})
        return
    for test in range(count):
        validation = (test + 1) % count
        training = kept + blocks.segments(set(range(count)) - {test, validation})
        yield f"block {test + 1}", training, blocks.segments({validation}), blocks.segments({test})


def _cross(
    data: StudyData, subject: str, kept: Mapping[str, Segments], tested: Mapping[str, Segments]
) -> Iterator[Fold]:
    """The subject is tested once, and the last quarter of each other subject validates."""
    others = [name for name in tested if name != subject]
    training = tuple(segment for name in others for segment in kept[name])
    validation: Segments = ()
    for name in others:
        blocks = _blocks(data, name, tested[name], _QUARTERS)
        training += blocks.segments(range(_QUARTERS - 1))
        validation += blocks.segments({_QUARTERS - 1})
    test = _blocks(data, subject, tested[subject], 1).segments({0})
    yield f"subject {subject}", training, validation, test


def _left_out(
    data: StudyData, subject: str, groups: Mapping[str, str], kept: Segments, tested: Segments
) -> Iterator[Fold]:
    """Each run or session is tested once, and the last quarter of the others validates."""
    for name in dict.fromkeys(groups[each.digest] for each in tested):
        test = tuple(each for each in tested if groups[each.digest] == name)
        always = tuple(each for each in kept if groups[each.digest] != name)
        others = tuple(each for each in tested if groups[each.digest] != name)
        if not others:
            always, others = (), always
        count = min(_QUARTERS, len(_blocks(data, subject, others, None)))
        blocks = _blocks(data, subject, others, count)
        yield name, always + blocks.segments(range(count - 1)), blocks.segments({count - 1}), test


def _groups(study: Study, data: StudyData, subject: str, unit: str) -> dict[str, str]:
    """The `run` or `session` of each recording in words, by its digest. There are at least two."""
    recordings = data.subjects[subject]
    names = [f"run {number} ({each.name})" for number, each in enumerate(data.sources[subject], 1)]
    if unit == "session":
        typed = study.sessions.get(subject)
        origins = data.origins[subject]
        sessions = [typed[entry] if typed else session_in(path) for entry, path in origins]
        check_sessions(dict(zip(names, sessions, strict=True)))
        names = [f"session {each}" for each in sessions]
    if len(set(names)) < 2:
        raise InputError(
            f"This subject has only {names[0]}, and two {unit}s are needed: one to learn from and "
            f'one to test on. Add a {unit}, or cut this one in time, as protocol = "within" and a '
            "number for `inclusion.first` do."
        )
    return {each.digest: name for each, name in zip(recordings, names, strict=True)}


def screening_data(study: Study, data: StudyData, subject: str) -> Segments:
    """The start of a subject's recordings, on which the inclusion rule is judged."""
    if study.inclusion is None:
        return ()
    first = study.inclusion.first
    whole = [Segment(each.digest, each.start, each.stop) for each in data.subjects[subject]]
    with at(f"inclusion.first, for subject {subject}"):
        if isinstance(first, str):
            groups = _groups(study, data, subject, first)
            found = tuple(each for each in whole if groups[each.digest] == groups[whole[0].digest])
        else:
            blocks = _blocks(data, subject, whole, None)
            if len(blocks) <= first:
                unit = "characters" if study.paradigm.speller else "trials"
                raise InputError(
                    f"There are {len(blocks)} {unit}, so none would be left to test on. Lower it."
                )
            found = blocks.segments(range(first))
        counts = count_trials(data, subject, found)
        rarest = min(study.classes, key=counts.__getitem__)
        if counts[rarest] < MIN_TRAINING_TRIALS:
            raise InputError(
                f"The screening trials hold {counts[rarest]} of the class {rarest!r}, and need "
                f"{MIN_TRAINING_TRIALS}. Give a larger number of trials."
            )
    return found


def _by_use(study: Study, data: StudyData, subject: str) -> tuple[Segments, Segments]:
    """The segments that are never tested, and the others. Each holds a trial."""
    screened = {each.digest: each.stop for each in screening_data(study, data, subject)}
    parts: list[list[Segment]] = [[], []]
    for each in data.subjects[subject]:
        spans = data.seen.get(each.digest, [])
        if end := screened.get(each.digest):
            end = max([end, *(stop for start, stop in spans if start <= end)])
            spans = [(each.start, end), *(span for span in spans if span[0] > end)]
        edges = [each.start, *chain(*spans), each.stop]
        for number, (start, stop) in enumerate(pairwise(edges)):
            if count_trials(data, subject, [part := Segment(each.digest, start, stop)]):
                parts[number % 2].append(part)
    tested, kept = parts
    return tuple(kept), tuple(tested)


def _checked(
    study: Study, data: StudyData, protocol: str, subject: str, folds: Sequence[Fold]
) -> Iterator[Split]:
    if not folds:
        raise InputError("No trial is left to test on. Add recordings.")
    sizes = [_count_characters(data, subject, test) for *_, test in folds]
    validates = study.folds > 1
    way_out = ", or lower `folds`" if protocol == "within" and study.folds > 3 else ""
    for fold, (name, training, validation, test) in enumerate(folds, 1):
        parts = {"train": training, "validate": validation, "test": test}
        counts = {use: count_trials(data, subject, own) for use, own in parts.items()}
        if not validates:
            del parts["validate"]
        where = f"fold {fold} of the {PROTOCOLS[protocol]} protocol"
        if study.paradigm.speller:
            _check_characters(data, subject, parts, where, way_out)
        _check_classes(study, counts["train"], where)
        if not all(counts[use] for use in parts):
            raise InputError(
                f"No whole trial is left to validate or test on in {where}. Add "
                f"recordings{way_out}."
            )
        n_known = counts["train"].total() + counts["validate"].total()
        place = sum(sizes), sum(sizes[: fold - 1])
        yield Split(protocol, subject, fold, training, validation, test, n_known, *place, name)


def _count_characters(data: StudyData, subject: str, segments: Iterable[Segment]) -> int:
    recordings = {each.digest: each for each in data.subjects[subject]}
    crops = (recordings[each.digest].crop(each.start, each.stop) for each in segments)
    return count_characters(data.speller(subject), crops)


def _check_characters(
    data: StudyData, subject: str, parts: Mapping[str, Segments], where: str, way_out: str
) -> None:
    """A speller needs a whole character in each of the parts."""
    extent = data.extent(subject)
    for use, segments in parts.items():
        if not any(whole_characters(s, data.characters[s.digest], extent) for s in segments):
            count = sum(len(data.characters[each.digest]) for each in data.subjects[subject])
            raise InputError(
                f"No whole character is left to {use} on in {where}. A speller's recordings are "
                f"cut only between characters, and these have {count} that are whole. Add "
                f"recordings{way_out}."
            )


def _check_classes(study: Study, training: Counter[str], where: str) -> None:
    rarest = min(study.classes, key=training.__getitem__)
    if training[rarest] < MIN_TRAINING_TRIALS:
        raise InputError(
            f"The class {rarest!r} has {training[rarest]} trial(s) to train on in {where}, and "
            f"needs {MIN_TRAINING_TRIALS}. Add recordings, or correct `events`."
        )


def _nothing_to_craft_on(data: StudyData, subject: str) -> InputError:
    names = {source.name for spec in data.specs[subject].values() for source in spec.trained_on}
    return InputError(
        "No recording is left to craft on. Add those that the decoder was made from: "
        f"{listing(sorted(names))}. Without them, write a study file with folds = 5."
    )
