"""Reading through MNE: its objects, and its formats with the checks and units that it lacks."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.io import BaseRaw
from mne.io.constants import FIFF
from numpy.typing import NDArray

from ...core import Event, InputError
from ...core.eeg.blocks import ALL, GROUP_VALUES, channel_groups, slices
from ...core.eeg.names import MARKED_BAD, spell_unit
from ...core.eeg.tags import read_tags
from ..channels.assigning import Channels
from ..channels.housekeeping import Marks
from ..channels.roles import Stated, role_of
from ..options import ReadOptions
from .assembling import assembled
from .base import (
    Signal,
    Unread,
    cut_off,
    join_epochs,
    marked_spans,
    no_samples,
    read_within,
)
from .matlab import read_variables, require_reader
from .sources import with_channel_table

# Neuromag's sum of its single trigger lines, which would each repeat its events.
_SUM_CHANNELS = ("STI101", "STI 014")
# MNE only warns when part of a file is missing, and in no other way tells of it.
_FIF_DAMAGE = ("Invalid tag with only", "FIF tag directory missing", "FIF raw buffer could not")
_EPOCH_FILES = ("-epo.fif", "_epo.fif", "-epo.fif.gz", "_epo.fif.gz")
_LONGEST_PAUSE_S = 30.0
_N_PACKED_PARTS = 8  # few, as each read unpacks the file from its start
_BRAINVISION_WIDTHS = {"short": 2, "int": 4, "single": 4}


def _channels(given: Any, options: ReadOptions, source: object, stored: Any) -> Channels:
    """``stored`` is each channel's number in the file for a volt."""
    info, kinds = given.info, given.get_channel_types()
    has_sum = any(name in _SUM_CHANNELS for name in info.ch_names)
    stated = []
    for row, per_volt in enumerate(np.broadcast_to(stored, len(kinds)).round().tolist()):
        each = Stated(info.ch_names[row], kinds[row])
        if info["chs"][row]["unit"] == FIFF.FIFF_UNIT_V and each.kind != "stim":
            each = each._replace(unit=spell_unit(1e6 / per_volt), stored=per_volt)
        if each.kind == "stim" and has_sum and each.name not in _SUM_CHANNELS:
            each = each._replace(role="other", reason="another channel holds the sum")
        if each.kind == "eeg" and each.name in info["bads"]:
            each = each._replace(role="other", reason=MARKED_BAD)
        stated.append(each)

    def values(row: int) -> NDArray[np.float64]:
        found = given.get_data([row]).ravel() * stated[row].stored
        found *= 1e6 if abs(found).max() < 0.5 else 1  # Codes may have been taken for microvolts.
        whole = np.rint(found)
        is_eeg = role_of(stated[row].name, stated[row].kind) == "eeg"
        return found if is_eeg and not np.allclose(found, whole, 0, 1e-3) else whole

    return Channels(with_channel_table(stated, source), values, options, source)


def from_mne(
    given: BaseRaw | mne.BaseEpochs, options: ReadOptions, source: object, stored: Any = 1
) -> Signal:
    channels = _channels(given, options, source, stored)
    if isinstance(given, BaseRaw):
        return from_raw(given, channels, list(channels.eeg))
    rows, sfreq = list(channels.eeg), given.info["sfreq"]
    samples = given.get_data(rows)  # This drops the rejected epochs and their events.
    if not len(samples):
        raise InputError(f"{source} holds no epochs: all were dropped.")
    classes = {code: str(name) for name, code in given.event_id.items()}
    labels = [classes[code] for code in given.events[:, 2]]
    cues, longest_pause = given.events[:, 0], 0
    if any(read_tags(label).groups for label in classes.values()):
        # A speller's pauses part its characters. MNE's events stay at the rate of the Raw.
        cues = np.rint(cues * sfreq / given._raw_sfreq).astype(int)
        longest_pause = round(_LONGEST_PAUSE_S * sfreq)
    first = round(given.tmin * sfreq)
    data, events = join_epochs(samples, labels, first, cues.tolist(), longest_pause)
    unread = Unread.in_blocks(data.shape, lambda group, block: data[group, block])
    return assembled(Signal(unread, given.ch_names, sfreq, events=events), channels, Marks())


def from_raw(raw: BaseRaw, channels: Channels, rows: list[int]) -> Signal:
    """``rows`` are those of the EEG in ``raw``."""
    marks, sfreq, date = raw.annotations, raw.info["sfreq"], raw.info["meas_date"]
    starts = (marks.onset - raw.first_time) * sfreq
    spans = [
        (round(start), round(start + seconds * sfreq), str(label))
        for start, seconds, label in zip(starts, marks.duration, marks.description, strict=True)
    ]
    signal = Signal(
        _unread(raw, rows),
        raw.ch_names,
        sfreq,
        events=_annotations(raw),
        bad_spans=marked_spans(spans),
        started=date and date.timestamp() + raw.first_time,
    )
    return assembled(signal, channels)


def _unread(raw: BaseRaw, rows: list[int]) -> Unread:
    """These rows in volts, which MNE gives as float64."""

    def read(group: slice, block: slice) -> NDArray[np.float64]:
        return raw.get_data(rows[group], block.start or 0, block.stop, verbose="warning")

    n_rows, n_times = shape = len(rows), int(raw.n_times)
    if not raw.preload and _has_slower(raw, rows):
        return Unread(shape, read, [(group, ALL) for group in channel_groups(*shape)])
    if not raw.preload and str(raw.filenames[0]).lower().endswith(".gz"):
        length = max(GROUP_VALUES // n_rows, math.ceil(n_times / _N_PACKED_PARTS))
        return Unread(shape, read, [(ALL, block) for block in slices(n_times, length)])
    return Unread.in_blocks(shape, read)


def _has_slower(raw: BaseRaw, rows: list[int]) -> bool:
    """Whether MNE upsamples one of these rows of an EDF, BDF or GDF file.

    It does so to each read by itself, which would leave an artefact at the edge of every block.
    """
    return any(
        (extras["n_samps"][extras["sel"][picks[rows]]] != extras["max_samp"]).any()
        for extras, picks in zip(raw._raw_extras, raw._read_picks, strict=True)
        if "max_samp" in extras
    )


def _annotations(raw: BaseRaw) -> list[Event]:
    """With samples counted from the first one in the file."""
    pairs = list(zip(raw.annotations.onset, raw.annotations.description, strict=True))
    if isinstance(raw, mne.io.Raw) and not raw.preload:
        # FIF rounds onsets, and MNE then drops one on the first sample as lying before the data.
        with suppress(OSError):  # The file has no annotations.
            stored = mne.read_annotations(raw.filenames[0])
            early = stored.onset < raw.first_time
            pairs += zip(stored.onset[early], stored.description[early], strict=True)
    events = [
        Event(round((onset - raw.first_time) * raw.info["sfreq"]), str(label))
        for onset, label in pairs
    ]
    return [event for event in events if 0 <= event.sample < raw.n_times]


@contextmanager
def _watched(path: Path) -> Iterator[None]:
    """Refuse a file when one of MNE's warnings means that part of it is missing."""
    with warnings.catch_warnings(record=True) as caught, mne.use_log_level("warning"):
        warnings.simplefilter("always")
        yield
    for message in (str(warning.message) for warning in caught):
        if message.startswith(_FIF_DAMAGE):
            raise cut_off(path, "it ends before its last block")
        if path.suffix == ".vhdr" and message.startswith("Omitted"):
            raise cut_off(path, "it has markers beyond the end of its data file")


def open_raw(path: Path, **settings: Any) -> BaseRaw:
    with suppress(IsADirectoryError), path.open("rb") as file:
        start = file.read(10)
        if start in (b"BCI2000V= ", b"HeaderLen="):  # MNE would ignore its gains and its names.
            raise InputError(f"neurojam does not read BCI2000's format. Export {path} as EDF.")
    read = mne.io.read_raw
    if path.suffix.lower() == ".cnt":  # Of two readers for one suffix, MNE hides both reasons.
        read = mne.io.read_raw_ant if start.startswith((b"RIFF", b"RF64")) else mne.io.read_raw_cnt
    raw = read(path, verbose="warning", **settings)
    if not raw.n_times:
        raise no_samples(path)
    return raw


def read_any(path: Path, options: ReadOptions) -> Signal:
    read = mne.read_epochs if path.name.lower().endswith(_EPOCH_FILES) else open_raw
    with _watched(path):
        return read_within(from_mne(read(path), options, path), _watched(path))


def read_eeglab(path: Path, options: ReadOptions) -> Signal:
    require_reader(path)
    try:
        opened = open_raw(path)
    except TypeError:
        opened = mne.read_epochs_eeglab(path, verbose="warning")
        _label_by_cues(opened, path)
    return from_mne(opened, options, path, stored=1e6)


def _label_by_cues(epochs: mne.BaseEpochs, path: Path) -> None:
    """MNE labels an epoch with all of its events. Only those at its time 0 are its cue."""
    content = read_variables(path, ["EEG", "epoch"])
    described = content.get("EEG", content).get("epoch")
    if not (isinstance(described, dict) and "eventlatency" in described):
        return
    labels = []
    for types, times in zip(described["eventtype"], described["eventlatency"], strict=True):
        delays = abs(np.ravel(times))
        labels.append("/".join(map(str, np.ravel(types)[delays == delays.min()])))
    epochs.event_id = {label: code for code, label in enumerate(dict.fromkeys(labels), 1)}
    epochs.events[:, 2] = [epochs.event_id[label] for label in labels]


def read_gdf(path: Path, options: ReadOptions) -> Signal:
    raw = open_raw(path)
    return from_mne(raw, options, path, 1 / raw._raw_extras[0]["units"])


def read_vhdr(path: Path, options: ReadOptions) -> Signal:
    """MNE reads BrainVision's data file as far as it goes."""
    if path.suffix != ".vhdr":
        raise InputError(f"MNE reads {path} only with its suffix in lower case. Rename it.")
    with _watched(path):
        raw = open_raw(path)
        header = path.read_text("latin-1")
        promised = re.search(r"^DataPoints\s*=\s*(\d+)", header, re.MULTILINE | re.IGNORECASE)
        if promised and raw.n_times < int(promised[1]):
            raise cut_off(path, f"its data file holds {raw.n_times} of {promised[1]} samples")
        if re.search(r"^DataFormat\s*=\s*BINARY", header, re.MULTILINE | re.IGNORECASE):
            sample_bytes = _BRAINVISION_WIDTHS[raw.orig_format] * len(raw.ch_names)
            if Path(raw.filenames[0]).stat().st_size % sample_bytes:
                raise cut_off(path, "its data file ends in the middle of a sample")
    # `range` is the unit, in volts.
    return from_mne(raw, options, path, [1 / each["range"] for each in raw.info["chs"]])
