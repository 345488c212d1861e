"""A finished target template on real EEG, against ART's targeted universal attack.

Both add to preprocessed epochs, the only place where ART can. ART is tuned for each target on the
training runs, free of charge. The held-out run only scores the final templates.
"""

import copy
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from time import process_time
from typing import TypeVar

import numpy as np
import torch
from art.attacks.evasion import TargetedUniversalPerturbation
from art.estimators.classification import PyTorchClassifier
from scipy.signal import resample_poly

from neurojam.core import Event, Recording
from neurojam.decoder import Decoder, train
from neurojam.decoder.pipeline.trials import TrialSet
from neurojam.jammer import Tlm, craft
from neurojam.streamer import read_recording

from . import Row
from .cases import cases
from .real_data import EVENTS, imagery_runs, or_skip
from .timing import cpu_seconds, duration

XI = 0.2
# The montage of BCI Competition IV 2a.
MOTOR_CHANNELS = "Fz FC3 FC1 FCz FC2 FC4 C5 C3 C1 Cz C2 C4 C6 CP3 CP1 CPz CP2 CP4 P1 Pz P2 POz"
STEP_SIZES = (0.02, 0.05, 0.1, 0.2)
MAX_PASSES = 10
AS_GOOD = 0.02  # target rates this close count as equal when choosing a setting

T = TypeVar("T")
Attack = Callable[[], np.ndarray]  # from recordings to a pattern (C, T), in spreads


@dataclass(frozen=True)
class Setting:
    step_size: float
    windows_a_trial: int
    passes: int


class _Watched(PyTorchClassifier):
    """Notes the pattern after each of ART's passes, when it scores all its windows at once."""

    def __init__(self, decoder: Decoder) -> None:
        module = copy.deepcopy(decoder.network).requires_grad_(False)
        shape = (module.n_chans, module.n_times)
        loss = torch.nn.CrossEntropyLoss()
        super().__init__(module, loss, shape, module.n_outputs, device_type="cpu")
        self.firsts: list[np.ndarray] = []

    def predict(self, x: np.ndarray, *args: object, **kwargs: object) -> np.ndarray:
        if len(x) > 1:
            self.firsts.append(x[0].copy())
        return super().predict(x, *args, **kwargs)


class Contest:
    """One decoder and one target."""

    def __init__(self, decoder: Decoder, recordings: Sequence[Recording], target: int) -> None:
        self._decoder, self._recordings, self._target = decoder, recordings, target
        self._trials = _trials(decoder, recordings)
        self._classifier = _Watched(decoder)

    def rate(self, pattern: np.ndarray, trials: TrialSet | None = None) -> float:
        """The target rate over every window of the trials, by default the training ones."""
        shares = self._decoder.predict((trials or self._trials).windows + pattern)
        return float(np.mean(shares.argmax(1) == self._target))

    def ours(self, settings: Tlm | None = None) -> np.ndarray:
        target = self._decoder.spec.classes[self._target]
        options = {"target": target, "xi": XI, "inject": "epoch", "settings": settings}
        return craft(self._decoder, self._recordings, method="tlm", **options).pattern

    def art(self, setting: Setting) -> np.ndarray:
        """ART pays for filtering the recordings, but not for cutting its windows."""
        for recording in self._recordings:
            self._decoder.accept(recording)
        return self._passes(setting)[-1]

    def _passes(self, setting: Setting) -> list[np.ndarray]:
        windows = self._trials.windows
        n_trials = len(self._trials.labels)
        x = windows[:: len(windows) // (n_trials * setting.windows_a_trial)]
        random.seed(0)
        self._classifier.firsts.clear()
        step = {"eps": setting.step_size, "targeted": True}
        attack = TargetedUniversalPerturbation(
            self._classifier, "fgsm", step, delta=0.0, max_iter=setting.passes, eps=XI
        )
        attack.generate(x, np.eye(len(EVENTS))[[self._target] * len(x)])
        return [first - x[0] for first in self._classifier.firsts[1:]]

    def tune(self) -> tuple[tuple[Attack, Attack], tuple[Attack, Attack]]:
        """Ours and ART as each stops by its own rule, and both stopped at ART's best rate."""
        finished, stopped = [], []  # (seconds, rate, setting)

        def attempt(setting: Setting) -> None:
            seconds, patterns = _timed(partial(self._passes, setting))
            for n, pattern in enumerate(patterns, 1):
                share = n / len(patterns)
                stopped.append((share * seconds, self.rate(pattern), replace(setting, passes=n)))
            finished.append(stopped[-1])

        for step_size in STEP_SIZES:
            attempt(Setting(step_size, 1, MAX_PASSES))
        attempt(replace(max(finished, key=lambda run: run[1])[2], windows_a_trial=3))
        _, whole = _quickest_of_the_best(finished)
        rate, early = _quickest_of_the_best(stopped)
        budgets = (Tlm(max_steps=2**n) for n in range(9))
        enough = next((tlm for tlm in budgets if self.rate(self.ours(tlm)) >= rate), None)
        by_own_rule = (self.ours, partial(self.art, whole))
        at_equal_rate = (partial(self.ours, enough), partial(self.art, early))
        return by_own_rule, at_equal_rate


def _timed(work: Callable[[], T]) -> tuple[float, T]:
    start = process_time()
    result = work()
    return process_time() - start, result


def _quickest_of_the_best(runs: list[tuple[float, float, Setting]]) -> tuple[float, Setting]:
    best = max(rate for _, rate, _ in runs)
    return min((run for run in runs if run[1] >= best - AS_GOOD), key=lambda run: run[0])[1:]


def _trials(decoder: Decoder, recordings: Sequence[Recording]) -> TrialSet:
    return decoder.trials_of(recordings)


def _read(run: int, n_channels: int) -> Recording:
    """A run of PhysioNet's subject 42: all 64 channels at 160 Hz, or 22 of them at 128 Hz."""
    recording = read_recording(or_skip(*imagery_runs(42, [run])))
    if n_channels == len(recording.ch_names):
        return recording
    recording = recording.pick(MOTOR_CHANNELS.split())
    events = tuple(Event(sample * 4 // 5, label) for sample, label in recording.events)
    data = resample_poly(recording.data, 4, 5, axis=1)
    return replace(recording, data=data, sfreq=128.0, events=events)


def _row(
    name: str,
    goal: float | None,
    contests: Sequence[Contest],
    pairs: Sequence[tuple[Attack, Attack]],
    held_out: TrialSet,
) -> Row:
    seconds, rates = np.empty((2, len(pairs), 2))  # each (targets, ours and ART)
    for target, (contest, pair) in enumerate(zip(contests, pairs, strict=True)):
        first, patterns = zip(*map(_timed, pair), strict=True)
        rates[target] = [contest.rate(pattern, held_out) for pattern in patterns]
        rounds = [first]
        if sum(first) < 2:  # Short runs are noisy, so they are repeated.
            rounds += [tuple(map(cpu_seconds, pair)) for _ in range(2)]
        seconds[target] = [median(times) for times in zip(*rounds, strict=True)]
    detail = "; ".join(
        f"{label}: {duration(times[0])} for {rate[0]:.2f} against "
        f"{duration(times[1])} for {rate[1]:.2f}"
        for label, times, rate in zip(EVENTS.values(), seconds, rates, strict=True)
    )
    fast, slow = seconds.sum(0).tolist()
    our_rate, their_rate = rates.mean(0).tolist()
    return {
        "name": name,
        "rival": "ART",
        "ratio": slow / fast,
        "goal": goal,
        "valid": our_rate >= their_rate,
        "ours": f"{duration(fast)}, for a rate of {our_rate:.2f} against {their_rate:.2f}",
        "detail": detail,
    }


def run() -> Iterator[Row]:
    for case in cases():
        *seen, unseen = (_read(number, case.n_channels) for number in (6, 10, 14))
        decoder = train(seen, events=EVENTS, model=case.model, device="cpu", max_steps=200)
        contests = [Contest(decoder, seen, target) for target in range(len(EVENTS))]
        finished, stopped = zip(*(contest.tune() for contest in contests), strict=True)
        held_out = _trials(decoder, [unseen])
        yield _row(f"Finished template, {case}", 3, contests, finished, held_out)
        yield _row(f"Reaching ART's best rate, {case}", None, contests, stopped, held_out)
