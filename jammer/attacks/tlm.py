"""TLM-UAP: total loss minimisation (Liu et al. 2021, arXiv 1912.01171).

Minimises the batch mean of ``loss(x + v) + alpha * penalty(v)`` over one ``v`` with ``|v| <= xi``.
The targeted loss is ``-log p_target``. The untargeted loss is ``log p_y``, where ``y`` is the
decoder's own clean decision.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ...core import InputError, Progress, in_parts, option
from ...core.progress import RateNote
from .base import Count, NonNegative, Positive, TemplateAttack
from .problem import Aim, Pattern, Problem, Solution, Windows

if TYPE_CHECKING:
    from torch import Tensor

_PAPER_WEIGHTS = {"l1": 10.0, "l2": 100.0}
_LEAD_STEPS = 25
_SATURATED = 0.99  # a mean probability of success that leaves nothing to gain
_MAX_BATCHED = 16  # patterns optimised together; bounds memory
_SMALL_BATCH, _FULL_BATCH = 16, 64
_CHECK_BATCHES = 8
_MOST_CHECKED = 512  # windows
_CHECKS_A_TRIAL = 16  # windows; those of one trial overlap, so more of them tell no more


class Tlm(TemplateAttack):
    """TLM-UAP: projected Adam on the mean loss, until a held-out fifth of the trials gains no more.

    Args:
        batch_size: Windows in one step. By default 64, but for a `locked` pattern on epochs one
            of each trial, from 16 to 64.
        learning_rate: The size of the first step, in units of xi.
        decay_steps: The steps after which that has halved.
        max_steps: A cap on the optimiser's steps.
        check_every: The steps between checks on the held-out trials.
        patience: The steps without a gain after which it stops.
        min_gain: The least gain that counts, in the mean probability of success.
        penalty: `l1` makes the template sparse, and `l2` small. All ``max_steps`` are then taken.
        weight: The penalty's weight: by default the paper's, 10 for `l1` and 100 for `l2`.
        random_start: Whether to start anywhere within the budget, and not at zero.
    """

    name = "tlm"
    title = "Gradient descent (TLM-UAP)"
    summary = "TLM optimises one template on many trials at once."

    batch_size: Count | None = Field(
        default=None, description="Windows in one step: by default 64, or fewer for few trials."
    )
    learning_rate: Positive = Field(default=0.3, description="The first step, in units of xi.")
    decay_steps: Positive = Field(default=50.0, description="Steps after which that has halved.")
    max_steps: Count = Field(default=600, description="A cap on the steps.")
    check_every: Count = Field(default=10, description="Steps between checks on held-out trials.")
    patience: int = Field(default=30, ge=0, le=10**9, description="Steps with no gain to stop at.")
    min_gain: NonNegative = Field(default=0.01, description="Of the mean probability of success.")
    penalty: Literal["l1", "l2"] | None = Field(
        default=None, description="Makes the template sparse (l1) or small (l2)."
    )
    weight: NonNegative | None = Field(
        default=None, description="The penalty's: by default 10 for l1, 100 for l2."
    )
    random_start: bool = Field(default=False, description="Start anywhere, and not at zero.")

    @model_validator(mode="after")
    def _check_weight(self) -> Self:
        if self.weight and not self.penalty:
            raise InputError(f"A weight needs a penalty. Add {option('penalty', 'l1')} or l2.")
        return self

    @property
    def alpha(self) -> float:
        """The weight that the penalty gets."""
        if self.penalty is None:
            return 0.0
        return _PAPER_WEIGHTS[self.penalty] if self.weight is None else self.weight

    def against_a_defence(self) -> Self:
        """A defence makes the gains slow, so it stops later, where that was left at the default."""
        later = {"check_every": 25, "patience": 100, "min_gain": 0.002}
        later["batch_size"] = _FULL_BATCH
        return self.replace(**(later | self.model_dump(exclude_defaults=True)))

    def run(
        self,
        problem: Problem,
        aims: Sequence[Aim],
        progress: Progress,
        starts: Sequence[Pattern] | None = None,
    ) -> list[Solution]:
        """``starts`` holds a pattern for each aim, from which the descent begins.

        From zero, the untargeted loss follows whichever class is nearest and can end far from the
        strongest attack. So it is also led towards each class at first, and the best is kept.
        """
        rng = np.random.default_rng([problem.seed, 0])
        fitted, checks = _hold_out(problem, rng)
        start = np.zeros(problem.shape, np.float32)
        if self.random_start:
            start = rng.uniform(-1, 1, problem.shape).astype(np.float32) / problem.template.drive
        by_aim = []
        for aim, pattern in zip(aims, starts or [start] * len(aims), strict=True):
            leads = [None, *range(problem.n_classes)] if aim.target is None else [aim.target]
            by_aim.append([Restart(aim, lead, pattern) for lead in leads])
        restarts = [restart for own in by_aim for restart in own]
        groups = [restarts[n : n + _MAX_BATCHED] for n in range(0, len(restarts), _MAX_BATCHED)]
        for group, report in in_parts(progress, groups):
            Descent(problem, group, self).run(fitted, checks, report)
        best = [max(own, key=lambda restart: restart.chance) for own in by_aim]
        return [Solution(each.pattern, {"steps": each.steps}) for each in best]


@dataclass(eq=False)
class Restart:
    """One pattern's descent, and the best that it has reached on the held-out trials."""

    aim: Aim
    lead: int | None  # the target of its first steps
    pattern: Pattern  # at first, the start
    rate: float = 0.0  # the target rate or the fooling rate
    chance: float = 0.0  # the mean probability of that success
    steps: int = 0  # after which it had that pattern
    last_gain: tuple[int, float] = (0, -math.inf)  # its step and its chance


class Descent:
    """Projected Adam on the patterns of several restarts at once. Each moves as it would alone."""

    def __init__(self, problem: Problem, restarts: list[Restart], settings: Tlm) -> None:
        self._problem, self._restarts, self._settings = problem, restarts, settings
        tensor = problem.examples.tensor
        self._patterns = tensor(np.stack([each.pattern for each in restarts]))
        self._mean, self._square = self._patterns.new_zeros(2, *self._patterns.shape)
        self._xi = tensor(np.array([each.aim.xi for each in restarts], np.float32))[:, None, None]
        # -1 stands for "away from the clean decision".
        pairs = [(each.lead, each.aim.target) for each in restarts]
        self._targets = tensor(np.array([[-1 if k is None else k for k in pair] for pair in pairs]))
        self._clean = tensor(np.zeros(problem.n_windows, int))
        if (self._targets < 0).any():
            self._clean = problem.clean_decisions
        self._steps = 0

    def run(self, fitted: Windows, checks: Sequence[Windows], progress: Progress) -> None:
        """Step until no restart gains any more on the ``checks``."""
        settings, active = self._settings, self._restarts
        rng = np.random.default_rng([self._problem.seed, 1])
        batches = _batches(self._problem, fitted, settings.batch_size, rng)
        while active:
            for _ in range(min(settings.check_every, settings.max_steps - self._steps)):
                self.step(next(batches), rng)
            results = zip(active, self._patterns, *self._check(checks), strict=True)
            going = [row for row, result in enumerate(results) if self._goes_on(*result)]
            active = [active[row] for row in going]
            state = self._patterns, self._mean, self._square, self._xi, self._targets
            self._patterns, self._mean, self._square, self._xi, self._targets = (
                tensor[going] for tensor in state
            )
            note = RateNote.of(fmean(each.rate for each in self._restarts))
            progress(self._steps / settings.max_steps if active else 1.0, note)

    def step(self, batch: Windows, rng: np.random.Generator) -> None:
        import torch

        settings = self._settings
        patterns = self._patterns.detach().requires_grad_()
        log_p, _, away = self._answers(patterns, batch, rng, self._steps < _LEAD_STEPS)
        loss = torch.where(away, log_p, -log_p).sum() / len(batch)
        if settings.penalty:
            values = patterns * self._xi
            sizes = values.abs() if settings.penalty == "l1" else values.square()
            loss = loss + settings.alpha * sizes.mean((1, 2)).sum()
        (grad,) = torch.autograd.grad(loss, patterns)

        self._steps += 1
        rate = settings.learning_rate / (1 + self._steps / settings.decay_steps)
        rate /= self._problem.template.drive
        rate *= math.sqrt(1 - 0.999**self._steps) / (1 - 0.9**self._steps)
        self._mean.lerp_(grad, 0.1)
        self._square.lerp_(grad.square_(), 0.001)
        self._patterns.addcdiv_(self._mean, self._square.sqrt().add_(1e-12), value=-rate)
        self._patterns.clamp_(-1, 1)

    def _answers(
        self, patterns: "Tensor", batch: Windows, rng: np.random.Generator, leading: bool
    ) -> tuple["Tensor", ...]:
        """Of the class that matters: its log probability and whether it is decided, each (G, B),
        and whether the pattern moves away from it (G, 1)."""
        log_p = self._problem.logits(patterns, self._xi[:, None], batch, rng).log_softmax(-1)
        target = self._targets[:, 0 if leading else 1, None]
        named = target.where(target >= 0, self._clean[batch])
        return log_p.gather(-1, named[..., None])[..., 0], log_p.argmax(-1) == named, target < 0

    def _check(self, batches: Sequence[Windows]) -> tuple[list[float], list[float]]:
        """Each pattern's rate and mean probability of success, with the same placements always."""
        import torch

        rng = np.random.default_rng(0)
        hits, chances = [], []
        for batch in batches:
            with torch.no_grad():
                log_p, is_decided, away = self._answers(self._patterns, batch, rng, leading=False)
            hits.append(is_decided != away)
            chances.append(torch.where(away, 1 - log_p.exp(), log_p.exp()))
        return torch.cat(hits, 1).float().mean(1).tolist(), torch.cat(chances, 1).mean(1).tolist()

    def _goes_on(self, restart: Restart, pattern: "Tensor", rate: float, chance: float) -> bool:
        """Note a check's result in its restart, and say whether that should take more steps."""
        settings, steps = self._settings, self._steps
        # A penalty trades success for size, so there the latest pattern is the answer.
        if not restart.steps or chance > restart.chance or settings.penalty:
            restart.pattern = pattern.numpy(force=True).copy()
            restart.rate, restart.chance, restart.steps = rate, chance, steps
        if chance > restart.last_gain[1] + settings.min_gain:
            restart.last_gain = steps, chance
        is_done = chance > _SATURATED or steps - restart.last_gain[0] >= settings.patience
        return steps < settings.max_steps and (bool(settings.penalty) or not is_done)


def _is_steady(problem: Problem) -> bool:
    """Whether the pattern is itself the perturbation, so that one window speaks for its trial.

    On the stream, small batches leave a slightly weaker pattern.
    """
    return problem.template.inject == "epoch" and not problem.placement.varies


def _hold_out(problem: Problem, rng: np.random.Generator) -> tuple[Windows, list[Windows]]:
    """The windows to fit on, and batches of those of a fifth of the trials to check on."""
    n_trials = len(problem.examples.labels)
    is_held = np.isin(problem.examples.trial, rng.permutation(n_trials)[: max(1, n_trials // 5)])
    fitted = np.flatnonzero(~is_held if n_trials > 1 else is_held)
    held = _shuffled(problem, np.flatnonzero(is_held), rng)
    if problem.placement.varies:
        return fitted, list(np.resize(held, (_CHECK_BATCHES, min(len(held), 48))))
    held = held[:_MOST_CHECKED]
    if _is_steady(problem):
        held = held[: max(_FULL_BATCH, _CHECKS_A_TRIAL * (n_trials // 5))]
    return fitted, np.array_split(held, math.ceil(len(held) / _FULL_BATCH))


def _batches(
    problem: Problem, windows: Windows, size: int | None, rng: np.random.Generator
) -> Iterator[Windows]:
    if size is None and _is_steady(problem):
        n_trials = len(np.unique(problem.examples.trial[windows]))
        size = min(max(n_trials, _SMALL_BATCH), _FULL_BATCH)
    size = min(size or _FULL_BATCH, len(windows))
    while True:
        yield from _shuffled(problem, windows, rng)[: len(windows) // size * size].reshape(-1, size)


def _shuffled(problem: Problem, windows: Windows, rng: np.random.Generator) -> Windows:
    """The windows at random. In a steady problem, the trials take turns to give one."""
    windows = rng.permutation(windows)
    if not _is_steady(problem):
        return windows
    trials = problem.examples.trial[windows]
    by_trial = np.argsort(trials, kind="stable")
    turns = np.empty_like(by_trial)
    turns[by_trial] = np.arange(len(trials)) - np.searchsorted(trials[by_trial], trials[by_trial])
    return windows[np.argsort(turns, kind="stable")]
