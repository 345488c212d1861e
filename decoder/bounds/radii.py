"""The largest budget within which a trial, or a speller's character, is proven to stay right."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...core.eeg.template import MAX_XI
from .forms import TIE, Form, Holds, LinearForm, Trials, n_at_once
from .reach import SINGLE, Reach

_LEAST = 1e-6  # spreads; a smaller radius is given as none
_HALVINGS = 16  # of the logarithm's range, so a radius is found to 0.03%


def trial_radii(form: Form, trials: Trials, units: Tensor) -> Tensor:
    """Each trial's radius (n_units, B), in each of the ``units`` (n_units, C) of a budget."""
    _, n_channels, n_times = trials.windows.shape
    size = len(trials.labels)
    if not isinstance(form, LinearForm):
        size = math.ceil(n_at_once(trials.reach, n_times) / max(n_channels, len(form.taps)))
    found = []
    for windows, labels in zip(trials.windows.split(size), trials.labels.split(size), strict=True):
        holds = form.bound(replace(trials, windows=windows, labels=labels))
        found.append(_largest(holds, len(labels), units))
    return torch.cat(found, 1)


def character_radii(
    form: LinearForm,
    flashes: Trials,
    starts: Sequence[int] | None,
    votes: Tensor,
    target: int,
    units: Tensor,
) -> Tensor:
    """The radius (n_units,) of one character, within which the meant key keeps the most evidence.

    Args:
        form: The speller's, with two classes.
        flashes: Those that the character is selected by.
        starts: The first raw sample of each flash's window. None if each window can get a signal
            of its own.
        votes: For each other key and flash (n_keys - 1, B): 1 where only the meant key is lit, -1
            where only the other, and else 0.
        target: The class of a flash of the meant key.
        units: Of a budget, shape (n_units, C).
    """
    weight, reach, errors = (
        form.weight[target] - form.weight[1 - target],
        flashes.reach,
        flashes.errors(),
    )
    logits = form.logits(flashes.windows)
    odds, alone = logits[:, target] - logits[:, 1 - target], form.reached(weight, flashes)
    counts = votes.abs().sum(1, keepdim=True)
    worst = counts * alone  # (n_keys - 1, C)
    if starts is not None:
        spill = reach.spill * weight.abs().sum(-1)
        worst = _together(weight, reach, starts, votes) + counts * spill

    def holds(size: Tensor, unit: Tensor) -> Tensor:
        largest = odds.abs() + size * (alone @ unit)
        slack = form.slack(*errors((size * unit.max()).expand(len(odds)))).sum(1)
        slack += TIE + 8 * SINGLE * largest  # from probabilities back to log odds
        margins = votes @ odds - size * (worst @ unit) - votes.abs() @ slack
        return ((margins > 0).all() & (largest + slack < form.linear_odds).all())[None]

    return _largest(holds, 1, units)[:, 0]


def _together(weight: Tensor, reach: Reach, starts: Sequence[int], votes: Tensor) -> Tensor:
    """The most (n_rivals, C) that one signal of at most 1 moves sums of overlapping flashes."""
    raw, first = reach.back(weight), min(starts)
    length, found = raw.shape[-1], []
    for own in votes.tolist():
        total = raw.new_zeros(len(raw), max(starts) - first + length)
        for start, vote in zip(starts, own, strict=True):
            if vote:
                total[:, start - first : start - first + length].add_(raw, alpha=vote)
        found.append(total.abs().sum(-1))
    return torch.stack(found)


def _largest(holds: Holds, count: int, units: Tensor) -> Tensor:
    """By bisection, shape (n_units, count). Only a budget that was seen to hold is given, or 0."""
    found = []
    for unit in units:
        low = torch.full((count,), _LEAST / float(unit.max()), dtype=torch.double)
        high, best = torch.full_like(low, MAX_XI / float(unit.min())), torch.zeros_like(low)
        for _ in range(_HALVINGS):
            middle = (low * high).sqrt()
            held = holds(middle, unit)
            low, high = low.where(~held, middle), high.where(held, middle)
            best = best.where(~held, middle)
        found.append(best)
    return torch.stack(found)
