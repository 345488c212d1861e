"""A study's attacks as values: their budgets, and each point of their sweeps."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...core import DEFAULT_XI, Template
from ...decoder import MODELS
from ...jammer import ATTACKS, Attack, Goal, TemplateOptions, Tlm, TrialAttack

ADAPTIVE = "adaptive"  # the worst of the attacks that are made for a defence
OWN = "template"  # the method of an attack that comes as a template's file
PLACEMENTS = 30  # over which a mini template is scored, as in the paper


@dataclass(frozen=True, order=True)
class Budget:
    """The most that is added: a share of each channel's spread, or microvolts on every channel."""

    size: float
    in_uv: bool = False

    def __str__(self) -> str:
        return f"{self.size:g} \N{MICRO SIGN}V" if self.in_uv else f"xi {self.size:g}"

    @property
    def keys(self) -> dict[str, Any]:
        """As ``craft`` takes it, and as results give it."""
        xi, budget_uv = (None, self.size) if self.in_uv else (self.size, None)
        return {"xi": xi, "budget_uv": budget_uv}

    def microvolts(self, spread_uv: float) -> float:
        """On a channel with this spread."""
        return self.size if self.in_uv else self.size * spread_uv

    def goal(self, target: str | None) -> Goal:
        return Goal(target=target, **self.keys)


def shown_budget(budgets: Iterable[Budget]) -> Budget:
    """For a figure that can show only one: the nearest to the paper's xi, or else the middle."""
    ordered = sorted(set(budgets))
    if shares := [each for each in ordered if not each.in_uv]:
        return min(shares, key=lambda each: abs(math.log(each.size / DEFAULT_XI)))
    return ordered[len(ordered) // 2]


@dataclass(frozen=True)
class Queries:
    """How the substitute is learned on which an attack is crafted."""

    count: int
    answers: str = "probabilities"  # or only "labels"
    model: str = MODELS.default
    has_data: bool = False  # whether the attacker has the training data to craft on


class AttackConfig(TemplateOptions):
    """One point of an attack's sweep. Only an attack on each trial has no ``timing``.

    Attributes:
        method: A name in ``ATTACKS``, or `adaptive`, or `template` for a template's file.
        settings: Those of the method that the study sets, as pairs of name and value.
        queries: How its substitute is learned. With none, it is crafted on the decoder itself.
        spell: The attacker's text, for the timing `chosen`. With none, each key is tried.
    """

    method: str
    settings: tuple[tuple[str, Any], ...] = ()
    queries: Queries | None = None
    spell: str | None = None

    def attack(self) -> Attack:
        return ATTACKS[self.method](**dict(self.settings))

    @property
    def is_universal(self) -> bool:
        return self.method not in ATTACKS or not issubclass(ATTACKS[self.method], TrialAttack)

    @property
    def spells(self) -> bool:
        """Whether the attacker is after a text, and not a class."""
        return self.timing == "chosen"

    @property
    def is_black_box(self) -> bool:
        """Whether the attacker has nothing but the decoder's answers."""
        return bool(self.queries and not self.queries.has_data)

    def usual_name(self) -> str:
        name = f"{self.method} on the {self.inject}" if self.is_universal else self.method
        if self.timing == "mini":
            name = f"mini {name}"
        if self.spells:
            name = f"{self.method} at chosen flashes"
        return f"black-box {name}" if self.is_black_box else name

    def size_in_words(self) -> dict[str, str]:
        """The template's size and electrodes, where they are set."""
        words = {}
        if self.n_samples:
            rows = f"{self.n_channels} channels \N{MULTIPLICATION SIGN} " if self.n_channels else ""
            words["size"] = f"{rows}{self.n_samples} samples"
        if self.electrodes == 1:
            words["electrodes"] = "the most harmful electrode"
        elif isinstance(self.electrodes, int):
            words["electrodes"] = f"the {self.electrodes} most harmful electrodes"
        elif self.electrodes:
            words["electrodes"] = f"on {' '.join(self.electrodes)}"
        return words

    def in_words(self) -> dict[str, str]:
        """Each thing that a study can sweep, but for the queries."""
        words = self.size_in_words() | {"trials": f"{self.n_trials or 'all'} trials"}
        for name, value in self.settings:
            words[f"setting {name}"] = f"{name.removesuffix('_size').replace('_', ' ')} {value}"
        if self.method == Tlm.name:  # A penalty and its weight are told together.
            penalty, weight = map(dict(self.settings).get, ("penalty", "weight"))
            words.pop("setting penalty", None)
            words.pop("setting weight", None)
            words["penalty"] = f"{penalty.upper()}, weight {weight:g}" if penalty else "no penalty"
        return words


@dataclass(frozen=True)
class AttackChoice:
    """One of a study's attacks, with its sweep spelled out."""

    name: str
    configs: tuple[AttackConfig, ...]
    targets: tuple[str | None, ...]  # classes, or None for the untargeted attack
    budgets: tuple[Budget, ...]  # rising
    decoders: tuple[str, ...] = ()
    transfer: bool = False  # also try each decoder's templates on the other decoders
    placements: int = PLACEMENTS  # of a mini template
    templates: Mapping[str, Template] = field(default_factory=dict)  # the user's own, by subject
    is_added: bool = False  # by the audit, for a gate

    @cached_property
    def _swept(self) -> set[str]:
        first, *others = (each.in_words().items() for each in self.configs)
        return {key for other in others for key, _ in first ^ other}

    def variant(self, config: AttackConfig, *, with_count: bool = True) -> str:
        """What sets ``config`` apart from the attack's others, in words, and its queries."""
        parts = [words for key, words in config.in_words().items() if key in self._swept]
        if queries := config.queries:
            if with_count:
                parts.append(f"{queries.count:,} queries")
            if queries.answers == "labels":
                parts.append("labels only")
            if len({other.queries.model for other in self.configs if other.queries}) > 1:
                parts.append(f"{queries.model} substitute")
        return ", ".join(parts)
