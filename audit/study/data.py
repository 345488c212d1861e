"""A study's recordings: found, read and checked against what the study says of them."""

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...core import Event, InputError, Recording
from ...core.channels import same_rate
from ...core.errors import find_name, listing, unknown
from ...core.labels import match_label
from ...core.recording import Source, check_distinct
from ...streamer import read_recording
from ...streamer.readers import expand_folder, split_source, with_options
from ...streamer.simulate import PREFIX
from .file import expand
from .records import Study
from .table import at

if TYPE_CHECKING:
    from ...decoder.preprocessing import Preprocessing


@dataclass(frozen=True, eq=False)
class Data:
    """Each subject's recordings, with only the study's cues as events, each named by its class."""

    subjects: Mapping[str, tuple[Recording, ...]]
    sources: Mapping[str, tuple[Source, ...]]  # the same recordings, as they were read
    preprocessing: Mapping[str, "Preprocessing"]
    trials: Mapping[str, tuple[Event, ...]]  # the cues that can be decided, by a recording's digest
    notes: tuple[str, ...]  # what was set aside or is in doubt

    @property
    def simulated(self) -> bool:
        return any(source.simulated for each in self.sources.values() for source in each)

    def reach(self, subject: str) -> int:
        """Raw samples from a cue to the end of its window."""
        return self.preprocessing[subject].offset + self.preprocessing[subject].span


def load_data(study: Study) -> Data:
    from ...decoder.preprocessing import PRESETS, Preprocessing

    found = {}
    for subject, typed in study.subjects.items():
        with at(f"subjects.{subject}"):
            found[subject] = [source for each in typed for source in _find(each, study.root)]
    read = {}
    for subject, sources in found.items():
        with at(f"subjects.{subject}"):
            read[subject] = [_read(source, study.root) for source in sources]
    everything = [recording for each in read.values() for recording in each]
    with at("subjects"):
        check_distinct(everything)
    with at("events"):
        classes = _classes_by_label(study, everything)

    subjects, preprocessing = {}, {}
    rng = np.random.default_rng(study.seeds[0])
    for subject, recordings in read.items():
        # A decoder that crosses subjects needs the same input from all of them.
        first = everything[0] if "cross" in study.protocols else recordings[0]
        with at(f"subjects.{subject}"):
            cuts = Preprocessing.from_preset(PRESETS[study.paradigm], first.sfreq)
            prepared = [
                _keep_cues(_conform(each, first, study.channels), classes, cuts)
                for each in recordings
            ]
        subjects[subject] = tuple(_shuffled(prepared, rng) if study.shuffle_labels else prepared)
        preprocessing[subject] = cuts
    originals = {
        subject: tuple(replace(each.source, name=each.name) for each in recordings)
        for subject, recordings in read.items()
    }
    trials, notes = {}, []
    for subject, own in subjects.items():
        for each in own:
            trials[each.digest] = _whole_trials(each, preprocessing[subject])
            notes += [f"{each.name}: {note}" for note in _doubts(each, len(trials[each.digest]))]
    return Data(subjects, originals, preprocessing, trials, tuple(notes))


def _doubts(recording: Recording, n_whole: int) -> list[str]:
    found = list(recording.notes)
    if n_lost := len(recording.events) - n_whole:
        found.append(f"{n_lost} trial(s) are cut off, or touch missing samples or a bad span.")
    if recording.perturbed:
        found.append("It is perturbed already, so its clean figures are not clean.")
    return found


def _find(typed: str, root: Path) -> list[str]:
    """The sources that a path, a pattern or a BIDS folder names, with run2 before run10."""
    if typed.casefold().startswith(PREFIX):
        return [typed.casefold()]
    pattern, options = split_source(expand(typed).replace("\\", "/"))
    if not options.get("event_table", "{stem}").startswith("{stem}"):
        options["event_table"] = str(root / options["event_table"])
    path = root / pattern
    matches = [pattern] if path.exists() else glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
    if matches:
        sources = [with_options(root / each, **options) for each in sorted(matches, key=_natural)]
        return [each for source in sources for each in expand_folder(source)]
    if path.parent.is_dir():
        hint = unknown("file", path.name, sorted(each.name for each in path.parent.iterdir()))
        raise InputError(f"There is no recording at {path}. {hint}")
    raise InputError(
        f"There is no recording at {path}. Paths start from the study's folder, its `data` key or "
        "--data."
    )


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _read(source: str, root: Path) -> Recording:
    """A recording, named without the folders above the study's data: reports get passed on."""
    recording, path = read_recording(source), Path(split_source(source)[0])
    if source.startswith(PREFIX):
        return recording
    inside = path.is_relative_to(root) and not path.relative_to(root).is_absolute()
    return replace(recording, name=path.relative_to(root).as_posix() if inside else path.name)


def _classes_by_label(study: Study, recordings: Sequence[Recording]) -> dict[str, str]:
    """The class of each label as the recordings spell it, which may differ from file to file."""
    labels = sorted({event.label for recording in recordings for event in recording.events})
    typed_as = {label: match_label(label, tuple(study.events)) for label in labels}
    for typed in (each for each in study.events if each not in typed_as.values()):
        if typed_as[label := find_name("event", typed, labels)]:
            raise InputError(f"{typed!r} and {typed_as[label]!r} are the same event. Keep one.")
        typed_as[label] = typed
    return {label: study.events[typed] for label, typed in typed_as.items() if typed}


def _conform(recording: Recording, first: Recording, channels: Sequence[str]) -> Recording:
    from ...decoder.trials import conform

    if not same_rate(first.sfreq, recording.sfreq):
        raise InputError(
            f"{recording.name} has {recording.sfreq:g} Hz, and {first.name} {first.sfreq:g} Hz. "
            f"Put ::resample={first.sfreq:g} after its path."
        )
    needed_by = "the key `channels`" if channels else first.name
    recording = recording.pick(channels or first.ch_names, needed_by=needed_by)
    conform(recording, recording.ch_names, recording.sfreq)  # Refuses what cannot be EEG.
    return recording


def _keep_cues(
    recording: Recording, classes: Mapping[str, str], cuts: "Preprocessing"
) -> Recording:
    cues = [Event(sample, classes[label]) for sample, label in recording.events if label in classes]
    if not _whole_trials(kept := replace(recording, events=tuple(cues)), cuts):
        raise InputError(
            f"{recording.name} has no whole trial of the events {listing(classes)}: its own are "
            f"{listing(recording.event_counts())}. Remove it, or correct `events`."
        )
    return kept


def _whole_trials(recording: Recording, cuts: "Preprocessing") -> tuple[Event, ...]:
    """The cues whose windows lie in the recording, and touch no missing sample or bad span."""
    missing = np.cumsum(np.insert(~np.isfinite(recording.blanked().data).all(axis=0), 0, False))
    return tuple(
        cue
        for cue in recording.events
        if (stop := cue.sample - recording.start + cuts.offset + cuts.span) < len(missing)
        and missing[stop] == missing[stop - cuts.span]
    )


def _shuffled(recordings: Sequence[Recording], rng: np.random.Generator) -> list[Recording]:
    """The same cues with the classes dealt out at random: nothing can be learned from them."""
    labels = iter(rng.permutation([cue.label for each in recordings for cue in each.events]))
    return [
        replace(each, events=tuple(Event(cue.sample, str(next(labels))) for cue in each.events))
        for each in recordings
    ]
