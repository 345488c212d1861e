"""A study's recordings: found, read and checked against what the study says of them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...core import Event, InputError, Recording, Speller, find_name, listing
from ...core.eeg.names import match_label, same_rate
from ...core.eeg.provenance import Provenance, Span
from ...core.eeg.recording import check_no_copies, check_sources
from ...core.eeg.tags import read_tags
from ...decoder import DecoderSpec, Paradigm, Preprocessing
from .made_elsewhere import DecoderFile, learned_from, open_decoders
from .places import find_places
from .schema import Study
from .spellers import characters_of, shuffled_flashes, with_late_markers
from .tables import at

NOT_TESTED = "so no decoder is tested on that."  # ends the note on a recording that one has seen


@dataclass(frozen=True, eq=False)
class StudyData:
    """Each subject's recordings, with only the study's cues as events, each named by its class.

    A speller's keep their labels, which each decoder and template reads by its own codes.
    """

    subjects: dict[str, list[Recording]] = field(default_factory=dict)
    sources: dict[str, list[Provenance]] = field(default_factory=dict)  # the same, as read
    # For the same: which of the subject's entries gave it, and its path, or "" if it is no file.
    origins: dict[str, list[tuple[int, str]]] = field(default_factory=dict)
    specs: dict[str, dict[str, DecoderSpec]] = field(default_factory=dict)  # by subject and name
    files: dict[str, dict[str, DecoderFile]] = field(default_factory=dict)  # likewise
    # By a recording's digest: the cues that can be decided, and what went into the study's files.
    trials: dict[str, list[Event]] = field(default_factory=dict)
    seen: dict[str, list[Span]] = field(default_factory=dict)
    # Likewise for a speller: the first and the last flash of each whole character.
    characters: dict[str, list[Span]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was set aside or assumed

    @property
    def simulated(self) -> bool:
        return any(source.simulated for each in self.sources.values() for source in each)

    @property
    def by_digest(self) -> dict[str, Recording]:
        """Every subject's recordings, by the digests that segments name."""
        return {each.digest: each for own in self.subjects.values() for each in own}

    def speller(self, subject: str) -> Speller | None:
        """That of the first decoder, by which the recordings are cut."""
        return next(iter(self.specs[subject].values())).speller

    def extent(self, subject: str) -> tuple[int, int]:
        """Where a trial starts and stops, in raw samples from its cue. It holds every window."""
        cuts = [spec.preprocessing for spec in self.specs[subject].values()]
        return min(0, *(cut.offset for cut in cuts)), max(cut.offset + cut.span for cut in cuts)


def load_data(study: Study) -> StudyData:
    """Read the recordings and the decoders' files, and bring the first to fit the second."""
    data, read = StudyData(files=open_decoders(study)), {}
    for subject, places in find_places(study).items():
        data.origins[subject] = [(place.entry, place.path) for place in places]
        with at(f"subjects.{subject}"):
            read[subject] = [place.read() for place in places]
    everything = [recording for each in read.values() for recording in each]
    # A decoder that crosses subjects needs the same input from all of them.
    crosses = "cross" in study.protocols
    with at("subjects"):
        check_sources(everything, way_out="and name the template under [[attacks]]")
        for pooled in [everything] if crosses else read.values():
            check_no_copies(pooled)
    with at("events"):
        classes = None if study.paradigm.speller else _classes_by_label(study, everything)

    rng = np.random.default_rng(study.seeds[0])
    for subject, originals in read.items():
        with at(f"subjects.{subject}"):
            first = everything[0] if crosses else originals[0]
            sfreq = _pretrained_rate(data.files.values() if crosses else [data.files[subject]])
            recordings = [_conform(each, first, study, sfreq, classes) for each in originals]
            data.sources[subject] = [replace(each.source, name=each.name) for each in originals]
            data.specs[subject] = _specs(study, recordings[0], originals, data.files[subject])
            if speller := data.speller(subject):
                recordings = [with_late_markers(speller, each) for each in recordings]
            if study.shuffle_labels:
                recordings = _shuffled(speller, recordings, rng)
            data.subjects[subject] = recordings
            _find_trials(study, data, subject, originals, everything)
    _check_layouts(data)
    tags = (read_tags(label) for each in everything for label in each.event_counts())
    if not study.paradigm.speller and any(each.kind and each.groups for each in tags):
        data.notes.append(
            "The events say which keys flashed, and this study leaves that out. With the paradigm "
            "speller it measures the characters."
        )
    return data


def _check_layouts(data: StudyData) -> None:
    specs = (spec for own in data.specs.values() for spec in own.values())
    layouts = dict.fromkeys(" ".join(spec.speller.layout) for spec in specs if spec.speller)
    if len(layouts) > 1:
        raise InputError(
            f"The spellers have the layouts {listing(map(repr, layouts))}, and a study has one. "
            "Set `layout`, or audit each in a study of its own."
        )


def _find_trials(
    study: Study,
    data: StudyData,
    subject: str,
    originals: Sequence[Recording],
    everything: Sequence[Recording],
) -> None:
    """Fill in a subject's ``trials``, ``seen`` and ``notes``. Something must be left to test on."""
    cuts = [spec.preprocessing for spec in data.specs[subject].values()]
    made_from = {name: file.decoder.spec.trained_on for name, file in data.files[subject].items()}
    made_from["the study's templates"] = study.craft_on
    for attack in (each for each in study.attacks if each.templates):
        made_from[f"the template {attack.name}"] = attack.templates[subject].crafted_on
    tested, used, speller = set(), [], data.speller(subject)
    for original, each in zip(originals, data.subjects[subject], strict=True):
        cues = each.events
        if speller:
            flashes = (flash for flash in speller.flashes(each) if flash.kind)
            cues = tuple(Event(flash.sample, study.event_map[flash.kind]) for flash in flashes)
        trials = data.trials[each.digest] = _whole_trials(each, cues, cuts)
        if not trials:
            raise InputError(
                f"{each.name} has no whole trial of the events {listing(study.event_map)}: its own "
                f"are {listing(original.event_counts())}. Remove it, or correct `events`."
            )
        notes = list(each.notes)
        if n_lost := len(cues) - len(trials):
            notes.append(f"{n_lost} trial(s) are cut off, or touch missing samples or a bad span.")
        if speller:
            found = characters_of(speller, [each], [{cue for cue, _ in trials}])
            lasts = (found.flashes[rows.stop - 1] for rows in found.rows)
            data.characters[each.digest] = [(last.start, last.sample) for last in lasts]
        if each.sfreq != original.sfreq:
            notes.append(f"It is resampled to the decoder's {each.sfreq:g} Hz.")
        spans, reason = learned_from(made_from, original, everything)
        if spans:
            notes.append(f"{reason}, {NOT_TESTED}")
            used.append(f"{each.name}: {reason}")
        ratio = each.sfreq / original.sfreq
        seen = data.seen[each.digest] = [
            (max(math.floor(start * ratio), each.start), min(math.ceil(stop * ratio), each.stop))
            for start, stop in spans
        ]
        tested |= {label for cue, label in trials if not any(a <= cue < b for a, b in seen)}
        data.notes.extend(f"{each.name}: {note}" for note in notes)

    untested = [name for name in study.classes if name not in tested]
    if used and not tested:
        raise InputError(
            f"No recording is left to test on. {used[0]}. Add one that played no part in that."
        )
    if used and len(tested) < 2:
        raise InputError(
            f"Every trial that is left to test on is of the class {listing(tested)}, so no "
            f"accuracy can be told from guessing. Add a recording with {listing(untested)}."
        )
    if untested:
        data.notes.append(
            f"Subject {subject} has no test trial of {listing(untested)}, so every figure covers "
            "only the other classes. The decoder may break sooner on those that are missing."
        )


def _pretrained_rate(by_subject: Iterable[Mapping[str, DecoderFile]]) -> float | None:
    """The rate of the decoders that come as files, to which the recordings are brought."""
    rates = {file.decoder.spec.sfreq for files in by_subject for file in files.values()}
    if len(rates) > 1:
        raise InputError(
            f"The decoders take {listing(f'{rate:g}' for rate in sorted(rates))} Hz, and a study "
            "has one stream. Audit each rate in a study of its own."
        )
    return rates.pop() if rates else None


def _specs(
    study: Study, like: Recording, originals: Sequence[Recording], files: Mapping[str, DecoderFile]
) -> dict[str, DecoderSpec]:
    """What each decoder takes. One that is yet to be trained has spreads of 1."""
    specs, paradigm = {}, study.paradigm
    if (paradigm.speller or paradigm.flicker) and len(files) < len(study.decoders):
        paradigm = _measured(study, originals)
    if study.mains is not None:
        paradigm = paradigm.replace(mains=study.mains)
    band, window = study.band or paradigm.band, study.window or paradigm.window
    for choice in study.decoders:
        if choice.file:
            decoder = files[choice.name].decoder
            with at(choice.name):
                for original in originals:
                    decoder.accept(original.pick(like.ch_names))
            specs[choice.name] = decoder.spec
            continue
        specs[choice.name] = DecoderSpec(
            model=choice.model,
            paradigm=paradigm,
            ch_names=like.ch_names,
            spread_uv=np.ones(len(like.ch_names), np.float32),
            preprocessing=Preprocessing.of(paradigm.replace(band=band, window=window), like.sfreq),
            event_map=study.event_map if paradigm.speller else {c: c for c in study.classes},
            classes=study.classes,
        )
    return specs


def _measured(study: Study, recordings: Sequence[Recording]) -> Paradigm:
    """The paradigm with the speller's codes and timing, or with each target's frequency."""
    from ...decoder import choose_task

    found, _ = choose_task(
        recordings,
        study.paradigm,
        study.events,
        study.band,
        study.window,
        study.layout,
        study.frequencies,
    )
    return study.paradigm.replace(speller=found.speller, frequencies=found.frequencies)


def _classes_by_label(study: Study, recordings: Sequence[Recording]) -> dict[str, str]:
    """The class of each label as the recordings spell it, which may differ from file to file."""
    labels = sorted({event.label for recording in recordings for event in recording.events})
    typed_as = {label: match_label(label, tuple(study.events)) for label in labels}
    for typed in (each for each in study.events if each not in typed_as.values()):
        label = find_name("event", typed, labels)
        if typed_as[label]:
            raise InputError(f"{typed!r} and {typed_as[label]!r} are the same event. Keep one.")
        typed_as[label] = typed
    return {label: study.events[typed] for label, typed in typed_as.items() if typed}


def _conform(
    recording: Recording,
    first: Recording,
    study: Study,
    sfreq: float | None,
    classes: Mapping[str, str] | None,
) -> Recording:
    """With the channels and rate that are asked for, and its cues named by any ``classes``."""
    from ...decoder.pipeline import conform

    if not sfreq and not same_rate(first.sfreq, recording.sfreq):
        raise InputError(
            f"{recording.name} has {recording.sfreq:g} Hz, and {first.name} {first.sfreq:g} Hz. "
            f"Put ::resample={first.sfreq:g} after its path."
        )
    needed_by = first.name
    if study.channels:
        needed_by = "the key `channels`" if study.is_typed else "the decoder"
    recording = recording.pick(study.channels or first.ch_names, needed_by=needed_by)
    conform(recording, recording.ch_names, recording.sfreq)  # Refuses what cannot be EEG.
    recording = recording.resampled(sfreq or recording.sfreq)
    if classes is None:
        return recording
    cues = [Event(sample, classes[label]) for sample, label in recording.events if label in classes]
    return replace(recording, events=tuple(cues))


def _whole_trials(
    recording: Recording, cues: Iterable[Event], cuts: Sequence[Preprocessing]
) -> list[Event]:
    """The cues whose windows lie in the recording, and touch no missing sample or bad span."""
    missing = np.cumsum(np.insert(recording.unusable(), 0, False))

    def is_whole(cue: Event, cut: Preprocessing) -> bool:
        start = cue.sample - recording.start + cut.offset
        return 0 <= start < len(missing) - cut.span and missing[start] == missing[start + cut.span]

    return [cue for cue in cues if all(is_whole(cue, cut) for cut in cuts)]


def _shuffled(
    speller: Speller | None, recordings: Sequence[Recording], rng: np.random.Generator
) -> list[Recording]:
    """The same cues with the classes dealt out at random: nothing can be learned from them."""
    if speller:
        return [shuffled_flashes(speller, each, rng) for each in recordings]
    labels = iter(rng.permutation([cue.label for each in recordings for cue in each.events]))
    return [
        replace(each, events=tuple(Event(cue.sample, str(next(labels))) for cue in each.events))
        for each in recordings
    ]
