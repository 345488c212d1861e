"""A recording as one of our own files: how the dashboard hands it to the streamer.

The round trip is exact, so the recording keeps its digest and its identity.
"""

import math
from dataclasses import asdict, fields

import numpy as np

from .files import pack, unpack
from .provenance import Identity
from .recording import Event, Recording

FORMAT_VERSION = 1


def pack_recording(recording: Recording) -> bytes:
    facts = {each.name: getattr(recording, each.name) for each in fields(recording)}
    facts["events"] = [(int(sample), label) for sample, label in recording.events]
    facts["bad_spans"] = [(int(first), int(last)) for first, last in recording.bad_spans]
    facts["identity"] = asdict(recording.identity) if recording.identity else None
    return pack("recording", FORMAT_VERSION, {"data": facts.pop("data")}, facts)


def unpack_recording(content: bytes, *, source: str = "The file") -> Recording:
    with unpack(content, "recording", FORMAT_VERSION, source=source) as (tensors, facts):
        recording = Recording(
            name=str(facts["name"]),
            data=tensors["data"].astype(np.float32, copy=False),
            sfreq=float(facts["sfreq"]),
            ch_names=tuple(map(str, facts["ch_names"])),
            events=tuple(Event(int(sample), str(label)) for sample, label in facts["events"]),
            simulated=bool(facts["simulated"]),
            start=int(facts["start"]),
            bad_spans=tuple((int(first), int(last)) for first, last in facts["bad_spans"]),
            perturbed=bool(facts["perturbed"]),
            notes=tuple(map(str, facts["notes"])),
            identity=Identity(**facts["identity"]) if facts.get("identity") else None,
        )
        n_channels, n_times = recording.data.shape
        if not (n_times and 0 < n_channels == len(recording.ch_names)):
            raise ValueError("the samples do not match the channels")
        places = [
            0,
            recording.start,
            *(each.sample for each in recording.events),
            recording.stop - 1,
        ]
        if places != sorted(places) or not 0 < recording.sfreq < math.inf:
            raise ValueError("the events or the rate are out of range")
        return recording
