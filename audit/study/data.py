"""A study's recordings: found, read and checked against what the study says of them."""

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...core import Event, InputError, Recording
from ...core.channels import match_rate
from ...core.errors import find_name, listing, unknown
from ...core.recording import Source, check_distinct
from ...streamer import read_recording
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
                _keep_cues(_conform(each, first, study.channels), classes, cuts.offset + cuts.span)
                for each in recordings
            ]
        subjects[subject] = tuple(_shuffled(prepared, rng) if study.shuffle_labels else prepared)
        preprocessing[subject] = cuts
    originals = {
        subject: tuple(replace(each.source, name=each.name) for each in recordings)
        for subject, recordings in read.items()
    }
    return Data(subjects, originals, preprocessing)


def _find(typed: str, root: Path) -> list[str | Path]:
    """The files that a path or a pattern names, with run2 before run10."""
    if typed.casefold().startswith(PREFIX):
        return [typed.casefold()]
    pattern = expand(typed).replace("\\", "/")
    if (path := root / pattern).exists():
        return [path]
    matches = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
    if matches:
        return [root / match for match in sorted(matches, key=_natural)]
    if path.parent.is_dir():
        hint = unknown("file", path.name, sorted(each.name for each in path.parent.iterdir()))
        raise InputError(f"There is no recording at {path}. {hint}")
    raise InputError(
        f"There is no recording at {path}. Paths start from the study's folder, its `data` key or "
        "--data."
    )


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _read(source: str | Path, root: Path) -> Recording:
    """A recording, named without the folders above the study's data: reports get passed on."""
    recording = read_recording(source)
    if isinstance(source, str):
        return recording
    inside = source.is_relative_to(root) and not source.relative_to(root).is_absolute()
    return replace(recording, name=source.relative_to(root).as_posix() if inside else source.name)


def _classes_by_label(study: Study, recordings: Sequence[Recording]) -> dict[str, str]:
    """The class of each label as the recordings spell it, which may differ from file to file."""
    labels = sorted({event.label for recording in recordings for event in recording.events})
    classes = {}
    for typed, name in study.events.items():
        alike = [
            label
            for label in labels
            if label.casefold().split() == typed.casefold().split()
            and (label == typed or label not in study.events)
        ]
        # Labels that differ only in case within one file are different events.
        if any(len(set(alike) & set(each.event_counts())) > 1 for each in recordings) or not alike:
            alike = [find_name("event", typed, labels)]
        classes.update(dict.fromkeys(alike, name))
    return classes


def _conform(recording: Recording, first: Recording, channels: Sequence[str]) -> Recording:
    match_rate(first.sfreq, recording.sfreq, needed_by=first.name, source=recording.name)
    needed_by = "the key `channels`" if channels else first.name
    return recording.pick(channels or first.ch_names, needed_by=needed_by)


def _keep_cues(recording: Recording, classes: Mapping[str, str], reach: int) -> Recording:
    cues = [Event(sample, classes[label]) for sample, label in recording.events if label in classes]
    if not any(cue.sample + reach <= recording.stop for cue in cues):
        raise InputError(
            f"{recording.name} has no whole trial of the events {listing(classes)}: its own are "
            f"{listing(recording.event_counts())}. Remove it, or correct `events`."
        )
    return replace(recording, events=tuple(cues))


def _shuffled(recordings: Sequence[Recording], rng: np.random.Generator) -> list[Recording]:
    """The same cues with the classes dealt out at random: nothing can be learned from them."""
    labels = iter(rng.permutation([cue.label for each in recordings for cue in each.events]))
    return [
        replace(each, events=tuple(Event(cue.sample, str(next(labels))) for cue in each.events))
        for each in recordings
    ]
