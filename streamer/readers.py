"""Reading a recording through MNE."""

from pathlib import Path

import numpy as np

from ..core import Event, InputError, Recording


def read_recording(source: str | Path) -> Recording:
    """The EEG channels, in microvolts, and the events of a file."""
    import mne

    if not Path(source).exists():
        raise InputError(f"There is no recording at {source}. Check the path.")
    raw = mne.io.read_raw(source, verbose="error")
    picks = mne.pick_types(raw.info, eeg=True, exclude=())
    notes = raw.annotations
    samples = np.round((notes.onset - raw.first_time) * raw.info["sfreq"])
    return Recording(
        name=str(source),
        data=(raw.get_data(picks, verbose="error") * 1e6).astype(np.float32),
        sfreq=float(raw.info["sfreq"]),
        ch_names=tuple(raw.ch_names[row] for row in picks),
        events=tuple(
            Event(int(sample), str(label))
            for sample, label in zip(samples, notes.description, strict=True)
        ),
    )
