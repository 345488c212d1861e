"""The two kinds of attack, the checks on what they return, and their registry.

The dashboard reads every attack's settings and must not load torch. So a module that defines an
attack imports torch only when the attack runs.
"""

import inspect
import json
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from ...core import InputError, Progress, Registry, Settings, find_name, in_parts, option, unknown
from .problem import Aim, Problem, Solution, TrialBatch

if TYPE_CHECKING:
    from torch import Tensor

Count = Annotated[int, Field(ge=1, le=10**9)]
Positive = Annotated[float, Field(ge=1e-9, le=1e9)]
NonNegative = Annotated[float, Field(ge=0, le=1e9)]


class Attack(Settings):
    """An attack with its settings. Derive from ``TemplateAttack`` or ``TrialAttack``.

    Each pydantic field is a setting: a number, a text, a flag or a ``Literal`` choice. Its
    ``Field`` gives the default, the bounds and the help that every interface shows. A package
    registers the class with an entry point in the group ``neurojam.attacks``.

    Attributes:
        name: The ``method`` that chooses it. Its entry point has the same name.
        title: A few words, for a menu.
        summary: One sentence, for the help and the report.
        can_target: Whether it can force a class, and not only change the decision.
        needs_gradient: Whether it differentiates the decoder.
        is_control: Whether it is a baseline that asks nothing of the decoder.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    can_target: ClassVar[bool] = True
    needs_gradient: ClassVar[bool] = True
    is_control: ClassVar[bool] = False

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        words = (getattr(cls, each, None) for each in ("name", "title", "summary"))
        if not inspect.isabstract(cls) and not all(words):
            raise TypeError(f"The attack {cls.__name__} needs a name, a title and a summary.")

    def check_target(self, target: str | None) -> None:
        """Refuse a target, if this attack can have none."""
        if target is not None and not self.can_target:
            raise InputError(
                f"The {self.name} method has no target. Leave the target out, or use auto."
            )

    def _fault(self, what: str) -> InputError:
        return InputError(f"The {self.name} attack returned {what}. Mend it, or use another.")


class TemplateAttack(Attack):
    """Makes one pattern for all trials. ``craft`` adds the checks, budget and provenance.

    Attributes:
        finds_period: Whether it sees to it itself that a period holds a flickering target.
    """

    finds_period: ClassVar[bool] = False

    @abstractmethod
    def run(self, problem: Problem, aims: Sequence[Aim], progress: Progress) -> list[Solution]:
        """Find a pattern for each aim.

        Args:
            problem: The patterns' shape, and the decoder's answers under them.
            aims: The target and budget of each pattern.
            progress: May be called with the share done and a note. The dashboard plots the rate
                of each ``neurojam.core.RateNote``.

        Returns:
            One solution for each aim, in their order.
        """

    def against_a_defence(self) -> Self:
        """The attack with the defaults that a defended decoder calls for."""
        return self

    def checked_run(
        self, problem: Problem, aims: Sequence[Aim], progress: Progress
    ) -> list[Solution]:
        """``run``, with its patterns clipped to the budget. Any other fault is an error."""

        def run(problem: Problem, aims: Sequence[Aim], progress: Progress) -> list[Solution]:
            solutions = self.run(problem, aims, progress)
            if not isinstance(solutions, Sequence) or len(solutions) != len(aims):
                raise self._fault(f"no list of {len(aims)} solution(s), one for each aim")
            return [self._checked(each, problem) for each in solutions]

        if self.finds_period:
            return run(problem, aims, progress)
        return run_by_period(run, problem, aims, progress)

    def _checked(self, solution: Solution, problem: Problem) -> Solution:
        try:
            pattern = np.asarray(solution.pattern, float)
            origin = json.loads(json.dumps({**solution.origin}, allow_nan=False))
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise self._fault(f"no Solution of an array and plain JSON ({error})") from error
        if problem.any_length and pattern.ndim == 2 and pattern.shape[1] > 1:
            problem = problem.with_length(pattern.shape[1])
        if pattern.shape != problem.shape:
            raise self._fault(f"a pattern of shape {pattern.shape}, and not {problem.shape}")
        if not np.isfinite(pattern).all():
            raise self._fault("values that are not finite")
        return Solution(pattern.clip(-1, 1).astype(np.float32), origin)


Run = Callable[[Problem, Sequence[Aim], Progress], list[Solution]]


def run_by_period(
    run: Run, problem: Problem, aims: Sequence[Aim], progress: Progress
) -> list[Solution]:
    """``run`` on each of the groups of ``Problem.by_period``."""
    groups = problem.by_period(aims)
    if len(groups) == 1:
        return run(*groups[0], progress)
    found: dict[Aim, Solution] = {}
    for (held, own), report in in_parts(progress, groups):
        found.update(zip(own, run(held, own, report), strict=True))
    return [found[aim] for aim in aims]


class TrialAttack(Attack):
    """Tailors a perturbation to each preprocessed trial. No stream allows that, so it makes no
    template, and runs in studies alone."""

    @abstractmethod
    def run(self, batch: TrialBatch) -> "Tensor":
        """Perturb some trials.

        Args:
            batch: The trials, the decoder and the budget.

        Returns:
            The perturbed trials, of the shape of ``batch.inputs``.
        """

    def checked_run(self, batch: TrialBatch) -> "Tensor":
        """``run``, with its trials clipped to the budget. Any other fault is an error."""
        low, high = batch.inputs - batch.xi, batch.inputs + batch.xi
        attacked = self.run(batch)
        if not isinstance(attacked, type(low)) or attacked.shape != low.shape:
            raise self._fault(f"no tensor of shape {tuple(low.shape)}")
        if not attacked.isfinite().all():
            raise self._fault("values that are not finite")
        return attacked.to(low).clamp(low, high)


ATTACKS: Registry[type[Attack]] = Registry(
    "attack",
    f"{__name__}:Attack",
    {
        "auto": f"{__package__}.auto:Auto",
        "tlm": f"{__package__}.tlm:Tlm",
        "search": f"{__package__}.search:Search",
        "deepfool": f"{__package__}.deepfool:DeepFool",
        "noise": f"{__package__}.noise:Noise",
        "fgsm": f"{__package__}.per_trial:Fgsm",
        "pgd": f"{__package__}.per_trial:Pgd",
    },
)
"""Every attack by name, with those of installed packages. The first, `auto`, is the default."""


def template_attacks() -> dict[str, type[TemplateAttack]]:
    """The attacks that ``craft`` can use. This loads the plugins."""
    kinds = ATTACKS.usable()
    return {name: kind for name, kind in kinds.items() if issubclass(kind, TemplateAttack)}


def method_with(settings: Collection[str]) -> str:
    """The first attack that has these settings: `auto` for none, and `tlm` for a penalty."""
    if not settings:
        return ATTACKS.default
    kinds = ATTACKS.usable().values()
    for kind in kinds:
        if kind.model_fields.keys() >= set(settings):
            return kind.name
    known = dict.fromkeys(name for kind in kinds for name in kind.model_fields)
    for name in settings:
        if name not in known:
            raise unknown("setting", name, known)
    raise InputError(
        f"No method has all of the settings {', '.join(settings)}. Give {option('method')}."
    )


def template_attack(method: str | None, settings: Mapping[str, Any]) -> TemplateAttack:
    """The attack called ``method`` with these settings. With no name, ``method_with`` chooses."""
    name = method_with(settings) if method is None else method
    kind = ATTACKS[name if name in ATTACKS else find_name("method", name, template_attacks())]
    if not issubclass(kind, TemplateAttack):
        raise InputError(f"The {name} method makes no template. Use it in a study.")
    if settings and not kind.model_fields:
        raise InputError(f"The {name} method has no settings. Leave {', '.join(settings)} out.")
    return kind(**settings)
