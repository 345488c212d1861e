"""A fixed suite of attacks, after AutoAttack (Croce and Hein 2020): where one fails, another works.

From zero, the gradient of a decoder that reads band power is nearly zero. A short period has no
harmonic where a narrow filter listens. And some decoders have no gradient, or a misleading one.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from ...core import DEFAULT_XI, InputError, Progress, in_parts
from ...core.progress import RateNote
from .base import Run, TemplateAttack, run_by_period
from .noise import Noise
from .problem import Aim, Pattern, Problem, Score, Solution
from .search import Search
from .tlm import Tlm

MASKING_GAP = 0.1  # by which a weak attack may beat a strong one before that is a sign of masking
_SUCCESS = 0.995  # of every decision the target, or with no target of the way to guessing
_ALIKE = 0.02  # of balanced accuracy
_FLATTERY = 0.1  # of a pattern's gain, on the windows that it was fitted to
_PERIODS = (1.0, 2.0, 0.5)  # seconds
_ROUNDS_BESIDE_TLM, _ROUNDS_ALONE = 20, 32

_LARGEST_XI = 2.0
_STEPS, _OCTAVES = 6, 10  # so each budget is 12% above the last, from xi 0.002
LADDER = tuple(
    float(f"{_LARGEST_XI * 2 ** (-n / _STEPS):.3g}") for n in range(_STEPS * _OCTAVES, -1, -1)
)
_NEAR = 0.75  # octaves: a pattern crafted this close to a budget serves it
_CLEARLY = 0.01  # of balanced accuracy
_MOST = 4  # craftings


class _Member(NamedTuple):
    name: str  # for people
    role: Literal["descent", "search", "refinement", "transfer", "unfitted", "control"]
    problem: Problem
    run: Run


class _Attempt(NamedTuple):
    member: _Member
    towards: Aim
    solution: Solution
    score: Score


class Auto(TemplateAttack):
    """Keeps the pattern that does best on the crafting data, and stops once one has succeeded.

    With no target it aims at each class in turn, and the best pattern is the one that leaves the
    lowest balanced accuracy. It has no settings.
    """

    name = "auto"
    title = "The strongest of several (auto)"
    summary = (
        "Auto tries TLM from several starts and with several periods, and a search that needs no "
        "gradient, and keeps what does best on the crafting trials."
    )
    needs_gradient = False
    finds_period = True

    def run(self, problem: Problem, aims: Sequence[Aim], progress: Progress) -> list[Solution]:
        problem = problem.temperature_scaled()
        attempts = {aim: _Attempts(problem, aim) for aim in aims}
        unmet = list(attempts.values())
        tones: dict[Aim, Pattern] = {}
        for member, report in in_parts(progress, list(_members(problem, tones))):
            # Aims of one budget share their runs towards a class.
            targeted = problem.targeted(*(each.aim for each in unmet))
            solutions = run_by_period(member.run, member.problem, targeted, _trying(member, report))
            for towards, solution in zip(targeted, solutions, strict=True):
                if member.role == "search":
                    tones[towards] = solution.pattern
                odds = problem.scored_odds(solution.pattern, towards.xi)
                for each in unmet:
                    if towards in problem.targeted(each.aim):
                        score = problem.score_odds(odds, each.aim.target)
                        each.tried.append(_Attempt(member, towards, solution, score))
            unmet = [each for each in unmet if not each.succeeds(each.best())]
            note = RateNote.of(fmean(each.best().score.rate for each in attempts.values()))
            if not unmet:
                progress(1.0, note)
                break
            report(1.0, note)
        return [attempts[aim].solution() for aim in aims]


def _trying(member: _Member, progress: Progress) -> Progress:
    return lambda done, note: progress(done, f"trying {member.name}")


def _members(problem: Problem, tones: Mapping[Aim, Pattern]) -> Iterator[_Member]:
    """The suite, in its order. ``tones`` will hold the search's patterns once that has run."""
    tlm = Tlm().against_a_defence() if problem.spec.defence else Tlm()
    about = "about " if problem.spec.frequencies else ""
    periods = [
        (f"with a period of {about}{seconds:g} s", problem.with_length(length))
        for seconds in (_PERIODS if problem.any_length else ())
        if (length := round(seconds * problem.template.sfreq)) != problem.shape[1]
    ]

    def from_tones(problem: Problem, aims: Sequence[Aim], progress: Progress) -> list[Solution]:
        return tlm.run(problem, aims, progress, starts=[tones[aim] for aim in aims])

    if problem.examples.has_gradient:
        yield _Member("TLM", "descent", problem, tlm.run)
        for words, other in periods:
            yield _Member(f"TLM {words}", "descent", other, tlm.run)
        yield _Member("the tone search", "search", problem, Search(rounds=_ROUNDS_BESIDE_TLM).run)
        yield _Member("TLM from a tone", "refinement", problem, from_tones)
        anew = replace(problem, seed=problem.seed + 1)
        restart = tlm.replace(random_start=True)
        yield _Member("TLM from a random start", "descent", anew, restart.run)
    else:
        for logits in problem.examples.surrogates():
            examples = replace(problem.examples, logits=logits, has_gradient=True)
            for each in [problem, *(other for _, other in periods[:1])]:
                surrogate = replace(each, examples=examples, is_scaled=False).temperature_scaled()
                yield _Member("TLM on a surrogate", "transfer", surrogate, Tlm().run)
        search = Search(rounds=_ROUNDS_ALONE)
        yield _Member("the tone search", "search", problem, search.run)
        for words, other in periods[:1]:
            anew = replace(other, seed=problem.seed + 1)
            yield _Member(f"the tone search {words}", "search", anew, search.run)
    if problem.spec.frequencies and problem.template.timing == "free":
        yield _Member("the target's square wave", "unfitted", problem, _square_waves)
    yield _Member("noise", "control", problem, Noise().run)


def _square_waves(problem: Problem, aims: Sequence[Aim], progress: Progress) -> list[Solution]:
    """Each target's flicker on every channel. With many channels, a descent fits their noise."""
    spec, (n_rows, n_samples) = problem.spec, problem.shape
    solutions = []
    for aim in aims:
        hertz = spec.frequencies.get(spec.classes[aim.target or 0], 0.0)
        cycles = round(hertz * n_samples / problem.template.sfreq)
        wave = np.sign(np.sin(2 * np.pi * cycles * (np.arange(n_samples) + 0.5) / n_samples))
        solutions.append(Solution(np.tile(wave, (n_rows, 1)).astype(np.float32)))
    return solutions


class _Attempts:
    """What has been tried for one aim."""

    def __init__(self, problem: Problem, aim: Aim) -> None:
        self._problem, self.aim = problem, aim
        self.tried: list[_Attempt] = []

    def succeeds(self, attempt: _Attempt) -> bool:
        most = 1 - self._problem.chance if self.aim.target is None else 1.0
        return attempt.score.rate >= _SUCCESS * most

    def best(self) -> _Attempt:
        best = max(self.tried, key=lambda each: each.score)
        if self.aim.target is None and self.succeeds(best):
            # Of classes that do alike, take the first. If the folds of a study each went for
            # another, their pooled accuracy would depend on which trials they happen to hold.
            successes = filter(self.succeeds, self.tried)
            return next(each for each in successes if each.score.rate >= best.score.rate - _ALIKE)
        for each in self.tried:
            if each.member.role == "unfitted" and self.aim.target is not None:
                gain = best.score.rate - self._clean_rate()
                if gain > 0 and best.score.rate - each.score.rate <= _FLATTERY * gain:
                    return each
        return best

    def _clean_rate(self) -> float:
        return self._problem.score_odds(self._problem.clean_odds, self.aim.target).rate

    def solution(self) -> Solution:
        problem, best = self._problem, self.best()
        clean = self._clean_rate()
        rates: dict[str, float] = {}
        for each in self.tried:
            rates[each.member.name] = max(rates.get(each.member.name, 0.0), each.score.rate)
        origin = {**best.solution.origin, "chosen": best.member.name, "tried": rates}
        origin |= {"gain": best.score.rate - clean, "shortfall": self._shortfall(clean)}
        if (
            self.aim.target is None
            and best.member.role != "control"
            and not problem.template.speller
        ):
            origin["towards"] = problem.spec.classes[best.towards.target or 0]
        return Solution(best.solution.pattern, origin)

    def _shortfall(self, clean: float) -> float:
        """By how much the search beat the descents, if it gained twice as much as any of them.

        Above ``MASKING_GAP``, it is a sign that the gradient misleads.
        """
        descents = [each.score.rate for each in self.tried if each.member.role == "descent"]
        searches = [each.score.rate for each in self.tried if each.member.role == "search"]
        if not descents or not searches or max(descents) > (max(searches) + clean) / 2:
            return 0.0
        return max(searches) - max(descents)


class Ladder(Auto):
    """`auto` with no target for many budgets, such as ``LADDER``: to find a breaking point.

    Only a few patterns are crafted, around the budget that breaks the decoder on the crafting
    data. Each budget gets the nearest of those.
    """

    def check_target(self, target: str | None) -> None:
        if target is not None:
            raise InputError("A ladder of budgets is untargeted. Leave the target out.")

    def run(self, problem: Problem, aims: Sequence[Aim], progress: Progress) -> list[Solution]:
        problem = problem.temperature_scaled()
        crafted = _craft_near_the_break(problem, progress)
        # One that was crafted for another budget may still be the best at this one.
        best = {xi: _best_at(xi, crafted, problem) for xi in crafted}
        shortfall = max(each.origin["shortfall"] for each in crafted.values())
        nearest = [best[min(best, key=partial(_octaves, aim.xi))] for aim in aims]
        return [Solution(each.pattern, {**each.origin, "shortfall": shortfall}) for each in nearest]


def _craft_near_the_break(problem: Problem, progress: Progress) -> dict[float, Solution]:
    """Solutions by the budget that each was crafted for."""
    clean = problem.score_odds(problem.clean_odds, None).rate
    broken = (clean + 1 - problem.chance) / 2

    def breaks(pattern: Pattern, xi: float) -> bool:
        return problem.score(pattern, Aim(None, xi)).rate >= broken

    crafted: dict[float, Solution] = {}
    xi, breaks_at = DEFAULT_XI, _LARGEST_XI
    for _, report in in_parts(progress, range(_MOST)):
        (crafted[xi],) = Auto().run(problem, [Aim(None, xi)], report)
        key = partial(breaks, crafted[xi].pattern)
        breaks_at = min(breaks_at, LADDER[bisect_left(LADDER, True, hi=len(LADDER) - 1, key=key)])
        # A decoder is less sure of new trials than of those it learned from, and breaks sooner.
        wanted = [
            budget
            for budget in (breaks_at, breaks_at / 2)
            if all(_octaves(budget, done) > _NEAR for done in crafted)
        ]
        if not wanted:
            break
        xi = wanted[0]
    return crafted


def _best_at(xi: float, crafted: Mapping[float, Solution], problem: Problem) -> Solution:
    """The solution crafted for ``xi``, unless another does clearly more."""
    scores = {at: problem.score(each.pattern, Aim(None, xi)) for at, each in crafted.items()}
    rival = max(scores, key=scores.__getitem__)
    return crafted[rival if scores[rival].soft_rate > scores[xi].soft_rate + _CLEARLY else xi]


def _octaves(first: float, second: float) -> float:
    return abs(math.log2(first / second))
