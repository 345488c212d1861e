"""Reading the file of a recording on offer, and checking it against a decoder."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from ...core import InputError, Recording, listing
from ...core.eeg.names import check_rate_holds, match_channels
from ...core.eeg.provenance import from_stored
from ...core.eeg.quality import check_amplitude
from ...core.eeg.recording import pack_recording
from ...core.live.messages import DecoderInfo
from ...core.storage import MAX_FILE_BYTES
from ...streamer import read_recording, upload_suffixes
from ..errors import hiding_folders_of


def no_samples(shape: Sequence[int]) -> np.ndarray:
    """Zeros that take no memory."""
    return np.broadcast_to(np.float32(0), shape)


def read_outline(path: Path) -> Recording:
    """A stored recording, from its header alone."""
    with safetensors.safe_open(path, "numpy") as file:
        facts = json.loads(file.metadata()["neurojam"])
        facts["data"] = no_samples(file.get_slice("data").get_shape())
    recording: Recording = from_stored(Recording, facts)
    return recording


def check_fit(recording: Recording, decoder: DecoderInfo) -> None:
    name = recording.name
    match_channels(decoder.ch_names, recording.ch_names, needed_by="the decoder", source=name)
    check_rate_holds(decoder.band[1], decoder.sfreq, recording.sfreq, source=name)
    if recording.n_times < decoder.overlap_s * recording.sfreq:
        raise InputError(f"{name} is shorter than the decoder's window. Use a longer recording.")
    if recording.perturbed:
        raise InputError(f"{name} is perturbed already, so it has no clean side. Use the original.")
    if decoder.speller:
        decoder.speller.check_labels(recording.event_counts(), name)
        return
    labels = recording.relabelled(decoder.event_map).event_counts()
    if labels and labels.keys().isdisjoint(decoder.event_map):
        raise InputError(
            f"The decoder's cues are {listing(decoder.event_map)}, and {name} has only "
            f"{listing(labels)}. Use a recording of the same task."
        )


def pack_source(source: str, name: str, **options: Any) -> bytes:
    with hiding_folders_of(source):
        try:
            recording = replace(read_recording(source, **options), name=name)
        except InputError as error:
            raise InputError(str(error).replace(source, name)) from error
    check_amplitude(recording.data, recording.sfreq, name)
    if len(content := pack_recording(recording)) > MAX_FILE_BYTES:
        raise InputError(
            f"{name} holds over {MAX_FILE_BYTES >> 20} MiB of samples. Name it on the command line."
        )
    return content


def pack_upload(path: Path, name: str, **options: Any) -> bytes:
    suffixes = upload_suffixes()
    suffix = next(filter(name.lower().endswith, suffixes), None)
    if suffix is None:
        raise InputError(
            f"An upload is a single file that ends in {listing(suffixes)}, and {name!r} does "
            "not. Convert it with `neurojam export`, or name it on the command line."
        )
    path = path.rename(path.with_suffix(suffix))
    if suffix == ".fif":
        _refuse_references(path, name)
    return pack_source(str(path), name, **options)


def _refuse_references(path: Path, name: str) -> None:
    """A FIF file may name the file that continues it, anywhere on this machine."""
    import mne

    try:
        blocks = mne.io.show_fiff(path, verbose="error")
    except Exception as error:  # The parser raises many types, and all mean the same.
        raise InputError(f"{name} is damaged, or is no FIF file. Save it again.") from error
    if "FIFFB_REF" in blocks:
        raise InputError(f"{name} refers to other files. Save it as one file, and upload that.")
