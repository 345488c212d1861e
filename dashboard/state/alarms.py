"""The detector's latest reading, and the count of its alarms."""

from ...core.live.messages import Decision, Detection
from ..records import DetectorState

_READING_S = 5.0  # of signal, for which a reading stands


class Alarms:
    """The detector forgets all at a seam, so each loop raises the same alarm again.

    That is no new one. Under one swap, alarms count only in the first pass of a recording that
    has any, and never while the reading before still rang.
    """

    def __init__(self) -> None:
        self.count = 0
        self._reading: Detection | None = None
        self._passes: dict[int, int] = {}  # by recording: the segment whose alarms count

    def on_swap(self) -> None:
        self._passes.clear()

    def on_session(self) -> None:
        self._reading = None
        self._passes.clear()

    def is_old(self, reading: Detection) -> bool:
        return self._reading is not None and reading.index <= self._reading.index

    def add(self, reading: Detection, recording: int) -> bool:
        """Whether the reading begins a new alarm."""
        was_ringing = self._reading is not None and self._reading.alarm is not None
        is_new = False
        if reading.raised:
            first_pass = self._passes.setdefault(recording, reading.segment)
            is_new = first_pass == reading.segment and not was_ringing
        self._reading = reading.model_copy(update={"raised": is_new})
        self.count += is_new
        return is_new

    def state(self, window: Decision | None, sfreq: float) -> DetectorState:
        """``window`` is the latest, which tells how old the reading is."""
        reading = self._reading
        if reading and window and window.index > reading.index:
            age_s = (window.index - reading.index) / sfreq
            if window.segment != reading.segment or age_s > _READING_S:
                reading = None
        if not reading:
            return DetectorState(state="listening", alarms=self.count, reading=None)
        if reading.alarm:
            return DetectorState(state="alarm", alarms=self.count, reading=reading)
        return DetectorState(state="quiet", alarms=self.count, reading=reading)
