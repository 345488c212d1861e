"""Writing a recording for other programs: FIF, BrainVision or EDF."""

import errno
import itertools
from pathlib import Path

import mne
import numpy as np

from ..core import InputError, Recording, listing
from ..core.eeg.blocks import ALL
from ..core.errors import in_the_way
from ..core.scratch import scratch_folder
from .readers.reading import Recordings, as_recordings
from .writers import EDF_LARGEST, MAKER, Volts, write_brainvision, write_edf, write_fif

_PARTS = {".fif": (".fif",), ".vhdr": (".vhdr", ".vmrk", ".eeg"), ".edf": (".edf",)}
_WRITERS = {".fif": write_fif, ".vhdr": write_brainvision, ".edf": write_edf}
_FIF_SPLIT_BYTES = 1.9e9  # MNE goes on in NAME-1.fif, NAME-2.fif and so on, near 2 GB


def _only(recordings: Recordings) -> Recording:
    found = as_recordings(recordings)
    if len(found) != 1:
        raise InputError(f"This takes one recording at a time, and was given {len(found)}.")
    return found[0]


def to_raw(recording: Recordings) -> "mne.io.BaseRaw":
    """A recording for MNE: its EEG channels in volts, and its events as annotations.

    Further annotations say what is bad or missing, and whether it is perturbed or simulated. A
    missing sample takes its channel's median.

    Args:
        recording: One ``Recording``, path, ``mne.io.Raw`` or ``mne.Epochs``.
    """
    volts = Volts(_only(recording))
    raw = mne.io.RawArray(volts.read(ALL, ALL), volts.info(), verbose="error")
    return volts.annotated(raw)


def rounding_uv(recording: Recording, path: str | Path) -> float:
    """The most that writing to ``path`` changes a sample: EDF has only 16 bits for each channel.

    Args:
        recording: What would be written.
        path: Where to. Its suffix chooses the format.
    """
    if Path(path).suffix.lower() != ".edf":
        return 0.0
    ranges = np.nanmax(recording.data, axis=1) - np.nanmin(recording.data, axis=1)
    return float(ranges.max()) / (2 * EDF_LARGEST) / 2


def companion_files(path: Path) -> list[Path]:
    """The other files of the recording at ``path``, which writing there replaces too.

    Args:
        path: The recording's main file, which need not exist.
    """
    if path.suffix == ".fif" and path.is_file() and path.stat().st_size > _FIF_SPLIT_BYTES:
        splits = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(1))
        return list(itertools.takewhile(Path.exists, splits))
    return [path.with_suffix(suffix) for suffix in _PARTS.get(path.suffix, ())[1:]]


def is_exported_recording(path: Path) -> bool:
    """Whether ``write_recording`` made the file.

    Args:
        path: The file. One that cannot be read is not ours.
    """
    try:
        with path.open("rb") as file:
            return MAKER.encode() in file.read(2**20)
    except OSError:
        return False


def write_recording(
    recording: Recordings, path: str | Path, *, overwrite: bool = False
) -> list[Path]:
    """Write a recording for other programs, as ``to_raw`` gives it.

    Args:
        recording: One ``Recording``, path, ``mne.io.Raw`` or ``mne.Epochs``.
        path: Its suffix chooses the format: ``.fif``, ``.vhdr`` or ``.edf``. EDF has 16 bits, and
            is refused if its rounding exceeds a tenth of the budget of an added template.
        overwrite: Whether to replace files that are in the way.

    Returns:
        The files that were written. BrainVision has three.
    """
    path = Path(path)
    if path.suffix not in _PARTS:
        raise InputError(f"Cannot tell a format from {path}. End it in {listing(_PARTS)}.")
    parts = [path, *companion_files(path)]
    taken = [part for part in parts if part.exists()]
    if taken and not overwrite:
        raise in_the_way(taken[0])
    recording = _only(recording)
    rounding = rounding_uv(recording, path)
    if recording.min_budget_uv is not None and rounding > 0.1 * recording.min_budget_uv:
        raise InputError(
            f"EDF would round samples by up to {rounding:.2g} uV, too much for a template of "
            f"{recording.min_budget_uv:.2g} uV. Export it as .fif or .vhdr."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(path.parent, ".partial-") as folder:
            _WRITERS[path.suffix](Volts(recording), folder / path.name)
            places = {each: path.parent / each.name for each in sorted(folder.iterdir())}
            for place in places.values():
                if place not in parts and place.exists():  # A long FIF takes further names.
                    raise FileExistsError(errno.EEXIST, f"{place} is in the way")
            return [each.replace(place) for each, place in places.items()]
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error
    except (ValueError, RuntimeError) as error:
        raise InputError(f"Cannot write {path}: {error} Export it as .fif instead.") from error
