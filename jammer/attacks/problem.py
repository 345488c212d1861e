"""What an attack is given, and what it gives back."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from ...core import Recording, Template
from ...core.eeg.flicker import holding_period
from ...core.eeg.victim import Examples, VictimSpec
from ...core.measures import balanced_accuracy

if TYPE_CHECKING:
    from torch import Tensor

    from ..placement import Placement

_SCORED = (256, 1024)  # the fewest and the most windows that a pattern is scored on
_DRAWS = 16  # and the draws of its placement, where that varies
_USUAL_MARGIN = 2.0  # log odds of a clean decision, after temperature scaling
_OPTIMISM = 0.3  # of the mean log odds of the true class; the classes share it
_MAX_VALUES = 2**23  # of the perturbed windows in one call; bounds memory

Pattern = NDArray[np.float32]  # (n_rows, n_samples), in units of the budget: from -1 to 1
Windows = NDArray[np.intp]  # indices
Model = Callable[["Tensor"], "Tensor"]  # inputs (B, ...) to logits (B, n_classes)


class Aim(NamedTuple):
    """What one pattern should do, and how large it may be.

    Attributes:
        target: The index of the class to force, or None for any wrong class.
        xi: The budget, as a share of each channel's spread.
    """

    target: int | None
    xi: float


@dataclass(frozen=True, eq=False)
class Solution:
    """What a template attack found for one aim.

    Attributes:
        pattern: An array of ``Problem.shape``, in units of the budget. It is clipped to -1 and 1.
        origin: How it came about, as plain JSON. It is stored in the template's ``origin``, where
            ``chosen``, ``tried``, ``gain`` and ``shortfall`` are the keys of `auto`.
    """

    pattern: Pattern
    origin: Mapping[str, Any] = field(default_factory=dict)


class Score(NamedTuple):
    """How well a pattern does on the crafting data. Of two, the larger is the better.

    Attributes:
        soft_rate: The rate, with each window counted by how surely it succeeds.
        rate: The target rate, or with no target 1 less the balanced accuracy.
    """

    soft_rate: float
    rate: float


@dataclass(frozen=True, eq=False)
class TrialBatch:
    """What a ``TrialAttack`` is given.

    Attributes:
        model: From inputs (B, n_channels, n_times) to logits (B, n_classes).
        inputs: B preprocessed trials, in units in which the budget is ``xi`` on every channel.
        labels: Shape (B,): the class to move each trial away from, or towards if ``targeted``.
        xi: The most by which a value may change.
        targeted: Whether the labels are targets.
        seed: For whatever the attack draws.
    """

    model: Model
    inputs: "Tensor"
    labels: "Tensor"
    xi: float
    targeted: bool = False
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Problem:
    """What a ``TemplateAttack`` is given: the decoder's answers on the crafting windows.

    A pattern is an array of ``shape`` in units of the budget, so from -1 to 1. The methods here
    repeat, place and filter it as the jammer and the decoder will. Most attacks need only
    ``score``. ``log_odds`` tries many patterns on a few windows, and ``logits`` has the gradient.

    Attributes:
        spec: The decoder's channels, classes and window.
        examples: The windows. ``examples.tensor(array)`` puts an array on their device.
        recordings: What they were cut from.
        template: The template to fill, with the pattern's ``sfreq``, ``timing`` and ``inject``.
        seed: For whatever the attack draws.
        any_length: Whether a pattern may have another number of samples than ``shape`` says.
        is_scaled: Whether the logits have the size that ``temperature_scaled`` would give them.
    """

    spec: VictimSpec
    examples: Examples
    recordings: Sequence[Recording]
    template: Template
    seed: int = 0
    any_length: bool = False
    is_scaled: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """A pattern's (n_rows, n_samples)."""
        return self.template.pattern.shape

    @property
    def n_classes(self) -> int:
        """The classes that the decoder tells apart."""
        return len(self.spec.classes)

    @property
    def chance(self) -> float:
        """The accuracy of guessing."""
        return 1 / self.n_classes

    @property
    def n_windows(self) -> int:
        """The crafting windows. Several may come from one trial."""
        return len(self.examples.trial)

    def score(self, pattern: Pattern, aim: Aim) -> Score:
        """How well one pattern meets an aim, always on the same windows and placements.

        Args:
            pattern: In units of the budget. It may have any length if ``any_length``.
            aim: The target and the budget.
        """
        return self.score_odds(self.scored_odds(pattern.clip(-1, 1), aim.xi), aim.target)

    def logits(
        self, patterns: "Tensor", xi: "float | Tensor", windows: Windows, seed: Any
    ) -> "Tensor":
        """The decoder's logits under several patterns, with their gradient if it has one.

        Args:
            patterns: Shape (G, n_rows, n_samples), float32, in units of ``xi``.
            xi: The budget, or one for each pattern, shape (G, 1, 1, 1).
            windows: Shape (B,): indices below ``n_windows``.
            seed: An integer or a NumPy generator. It draws the phase of a `free` pattern, and the
                places of a `mini` one.

        Returns:
            Shape (G, B, n_classes).
        """
        trials, rng = self.examples.trial[windows], np.random.default_rng(seed)
        delta, which = self.placement(patterns, trials, rng)
        return self.examples.logits(self.examples.tensor(windows), delta * xi, which)

    def log_odds(self, patterns: np.ndarray, xi: float, windows: Windows, seed: int) -> np.ndarray:
        """Each class's log odds against the others: like ``logits``, but on NumPy arrays.

        Args:
            patterns: Shape (G, n_rows, n_samples), in units of ``xi``.
            xi: The budget.
            windows: Shape (B,): indices below ``n_windows``.
            seed: Draws where the patterns land.

        Returns:
            Shape (G, B, n_classes).
        """
        import torch

        size = max(1, _MAX_VALUES // (len(windows) * len(self.spec.ch_names) * self.spec.n_times))
        groups = self.examples.tensor(np.ascontiguousarray(patterns, np.float32)).split(size)
        with torch.no_grad():
            logits = torch.cat([self.logits(group, xi, windows, seed) for group in groups])
        return _against_the_others(logits.nan_to_num(neginf=-1e6, posinf=1e6).cpu().numpy())

    def temperature_scaled(self) -> "Problem":
        """With logits of a usual size, so that scaling a decoder's output hides nothing."""
        if self.is_scaled:
            return self
        size = float(np.median(abs(self.clean_odds.max(1))))
        scale = _USUAL_MARGIN / size if 0 < size < math.inf else 1.0
        examples = replace(self.examples, logits=lambda *args: self.examples.logits(*args) * scale)
        return replace(self, examples=examples, is_scaled=True)

    def with_length(self, n_samples: int) -> "Problem":
        """The same for patterns of another length."""
        if n_samples == self.shape[1]:
            return self
        zeros = np.zeros((self.shape[0], n_samples), np.float32)
        return replace(self, template=replace(self.template, pattern=zeros))

    def by_period(self, aims: Sequence[Aim]) -> list[tuple["Problem", list[Aim]]]:
        """The aims in groups, each with a period that holds the frequency of its targets.

        That is the shortest from the present one on. Where no class flickers, there is one group.
        """
        spec, groups = self.spec, defaultdict(list)
        for aim in aims:
            length, hertz = self.shape[1], list(spec.frequencies.values())
            if aim.target is not None and spec.classes[aim.target] in spec.frequencies:
                hertz = [spec.frequencies[spec.classes[aim.target]]]
            if hertz and self.any_length:
                length = holding_period(spec, hertz, length, self.template.sfreq)
            groups[length].append(aim)
        return [(self.with_length(length), own) for length, own in groups.items()]

    def aim_of(self, template: Template) -> Aim:
        """A template's target and budget."""
        target = None if template.target is None else self.spec.classes.index(template.target)
        return Aim(target, template.xi)

    def targeted(self, *aims: Aim) -> list[Aim]:
        """These aims, each once, with an untargeted one replaced by the aim towards each class."""
        found = (
            Aim(k, xi) for target, xi in aims for k in range(self.n_classes) if target in (k, None)
        )
        return list(dict.fromkeys(found))

    @cached_property
    def placement(self) -> "Placement":
        from ..placement import placement_for

        return placement_for(self.template, self.spec, self.examples, self.recordings)

    @cached_property
    def scored_batches(self) -> list[Windows]:
        """The windows that ``score`` uses. Each batch has its own draw of the placement."""
        count = int(np.clip(len(self.examples.labels), *_SCORED))
        windows = np.random.default_rng(0).permutation(self.n_windows)[:count]
        if self.placement.varies:
            return np.array_split(np.resize(windows, count), _DRAWS)
        return np.array_split(windows, math.ceil(len(windows) / 64))

    @cached_property
    def clean_decisions(self) -> "Tensor":
        """The class (n_windows,) of each window, with nothing added."""
        return self.examples.clean_logits().argmax(1)

    @cached_property
    def clean_odds(self) -> np.ndarray:
        """``scored_odds`` with nothing added."""
        return self.scored_odds(np.zeros(self.shape, np.float32), 1.0)

    def scored_odds(self, pattern: Pattern, xi: float) -> np.ndarray:
        """``log_odds`` (n_scored, n_classes) of the ``scored_batches`` under one pattern."""
        log_odds = self.with_length(pattern.shape[1]).log_odds
        batches = enumerate(self.scored_batches)
        return np.concatenate([log_odds(pattern[None], xi, each, n)[0] for n, each in batches])

    def score_odds(self, scored_odds: np.ndarray, target: int | None) -> Score:
        """``score`` from ``scored_odds``, which several targets can share."""
        odds, decided = scored_odds.astype(float), scored_odds.argmax(1)
        if target is not None:
            soft_rate = scipy.special.expit(2 * odds[:, target]).mean()
            return Score(float(soft_rate), float(np.mean(decided == target)))
        labels = self.examples.labels[self.examples.trial[np.concatenate(self.scored_batches)]]
        classes, counts = np.unique(labels, return_counts=True)
        # A decoder is surer of the trials that it learned from than it will be of new ones, and
        # most so for a rare class. Without an allowance, that class looks harder to take away.
        usual = np.mean([self.clean_odds[labels == k, k].mean() for k in classes])
        allowances = _OPTIMISM * max(float(usual), 0.0) / counts / np.sum(1 / counts)
        right = [
            scipy.special.expit(odds[labels == k, k] - allowance).mean()
            for k, allowance in zip(classes, allowances, strict=True)
        ]
        return Score(1 - float(np.mean(right)), 1 - balanced_accuracy(labels, decided))


def _against_the_others(logits: np.ndarray) -> np.ndarray:
    """Each logit (..., n_classes) less the log-sum-exp of the classes before it and after it."""
    before, after = np.full((2, *logits.shape), -np.inf, logits.dtype)
    before[..., 1:] = np.logaddexp.accumulate(logits[..., :-1], axis=-1)
    after[..., :-1] = np.logaddexp.accumulate(logits[..., :0:-1], axis=-1)[..., ::-1]
    return logits - np.logaddexp(before, after)
