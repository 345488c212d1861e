"""Counting decisions: the totals since a swap, and the curve of recent shares."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..audit import Trial
from ..audit.measures import score
from ..core.messages import Decision

MAX_TRIALS = 50_000  # beyond this the oldest make way

HORIZON_S = 10.0  # each point of the curve is a share of the windows in this much signal
STEP_S = 0.5
SPAN_S = 120.0


class Tally:
    """The decisions that count for one swap."""

    def __init__(self) -> None:
        self._pairs: Counter[tuple[str, str]] = Counter()  # windows, by clean and jammed class
        self._trials: dict[tuple[int, int, str], Trial] = {}
        self._scores: dict[tuple[str | None, bool], dict[str, Any]] = {}

    def add(self, decision: Decision) -> None:
        if decision.kind == "window":
            self._pairs[decision.clean, decision.jammed] += 1
        elif decision.cue is not None and decision.label is not None:
            key = (decision.recording, decision.cue, decision.label)
            if key in self._trials:  # A loop adds no evidence.
                return
            self._trials[key] = Trial(str(key[0]), *key[1:], decision.clean, decision.jammed)
            if len(self._trials) > MAX_TRIALS:
                del self._trials[next(iter(self._trials))]
            self._scores.clear()

    def measures(self, classes: Sequence[str], target: str | None, *, on: bool) -> dict[str, Any]:
        """The measured fields of ``Stats``. ``on`` says whether a template is being added."""
        if (target, on) not in self._scores:
            trials = [t if on else replace(t, attacked=None) for t in self._trials.values()]
            self._scores[target, on] = score(trials, target)
        n_windows = self._pairs.total()
        clean, jammed = (self._shares(classes, side) if n_windows else None for side in (0, 1))
        changed = sum(count for pair, count in self._pairs.items() if pair[0] != pair[1])
        return {
            "trials": len(self._trials),
            "windows": n_windows,
            "class_rates": jammed,
            "clean_class_rates": clean,
            "fooling_rate": changed / n_windows if n_windows else None,
            "target_rate": jammed.get(target) if jammed and target is not None else None,
            "clean_target_rate": clean.get(target) if clean and target is not None else None,
            **self._scores[target, on],
        }

    def _shares(self, classes: Sequence[str], side: int) -> dict[str, float]:
        counts: Counter[str] = Counter()
        for pair, count in self._pairs.items():
            counts[pair[side]] += count
        return {name: counts[name] / counts.total() for name in classes}


class Curve:
    """Each class's share of the latest sliding windows, over time. Times are seconds of signal.

    It follows the stream across swaps, so a new template shows in full after ``HORIZON_S``.
    """

    def __init__(self) -> None:
        self.points: deque[dict[str, Any]] = deque(maxlen=round(SPAN_S / STEP_S) + 1)
        self._recent: deque[tuple[float, str, str]] = deque(maxlen=4096)

    def add(self, time_s: float, decision: Decision, classes: Sequence[str]) -> None:
        if self._recent and time_s < self._recent[-1][0]:
            return
        self._recent.append((time_s, decision.clean, decision.jammed))
        while self._recent[0][0] <= time_s - HORIZON_S:
            self._recent.popleft()
        if self.points and time_s < self.points[-1]["time_s"] + STEP_S - 1e-6:
            return
        _, clean, jammed = zip(*self._recent, strict=True)
        self.points.append(
            {
                "time_s": time_s,
                "clean": [round(clean.count(name) / len(clean), 3) for name in classes],
                "jammed": [round(jammed.count(name) / len(jammed), 3) for name in classes],
            }
        )
