"""Counting what the services report: decisions, their recent shares, delays and lost samples."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

from ..core import measures
from ..core.live.messages import SERVICES, STALE_S, Decision, Decisions, LateDecisions, Status
from .records import DecisionMeasures, Health, Setup, Side
from .spelling.counts import CharacterCounts

MAX_TRIALS = 50_000  # beyond this the oldest make way

HORIZON_S = 10.0  # each point of the curve is a share of the windows in this much signal
STEP_S = 0.5
SPAN_S = 120.0

_ENDED = ("finished", "stopped", "lost")  # no heartbeat follows these
_AT_WORK = ("running", "paused")
_N_DELAYS = 15  # the latest, whose median is reported


def _side(labels: Sequence[str], decided: Sequence[str], found: measures.Measures) -> Side:
    confusion: dict[str, dict[str, int]] = {}
    for (label, choice), count in Counter(zip(labels, decided, strict=True)).items():
        confusion.setdefault(label, {})[choice] = count
    rates = measures.values_of(found)
    return Side(
        intervals={name: (each.low, each.high) for name, each in found.items()},
        target_rate=rates.get("target_rate"),
        target_rate_others=rates.get("target_rate_others"),
        confusion=confusion,
    )


class DecisionCounts:
    """The decisions that count for one swap, and a speller's ``characters``."""

    def __init__(self) -> None:
        self.characters = CharacterCounts()
        self._clean, self._jammed = Counter[str](), Counter[str]()  # windows, by class
        self._changed = 0
        # The clean and the jammed class, by recording, cue and label.
        self._trials: dict[tuple[int, int, str], tuple[str, str]] = {}
        self._scores: dict[tuple[str | None, bool], dict[str, Any]] = {}

    def add(self, decision: Decision) -> None:
        answers = decision.clean, decision.jammed
        if decision.kind == "window":
            self.add_windows(*answers, 1)
        elif decision.cue is not None and decision.label is not None:
            self.add_trial(decision.recording, decision.cue, decision.label, *answers)

    def add_windows(self, clean: str, jammed: str, count: int) -> None:
        self._clean[clean] += count
        self._jammed[jammed] += count
        if clean != jammed:
            self._changed += count

    def add_trial(self, recording: int, cue: int, label: str, clean: str, jammed: str) -> None:
        if (key := (recording, cue, label)) in self._trials:  # A loop adds no evidence.
            return
        self._trials[key] = clean, jammed
        if len(self._trials) > MAX_TRIALS:
            del self._trials[next(iter(self._trials))]
        self._scores.clear()

    def measures(self, setup: Setup | None) -> DecisionMeasures:
        classes, target = (setup.classes, setup.target) if setup else ((), None)
        on = bool(setup and setup.template is not None)
        if (target, on) not in self._scores:
            span = round(setup.overlap_s * setup.sfreq) if setup else 0
            self._scores[target, on] = self._score(target, on, span)
        speller = setup.speller if setup else None
        n_windows = self._clean.total()
        clean, jammed = (
            {name: side[name] / n_windows for name in classes} if n_windows else None
            for side in (self._clean, self._jammed)
        )
        return DecisionMeasures(
            trials=len(self._trials),
            n_trials=len(self._trials),
            windows=n_windows,
            class_rates=jammed,
            clean_class_rates=clean,
            fooling_rate=self._changed / n_windows if n_windows else None,
            target_rate=jammed.get(target) if jammed and target is not None else None,
            clean_target_rate=clean.get(target) if clean and target is not None else None,
            speller=self.characters.measures(speller, on=on) if speller else None,
            **self._scores[target, on],
        )

    def _score(self, target: str | None, on: bool, span: int) -> dict[str, Any]:
        """The measures over trials. A trial is ``span`` samples long."""
        scores: dict[str, Any] = dict.fromkeys(
            ("clean", "clean_trials", "attacked", "attacked_trials")
        )
        if not self._trials:
            return scores
        keys = sorted(self._trials)
        recordings, cues, labels = zip(*keys, strict=True)
        clean, jammed = zip(*(self._trials[key] for key in keys), strict=True)
        overlap = measures.count_overlap(recordings, cues, span)
        found = measures.measure(labels, clean, target=target, overlap=overlap)
        scores["clean"] = measures.values_of(found)
        scores["clean_trials"] = _side(labels, clean, found)
        if on:
            found = measures.measure(labels, jammed, clean=clean, target=target, overlap=overlap)
            scores["attacked"] = measures.values_of(found)
            scores["attacked_trials"] = _side(labels, jammed, found)
        return scores


class RateCurve:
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


class HealthTracker:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.lost = 0  # since its owner last set it to 0
        self.counted: dict[str, Status] = {}  # the last status of each that counts samples
        self._clock = clock
        self._heard: dict[str, tuple[Status, float]] = {}
        self._delays_ms = {str(name): deque[float](maxlen=_N_DELAYS) for name in SERVICES}

    def on_status(self, status: Status) -> None:
        self._heard[status.service] = (status, self._clock())
        if status.delay_ms is not None:
            self._delays_ms[status.service].append(status.delay_ms)
        if status.state in ("lost", "starting") or status.service == "dashboard":
            return
        if status.service == "decoder" and "decoder" in self.counted:
            now, before = status.samples_lost, self.counted["decoder"].samples_lost
            self.lost += now - before if now >= before else now  # From 0, if its ledger is gone.
        self.counted[status.service] = status

    def on_decisions(self, message: Decisions) -> None:
        if isinstance(message, LateDecisions):
            return
        for decision in message.decisions[-1:]:
            on_the_way_ms = 1e3 * max(time.time() - message.made_at, 0)
            self._delays_ms["decoder"].append(decision.latency_ms)
            self._delays_ms["dashboard"].append(decision.latency_ms + on_the_way_ms)

    def health(self, *, described: bool) -> Health:
        """``described`` says whether the stream and the decoder are known."""
        states, details = dict.fromkeys(map(str, SERVICES), "starting"), {}
        for name, (status, heard_at) in self._heard.items():
            silent = status.state not in _ENDED and self._clock() - heard_at > STALE_S
            states[name] = "stale" if silent else status.state
            if status.detail and not silent:
                details[name] = status.detail
        flowing = all(state == "running" for state in states.values())
        return Health(
            ready=described and all(state in _AT_WORK for state in states.values()),
            services=states,
            details=details,
            delays_ms={
                name: round(median(delays), 2)
                for name, delays in self._delays_ms.items()
                if flowing and delays
            },
        )
