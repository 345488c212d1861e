"""Where a study's recordings are: paths, patterns, BIDS folders and public data sets."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...core import InputError, Recording, find_name, option, unknown
from ...core.eeg.names import match_label
from ...core.errors import spelled
from ...streamer import Source, check_dataset, load_dataset, natural_key, read_recording
from .schema import Study
from .tables import after_path, at

_DATASET = "dataset:"


class Place(NamedTuple):
    """One recording, and which of its subject's entries gave it."""

    entry: int
    source: Source | Recording
    root: Path  # what its name starts from

    @property
    def path(self) -> str:
        """Empty for one that is no file."""
        source = self.source
        return "" if isinstance(source, Recording) or source.simulated else source.path

    @spelled(after_path)
    def read(self) -> Recording:
        """It is named without the folders above the study's data: reports get passed on."""
        recording, path, root = read_recording(self.source), Path(self.path), self.root
        if not self.path:
            return recording
        inside = path.is_relative_to(root) and not path.relative_to(root).is_absolute()
        return replace(recording, name=path.relative_to(root).as_posix() if inside else path.name)


def datasets_to_download(study: Study) -> list[str]:
    """The data sets that a study names and that are not here yet. This downloads none.

    It refuses a wrong name, subject or event, so that no download is waited for in vain.
    """
    missing, labels, only_datasets = [], set(), True
    for subject, sources in study.subjects.items():
        for name in map(_dataset_name, sources):
            if name is None:
                only_datasets = False
                continue
            with at(f"subjects.{subject}"):
                own, is_here = check_dataset(name)
            labels.update(own)
            if not is_here:
                missing.append(name)
    if missing and only_datasets and not study.paradigm.speller:
        with at("events"):
            for typed in study.events:
                if not any(match_label(label, (typed,)) for label in labels):
                    find_name("event", typed, sorted(labels))
    return missing


def find_places(study: Study) -> dict[str, list[Place]]:
    """Each subject's recordings. Data sets are downloaded last, once all else is found."""
    datasets_to_download(study)
    places: dict[str, list[Place]] = {subject: [] for subject in study.subjects}
    entries = [(s, n, each) for s, typed in study.subjects.items() for n, each in enumerate(typed)]
    for subject, entry, source in sorted(entries, key=lambda each: bool(_dataset_name(each[2]))):
        with at(f"subjects.{subject}"):
            if (name := _dataset_name(source)) is None:
                found = [Place(entry, each, study.root) for each in _find(source, study.root)]
            else:
                assert isinstance(source, Source)
                dataset = load_dataset(name)
                _check_window(study, name, dataset.window)
                files = dataset.training + dataset.held_out
                root = files[0].parents[2]
                found = [Place(entry, Source(str(each), source.options), root) for each in files]
        places[subject] += found
    return {subject: sorted(own, key=lambda each: each.entry) for subject, own in places.items()}


def _check_window(study: Study, name: str, own: tuple[float, float] | None) -> None:
    """What follows the end of a set's trials is rest, padding or another trial."""
    _, stop = study.window or study.paradigm.window
    if own and stop > own[1] and not all(each.file for each in study.decoders):
        raise InputError(
            f"The trials of {name} end {own[1]:g} s after their cue, and the window ends after "
            f"{stop:g} s. Set {option('window', list(own))}."
        )


def _dataset_name(source: Source | Recording) -> str | None:
    if isinstance(source, Recording) or not source.path.casefold().startswith(_DATASET):
        return None
    return source.path[len(_DATASET) :].strip()


def _find(source: Source | Recording, root: Path) -> Sequence[Source | Recording]:
    """The sources that a path, a pattern or a BIDS folder names, with run2 before run10."""
    if isinstance(source, Recording) or source.simulated:
        return [source]
    pattern, options = source.path, source.options
    if options.event_table and not options.event_table.startswith("{stem}"):
        options = options.replace(event_table=root / options.event_table)
    path = root / pattern
    matches = [pattern] if path.exists() else glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
    if matches:
        sources = [Source(str(root / each), options) for each in sorted(matches, key=natural_key)]
        return [each for source in sources for each in source.expand()]
    hint = f"Paths start from the study's folder, its `data` key or {option('data')}."
    if path.parent.is_dir():
        hint = str(unknown("file", path.name, sorted(each.name for each in path.parent.iterdir())))
    raise InputError(f"There is no recording at {path}. {hint}")
