"""The attacks that adversarial training learns from: universal ones, and one for each trial.

The templates, one towards each class, take a step whenever the network does, so they follow it at
little cost (Shafahi et al. 2020). They are placed and filtered as on a stream, and land on trials
of any class, or the network would read the class from the template.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ...core import DEFAULT_XI, Inject, Recording
from ...core.eeg.flicker import holding_period
from ...core.eeg.template import CHOSEN_DRIVE, check_xi
from ...core.eeg.victim import Examples, VictimSpec
from ..options import TemplateOptions
from ..placement import ChosenCues, Placement, placement_for
from .per_trial import margin, pgd
from .problem import TrialBatch, Windows

_PERIOD = 1.0  # seconds; against a shorter one, a network learns to listen between its harmonics
_PER_TRIAL, _UNIVERSAL = 1 / 4, 5 / 8  # shares of a batch; the rest stays clean
_PER_TRIAL_LIMIT = 0.3  # of xi; at the whole of it, a trial's class can be erased
_RAMP = 50  # batches over which that limit is reached
_STEP = 0.5  # of a template, as a root mean square in units of xi
_CRAFTED_ON = 16  # windows for one such step


class _Templates:
    """A pattern towards each class, in units of xi, that takes a step whenever it is asked to."""

    def __init__(self, placement: Placement, rng: np.random.Generator) -> None:
        self._placement, self._examples, self._rng = placement, placement.examples, rng
        shape = len(placement.spec.classes), *placement.template.pattern.shape
        self._patterns = torch.zeros(shape).to(self._examples.device)
        self._momenta = torch.zeros_like(self._patterns)

    def added(self, target: Tensor, trials: np.ndarray) -> Tensor:
        """What one pattern adds to these trials: (1 or B, n_channels, n_times), in xi."""
        delta, which = self._placement(self._patterns[target, None], trials, self._rng)
        return delta[0] if which is None else delta[0, which]

    def improve(self, targets: Tensor, batch: Windows, xi: float) -> None:
        examples, placement = self._examples, self._placement
        patterns, trials = self._patterns[targets].requires_grad_(), examples.trial[batch]
        is_pushed = np.ones(len(batch), bool)  # towards the target; the others, away from it
        if isinstance(placement, ChosenCues):
            is_pushed[::2] = False
            delta, which = placement.at(patterns, trials, is_pushed, self._rng)
        else:
            delta, which = placement(patterns, trials, self._rng)
        logits = examples.logits(examples.tensor(batch), delta * xi, which)
        odds = margin(logits.flatten(0, 1), targets.repeat_interleave(len(batch)))
        signs = examples.tensor(np.tile(np.where(is_pushed, 1, -1), len(targets)))
        (slope,) = torch.autograd.grad((signs * odds).sum(), patterns)
        self._momenta[targets] = momenta = self._momenta[targets].lerp(slope, 0.5)
        size = momenta.square().mean((1, 2), keepdim=True).sqrt() + 1e-12
        step = _STEP / placement.template.drive
        self._patterns[targets] = (patterns.detach() + step * momenta / size).clamp(-1, 1)


class TrainingAttack:
    """Given B windows' indices and labels, gives what to add: (B, n_channels, n_times), spreads.

    Args:
        spec: The decoder that is being trained.
        examples: Its training windows, with the logits of the network as it is at each call.
        recordings: What they were cut from.
        rng: Draws the targets and the placements.
        xi: The templates' budget, as a share of each channel's spread. It may be changed.
        flashes: Whether the cues are flashes. Templates at chosen flashes then take turns with
            those of the paradigm's own timing.
        inject: Where the templates enter. On `epoch`, each lies on the whole window.
    """

    def __init__(
        self,
        spec: VictimSpec,
        examples: Examples,
        recordings: Sequence[Recording],
        rng: np.random.Generator,
        *,
        xi: float = DEFAULT_XI,
        flashes: bool = False,
        inject: Inject = "stream",
    ) -> None:
        self._spec, self._examples, self._rng, self.xi = spec, examples, rng, check_xi(xi)
        repeats = spec.default_timing == "free" and inject == "stream"
        length = round(_PERIOD * spec.sfreq) if repeats else None
        if length and spec.frequencies:
            length = holding_period(spec, spec.frequencies.values(), length, spec.sfreq)
        template = TemplateOptions(n_samples=length, inject=inject).empty_template(spec)
        placements = [placement_for(template, spec, examples, recordings)]
        if flashes and template.timing == "locked":
            placements.append(
                ChosenCues(replace(template, drive=CHOSEN_DRIVE), spec, examples, recordings)
            )
        self._kinds = [_Templates(each, rng) for each in placements]
        self._n_batches = 0

    def __call__(self, batch: Windows, labels: Tensor) -> Tensor:
        spec, examples = self._spec, self._examples
        templates = self._kinds[self._n_batches // 2 % len(self._kinds)]
        targets = examples.tensor(self._rng.permutation(len(spec.classes))[:2])
        if self._n_batches % 2 == 0:
            templates.improve(targets, batch[-_CRAFTED_ON:], self.xi)
        self._n_batches += 1

        n_own, n_shared = int(_PER_TRIAL * len(batch)), int(_UNIVERSAL * len(batch))
        added = torch.zeros(len(batch), len(spec.ch_names), spec.n_times, device=examples.device)
        if n_own:
            added[:n_own] = self._per_trial(batch[:n_own], labels[:n_own], added[:n_own])
        rows = np.arange(n_own, n_own + n_shared)
        for target, half in zip(targets, np.array_split(rows, 2), strict=True):
            if len(half):
                added[half] = self.xi * templates.added(target, examples.trial[batch[half]])
        return added

    def _per_trial(self, batch: Windows, labels: Tensor, zeros: Tensor) -> Tensor:
        examples = self._examples
        index, own = examples.tensor(batch), examples.tensor(np.arange(len(batch)))

        def model(delta: Tensor) -> Tensor:
            return examples.logits(index, delta[None], own)[0]

        limit = _PER_TRIAL_LIMIT * self.xi * min(1, self._n_batches / _RAMP)
        return pgd(TrialBatch(model, zeros, labels, limit), n_steps=1, step_size=limit)
