"""A study as values. docs/study-file.md describes each key."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

from ...core import Inject, Timing

PROTOCOLS = ("within", "cross")
UNIVERSAL = ("tlm", "deepfool", "noise")
PER_TRIAL = ("fgsm", "pgd")
ADAPTIVE = "adaptive"  # the worst of the attacks that are made for a defence
NON_TARGET = "any"  # among targets: any wrong class will do
EACH = "each"  # every class, or every subject, in turn
SUBJECT = "{subject}"  # in a decoder's path, for a file of each subject
PAPER_XI = 0.2
MAX_SEED = 2**32 - 1


def shown_budget(budgets: Iterable[float]) -> float:
    """The budget for a figure that can show only one: the nearest to the paper's."""
    return min(sorted(budgets), key=lambda xi: abs(math.log(xi / PAPER_XI)))


@dataclass(frozen=True)
class DecoderChoice:
    """A decoder that is trained anew for each split and seed, or else given as a ``file``."""

    name: str
    model: str  # empty for a file
    scaling: str = "fixed"
    max_steps: int | None = None
    seed: int = 0  # added to the study's seeds, for a second network of the same kind
    defence: str | None = None
    xi: float | None = None  # the budget that adversarial training meets
    file: str | None = None  # the path, as typed

    @property
    def is_classical(self) -> bool:
        return self.model == "classical"

    def is_twin_of(self, hardened: "DecoderChoice") -> bool:
        """Whether this is ``hardened`` without its defence."""
        return not self.file and self == replace(hardened, name=self.name, defence=None, xi=None)


@dataclass(frozen=True)
class Queries:
    """How the substitute is learned on which an attack is crafted."""

    count: int
    answers: str = "probabilities"  # or only "labels"
    model: str = "eegnet"
    has_data: bool = False  # whether the attacker has the training data to craft on


@dataclass(frozen=True)
class Effort:
    """What the adaptive attacks on a defence spend."""

    restarts: int = 2
    rounds: int = 100  # of the gradient-free search
    steps: int | None = None  # of each crafting; None stops when it no longer gains


@dataclass(frozen=True)
class Recipe:
    """How templates are crafted: one point of an attack's sweep. None is the method's default."""

    method: str
    inject: Inject
    timing: Timing | None = None  # None only for the per-trial methods
    n_channels: int | None = None
    n_samples: int | None = None
    n_trials: int | None = None
    batch_size: int | None = None
    penalty: str | None = None
    weight: float | None = None
    max_steps: int | None = None
    queries: Queries | None = None  # None: crafted on the decoder itself

    @property
    def is_universal(self) -> bool:
        return self.method not in PER_TRIAL

    @property
    def is_black_box(self) -> bool:
        """Whether the attacker has nothing but the decoder's answers."""
        return bool(self.queries and not self.queries.has_data)


@dataclass(frozen=True)
class Attack:
    name: str
    recipes: tuple[Recipe, ...]
    targets: tuple[str, ...]  # classes, NON_TARGET or EACH
    budgets: tuple[float, ...]  # xi, rising
    decoders: tuple[str, ...]
    transfer: bool  # also try each network's templates on the other networks
    placements: int  # of a mini template

    def aims(self, classes: tuple[str, ...]) -> tuple[str | None, ...]:
        """The target classes in the order given, with None for the non-target attack."""
        special: dict[str, tuple[str | None, ...]] = {NON_TARGET: (None,), EACH: classes}
        return tuple(dict.fromkeys(a for t in self.targets for a in special.get(t, (t,))))

    def variant(self, recipe: Recipe) -> str:
        """What sets ``recipe`` apart from the attack's others, in words, and its queries."""
        varied = {
            field.name
            for field in fields(Recipe)
            if len({getattr(other, field.name) for other in self.recipes}) > 1
        }
        size = f"{recipe.n_samples} samples"
        if recipe.timing == "mini":
            size = f"{recipe.n_channels} channels \N{MULTIPLICATION SIGN} {size}"
        penalty = "no penalty"
        if recipe.penalty:
            penalty = f"{recipe.penalty.upper()}, weight {recipe.weight:g}"
        words = [
            ({"n_channels", "n_samples"}, size),
            ({"n_trials"}, f"{recipe.n_trials or 'all'} trials"),
            ({"batch_size"}, f"batch {recipe.batch_size}"),
            ({"penalty", "weight"}, penalty),
        ]
        parts = [text for names, text in words if names & varied]
        if asked := recipe.queries:
            several = len({other.queries.model for other in self.recipes if other.queries}) > 1
            parts += [f"{asked.count:,} queries", *["labels only"] * (asked.answers == "labels")]
            parts += [f"{asked.model} substitute"] * several
        return ", ".join(parts)


@dataclass(frozen=True)
class Gate:
    """A limit on a measure. An empty selection stands for all."""

    name: str
    measure: str
    limit: float
    attacks: tuple[str, ...] = ()
    decoders: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    budgets: tuple[float, ...] = ()
    protocols: tuple[str, ...] = ()
    subjects: tuple[str, ...] = ()  # empty: the mean over subjects

    @property
    def is_floor(self) -> bool:
        """Accuracies must stay above the limit, and the attacker's rates below it."""
        return self.measure.endswith(("rca", "bca"))

    @property
    def is_clean(self) -> bool:
        return self.measure.startswith("clean_")


@dataclass(frozen=True)
class Study:
    path: Path
    text: str  # the file as it was typed
    title: str
    paradigm: str
    events: Mapping[str, str]  # label: class
    channels: tuple[str, ...]  # empty: all
    root: Path  # what the recordings' paths start from
    subjects: Mapping[str, tuple[str, ...]]  # paths and patterns, as typed
    protocols: tuple[str, ...]
    folds: int
    seeds: tuple[int, ...]
    shuffle_labels: bool
    rate: float  # the success rate whose smallest budget is reported
    intervals: str  # over "trials" or "subjects"
    decoders: tuple[DecoderChoice, ...]
    attacks: tuple[Attack, ...]
    gates: tuple[Gate, ...]
    effort: Effort
    trust_code: bool  # the caller's choice: no key of the file sets it

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.events.values()))
