"""What a service that reads a stream has handled, which also tells the streamer to go on."""

import time

from .frames import Block, Layout
from .mqtt import Link

LEAD_S = 20.0  # of signal: how far the streamer may run ahead of its slowest reader
REPORT_S = 0.5


class Tally:
    """Counts samples and the gaps between them, and reports both in the service's status."""

    def __init__(self, link: Link) -> None:
        self.samples = self.samples_lost = self.next_index = 0
        self._link = link
        self._report_every = self._report_index = 0
        self._report_time = 0.0

    def begin(self, layout: Layout) -> None:
        """Start on a stream. The indices that a restarted streamer skips were never sent."""
        self.next_index = max(self.next_index, layout.first_index)
        self._report_every = int(LEAD_S / 4 * layout.sfreq)
        self._report_time = 0.0

    def count(self, block: Block) -> None:
        n_times = block.rows.stop - block.rows.start
        if self.samples:
            self.samples_lost += max(block.first_index - self.next_index, 0)
        self.samples += n_times
        self.next_index = block.first_index + n_times

    def due(self) -> bool:
        return self.next_index > self._report_index or time.monotonic() > self._report_time

    def report(self, **changes: object) -> None:
        self._report_index = self.next_index + self._report_every
        self._report_time = time.monotonic() + REPORT_S
        self._link.report(
            samples=self.samples,
            samples_lost=self.samples_lost,
            next_index=self.next_index,
            **changes,
        )
