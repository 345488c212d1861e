"""From whatever stands for a recording to a ``Recording``, with a message for what goes wrong."""

import io
import logging
import math
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union, cast

import numpy as np
from numpy.typing import ArrayLike

from ...core import Event, InputError, Recording, listing, option
from ...core.eeg.names import microvolts, parse_unit, plain_label, spell_unit
from ...core.eeg.recording import unpack_recording
from ...core.storage import stored_kind
from ..channels.assigning import Channels
from ..channels.roles import Stated
from ..options import ReadOptions
from ..simulation.protocols import simulate_source
from .arrays import ARRAY, from_array
from .assembling import assembled
from .base import PERTURBED, SIMULATED, Signal, Unread, no_samples, read_within
from .registry import MNE, READERS, find_reader
from .sources import Source, event_sidecar, with_channel_table

if TYPE_CHECKING:
    import mne

RecordingLike: TypeAlias = Union[
    str, os.PathLike[str], Source, Recording, "mne.io.BaseRaw", "mne.BaseEpochs"
]
Recordings: TypeAlias = RecordingLike | Iterable[RecordingLike]
"""A path, an ``mne.io.Raw``, an ``mne.Epochs`` or a ``Recording``, alone or in a list."""

log = logging.getLogger(__name__)

_BIDS_TABLE = re.compile(r"(sub-.+_(channels|electrodes|events|scans|sessions)|participants)\.tsv")


def as_recordings(recordings: Recordings) -> list[Recording]:
    """Whatever stands for recordings, as a list of them. The notes on what is read are logged.

    Args:
        recordings: A path, an ``mne.io.Raw``, an ``mne.Epochs`` or a ``Recording``, alone or in a
            list or other iterable. A path may be a BIDS folder, which gives each recording in it,
            or ``simulated:PARADIGM``. Options may follow it, as in ``run.csv::unit=mV``.
    """
    # These can be iterated, but not over recordings.
    whole = isinstance(recordings, str | bytes | Mapping) or hasattr(recordings, "__array__")
    if whole or _is_mne(recordings) or not isinstance(recordings, Iterable):
        return _as_recordings(recordings)
    return [recording for each in recordings for recording in _as_recordings(each)]


def _as_recordings(given: Any) -> list[Recording]:
    if isinstance(given, Recording):
        return [given]
    if hasattr(given, "__array__"):
        raise InputError(
            "An array has no sampling rate. Make a recording of it with "
            "`neurojam.streamer.read_recording(array, sfreq=...)`."
        )
    is_path = isinstance(given, str | os.PathLike | Source)
    recordings = list(map(read_recording, Source.parse(given).expand() if is_path else [given]))
    for recording in recordings:
        for note in recording.notes:
            log.warning("%s: %s", recording.name, note)
    return recordings


def _is_mne(given: object) -> bool:
    mne = sys.modules.get("mne")  # Whoever holds one of its objects has imported it.
    return mne is not None and isinstance(given, mne.io.BaseRaw | mne.BaseEpochs)


def read_recording(
    source: RecordingLike | np.ndarray,
    *,
    unit: str | float | None = None,
    sfreq: float | None = None,
    resample: float | None = None,
    channels: str | Sequence[str] | None = None,
    names: str | Sequence[str] | None = None,
    stream: str | int | None = None,
    markers: str | Sequence[str] | None = None,
    event_table: str | Path | None = None,
    crop: str | tuple[float, float] | None = None,
    events: ArrayLike | Iterable[tuple[int, str | int]] | None = None,
    labels: ArrayLike | None = None,
    tmin: float | None = None,
) -> Recording:
    """The EEG channels, in microvolts, and the events of one recording.

    A list of names may also be one text with commas. The options from ``unit`` to ``crop``
    may follow a path, as in ``run.csv::unit=mV``, and those go before the keywords.

    Args:
        source: A file, a BIDS folder with one recording, ``simulated:PARADIGM[:SUBJECT[:RUN]]``, an
            ``mne.io.Raw``, an ``mne.Epochs``, or an array of shape (n_channels, n_times) or
            (n_epochs, n_channels, n_times). A ``Recording``, like a simulated run, takes only
            ``channels``, ``resample`` and ``crop``.
        unit: What the stored numbers are, whatever the file says: ``V``, ``mV``, ``uV``, ``nV``, or
            the microvolts in one step. With none, an array is taken for microvolts, as MOABB gives
            them. MNE's ``get_data()`` gives ``V``.
        sfreq: The rate in Hz of an array, or of a file that states none.
        resample: A rate in Hz to change to.
        channels: The only channels to read, in this order, also if they would be set aside.
        names: A name for each EEG channel, or for each column of a table or row of an array. ``-``
            drops one.
        stream: The XDF stream, by name or id, or the array in a file, that holds the EEG.
        markers: The channels, columns, XDF streams or array that hold the events.
        event_table: A CSV or TSV file of events, to use in place of the source's own. ``{stem}``
            stands for the recording's path less its suffix.
        crop: The only part to keep: its start and its end, in seconds from the recording's start.
        events: For an array of two dimensions: MNE's events, shape (n_events, 3), or pairs of a
            sample and a label. Samples count from the array's first, so take ``raw.first_samp``
            off MNE's. A code such as 7 becomes the label ``"7"``.
        labels: For an array of epochs: the label of each, as MOABB's ``y``.
        tmin: For an array of epochs: the seconds from the cue to their first sample.

    Returns:
        The recording. Its ``notes`` say what was set aside or assumed.

    Raises:
        InputError: If it cannot be read, or could be read in several ways.
    """
    options = ReadOptions.of(
        unit=unit,
        sfreq=sfreq,
        resample=resample,
        channels=channels,
        names=names,
        stream=stream,
        markers=markers,
        event_table=event_table,
        crop=crop,
    )
    if isinstance(source, str | os.PathLike | Source):
        source = Source.parse(source).with_defaults(options)
        options = source.options
    recording = _read_whole(source, options, events, labels, tmin)
    return _cropped(recording, *options.crop) if options.crop else recording


def _cropped(recording: Recording, start_s: float, stop_s: float) -> Recording:
    start, stop = round(start_s * recording.sfreq), round(stop_s * recording.sfreq)
    if max(start, recording.start) >= min(stop, recording.stop):
        raise InputError(
            f"{recording.name} has no sample from {start_s:g} to {stop_s:g} s: it ends at "
            f"{recording.stop / recording.sfreq:g} s. Correct {option('crop')}."
        )
    return recording.crop(start, stop)


def _read_whole(
    source: Any, options: ReadOptions, events: Any, labels: ArrayLike | None, tmin: float | None
) -> Recording:
    if hasattr(source, "__array__"):
        signal = from_array(np.asarray(source), options, events, labels, tmin)
        return _finish(_completed(signal, options, ARRAY), options, ARRAY)
    if any(each is not None for each in (events, labels, tmin)):
        raise InputError(
            f"{option('events')}, {option('labels')} and {option('tmin')} describe an array. "
            f"Anything else has its own events, or takes {option('event_table')}."
        )
    if isinstance(source, Source):
        return _read_source(source)
    if isinstance(source, Recording):
        return _adapted(source, options)
    if not _is_mne(source):
        raise InputError(
            f"Cannot take a value of type {type(source).__name__} for a recording. Give a path, an "
            "mne.io.Raw, an mne.Epochs or a Recording."
        )
    name = str(source.filenames[0] or "the Raw") if hasattr(source, "filenames") else "the Epochs"
    return _finish(_completed(source, options, name), options, name)


def _adapted(recording: Recording, options: ReadOptions) -> Recording:
    if any(options.model_dump(exclude={"channels", "resample", "crop"}).values()):
        raise InputError(
            f"{recording.name} takes no reading option but {option('channels')}, "
            f"{option('resample')} and {option('crop')}."
        )
    channels = options.channels or recording.ch_names
    recording = recording.identified().pick(channels, needed_by=option("channels"))
    return recording.resampled(options.resample or recording.sfreq)


def _read_source(source: Source) -> Recording:
    if source.simulated:
        return _adapted(replace(simulate_source(source.path), name=source.path), source.options)
    if source.path.endswith(".safetensors") and stored_kind(source.path) == "recording":
        stored = unpack_recording(Path(source.path).read_bytes(), source=source.path)
        return _adapted(stored, source.options)
    found = source.expand()
    if len(found) > 1:
        paths = listing(each.path for each in found)
        raise InputError(f"{source.path} holds {len(found)} recordings: {paths}. Name one.")
    name, options = found[0].path, found[0].options
    path = Path(name)
    with _explained(path):
        signal = read_within(_completed(_read_file(path, options), options, path), _explained(path))

    suffix = "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :])
    table = options.event_table.replace("{stem}", name.removesuffix(suffix))
    described = event_sidecar(path)
    if described and not (table or options.markers):
        table, assumed = str(described), f"Its events are those of {described.name}."
        signal = replace(signal, assumed=[*signal.assumed, assumed])
    return _finish(signal, options.replace(event_table=table), name, described)


def _read_file(path: Path, options: ReadOptions) -> Any:
    if not path.exists():
        raise InputError(f"There is no recording at {path}. Check the path.")
    reader = find_reader(path)
    if path.is_dir() and not (reader and reader.folders):
        raise InputError(f"{path} is a folder with no BIDS EEG. Name the recordings in it.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty. Copy, download or export it again.")
    if _BIDS_TABLE.fullmatch(path.name):
        raise InputError(f"{path} holds no EEG: it is one of BIDS's tables. Name the BIDS folder.")
    if reader:
        return reader.read(path, options)
    for each in READERS.usable().values():
        if path.suffix in each.parts and (header := path.with_suffix(each.suffixes[0])).exists():
            raise InputError(f"{path} is only part of a recording. Name its header, {header}.")
    return MNE.read(path, options)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Keep the readers quiet, and turn their errors into InputErrors."""
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    except (InputError, MemoryError):
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Check that all its files are there and readable."
        ) from error
    except Exception as error:  # Each reader fails in its own way on a damaged file.
        if isinstance(error, ImportError) or "pip install" in str(error):
            raise InputError(f"Reading {path} needs another package: {error}") from error
        others = [each for each in READERS.usable().values() if each is not MNE]
        formats = listing((f"{each.title} ({each.suffixes[0]})" for each in others), len(others))
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        cause = f"Cannot read {path}: {reason or 'no valid header'}."
        if reason.startswith("Unsupported file type"):
            cause = f"{path} is not in a format that neurojam reads."
        elif find_reader(path) not in (None, MNE):
            cause += " If its own program cannot open it either, it is cut off or not a recording."
        raise InputError(f"{cause} Export it again, as one of {formats}.") from error


def _completed(signal: Any, options: ReadOptions, name: object) -> Signal:
    """What a reader has given, checked, with a rate, and with its EEG told from other channels."""
    if _is_mne(signal):
        import mne

        from .mne_formats import from_mne

        with mne.use_log_level("error"):
            signal = from_mne(signal, options, name)
    if not isinstance(signal, Signal) or np.shape(signal.data)[:-1] != (len(signal.ch_names),):
        raise InputError(f"The reader of {name} gave no Signal with a row for each channel.")
    if not (n_times := signal.data.shape[1]):
        raise no_samples(name)
    if not all(0 <= at < n_times and at % 1 == 0 for at, _ in signal.events):
        raise InputError(f"The reader of {name} gave events that are not at its samples.")
    sfreq = signal.sfreq or options.sfreq or 0
    if not 0 < sfreq < math.inf:
        raise InputError(
            f"{name} states no sampling rate, and has no times that tell it. Give it with "
            f"{option('sfreq')}."
        )
    if options.sfreq and abs(options.sfreq / sfreq - 1) > 1e-3:
        raise InputError(
            f"{option('sfreq')} is for files that state no rate, and this one has {sfreq:g} Hz. To "
            f"change the rate, use {option('resample')}."
        )
    signal = replace(signal, sfreq=sfreq)
    if signal.channels:
        return signal
    data = np.asarray(signal.data)
    units = np.broadcast_to(np.array(signal.unit, object), len(data))
    spelled = (unit if microvolts(str(unit)) else spell_unit(parse_unit(unit)) for unit in units)
    stated = [Stated(each, "", unit) for each, unit in zip(signal.ch_names, spelled, strict=True)]
    channels = Channels(with_channel_table(stated, name), data.__getitem__, options, name)
    return assembled(signal, channels)


def _finish(signal: Signal, options: ReadOptions, name: str, bids: Path | None = None) -> Recording:
    """In microvolts, and with the user's options. ``bids`` is the event table that BIDS gives."""
    marks = {plain_label(str(label)) for _, label in signal.events}
    if options.event_table:
        from .text.events import with_event_table

        table = Path(options.event_table)
        with _explained(table):
            signal = with_event_table(signal, table, bids=table.absolute() == bids)
        marks |= {plain_label(label) for _, label in signal.events}
    events = dict.fromkeys(Event(int(sample), str(label)) for sample, label in signal.events)
    cues = [event for event in events if plain_label(event.label) not in (PERTURBED, SIMULATED)]
    data, ch_names, notes = _channels(signal, name)
    spans = np.clip(np.array(signal.bad_spans, float), 0, data.shape[1]).astype(int).tolist()
    recording = Recording(
        name=name,
        data=data,
        sfreq=float(signal.sfreq),
        ch_names=ch_names,
        events=tuple(sorted(cues, key=lambda event: event.sample)),
        simulated=signal.simulated or SIMULATED in marks,
        bad_spans=tuple(sorted({(start, stop) for start, stop in spans if start < stop})),
        perturbed=signal.perturbed or PERTURBED in marks,
        notes=(*signal.notes, *notes),
        channels=tuple(signal.channels),
        assumed=tuple(signal.assumed),
    ).identified()
    return recording.resampled(options.resample or recording.sfreq)


def _channels(signal: Signal, name: str) -> tuple[np.ndarray, tuple[str, ...], list[str]]:
    """The EEG as float32 microvolts, its names, and a note on the channels that are empty."""
    samples, names = cast(Unread, signal.data), np.array(signal.ch_names, object)
    data, scales = np.empty(samples.shape, np.float32), np.array(signal.unit, float)[:, None]
    for group, block in samples.parts:
        part = data[group, block]
        np.multiply(samples.read(group, block), scales[group], out=part, casting="same_kind")
        part[np.isinf(part)] = np.nan
    empty = np.array([np.isnan(channel[0]) and np.isnan(channel).all() for channel in data])
    if empty.all():
        raise InputError(f"{name} holds no numbers in {listing(names)}. Choose another file.")
    if not empty.any():
        return data, tuple(names), []
    kept = np.flatnonzero(~empty)
    for place, row in enumerate(kept):
        data[place] = data[row]
    note = f"Set aside, as they hold no numbers: {listing(names[empty])}."
    return data[: len(kept)], tuple(names[kept]), [note]
