"""The rows of another program's stream, as EEG in microvolts and the events in its triggers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...core import Event, InputError
from ...core.live.lsl import Header
from ..channels.assigning import Channels
from ..channels.housekeeping import Housekeeping
from ..channels.roles import Stated
from ..options import ReadOptions


def check_header(header: Header) -> None:
    if header.is_text or not header.sfreq > 0:
        cause = "holds text" if header.is_text else "has no regular rate"
        raise InputError(f"The stream {header.name} {cause}, so it is not EEG. Name another.")
    if header.perturbed:
        raise InputError(f"The stream {header.name} is perturbed already. Name a clean one.")


class FeedChannels:
    """Reads a stream as a file of it would be read, or raises an error if it holds no EEG.

    Args:
        header: The stream's.
        start: Its first second or so, shape (n_times, n_columns).
        reading: The user's options.
        labels: The markers that are cues.
        markers: The name of one of its channels, or of a stream, that holds them.
    """

    def __init__(
        self,
        header: Header,
        start: NDArray[np.number],
        reading: ReadOptions,
        labels: Sequence[str],
        markers: str | None,
    ) -> None:
        self.source = f"the stream {header.name}"
        self.marker_stream = None if markers in header.labels else markers
        stated = list(map(Stated, header.labels, header.kinds, header.units))
        options = reading.replace(markers=[markers] if markers else [])
        others = [markers] if markers else []
        channels = Channels(stated, start.T.__getitem__, options, self.source, others=others)
        self.names, self.notes = tuple(channels.eeg.values()), channels.notes
        self._rows, self._scales = list(channels.eeg), np.array(channels.scales)
        self.labels = tuple(labels) if markers or channels.rows("trigger") else ()
        self._housekeeping = Housekeeping(channels, self.labels)

    def read(self, rows: NDArray[np.number]) -> tuple[NDArray[np.float32], Sequence[Event]]:
        """From the next rows (n_times, n_columns) to (n_channels, n_times), and their events.

        A sample that is marked as invalid, or that follows lost ones, is NaN.
        """
        data = (rows[:, self._rows] * self._scales).astype(np.float32).T
        events, invalid, lost = self._housekeeping.push(rows.T.__getitem__, len(rows))
        data[:, invalid if lost is None else invalid | (lost > 0)] = np.nan
        return data, events
