"""Reading a recording: a file through MNE's readers, or a run of the simulated subject."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..core import InputError, Recording
from ..core.errors import listing
from .readers_checks import EdfHeader, check_brainvision, check_edf, check_warnings
from .readers_events import read_events
from .simulate import PREFIX, simulate_source

if TYPE_CHECKING:
    from mne.io import BaseRaw

_FORMATS = "EDF, BDF, GDF, BrainVision (.vhdr), EEGLAB (.set) or FIF"

# Most formats store no channel types, and MNE then calls every channel EEG.
_TRIGGER = re.compile(r"(dig\W*d?)?(trig(ger)?|status|stim?|markers?|events?)[\W_]*\d*", re.I)
_OTHER_SENSOR = re.compile(
    r".*e[ckom]g|resp|gsr|eda|temp(?!oral)|erg|plet|ppg|s[ap]o2|acc|gyr|misc", re.I
)

# Microvolts for each of MNE's volts, by an EDF unit. MNE takes a spelling it lacks for volts.
_EDF_SCALES = {
    **dict.fromkeys([b"uV", b"\xb5V", b"\x83\xcaV", b"mV", b"V", b"v"], 1e6),
    **dict.fromkeys([b"uv", b"UV", b"\xb5v", "\u00b5V".encode(), "\u03bcV".encode()], 1.0),
    b"mv": 1e3,
    b"nV": 1e-3,
}


def read_recording(source: str | Path) -> Recording:
    """The EEG channels, in microvolts, and the events of a file or of ``simulated:PARADIGM``."""
    name, path = str(source), Path(source)
    if name.startswith(PREFIX):
        return replace(simulate_source(name), name=name)
    with _reading(path):
        _check_present(path)
        recording = _read_file(path, name)
    finite = np.isfinite(recording.data).all(axis=1)
    if not finite.all():
        raise InputError(
            f"{path} has samples that are not numbers, in "
            f"{listing(np.array(recording.ch_names)[~finite])}. Repair or remove them first."
        )
    return recording


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Keep MNE quiet, and turn its errors and its warnings of lost data into an InputError."""
    with warnings.catch_warnings(record=True) as caught, redirect_stdout(io.StringIO()):
        warnings.simplefilter("always")
        try:
            yield
        except (InputError, MemoryError):
            raise
        except (PermissionError, FileNotFoundError) as error:
            raise InputError(
                f"Cannot read {path}: {error}. Check that all its files are there and readable."
            ) from error
        except Exception as error:  # Each reader fails in its own way on a damaged file.
            reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            if reason.startswith("Unsupported file type"):
                raise InputError(
                    f"{path} is not in a format that MNE reads. Export it as {_FORMATS}."
                ) from error
            raise InputError(
                f"{path} is cut off, damaged or not a recording ({reason or 'no valid header'}). "
                f"Copy it again, or export it as {_FORMATS}."
            ) from error
    check_warnings(path, (str(warning.message) for warning in caught))


def _check_present(path: Path) -> None:
    if not path.exists():
        raise InputError(f"There is no recording at {path}. Check the path.")
    if path.is_dir() and not path.suffix:
        raise InputError(f"{path} is a folder. Name the recordings in it.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty. Copy, download or export it again.")
    if path.suffix in (".eeg", ".vmrk", ".fdt"):
        header = path.with_suffix(".set" if path.suffix == ".fdt" else ".vhdr")
        if header.exists():
            raise InputError(f"{path} is only part of a recording. Name its header, {header}.")


def _read_file(path: Path, name: str) -> Recording:
    import mne

    suffix = path.suffix.lower()
    header = check_edf(path) if suffix in (".edf", ".bdf") else None
    with mne.use_log_level("warning"):
        raw = _open_edf(path, header) if header else mne.io.read_raw(path)
        if not raw.n_times:
            raise InputError(f"{path} holds no samples. Copy, download or export it again.")
        if suffix == ".vhdr":
            check_brainvision(path, raw)
        scales = _eeg_scales(path, raw, header)
        data = raw.get_data(list(scales))
        data *= np.array(list(scales.values()))[:, None]
        return Recording(
            name=name,
            data=data.astype(np.float32),
            sfreq=float(raw.info["sfreq"]),
            ch_names=tuple(raw.ch_names[row] for row in scales),
            events=read_events(raw, biosemi=suffix == ".bdf"),
        )


def _open_edf(path: Path, header: EdfHeader) -> "BaseRaw":
    import mne

    triggers = [label for label in header.labels if _TRIGGER.fullmatch(label)] or None
    try:
        return mne.io.read_raw(path, stim_channel=triggers)
    except Exception as error:
        if not isinstance(error.__cause__, UnicodeDecodeError):
            raise
    return mne.io.read_raw(path, stim_channel=triggers, encoding="latin1")


def _eeg_scales(path: Path, raw: "BaseRaw", header: EdfHeader | None) -> dict[int, float]:
    """For the row of each EEG channel, what turns MNE's values into microvolts."""
    kinds = raw.get_channel_types()
    rows = [
        row
        for row, name in enumerate(raw.ch_names)
        if kinds[row] == "eeg" and not (_OTHER_SENSOR.match(name) or _TRIGGER.fullmatch(name))
    ]
    if not rows:
        raise InputError(
            f"{path} holds no EEG: its channels are {listing(raw.ch_names)}. Choose another file."
        )
    if header is None:
        return dict.fromkeys(rows, 1e6)

    units = [unit for i, unit in enumerate(header.units) if i not in header.annotation_signals]
    scales = {row: _EDF_SCALES[units[row]] for row in rows if units[row] in _EDF_SCALES}
    if not scales:
        raise InputError(
            f"{path} gives none of its channels a unit of voltage, so their size is unknown. "
            "Export it again with the unit (uV) in its header."
        )
    return scales
