"""Templates from a decoder's scores alone, so that no trick with gradients can mislead it.

Decoders listen to rhythms, so it starts from square waves: it finds the frequencies that move the
scores, and then each channel's sign. As in the Square Attack (Andriushchenko et al. 2020), every
value is at a limit of the budget, unless its channel is silent. Further moves flip or shift parts
of the pattern.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...core import Progress, in_parts
from .base import Count, TemplateAttack
from .problem import Aim, Pattern, Problem, Solution

ROUND = 256  # decisions
_TOP_HZ = 45.0
_FREQUENCIES = 24  # the most that are compared at once
_MOVES = 64  # likewise, of moves
_INTERVALS = 16  # into which a pattern is cut in time
_STARTS = 4  # the most frequencies from which the signs are sought
_OPENING_XI = 0.2  # a fainter random tone is lost among the differences between windows
_LARGEST_XI = 5.0
_SURE = 20.0  # scaled log odds, beyond which one window would outweigh all others
_FEW_SCORES = 32  # different ones, from a decoder that gives little more than labels
_COARSE_WINDOWS = 3  # times as many, for such a decoder
_PATIENCE = 6  # sweeps in a row that gain nothing

Patterns = NDArray[np.float32]  # (G, n_rows, n_samples) of -1, 0 and 1
Moves = Iterator[tuple[Any, Any]]  # each an index into a pattern, and the new values there


class Search(TemplateAttack):
    """A search over square waves and changes to them, which needs only the decoder's scores.

    With no target it searches towards each class, and keeps the lowest balanced accuracy.

    Args:
        rounds: Rounds of 256 decisions for each class, after which it begins no further sweep.
    """

    name = "search"
    title = "Search over tones, with no gradient"
    summary = "The search tries square waves and changes to them, and needs no gradient."
    needs_gradient = False

    rounds: Count = Field(default=100, description=f"Rounds of {ROUND} decisions for each class.")

    def run(self, problem: Problem, aims: Sequence[Aim], progress: Progress) -> list[Solution]:
        problem = problem.temperature_scaled()
        found = {}
        for aim, report in in_parts(progress, problem.targeted(*aims)):
            climb = _HillClimb(problem, aim, self.rounds * ROUND, report)
            found[aim] = Solution(climb.run(), {"decisions": climb.spent})
        for aim in aims:
            if aim.target is None:
                tried = [found[each] for each in problem.targeted(aim)]
                found[aim] = max(tried, key=lambda each: problem.score(each.pattern, aim))
        return [found[aim] for aim in aims]


class _HillClimb:
    """Raises one class's mean log odds. Patterns are compared only on the same few windows."""

    def __init__(self, problem: Problem, aim: Aim, allowed: int, progress: Progress) -> None:
        self._problem, self._aim, self._allowed, self._progress = problem, aim, allowed, progress
        self._rng = np.random.default_rng([problem.seed, 5])
        self._xi = max(aim.xi, _OPENING_XI)
        self._n_rows, self._n_samples = problem.shape
        self._drifts = not problem.placement.has_phase
        # At a random phase a tone and its negative do alike. Scoring both cancels its chance
        # likeness to the EEG of a window, which is far larger than what its power does.
        self._both_signs = self._drifts
        clean = problem.clean_odds
        self._is_coarse = len(np.unique(clean.round(4), axis=0)) < min(_FEW_SCORES, len(clean) / 4)
        self._windows = np.arange(problem.n_windows)
        to_win = clean.argmax(1) != aim.target
        if self._is_coarse and to_win.any():
            self._windows = np.concatenate(problem.scored_batches)[to_win]
        self._effort = _COARSE_WINDOWS if self._is_coarse else 1
        self.spent = 0  # decisions, not counting the further ones that a coarse decoder takes

    def run(self) -> Pattern:
        flip, mute = self._flip_channels, self._mute_channels
        starts: list[Pattern] = []
        for tone in self._opening():
            if starts and self.spent > 0.4 * self._allowed:
                break
            for moves in (flip, flip, mute, flip):
                tone = self._sweep(tone, moves)
            starts.append(tone)
        tone = self._best(np.stack(starts), 16)
        if not self._is_coarse:
            self._xi = self._aim.xi
        for _ in range(2):
            tone = self._sweep(self._retune(tone), flip)

        pattern = tone
        idle = 0
        self._both_signs = self._drifts and self._problem.template.inject == "stream"
        kinds = self._shift_channels, self._flip_intervals, flip, self._flip_blocks, mute
        for moves in cycle(kinds):
            if self.spent >= self._allowed or idle == _PATIENCE:
                break
            moved = self._sweep(pattern, moves)
            idle = idle + 1 if np.array_equal(moved, pattern) else 0
            pattern = moved
        self._both_signs = False
        self._xi = self._aim.xi
        return self._best(np.stack([pattern, -pattern, tone]), 64)

    def _scores(self, patterns: Patterns, n_windows: int) -> np.ndarray:
        """Each pattern's score (G,) from about ``n_windows`` decisions on fresh windows."""
        self._progress(min(self.spent / self._allowed, 1.0), "searching")
        self.spent += len(patterns) * n_windows
        n_windows *= self._effort
        if self._both_signs:
            patterns = np.concatenate([patterns, -patterns])
            n_windows //= 2
        windows = self._rng.choice(self._windows, n_windows)
        scores = [
            self._problem.log_odds(patterns, self._xi, batch, int(self._rng.integers(2**32)))
            for batch in np.array_split(windows, max(1, n_windows // 8) if self._drifts else 1)
        ]
        means = np.concatenate(scores, axis=1)[..., self._aim.target].clip(-_SURE, _SURE).mean(1)
        return means.reshape(2, -1).mean(0) if self._both_signs else means

    def _best(self, patterns: Patterns, n_windows: int) -> Pattern:
        return patterns[self._scores(patterns, n_windows).argmax()]

    def _tones(self, signs: np.ndarray, near: int = 1) -> Patterns:
        """Square waves with these signs on the channels, at many frequencies and those ``near``.

        A frequency is in cycles over the pattern's length.
        """
        most = max(1, int(min(_TOP_HZ / self._problem.template.sfreq, 0.5) * self._n_samples))
        if self._drifts:
            close = np.arange(near - 2, near + 3).clip(1, most)
            cycles = np.union1d(np.linspace(1, most, _FREQUENCIES).round(), close)
            spec, sfreq = self._problem.spec, self._problem.template.sfreq
            if hertz := spec.frequencies.get(spec.classes[self._aim.target or 0]):
                cycles = np.union1d(cycles, [max(1, round(hertz * self._n_samples / sfreq))])
            phases = np.zeros(len(cycles))
        else:  # A pattern that is locked to the cue works by its phase, and mostly when slow.
            slow = np.unique(np.geomspace(1, most, _FREQUENCIES // 2).round())
            cycles, phases = np.tile(slow, 4), np.repeat(np.arange(4) / 4, len(slow))
        turns = np.outer(cycles, np.arange(self._n_samples) + 0.5) / self._n_samples
        waves = np.where((turns + phases[:, None]) % 1 < 0.5, 1, -1)
        if self._problem.template.inject == "epoch":  # No filter takes an offset away.
            waves = np.vstack([waves, np.ones(self._n_samples), -np.ones(self._n_samples)])
        return (signs[None, :, None] * waves[:, None]).astype(np.float32)

    def _opening(self) -> list[Pattern]:
        """Tones with random signs, of the frequencies that move the scores most."""
        while True:
            signs = self._rng.choice([-1, 1], (4, self._n_rows))
            half = self._rng.permutation(self._n_rows) % 2
            signs[2:] *= [half, 1 - half]  # The last two have one half of the channels each.
            draws = [self._tones(each) for each in signs]
            scores = np.array([self._scores(np.vstack([0 * d[:1], d]), 4) for d in draws])
            effects = scores[:, 1:] - scores[:, :1]
            if (effects > 0).any() or not self._is_coarse or self._xi >= _LARGEST_XI:
                break
            self._xi *= 2.5
        if self._is_coarse:  # Its windows are those still to win, so a loss says little.
            effects = effects.clip(0)
        frequencies = np.argsort(-np.square(effects).sum(0))[:_STARTS]
        return [draws[effects[:, each].argmax()][each] for each in frequencies]

    def _retune(self, tone: Pattern) -> Pattern:
        wave = _waveform(tone)
        tones = self._tones(np.sign(tone @ wave), int(abs(np.fft.rfft(wave)).argmax()))
        return self._best(np.vstack([tone[None], tones]), 8)

    def _sweep(self, pattern: Pattern, moves: Callable[[Pattern], Moves]) -> Pattern:
        """Try each move alone. They barely interact, so then take the best few together."""
        if self._is_coarse:
            self._find_the_edge(pattern)
        changes = list(moves(pattern))
        tried = np.tile(pattern, (len(changes), 1, 1))
        for each, (where, values) in zip(tried, changes, strict=True):
            each[where] = values
        scores = self._scores(np.vstack([pattern[None], tried]), 4)
        gains = scores[1:] - scores[0]
        order = np.argsort(-gains)[: np.count_nonzero(gains > 0)]
        if not len(order):
            return pattern
        counts = np.unique(np.ceil(len(order) * np.array([1 / 8, 1 / 4, 1 / 2, 1])).astype(int))
        # No two moves of a sweep change the same value.
        joined = [pattern + (tried[order[:count]] - pattern).sum(0) for count in counts]
        return self._best(np.stack([pattern, *joined]), 12)

    def _find_the_edge(self, pattern: Pattern) -> None:
        """Labels tell moves apart only at the size where the pattern wins half the windows."""
        xi = self._aim.xi
        levels = np.geomspace(xi / 2, max(_LARGEST_XI, xi), 16, dtype=np.float32)
        windows = self._rng.choice(self._windows, 16)
        odds = self._problem.log_odds(levels[:, None, None] * pattern, 1.0, windows, self.spent)
        won = (odds.argmax(2) == self._aim.target).mean(1)
        if won.any():
            self._xi = float(levels[np.argmax(won >= won.max() / 2)])

    def _some_rows(self) -> NDArray[np.intp]:
        return self._rng.permutation(self._n_rows)[:_MOVES]

    def _intervals(self) -> list[NDArray[np.intp]]:
        samples = np.roll(np.arange(self._n_samples), self._rng.integers(self._n_samples))
        count = int(self._rng.integers(_INTERVALS, 3 * _INTERVALS))
        return np.array_split(samples, min(count, self._n_samples))

    def _flip_channels(self, pattern: Pattern) -> Moves:
        return ((row, -pattern[row]) for row in self._some_rows())

    def _mute_channels(self, pattern: Pattern) -> Moves:
        """A decoder may compare two channels' power. A silent channel gets the tone back."""
        for row in self._some_rows():
            yield row, 0 if pattern[row].any() else self._rng.choice([-1, 1]) * _waveform(pattern)

    def _shift_channels(self, pattern: Pattern) -> Moves:
        """By up to a quarter of the tone's period: a second spatial filter hears that phase."""
        period = 2 * self._n_samples / max(1, int(np.count_nonzero(np.diff(_waveform(pattern)))))
        reach = max(1, round(period / 4))
        for row in self._some_rows():
            shift = self._rng.choice([-1, 1]) * self._rng.integers(1, reach + 1)
            yield row, np.roll(pattern[row], shift)

    def _flip_intervals(self, pattern: Pattern) -> Moves:
        return ((np.s_[:, samples], -pattern[:, samples]) for samples in self._intervals())

    def _flip_blocks(self, pattern: Pattern) -> Moves:
        """One interval of one channel each."""
        intervals = self._intervals()
        for block in self._rng.permutation(self._n_rows * len(intervals))[:_MOVES]:
            where = block % self._n_rows, intervals[block // self._n_rows]
            yield where, -pattern[where]


def _waveform(pattern: Pattern) -> NDArray[np.float32]:
    """The first row that is not silent."""
    return pattern[pattern.any(1).argmax()]
