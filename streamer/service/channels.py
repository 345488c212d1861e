"""The rows of another program's stream, as EEG in microvolts and the events in its triggers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...core import InputError
from ...core.eeg.names import TRIGGER, lsl_microvolts, marker_labels, stream_channel_is_eeg
from ...core.live.lsl import Header
from ..readers.base import ReadOptions, name_channels


class FeedChannels:
    """Reads one stream from its start, or raises an error if it holds no EEG."""

    def __init__(
        self, header: Header, reading: ReadOptions, labels: Sequence[str], markers: str | None
    ) -> None:
        self.source = source = f"the stream {header.name}"
        if header.is_text or not header.sfreq > 0:
            cause = "holds text" if header.is_text else "has no regular rate"
            raise InputError(f"The stream {header.name} {cause}, so it is not EEG. Name another.")
        if header.perturbed:
            raise InputError(f"The stream {header.name} is perturbed already. Name a clean one.")
        is_eeg = list(map(stream_channel_is_eeg, header.labels, header.kinds))
        chosen = name_channels(header.labels, is_eeg, reading, source)
        self._rows, self.names = list(chosen), tuple(chosen.values())
        scales = [reading.unit or lsl_microvolts(header.units[row]) or 1.0 for row in chosen]
        self._scale = np.array(scales)
        described = enumerate(zip(header.labels, header.kinds, strict=True))
        triggers = [row for row, both in described if any(map(TRIGGER.fullmatch, both))]
        self._trigger = triggers[0] if triggers and not markers else None
        self._code = 0.0
        self.labels = tuple(labels) if markers or triggers else ()

    def read(self, rows: NDArray[np.number]) -> tuple[NDArray[np.float32], list[tuple[int, str]]]:
        """From the next rows (n_times, n_columns) to (n_channels, n_times), and their events."""
        data = (rows[:, self._rows] * self._scale).astype(np.float32).T
        if self._trigger is None:
            return data, []
        codes = rows[:, self._trigger]
        onsets = np.flatnonzero((np.diff(codes, prepend=self._code) != 0) & (codes != 0))
        self._code = float(codes[-1])
        return data, [(int(row), label) for row in onsets for label in marker_labels([codes[row]])]
