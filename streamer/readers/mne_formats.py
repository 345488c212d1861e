"""Reading through MNE: its objects, and its formats with the checks and units that it lacks."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import mne
import numpy as np
from mne.io import BaseRaw
from numpy.typing import NDArray

from ...core import Event, InputError, find_name, listing, option
from ...core.eeg.blocks import ALL, GROUP_VALUES, channel_groups, slices
from ...core.eeg.names import TRIGGER, microvolts, named_like_eeg
from ...core.eeg.tags import read_tags
from .base import (
    ReadOptions,
    Signal,
    Unread,
    bad_channel_notes,
    choose_channels,
    cut_off,
    join_epochs,
    marked_spans,
    no_samples,
    read_within,
)

# Neuromag's sum of its single trigger lines, which would each repeat its events.
_SUM_CHANNELS = ("STI101", "STI 014")
# MNE only warns when part of a file is missing, and in no other way tells of it.
_FIF_DAMAGE = ("Invalid tag with only", "FIF tag directory missing", "FIF raw buffer could not")
_EPOCH_FILES = ("-epo.fif", "_epo.fif", "-epo.fif.gz", "_epo.fif.gz")
_LONGEST_PAUSE_S = 30.0
_N_PACKED_PARTS = 8  # few, as each read unpacks the file from its start
_BRAINVISION_WIDTHS = {"short": 2, "int": 4, "single": 4}
# The units of EDF that MNE converts, and the stored numbers in one of its volts.
_CONVERTED = {b"uV": 1e6, b"\xb5V": 1e6, b"\x83\xcaV": 1e6, b"mV": 1e3}


def eeg_rows(info: mne.Info, options: ReadOptions, source: object) -> list[int]:
    """Most formats store no channel types, and MNE then calls every channel EEG."""
    markers = [find_name("channel", name, info.ch_names) for name in options.markers]
    is_eeg = [
        kind == "eeg" and named_like_eeg(name) and name not in markers
        for name, kind in zip(info.ch_names, info.get_channel_types(), strict=True)
    ]
    return choose_channels(info.ch_names, is_eeg, options, source)


def from_mne(
    given: BaseRaw | mne.BaseEpochs,
    options: ReadOptions,
    source: object,
    rows: Sequence[int] = (),
    stored: Mapping[str, float] | None = None,
) -> Signal:
    """The EEG, or these ``rows``. ``stored`` is each channel's number in the file for a volt."""
    info = given.info
    rows = list(rows) or eeg_rows(info, options, source)
    names = [info.ch_names[row] for row in rows]
    # Reading epochs drops the rejected ones and their events.
    samples = given.get_data(rows) if isinstance(given, mne.BaseEpochs) else _unread(given, rows)
    signal = Signal(
        data=samples,
        ch_names=names,
        sfreq=info["sfreq"],
        unit="V",
        notes=bad_channel_notes([name for name in names if name in info["bads"]]),
        is_eeg=[True] * len(rows),
        stored=[stored[name] for name in names] if stored else 1.0,
    )
    if not isinstance(samples, Unread):
        if not len(samples):
            raise InputError(f"{source} holds no epochs: all were dropped.")
        classes = {code: str(name) for name, code in given.event_id.items()}
        labels = [classes[code] for code in given.events[:, 2]]
        first = round(given.tmin * signal.sfreq)
        cues, longest_pause = given.events[:, 0], 0
        if any(read_tags(label).groups for label in classes.values()):
            # A speller's pauses part its characters. MNE's events stay at the rate of the Raw.
            cues = np.rint(cues * signal.sfreq / given._raw_sfreq).astype(int)
            longest_pause = round(_LONGEST_PAUSE_S * signal.sfreq)
        data, events = join_epochs(samples, labels, first, cues.tolist(), longest_pause)
        return replace(signal, data=data, events=events)

    marks = given.annotations
    starts = (marks.onset - given.first_time) * signal.sfreq
    spans = [
        (round(start), round(start + seconds * signal.sfreq), str(label))
        for start, seconds, label in zip(starts, marks.duration, marks.description, strict=True)
    ]
    annotated = _annotations(given)
    triggers = _triggers(given, options, stored or {}, str(source).lower().endswith(".bdf"))
    return replace(
        signal,
        events=[*annotated, *_not_annotated(triggers, [] if options.markers else annotated)],
        bad_spans=marked_spans(spans),
        started=info["meas_date"] and info["meas_date"].timestamp() + given.first_time,
    )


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


def _triggers(
    raw: BaseRaw, options: ReadOptions, stored: Mapping[str, float], biosemi: bool
) -> dict[str, NDArray[np.intp]]:
    """Where each code other than 0 begins: also right after another, and on the first sample."""
    kinds = dict(zip(raw.ch_names, raw.get_channel_types(), strict=True))
    chosen = [find_name("channel", name, kinds) for name in options.markers]
    names = [name for name, kind in kinds.items() if kind == "stim" or TRIGGER.fullmatch(name)]
    names = chosen or [name for name in _SUM_CHANNELS if name in names][:1] or names
    triggers = {}
    for name in names:
        values = np.nan_to_num(raw.get_data([raw.ch_names.index(name)])[0])
        if kinds[name] != "stim":  # MNE may have taken the codes for microvolts.
            values = values * stored.get(name, 1e6 if abs(values).max() < 0.5 else 1)
        codes = np.rint(values).astype(np.int64)
        if kinds[name] != "stim" and 2 * np.count_nonzero(np.diff(codes)) > len(codes):
            if chosen:
                raise InputError(
                    f"{name} holds a signal, and no codes. Choose other {option('markers')}."
                )
            continue
        if biosemi:  # It has 16 trigger lines. If the upper 8 never change, nothing is wired there.
            codes &= 0xFFFF if np.ptp(codes & 0xFF00) else 0xFF
        if np.ptp(codes):
            onsets = np.flatnonzero((np.diff(codes, prepend=0) != 0) & (codes != 0))
            for code in np.unique(codes[onsets]):
                label = f"{name}/{code}" if len(names) > 1 else str(code)
                triggers[label] = onsets[codes[onsets] == code]
    return triggers


def _not_annotated(
    triggers: Mapping[str, NDArray[np.intp]], annotated: Sequence[Event]
) -> list[Event]:
    """The triggers that no annotation repeats, give or take a sample.

    Annotations repeat a trigger when they have its label, or fall on all triggers in the file, or
    on each of several with its code. A comment that falls on a single trigger does not.
    """
    near = {Event(sample + shift, label) for sample, label in annotated for shift in (-1, 0, 1)}
    samples = [event.sample for event in near]
    covered = {label: np.isin(onsets, samples).all() for label, onsets in triggers.items()}
    if all(covered.values()):
        return []
    return [
        Event(sample, label)
        for label, onsets in triggers.items()
        if not (covered[label] and len(onsets) > 1)
        for sample in onsets.tolist()
        if (sample, label) not in near
    ]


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


def _open(path: Path, **settings: Any) -> BaseRaw:
    raw = mne.io.read_raw(path, verbose="warning", **settings)
    if not raw.n_times:
        raise no_samples(path)
    return raw


def read_any(path: Path, options: ReadOptions) -> Signal:
    read = mne.read_epochs if path.name.lower().endswith(_EPOCH_FILES) else _open
    with _watched(path):
        return read_within(from_mne(read(path), options, path), _watched(path))


def read_eeglab(path: Path, options: ReadOptions) -> Signal:
    try:
        opened = _open(path)
    except TypeError:
        opened = mne.read_epochs_eeglab(path, verbose="warning")
    return replace(from_mne(opened, options, path), stored=1e6)


def read_gdf(path: Path, options: ReadOptions) -> Signal:
    raw = _open(path)
    rows = eeg_rows(raw.info, options, path)
    stored = [1 / raw._raw_extras[0]["units"][row] for row in rows] if options.unit else 1.0
    return replace(from_mne(raw, options, path, rows), stored=stored)


def read_vhdr(path: Path, options: ReadOptions) -> Signal:
    """MNE reads BrainVision's data file as far as it goes."""
    if path.suffix != ".vhdr":
        raise InputError(f"MNE reads {path} only with its suffix in lower case. Rename it.")
    with _watched(path):
        raw = _open(path)
        header = path.read_text("latin-1")
        promised = re.search(r"^DataPoints\s*=\s*(\d+)", header, re.MULTILINE | re.IGNORECASE)
        if promised and raw.n_times < int(promised[1]):
            raise cut_off(path, f"its data file holds {raw.n_times} of {promised[1]} samples")
        if re.search(r"^DataFormat\s*=\s*BINARY", header, re.MULTILINE | re.IGNORECASE):
            sample_bytes = _BRAINVISION_WIDTHS[raw.orig_format] * len(raw.ch_names)
            if Path(raw.filenames[0]).stat().st_size % sample_bytes:
                raise cut_off(path, "its data file ends in the middle of a sample")
    rows = eeg_rows(raw.info, options, path)
    stored = [1 / raw.info["chs"][row]["range"] for row in rows]  # `range` is the unit, in volts
    return replace(from_mne(raw, options, path, rows), stored=stored)


class _EdfSignal(NamedTuple):
    label: str
    unit: bytes
    n_bytes: int  # in one record

    @property
    def is_annotations(self) -> bool:
        return self.label[1:] == "DF Annotations"

    @property
    def microvolts(self) -> float | None:
        """In one of MNE's values."""
        text = self.unit.replace(b"\xce\xbc", b"u").decode("latin-1").removeprefix("\xc2")
        return 1e6 if self.unit in _CONVERTED else microvolts(text)


def read_edf(path: Path, options: ReadOptions) -> Signal:
    """EDF and BDF. MNE shortens a cut-off file and goes on, and takes an unknown unit for volts."""
    with path.open("rb") as file:
        signals = [each for each in _checked_edf_signals(file, path) if not each.is_annotations]
    # MNE rounds a trigger channel down, so that a 2 stored as 1.99997 becomes 1. Only those that
    # need its treatment are declared: BioSemi's bits, and slower ones, which must not be filtered.
    fastest = max(each.n_bytes for each in signals)
    triggers = [
        label
        for label, unit, n_bytes in signals
        if TRIGGER.fullmatch(label) and (unit == b"Boolean" or n_bytes < fastest)
    ] or None
    try:
        raw = _open(path, stim_channel=triggers)
    except Exception as error:  # MNE raises a bare one for annotations that are not UTF-8.
        if not isinstance(error.__cause__, UnicodeDecodeError):
            raise
        raw = _open(path, stim_channel=triggers, encoding="latin1")

    rows = eeg_rows(raw.info, options, path)
    if not options.channels:
        rows = [row for row in rows if signals[row].microvolts] or rows
    unknown = [raw.ch_names[row] for row in rows if not signals[row].microvolts]
    if unknown and not options.unit:
        raise InputError(
            f"{path} gives {listing(unknown)} no unit of voltage, so the size is unknown. "
            f"Give it, as in {option('unit', 'uV')}."
        )
    stored = dict(zip(raw.ch_names, (_CONVERTED.get(s.unit, 1.0) for s in signals), strict=True))
    signal = from_mne(raw, options, path, rows, stored)
    return replace(signal, unit=[signals[row].microvolts or 1.0 for row in rows])


def _text(field: bytes) -> str:
    return field.decode("latin-1").partition("\0")[0].strip()


def _checked_edf_signals(file: BinaryIO, path: Path) -> list[_EdfSignal]:
    """Those of an EDF or BDF file that holds all its records, with no pause between them."""
    fixed = file.read(256)
    header_bytes = int(_text(fixed[184:192]))
    n_promised = int(_text(fixed[236:244]))  # -1 when the recorder never filled it in
    record_s = float(_text(fixed[244:252]))
    n_signals = int(_text(fixed[252:256]))
    described = file.read(256 * n_signals)

    def field(offset: int, width: int) -> list[bytes]:
        starts = range(offset * n_signals, (offset + width) * n_signals, width)
        return [described[start : start + width] for start in starts]

    suffix, sample_bytes = (".bdf", 3) if fixed[0] == 0xFF else (".edf", 2)
    signals = [
        _EdfSignal(_text(label), unit.strip(), sample_bytes * int(_text(n_times)))
        for label, unit, n_times in zip(field(0, 16), field(96, 8), field(216, 8), strict=True)
    ]
    if suffix != path.suffix.lower():
        raise InputError(f"{path} is in another format than its name says. End it in {suffix}.")
    record_bytes = sum(each.n_bytes for each in signals)
    n_records, rest = divmod(max(path.stat().st_size - header_bytes, 0), record_bytes)
    if n_records < n_promised:
        held, promised = n_records * record_s, n_promised * record_s
        raise cut_off(path, f"it holds {held:g} s of the {promised:g} s in its header")
    if rest and n_promised < 1:
        raise cut_off(path, "it ends in the middle of a record")

    annotations = [number for number, each in enumerate(signals) if each.is_annotations]
    if fixed[195:197] == b"+D" and annotations and n_records:
        # It may have pauses. Each record's annotations open with the time at which it starts.
        offset = header_bytes + sum(each.n_bytes for each in signals[: annotations[0]])
        starts_s = []
        for record in (0, n_records - 1):
            file.seek(offset + record * record_bytes)
            starts_s.append(float(file.read(64).partition(b"\x14")[0]))
        paused_s = starts_s[1] - starts_s[0] - (n_records - 1) * record_s
        if paused_s > 1e-3:
            raise InputError(
                f"{path} has {paused_s:g} s of pauses, which would put its events on the wrong "
                "samples. Export each continuous segment as a file of its own."
            )
    return signals
