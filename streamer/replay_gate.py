"""When replay may go on. LSL drops samples silently, so the readers' own reports decide."""

import threading
from collections.abc import Sequence

from ..core.messages import Service, Source, Status, SwapConfirmed

LIFE = 10**9  # a restarted streamer counts on from a multiple of this


class Gate:
    """Follows the bench's messages for the streamer. ``changed`` is set by each of them."""

    def __init__(self, readers: Sequence[Service], *, hold: bool) -> None:
        self.readers = readers
        self.changed = threading.Event()
        self.next_index = 0  # the streamer's, kept up to date by it
        self.uid: str | None = None  # of the streamer's outlet
        self._held = hold
        self.asked_to_pause = False
        self._used: int | None = None  # the highest index that the run is known to have reached
        self._statuses: dict[Service, Status] = {}
        self._excused = dict.fromkeys(readers, 0)  # what came before this can no longer reach it

    def on_status(self, status: Status) -> None:
        if status.service in self.readers and status.reading != self.uid:
            self._excused[status.service] = self.next_index
        if status.next_index:
            self._used = max(self._used or 0, status.next_index)
        self._statuses[status.service] = status
        self.changed.set()

    def on_source(self, source: Source) -> None:
        self._used = max(self._used or 0, source.first_index)

    def on_swap(self, confirmed: SwapConfirmed) -> None:
        self._held = False
        self.changed.set()

    @property
    def paused(self) -> bool:
        return self.asked_to_pause or self._held

    def first_index(self) -> int:
        """0 in a new run, else far above all that an earlier streamer can have sent."""
        return 0 if self._used is None else (self._used + LIFE // 2) // LIFE * LIFE + LIFE

    def silent(self) -> list[Service]:
        """The readers that have not been heard from."""
        return [name for name in self.readers if name not in self._statuses]

    def absent(self) -> list[Service]:
        """The readers that are not subscribed to our outlet."""
        return [name for name in self.readers if self._statuses[name].reading != self.uid]

    def behind(self, index: int) -> list[Service]:
        """The readers that have yet to handle a sample before ``index``."""
        return [
            name
            for name in self.readers
            if max(self._statuses[name].next_index, self._excused[name]) < index
        ]
