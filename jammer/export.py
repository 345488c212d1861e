"""A template for other programs: added to a recording, or by itself as CSV or NumPy."""

import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import numpy as np

from ..core import InputError, Recording, Template
from ..core.eeg.blocks import block_length
from ..core.eeg.quality import check_amplitude
from ..core.errors import in_the_way
from ..core.sheets import csv_lines
from ..core.storage import write_atomically
from ..streamer import Recordings, as_recordings
from .render import Renderer, carried_over, check_cues

_NPZ_FIELDS = ("sfreq", "ch_names", "spread_uv", "xi", "timing", "inject")
_CSV_HEADER = re.compile(rb'time \(s\),.* \((uV|spreads)\)"?\n')


@overload
def add_template(recording: list[Any] | tuple[Any, ...], template: Template) -> list[Recording]: ...  # type: ignore[overload-overlap]
@overload
def add_template(recording: Recordings, template: Template) -> Recording: ...
def add_template(recording: Recordings, template: Template) -> Recording | list[Recording]:
    """A recording as the jammer would send it.

    Args:
        recording: A path, an ``mne.io.Raw``, an ``mne.Epochs`` or a ``Recording``, or a list.
        template: A `stream` template.

    Returns:
        The recording at the template's rate, marked as perturbed. A list gives a list, and so
        does anything else that holds several recordings, such as a BIDS folder.
    """
    recordings = as_recordings(recording)
    jammed = list(map(_added, recordings, carried_over(template, recordings)))
    return jammed if isinstance(recording, list | tuple) or len(jammed) != 1 else jammed[0]


def _added(recording: Recording, template: Template) -> Recording:
    check_cues(template, recording)
    given = recording.data
    if template.inject == "stream":
        recording = recording.resampled(template.sfreq)
    renderer = Renderer(template, recording.ch_names, recording.sfreq, source=recording.name)
    check_amplitude(recording.data, recording.sfreq, recording.name)
    # What resampling has made is ours to overwrite.
    data = np.empty(given.shape, np.float32) if recording.data is given else recording.data
    for chunk in replace(recording, bad_spans=()).chunks(block_length(len(data))):
        block = slice(chunk.start - recording.start, chunk.stop - recording.start)
        data[:, block] = renderer.push(chunk).data
    least = float(template.budget_uv.min())
    return replace(recording, data=data, perturbed=True, min_budget_uv=least)


def write_template(template: Template, path: str | Path, *, overwrite: bool = False) -> None:
    """One period or copy of the template, in microvolts, as ``.csv``, ``.npy`` or ``.npz``.

    A `mini` template need have no fixed channels, so its values are in spreads: each is multiplied
    by ``spread_uv`` of the channel that it lands on.

    Args:
        template: The template to write.
        path: Where to. Its suffix chooses the format.
        overwrite: Whether a file that is there may be replaced.
    """
    path = Path(path)
    if path.suffix not in (".csv", ".npy", ".npz"):
        raise InputError(f"Cannot tell the format from {path}. End it in .csv, .npy or .npz.")
    if path.exists() and not overwrite:
        raise in_the_way(path)
    values, names, unit = template.values()
    content = io.BytesIO()
    if path.suffix == ".npy":
        np.save(content, values)
    elif path.suffix == ".npz":
        fields = {key: getattr(template, key) for key in _NPZ_FIELDS}
        np.savez(content, data=values, unit=unit, **fields)
    else:
        content.write(csv_lines([["time (s)", *(f"{name} ({unit})" for name in names)]]).encode())
        times = np.arange(values.shape[1]) / template.sfreq
        np.savetxt(content, np.column_stack([times, values.T]), "%.9g", ",")
    write_atomically(path, content.getvalue())


def is_exported_template(path: Path, template: Template) -> bool:
    """Whether ``write_template`` made a file, so that it may be replaced.

    Args:
        path: The file.
        template: A bare array counts only if it holds this template.
    """
    try:
        if path.suffix == ".npy":
            return np.array_equal(np.load(path, mmap_mode="r"), template.values()[0])
        if path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return {f"{key}.npy" for key in _NPZ_FIELDS} <= set(archive.namelist())
        with path.open("rb") as file:
            return bool(_CSV_HEADER.fullmatch(file.readline(2**20)))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return False
