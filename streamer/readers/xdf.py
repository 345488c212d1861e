"""XDF, which LabRecorder writes: one EEG stream, and the markers of the others on its clock."""

import gzip
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyxdf

from ...core import Event, InputError, find_name, listing, option
from ...core.eeg.names import UNIX_S
from ..channels.assigning import Channels
from ..channels.housekeeping import MarkerStream
from ..channels.roles import Stated
from ..options import ReadOptions
from .assembling import assembled
from .base import Signal
from .clock import read_clock

_MARKER_KINDS = ("marker", "event", "trigger", "stim", "annotation")


def _child(node: Any, name: str) -> Any:
    """pyxdf keeps each XML element in a list."""
    return (node.get(name) or [None])[0] if isinstance(node, dict) else None


def _field(node: Any, name: str) -> str:
    text = _child(node, name)
    return text.strip() if isinstance(text, str) else ""


class _Stream:
    """One of pyxdf's, with each channel's label, type and unit as far as it describes them."""

    def __init__(self, loaded: dict[str, Any]) -> None:
        info = loaded["info"]
        self.values = loaded["time_series"]  # (n_times, n_channels)
        self.stamps = np.array(loaded["time_stamps"], float)
        self.has_end = "footer" in loaded
        self.id = str(info["stream_id"])
        self.name, self.kind = _field(info, "name"), _field(info, "type")
        self.sfreq = float(_field(info, "nominal_srate") or 0)
        self.is_text = _field(info, "channel_format") == "string"
        self.description = _child(info, "desc")
        count = int(_field(info, "channel_count"))
        channels = _child(self.description, "channels")
        listed = channels.get("channel", []) if isinstance(channels, dict) else []
        nodes = listed if len(listed) == count else [None] * count
        self.labels = [
            _field(node, "label") or _field(node, "name") or f"Ch{number}"
            for number, node in enumerate(nodes, 1)
        ]
        self.stated = [
            Stated(label, _field(node, "type"), _field(node, "unit"))
            for label, node in zip(self.labels, nodes, strict=True)
        ]


def _load(path: Path) -> list[_Stream]:
    """The streams with samples. pyxdf would hold their numbers twice, in chunks and joined."""
    numbers: defaultdict[int, bytearray] = defaultdict(bytearray)

    def take(values: Any, stamps: Any, header: Any, stream_id: int) -> tuple[Any, Any, Any]:
        if isinstance(values, np.ndarray):
            numbers[stream_id] += values.tobytes()
            values = np.empty((len(values), 0), values.dtype)
        return values, stamps, header

    logging.getLogger("pyxdf").setLevel(logging.CRITICAL)
    opener: Any = open if path.suffix.lower() == ".xdf" else gzip.open
    with opener(path, "rb") as file:  # pyxdf would leave one open that is no XDF.
        loaded, _ = pyxdf.load_xdf(file, on_chunk=take, dejitter_timestamps=False)
    streams = [_Stream(each) for each in loaded if len(each["time_stamps"])]
    for stream in (each for each in streams if not each.is_text):
        shape = len(stream.values), len(stream.labels)  # pyxdf may have cut off a damaged end.
        stream.values = np.ndarray(shape, stream.values.dtype, numbers[int(stream.id)])
    return streams


def read_xdf(path: Path, options: ReadOptions) -> Signal:
    streams = _load(path)
    eeg = _eeg_stream(streams, options, path)
    clock, sfreq = read_clock(eeg.stamps, path), options.sfreq or eeg.sfreq
    if clock is None or not sfreq > 0:
        raise InputError(
            f"The EEG in {path} has no rate or too few samples. Give {option('sfreq')}."
        )

    others, data = [each for each in streams if each is not eeg], eeg.values.T
    channels = Channels(
        eeg.stated, data.__getitem__, options, path, others=[s.name for s in others]
    )
    events, notes = [], []
    for stream in others:
        is_markers = stream.is_text or any(word in stream.kind.casefold() for word in _MARKER_KINDS)
        if not (stream.name in channels.markers if options.markers else is_markers):
            continue
        found = MarkerStream(stream.labels, stream.kind, stream.sfreq).push(
            stream.values, stream.stamps
        )
        samples = clock.samples(np.array([stamp for stamp, _ in found])).tolist()
        events += [
            Event(at, label) for at, (_, label) in zip(samples, found, strict=True) if at >= 0
        ]
        if (stream.stamps[0] > UNIX_S) != (clock.stamps[0] > UNIX_S):
            unix, lsl = (eeg, stream) if clock.stamps[0] > UNIX_S else (stream, eeg)
            notes.append(
                f"The stream {unix.name} is stamped in Unix time and {lsl.name} on LSL's clock, so "
                "no marker can be placed. Record both with pylsl.local_clock(), or give "
                f"{option('event_table')}."
            )
        elif n_outside := samples.count(-1):
            notes.append(
                f"{n_outside} marker(s) fall outside the EEG or in a pause, and are left out."
            )
    if not eeg.has_end:
        notes.append("Its EEG stream has no end: the recorder stopped early, or it is cut off.")
    simulated, perturbed = (
        _field(eeg.description, k) == "true" for k in ("simulated", "perturbed")
    )
    signal = Signal(data, eeg.labels, sfreq, events=events, notes=notes, clock=clock)
    return assembled(replace(signal, simulated=simulated, perturbed=perturbed), channels)


def _eeg_stream(streams: Sequence[_Stream], options: ReadOptions, path: Path) -> _Stream:
    numeric = [stream for stream in streams if not stream.is_text]
    if options.stream:
        known = [stream.name for stream in numeric] + [stream.id for stream in numeric]
        name = find_name("stream", options.stream, dict.fromkeys(known))
        found = [stream for stream in numeric if name in (stream.name, stream.id)]
    else:
        regular = [stream for stream in numeric if stream.sfreq > 0]
        found = [stream for stream in regular if stream.kind.casefold() == "eeg"]
        found = found or [each for each in regular if each.kind.casefold() in ("exg", "signal")]
    if len(found) == 1:
        return found[0]
    described = listing(f"{s.name} (type {s.kind}, id {s.id})" for s in found or streams)
    if found:
        raise InputError(
            f"{path} holds several EEG streams: {described}. Name one with {option('stream')}."
        )
    raise InputError(
        f"{path} holds no EEG: its streams with samples are {described}. If one is EEG under "
        f"another type, name it with {option('stream')}."
    )
