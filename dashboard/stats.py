"""Counting decisions: the totals since a swap, and the curve of recent shares."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np

from ..audit import Trial
from ..audit.measures import score, target_rate
from ..audit.results.intervals import mean_over_trials, share
from ..core.messages import Decision
from .schemas import Measures, Setup, Side

MAX_TRIALS = 50_000  # beyond this the oldest make way

HORIZON_S = 10.0  # each point of the curve is a share of the windows in this much signal
STEP_S = 0.5
SPAN_S = 120.0


def _side(labels: Sequence[str], decided: Sequence[str], target: str | None, overlap: int) -> Side:
    """Each trial, in time order, shares samples with the ``overlap`` that follow it."""
    truth, choices = np.array(labels), np.array(decided)
    right = (truth == choices).astype(float)
    recalls = [share(right[truth == name], overlap) for name in np.unique(truth)]
    found = {"rca": share(right, overlap), "bca": mean_over_trials(recalls)}
    if target is not None:
        found["target_rate"] = share((choices == target).astype(float), overlap)
    confusion: dict[str, dict[str, int]] = {}
    for (label, choice), count in Counter(zip(labels, decided, strict=True)).items():
        confusion.setdefault(label, {})[choice] = count
    intervals = {name: (each.low, each.high) for name, each in found.items()}
    return Side(intervals=intervals, target_rate=target_rate(decided, target), confusion=confusion)


class Tally:
    """The decisions that count for one swap."""

    def __init__(self) -> None:
        self._pairs: Counter[tuple[str, str]] = Counter()  # windows, by clean and jammed class
        self._trials: dict[tuple[int, int, str], Trial] = {}
        self._scores: dict[tuple[str | None, bool], dict[str, Any]] = {}

    def add(self, decision: Decision) -> None:
        answers = decision.clean, decision.jammed
        if decision.kind == "window":
            self.add_windows(*answers, 1)
        elif decision.cue is not None and decision.label is not None:
            self.add_trial(decision.recording, decision.cue, decision.label, *answers)

    def add_windows(self, clean: str, jammed: str, count: int) -> None:
        self._pairs[clean, jammed] += count

    def add_trial(self, recording: int, cue: int, label: str, clean: str, jammed: str) -> None:
        if (key := (recording, cue, label)) in self._trials:  # A loop adds no evidence.
            return
        self._trials[key] = Trial(str(recording), cue, label, clean, jammed)
        if len(self._trials) > MAX_TRIALS:
            del self._trials[next(iter(self._trials))]
        self._scores.clear()

    def measures(self, setup: Setup | None) -> Measures:
        classes, target = (setup.classes, setup.target) if setup else ((), None)
        on = bool(setup and setup.template is not None)
        if (target, on) not in self._scores:
            span = setup.overlap_s * setup.sfreq if setup else 0.0
            self._scores[target, on] = self._score(target, on, span)
        n_windows = self._pairs.total()
        clean, jammed = (self._shares(classes, side) if n_windows else None for side in (0, 1))
        changed = sum(count for pair, count in self._pairs.items() if pair[0] != pair[1])
        return Measures(
            trials=len(self._trials),
            windows=n_windows,
            class_rates=jammed,
            clean_class_rates=clean,
            fooling_rate=changed / n_windows if n_windows else None,
            target_rate=jammed.get(target) if jammed and target is not None else None,
            clean_target_rate=clean.get(target) if clean and target is not None else None,
            **self._scores[target, on],
        )

    def _score(self, target: str | None, on: bool, span: float) -> dict[str, Any]:
        """The measures over trials. A trial is ``span`` samples long."""
        trials = [self._trials[key] for key in sorted(self._trials)]
        gaps = [b.sample - a.sample for a, b in pairwise(trials) if b.sample > a.sample]
        overlap = max(math.ceil(span / median(gaps)) - 1, 0) if gaps else 0
        labels = [trial.label for trial in trials]
        clean, jammed = [trial.clean for trial in trials], [str(trial.attacked) for trial in trials]
        return score(trials if on else [replace(t, attacked=None) for t in trials], target) | {
            "clean_trials": _side(labels, clean, target, overlap) if trials else None,
            "attacked_trials": _side(labels, jammed, target, overlap) if trials and on else None,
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
        self.alarms: deque[float] = deque(maxlen=round(SPAN_S))  # the readings that rang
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
