"""Counting what the services report: decisions, their rates over time, delays and lost samples."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

from ..core import measures
from ..core.eeg.quality import Cause, too_many_left_out
from ..core.live.messages import (
    SERVICES,
    STALE_S,
    BadWindow,
    Decision,
    Decisions,
    LateDecisions,
    Status,
)
from .bounded import remember
from .records import DecisionMeasures, Health, LeftOut, Over, Rates, Setup, Side, SpellerMeasures
from .spelling.counts import CharacterCounts

MAX_TRIALS = 50_000  # beyond this the oldest make way

STEP_S = 0.5  # of signal, between the curve's points
SPAN_S = 120.0

_ENDED = ("finished", "stopped", "lost")  # no heartbeat follows these
_AT_WORK = ("running", "paused")
_N_DELAYS = 15  # the latest, whose median is reported

Answers = Counter[tuple[str, str]]  # decisions, by their clean and their jammed class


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


def _rates(answers: Answers, classes: Sequence[str], target: str | None) -> Rates:
    if not (total := answers.total()):
        return Rates.model_validate(dict.fromkeys(Rates.model_fields))
    clean, jammed = Counter[str](), Counter[str]()
    for (before, after), count in answers.items():
        clean[before] += count
        jammed[after] += count
    changed = sum(count for (before, after), count in answers.items() if before != after)
    return Rates(
        class_rates={name: jammed[name] / total for name in classes},
        clean_class_rates={name: clean[name] / total for name in classes},
        fooling_rate=changed / total,
        target_rate=None if target is None else jammed[target] / total,
        clean_target_rate=None if target is None else clean[target] / total,
    )


class DecisionCounts:
    """The decisions that count for one swap, and a speller's ``characters``."""

    def __init__(self) -> None:
        self.characters = CharacterCounts()
        self._answers: dict[Over, Answers] = {"trials": Counter(), "windows": Counter()}
        # The clean and the jammed class, by recording, cue and label.
        self._trials: dict[tuple[int, int, str], tuple[str, str]] = {}
        self._scores: dict[tuple[str | None, bool], dict[str, Any]] = {}
        self._bad_trials: dict[tuple[int, int], Cause] = {}  # by recording and cue
        self._bad_windows = Counter[Cause]()

    def add(self, decision: Decision) -> None:
        answers = decision.clean, decision.jammed
        if decision.kind == "window":
            self.add_windows(*answers, 1)
        elif decision.cue is not None and decision.label is not None:
            self.add_trial(decision.recording, decision.cue, decision.label, *answers)

    def leave_out(self, bad: BadWindow) -> None:
        if bad.cue is None:
            self.leave_out_windows(bad.cause, 1)
        else:
            self.leave_out_trial(bad.recording, bad.cue, bad.cause)

    def leave_out_windows(self, cause: Cause, count: int) -> None:
        self._bad_windows[cause] += count

    def leave_out_trial(self, recording: int, cue: int, cause: Cause) -> None:
        if (recording, cue) not in self._bad_trials:
            remember(self._bad_trials, (recording, cue), cause, MAX_TRIALS)

    def add_windows(self, clean: str, jammed: str, count: int) -> None:
        self._answers["windows"][clean, jammed] += count

    def add_trial(self, recording: int, cue: int, label: str, clean: str, jammed: str) -> None:
        if (key := (recording, cue, label)) in self._trials:  # A loop adds no evidence.
            return
        self._trials[key] = clean, jammed
        self._answers["trials"][clean, jammed] += 1
        if len(self._trials) > MAX_TRIALS:
            oldest = self._trials.pop(next(iter(self._trials)))
            self._answers["trials"][oldest] -= 1
        self._scores.clear()

    def rates(
        self, classes: Sequence[str], target: str | None, *, evoked: bool
    ) -> tuple[Over, Rates]:
        """The rates that every view shows. A rhythm's windows stand in until it has a trial."""
        over: Over = "trials" if self._trials or evoked else "windows"
        return over, _rates(self._answers[over], classes, target)

    def measures(self, setup: Setup | None) -> DecisionMeasures:
        classes, target = (setup.classes, setup.target) if setup else ((), None)
        if target not in classes:  # Another decoder has taken over, and cannot say it.
            target = None
        on = bool(setup and setup.template is not None)
        if (target, on) not in self._scores:
            span = round(setup.overlap_s * setup.sfreq) if setup else 0
            self._scores[target, on] = self._score(target, on, span)
        speller = setup.speller if setup else None
        evoked, windows = bool(setup and setup.evoked), self._answers["windows"]
        over, rates = self.rates(classes, target, evoked=evoked)
        written = self.characters.measures(speller, on=on) if speller else None
        return DecisionMeasures(
            **dict(rates),
            over=over,
            sliding=None if evoked else _rates(windows, classes, target),
            trials=len(self._trials),
            n_trials=len(self._trials),
            windows=windows.total(),
            left_out=self._left_out(over, written),
            speller=written,
            **self._scores[target, on],
        )

    def _left_out(self, over: Over, written: SpellerMeasures | None) -> LeftOut:
        trials, windows = Counter(self._bad_trials.values()), self._bad_windows
        n_bad = trials.total() if over == "trials" else windows.total()
        characters = (written.n_left_out, written.n_characters) if written else None
        too_many = bool(too_many_left_out((n_bad, self._answers[over].total()), characters))
        return LeftOut(trials=trials, windows=windows, too_many=too_many)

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
    """The class rates since the last swap, as they stood over time. Times are seconds of signal.

    Its last point is always the present one. The points of one swap share their ``part``.
    """

    def __init__(self) -> None:
        self.points: deque[dict[str, Any]] = deque(maxlen=round(SPAN_S / STEP_S) + 2)
        self.alarms: deque[float] = deque(maxlen=round(SPAN_S))  # the readings that rang
        self.now_s = 0.0  # of the latest decision, also if that counts for no swap
        self._part = 0

    def begin_part(self) -> None:
        self._part += 1

    def add(self, over: Over, rates: Rates) -> None:
        if not rates.clean_class_rates or not rates.class_rates:
            return
        points = self.points
        goes_on = len(points) > 1 and points[-2]["part"] == self._part
        if goes_on and points[-1]["time_s"] < points[-2]["time_s"] + STEP_S - 1e-6:
            points.pop()  # It was kept only as the present one.
        points.append(
            {
                "time_s": self.now_s,
                "part": self._part,
                "over": over,
                "clean": [round(rate, 6) for rate in rates.clean_class_rates.values()],
                "jammed": [round(rate, 6) for rate in rates.class_rates.values()],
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
        is_decoding = states["decoder"] == "running"
        return Health(
            ready=described and all(state in _AT_WORK for state in states.values()),
            services=states,
            details=details,
            bad_signal=self._heard["decoder"][0].bad_signal if is_decoding else None,
            delays_ms={
                name: round(median(delays), 2)
                for name, delays in self._delays_ms.items()
                if flowing and delays
            },
        )
