"""A fixed suite of attacks, after AutoAttack (Croce and Hein 2020): where one fails, another works.

From zero, the gradient of a decoder that reads band power is nearly zero. A short period has no
harmonic where a narrow filter listens. And some decoders have no gradient, or a misleading one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from ...core import Progress
from ...core.progress import part
from .base import Aim, Found, TemplateAttack, all_pushes
from .noise import Noise
from .search import Search
from .tlm import Tlm

if TYPE_CHECKING:
    from ..problem import Merit, Problem

MASKING_GAP = 0.1  # by which a weak attack may beat a strong one before that is a sign of masking
_SUCCESS = 0.995  # of every decision the target, or with no target of the way to guessing
_ALIKE = 0.02  # of balanced accuracy
_PERIODS = (1.0, 2.0, 0.5)  # seconds
_ROUNDS_BESIDE_TLM, _ROUNDS_ALONE = 20, 32
_SEARCH, _POLISHED, _NOISE = "the tone search", "TLM from a tone", "noise"

Member = Callable[[Sequence[Aim], Progress], list[Found]]


class Auto(TemplateAttack):
    """Keeps the pattern that does best on the crafting data, and stops once one has succeeded.

    With no target it pushes towards each class in turn, and the best pattern is the one that
    leaves the lowest balanced accuracy.
    """

    name = "auto"
    title = "The strongest of several (auto)"
    summary = (
        "Auto tries TLM from several starts and with several periods, and a search that needs no "
        "gradient, and keeps what does best on the crafting trials."
    )
    needs_gradient = False

    def run(self, problem: "Problem", aims: Sequence[Aim], progress: Progress) -> list[Found]:
        suite = _Suite(problem.tempered(), aims)
        members = list(suite.members())
        for number, (name, member) in enumerate(members):
            report = part(progress, number / len(members), (number + 1) / len(members))
            suite.attempt(name, member, report)
            if suite.has_succeeded():
                break
            report(1.0, f"rate {suite.mean_rate():.2f}")
        progress(1.0, f"rate {suite.mean_rate():.2f}")
        return [suite.result(aim) for aim in aims]


def _shortfall(rates: Mapping[str, float], clean: float) -> float:
    """By how much the tone search beat the descents, if it gained twice as much as any of them.

    Above ``MASKING_GAP``, it is a sign that the gradient misleads.
    """
    descents = [
        rate for name, rate in rates.items() if name.startswith("TLM") and name != _POLISHED
    ]
    if not descents or _SEARCH not in rates or max(descents) > (rates[_SEARCH] + clean) / 2:
        return 0.0
    return rates[_SEARCH] - max(descents)


@dataclass(frozen=True, eq=False)
class _Attempt:
    member: str
    push: Aim
    found: Found
    merits: dict[int | None, "Merit"]


class _Suite:
    """What has been tried for each aim. Aims of one budget share their pushes towards a class."""

    def __init__(self, problem: "Problem", aims: Sequence[Aim]) -> None:
        self._problem = problem
        self._attempts: dict[Aim, list[_Attempt]] = {aim: [] for aim in aims}

    def members(self) -> Iterator[tuple[str, Member]]:
        problem = self._problem
        periods = {
            f"with a period of {seconds:g} s": problem.with_length(length)
            for seconds in (_PERIODS if problem.any_length else ())
            if (length := round(seconds * problem.blank.sfreq)) != problem.shape[1]
        }
        if problem.examples.has_gradient:
            tlm = Tlm().against_a_defence() if problem.spec.defence else Tlm()
            yield "TLM", partial(tlm.run, problem)
            for words, other in periods.items():
                yield f"TLM {words}", partial(tlm.run, other)
            yield _SEARCH, partial(Search(rounds=_ROUNDS_BESIDE_TLM).run, problem)
            yield _POLISHED, partial(self._from_tones, tlm)
            restart = replace(tlm, random_start=True)
            anew = replace(problem, seed=problem.seed + 1)
            yield "TLM from a random start", partial(restart.run, anew)
        else:
            for logits in problem.examples.lookalikes():
                examples = replace(problem.examples, logits=logits, has_gradient=True)
                for each in [problem, *list(periods.values())[:1]]:
                    alike = replace(each, examples=examples, is_tempered=False).tempered()
                    yield "a descent on a lookalike", partial(Tlm().run, alike)
            search = Search(rounds=_ROUNDS_ALONE)
            yield _SEARCH, partial(search.run, problem)
            for words, other in list(periods.items())[:1]:
                anew = replace(other, seed=problem.seed + 1)
                yield f"{_SEARCH} {words}", partial(search.run, anew)
        yield _NOISE, partial(Noise().run, problem)

    def _from_tones(self, tlm: Tlm, pushes: Sequence[Aim], progress: Progress) -> list[Found]:
        tones = {
            each.push: each.found.pattern
            for attempts in self._attempts.values()
            for each in attempts
            if each.member == _SEARCH
        }
        return tlm.run(self._problem, pushes, progress, [tones[push] for push in pushes])

    def attempt(self, name: str, member: Member, progress: Progress) -> None:
        """Run a member for the aims that have not succeeded yet."""
        n_classes = self._problem.n_classes
        aims = [aim for aim in self._attempts if not self._is_met(aim)]
        pushes = all_pushes(aims, n_classes)
        found = member(pushes, lambda done, note: progress(done, f"trying {name}"))
        for push, each in zip(pushes, found, strict=True):
            attempt = _Attempt(name, push, each, self._problem.judge(each.pattern, push.xi))
            for aim in aims:
                if push in aim.pushes(n_classes):
                    self._attempts[aim].append(attempt)

    def _best(self, aim: Aim) -> _Attempt:
        attempts = self._attempts[aim]
        best = max(attempts, key=lambda each: each.merits[aim.target])
        if aim.target is None and self._meets(aim, best):
            # Of classes that do alike, take the first. If the folds of a study were each pushed to
            # another, their pooled accuracy would depend on which trials they happen to hold.
            rate = best.merits[None].rate - _ALIKE
            return next(e for e in attempts if self._meets(aim, e) and e.merits[None].rate >= rate)
        return best

    def _rate(self, aim: Aim) -> float:
        return self._best(aim).merits[aim.target].rate

    def _meets(self, aim: Aim, attempt: _Attempt) -> bool:
        goal = 1 - 1 / self._problem.n_classes if aim.target is None else 1.0
        return attempt.merits[aim.target].rate >= _SUCCESS * goal

    def _is_met(self, aim: Aim) -> bool:
        return bool(self._attempts[aim]) and self._meets(aim, self._best(aim))

    def has_succeeded(self) -> bool:
        return all(map(self._is_met, self._attempts))

    def mean_rate(self) -> float:
        return sum(map(self._rate, self._attempts)) / len(self._attempts)

    def result(self, aim: Aim) -> Found:
        best, rates = self._best(aim), dict[str, float]()
        for each in self._attempts[aim]:
            rates[each.member] = max(rates.get(each.member, 0.0), each.merits[aim.target].rate)
        origin = {**best.found.origin, "chosen": best.member, "tried": rates}
        nothing = self._problem.clean_merits[aim.target]
        origin["gain"] = best.merits[aim.target].rate - nothing.rate
        origin["shortfall"] = _shortfall(rates, nothing.rate)
        if aim.target is None and best.member != _NOISE:
            origin["pushes_to"] = self._problem.spec.classes[best.push.target or 0]
        return Found(best.found.pattern, origin)
