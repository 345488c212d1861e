"""Public data sets by name. Each is downloaded once, and then is a list of ordinary files."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ..core import Event, InputError, Progress, Recording, Summarised, find_name, listing, silent
from ..core.eeg.flicker import frequency_in
from ..core.eeg.speller import STANDARD_LAYOUT
from ..core.extras import needs_extra
from ..core.storage import write_atomically
from .downloads import check_terms, data_folder, downloading
from .export import write_recording
from .readers.reading import read_recording

PHYSIONET = "physionet"
_PHYSIONET_SUBJECT, _PHYSIONET_RUNS = 42, "6,10,14"
_PHYSIONET_TASKS = {
    (3, 4, 7, 8, 11, 12): {"T1": "left", "T2": "right"},
    (5, 6, 9, 10, 13, 14): {"T1": "fists", "T2": "feet"},
}
_ALIASES = {"bci-iv-2a": "BNCI2014_001", "epfl-p300": "EPFLP300", "fake": "FakeDataset"}
_PARADIGMS = {"imagery": "mi", "p300": "p300", "ssvep": "ssvep"}  # ours, by MOABB's names
# The stim channel that says what flashed. Other sets keep no codes, or none that select a key.
_FLASH_CHANNELS = {
    "BNCI2014_008": "Flash stim",
    "BNCI2014_009": "Flash stim",
    "BNCI2015_003": "Flash",
}
_FIRST_FLASH_CODE = 3  # MOABB keeps 1 and 2 for the classes.
_USUAL_END_S = {"mi": 3.0, "p300": 1.0, "speller": 0.8}  # of each paradigm's window
_VERSION = 2  # of the conversion; the first wrote none
_ALWAYS_RIGHT = ("BNCI2014_001", "EPFLP300", *_FLASH_CHANNELS)  # The first serves for these.


@dataclass(frozen=True, repr=False)
class Dataset(Summarised):
    """One subject's recordings, in the order in which they were made.

    Attributes:
        paradigm: ``mi``, ``p300``, ``speller`` or ``ssvep``, as ``train`` takes it.
        events: The class of each cue's label, as ``train`` takes them.
        training: The files to train and craft on.
        held_out: The files to test on: the last session or, of a single one, the last run.
        window: The set's own, in seconds after the cue, as ``train`` takes it. SSVEP sets have
            one, and so do those whose trials end before the paradigm's window does.
    """

    paradigm: str
    events: dict[str, str]
    training: list[Path]
    held_out: list[Path]
    window: tuple[float, float] | None = None

    def _facts(self) -> dict[str, object]:
        return {
            "paradigm": self.paradigm,
            "classes": listing(self.events.values()),
            "training": listing((path.name for path in self.training), 4),
            "held out": listing((path.name for path in self.held_out), 4),
        }


def load_dataset(name: str, *, progress: Progress = silent) -> Dataset:
    """One subject of a public data set. It is downloaded once, to MNE's folder of data.

    Args:
        name: ``physionet[:SUBJECT[:RUN,RUN...]]``, or one of MOABB's imagery, P300 and SSVEP
            sets as ``NAME[:SUBJECT]``. ``bci-iv-2a`` and ``epfl-p300`` are short names for two of
            those. ``BNCI2014_008``, ``BNCI2014_009`` and ``BNCI2015_003`` are spellers.
        progress: Called with the share that is done and a note.
    """
    kind, subject, runs = _parsed(name)
    return _physionet(subject, runs, progress) if runs else _moabb(kind, subject, progress)


def check_dataset(name: str) -> tuple[list[str], bool]:
    """Refuse a name that ``load_dataset`` would refuse, and download nothing.

    Args:
        name: As for ``load_dataset``.

    Returns:
        The labels of its cues, and whether its files are here already.
    """
    kind, subject, runs = _parsed(name)
    if runs:
        files = _physionet_files(subject, runs)
        return ["T0", *_physionet_task(subject, runs)], all(map(Path.is_file, files))
    if cached := _cached(kind, subject):
        return list(cached.events), True
    dataset = _find_in_moabb(kind, subject)
    return list(dataset.event_id), False


def _parsed(name: str) -> tuple[str, int, list[int]]:
    """The set, the subject, and the runs, which only PhysioNet has."""
    kind, subject, runs, *rest = [*(part.strip() for part in name.split(":")), "", ""]
    physionet = kind.casefold() == PHYSIONET
    numbers = [subject or "1", *(runs or "1").split(",")]
    if any(rest) or (runs and not physionet) or not all(n.strip().isdecimal() for n in numbers):
        raise InputError(
            f"Cannot read the data set {name!r}. Write NAME or NAME:SUBJECT, or with runs as in "
            "physionet:1:4,8,12."
        )
    if physionet:
        chosen = [int(run) for run in (runs or _PHYSIONET_RUNS).split(",")]
        return PHYSIONET, int(subject or _PHYSIONET_SUBJECT), chosen
    return _ALIASES.get(kind.casefold(), kind), int(subject or 1), []


def _physionet_files(subject: int, runs: list[int]) -> list[Path]:
    """Where MNE keeps these runs."""
    root = Path(mne.get_config("MNE_DATASETS_EEGBCI_PATH", str(data_folder()))).expanduser()
    folder = root / f"MNE-eegbci-data/files/eegmmidb/1.0.0/S{subject:03}"
    return [folder / f"S{subject:03}R{run:02}.edf" for run in runs]


def _physionet_task(subject: int, runs: list[int]) -> dict[str, str]:
    if not 1 <= subject <= 109:
        raise InputError(f"PhysioNet has the subjects 1 to 109, not {subject}.")
    tasks = [events for known, events in _PHYSIONET_TASKS.items() if set(runs) <= set(known)]
    if not tasks:
        raise InputError(
            "Choose PhysioNet's runs from one task: 3, 4, 7, 8, 11 and 12 (left or right fist), or "
            "5, 6, 9, 10, 13 and 14 (fists or feet). The even ones are imagined."
        )
    return tasks[0]


def _physionet(subject: int, runs: list[int], progress: Progress) -> Dataset:
    events = _physionet_task(subject, runs)
    files: list[Path] = []
    wanted = _physionet_files(subject, runs)
    by_hand = f"copy {listing(path.name for path in wanted)} into {wanted[0].parent}"
    with downloading(f"PhysioNet's subject {subject}", by_hand):
        for number, run in enumerate(runs):
            progress(number / len(runs), f"run {run}")
            files += map(Path, mne.datasets.eegbci.load_data(subject, [run], update_path=False))
    progress(1.0, f"{len(files)} runs")
    return Dataset("mi", events, files[:-1], files[-1:])


def _moabb(name: str, subject: int, progress: Progress) -> Dataset:
    """Converted once, so that later reads, the streamer's among them, need no MOABB."""
    folder = _folder(name, subject)
    cached = _cached(name, subject)
    # A speller that was converted without its codes is converted again, if that can be done.
    if cached and (cached.paradigm != "p300" or _plain(name) not in map(_plain, _FLASH_CHANNELS)):
        return cached
    try:
        listed = _convert(_find_in_moabb(name, subject), subject, folder, progress)
    except InputError:
        if cached:
            return cached
        raise
    write_atomically(folder / "dataset.json", json.dumps(listed, indent=2).encode())
    return _converted(folder, listed)


def _folder(name: str, subject: int) -> Path:
    return data_folder() / "neurojam" / _plain(name) / f"subject-{subject}"


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold()


def _cached(name: str, subject: int) -> Dataset | None:
    """What was converted before, if it is whole and its cues are right."""
    folder = _folder(name, subject)
    with suppress(OSError, ValueError, LookupError):
        listed = json.loads((folder / "dataset.json").read_bytes())
        if "version" not in listed and _plain(name) not in map(_plain, _ALWAYS_RIGHT):
            dataset = _find_in_moabb(name, subject)
            if dataset.interval[0] < 0:  # Its cues were put that much too early.
                return None
            listed["window"] = _own_window(dataset)
        return _converted(folder, listed)
    return None


def _converted(folder: Path, listed: dict[str, Any]) -> Dataset:
    sessions = listed["sessions"]
    files = [folder / file for session in sessions for file in session]
    if not all(map(Path.is_file, files)):
        raise FileNotFoundError(folder)
    split = -len(sessions[-1]) if len(sessions) > 1 else -1
    events = {label: label for label in listed["labels"]}
    window = tuple(listed["window"]) if listed.get("window") else None
    return Dataset(listed["paradigm"], events, files[:split], files[split:], window)


def _find_in_moabb(name: str, subject: int) -> Any:
    """MOABB's object for a set that can be had by name, and that has this subject."""
    feature = f"Any data set but {PHYSIONET}, such as {name},"
    with needs_extra("datasets", feature), redirect_stdout(sys.stderr):
        from moabb.datasets import fake, utils
    known = {kind.__name__: kind for kind in [*utils.dataset_list, fake.FakeDataset]}
    name = find_name("data set", name, [PHYSIONET, *_ALIASES, *known])
    dataset = fake.FakeDataset(seed=0, n_events=24) if name == "FakeDataset" else known[name]()
    _paradigm(dataset)
    if subject not in dataset.subject_list:
        raise InputError(f"{name} has the subjects {listing(dataset.subject_list)}, not {subject}.")
    return dataset


def _convert(dataset: Any, subject: int, folder: Path, progress: Progress) -> dict[str, Any]:
    name = type(dataset).__name__
    paradigm = _paradigm(dataset)
    progress(0.0, f"downloading subject {subject}")
    by_hand = (
        f"run `neurojam dataset {name}:{subject}` on another machine and copy the folder that it "
        f"lists to {folder}"
    )
    with downloading(name, by_hand):
        check_terms(dataset, subject)
        data = dataset.get_data([subject])[subject]
        lines = _lines(dataset, subject) if name in _FLASH_CHANNELS else []

    sessions: list[list[str]] = []
    labels: set[str] = set()
    for number, runs in enumerate(data.values(), 1):
        sessions.append([])
        for run, raw in enumerate(runs.values(), 1):
            progress((number - 1 + run / len(runs)) / len(data), f"session {number}, run {run}")
            codes = raw.get_data(_FLASH_CHANNELS[name])[0] if lines else None
            recording = read_recording(raw.pick("eeg"))
            cues = _cues(dataset, recording)
            if cues:
                labels |= {cue.label for cue in cues}
                if codes is not None:
                    cues = _tagged(cues, codes, lines, name)
                file = f"session-{number}_run-{run:02}_raw.fif"
                kept = replace(recording, events=cues, simulated=name.startswith("Fake"))
                write_recording(kept, folder / file, overwrite=True)
                sessions[-1].append(file)
    if not labels:
        raise InputError(f"Subject {subject} of {name} has no labelled trials. Choose another.")
    return {
        "version": _VERSION,
        "paradigm": paradigm,
        "window": _own_window(dataset),
        "labels": [label for label in dataset.event_id if label in labels],
        "sessions": [files for files in sessions if files],
    }


def _cue_s(dataset: Any) -> float:
    """The time from a trigger to its cue.

    An imagery set's trigger may mark the start of the trial, and then the cue begins its interval.
    An interval that begins before the trigger holds a baseline. An SSVEP's window counts from the
    trigger.
    """
    return 0.0 if dataset.paradigm == "ssvep" else max(dataset.interval[0], 0.0)


def _cues(dataset: Any, recording: Recording) -> tuple[Event, ...]:
    """From MOABB's annotations, which name the class and sit where its interval starts."""
    start = int(dataset.interval[0] * recording.sfreq)  # It rounds like this.
    delay = start - int(_cue_s(dataset) * recording.sfreq)
    # One that would start before the run is moved to its first sample, and so has lost its time.
    first = 1 if start < 0 else 0
    return tuple(
        Event(sample - delay, label)
        for sample, label in recording.events
        if label in dataset.event_id and sample >= first and sample - delay < recording.n_times
    )


def _own_window(dataset: Any) -> list[float] | None:
    """In seconds after the cue. None if the paradigm's ends within the set's interval."""
    start, stop = (float(each - _cue_s(dataset)) for each in dataset.interval)
    if dataset.paradigm == "ssvep" or stop < _USUAL_END_S[_paradigm(dataset)]:
        return [max(start, 0.0), stop]
    return None


def _paradigm(dataset: Any) -> str:
    name = type(dataset).__name__
    if dataset.paradigm not in _PARADIGMS:
        raise InputError(
            f"{name} is a {dataset.paradigm} data set, and only imagery, P300 and SSVEP can be had "
            "by name. For another paradigm, get the recordings with MOABB and give them directly."
        )
    has_targets = any(frequency_in(label, bare=True) for label in dataset.event_id)
    if dataset.paradigm == "ssvep" and not has_targets:
        raise InputError(
            f"The classes of {name} are no frequencies: they are {listing(dataset.event_id)}. Get "
            "its recordings with MOABB and give them directly."
        )
    return "speller" if name in _FLASH_CHANNELS else _PARADIGMS[dataset.paradigm]


def _lines(dataset: Any, subject: int) -> list[str]:
    """The row or column of each of a speller's 12 flash codes, in order."""
    rows, columns = ["row"] * 6, ["col"] * 6
    if type(dataset).__name__ == "BNCI2015_003":  # as MOABB's loader names them
        kinds = columns + rows
    else:  # Each file names its own, which MOABB drops. BCI2000 recorded them, and has rows first.
        from scipy.io import loadmat

        stored = loadmat(dataset.data_path(subject)[0], simplify_cells=True)["data"]
        run = stored[0] if isinstance(stored, list) else stored
        named = [str(name).strip()[:3].casefold() for name in run["classes_stim"]]
        kinds = named if sorted(named) == columns + rows else rows + columns
    return [f"{kind}{kinds[: place + 1].count(kind)}" for place, kind in enumerate(kinds)]


def _tagged(
    cues: Sequence[Event], codes: np.ndarray, lines: Sequence[str], name: str
) -> tuple[Event, ...]:
    """Each cue with what flashed, from the stim channel ``codes``, shape (n_times,)."""
    places = np.rint(codes[[cue.sample for cue in cues]]).astype(int) - _FIRST_FLASH_CODE
    if places.max() >= len(lines):  # Single keys flash. They are taken to count row by row.
        lines = [f"item/{key}" for key in "".join(STANDARD_LAYOUT)]
    if not 0 <= places.min() <= places.max() < len(lines):
        raise InputError(
            f"{name} has flashes whose codes name no row, column or key. Get its recordings with "
            "MOABB and give them directly."
        )
    return tuple(
        Event(sample, f"{label}/{lines[place]}")
        for (sample, label), place in zip(cues, places, strict=True)
    )
