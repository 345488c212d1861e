"""The two forms of classifier whose worst case can be bounded: linear, and band power.

A form meets trials and a ``Reach``, and gives a test of whether each trial holds within a budget.
All is in double precision, and signals are in spreads.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .reach import SINGLE, Reach, convolve, filtered

# Between two logits, per unit of their size: rounding them and their softmax can close no more.
TIE = 32 * SINGLE
_ROUNDINGS = 8  # in single precision, on the way to a window's value, clean and perturbed together

# From each trial's budget (B,), in units (C,) of spreads, to which trials hold (B,).
Holds = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True, eq=False)
class Trials:
    """Clean windows (B, C, T), their true classes (B,), and how an added signal reaches them.

    ``raw_peak`` is the largest size of any sample before the filter. ``raw_error`` is how far
    rounding may have moved one since the signal was added, as a share of that.
    """

    windows: Tensor
    labels: Tensor
    reach: Reach
    raw_peak: float = 0.0
    raw_error: float = 0.0

    def errors(self) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """From the most that any channel gets (B,) to two bounds on a window's values, each (B,).

        They are a value's size, taken as at least 1, and what rounding can have moved it by.
        """
        clean, gain = self.windows.abs().amax((1, 2)).clamp(min=1), self.reach.gain
        # The filter works on the distance from its first sample, once clean and once perturbed.
        noise = 4 * self.reach.noise + gain * self.raw_error

        def within(most: Tensor) -> tuple[Tensor, Tensor]:
            early = noise * (self.raw_peak + most)
            peak = clean + gain * most + early
            return peak, early + _ROUNDINGS * SINGLE * peak

        return within


@dataclass(frozen=True, eq=False)
class LinearForm:
    """Each logit is a weighted sum of the window's values.

    Attributes:
        weight: Shape (K, C, T).
        bias: Shape (K,).
        rounding: How far the model's own single precision can move each logit (K,), for a window
            whose values are at most 1.
        linear_odds: Up to this size, the log odds of two classes' probabilities are the logits'
            difference. Beyond it they saturate.
    """

    name = "linear"

    weight: Tensor
    bias: Tensor
    rounding: Tensor | float = 0.0
    linear_odds: float = 80.0  # A probability below 1e-37 is clipped.

    def logits(self, windows: Tensor) -> Tensor:
        return windows.flatten(1) @ self.weight.flatten(1).T + self.bias

    def bound(self, trials: Trials) -> Holds:
        """It is exact, but for the allowances."""
        labels, logits, errors = trials.labels, self.logits(trials.windows), trials.errors()
        margins = logits.gather(1, labels[:, None]) - logits
        classes, rows = labels.unique(return_inverse=True)
        worst = torch.stack([self.reached(self.weight[k] - self.weight, trials) for k in classes])

        def holds(size: Tensor, unit: Tensor) -> Tensor:
            slack = self.slack(*errors(size * unit.max()))
            shift = size[:, None] * (worst @ unit)[rows]
            return _all_rivals(margins - shift - slack - slack.gather(1, labels[:, None]), labels)

        return holds

    @staticmethod
    def reached(weights: Tensor, trials: Trials) -> Tensor:
        """The most (..., C) that a signal of at most 1 moves each sum of weights (..., C, T)."""
        reach = trials.reach
        rows = weights.reshape(-1, weights.shape[-1]).split(n_at_once(reach, weights.shape[-1]))
        exact = torch.cat([reach.back(each).abs().sum(-1) for each in rows])
        return exact.reshape(weights.shape[:-1]) + reach.spill * weights.abs().sum(-1)

    def slack(self, peak: Tensor, error: Tensor) -> Tensor:
        """What rounding can do to each logit (B, K), given the ``Trials.errors``."""
        total = self.weight.abs().sum((1, 2))
        size = peak[:, None] * total + self.bias.abs()
        return error[:, None] * total + peak[:, None] * self.rounding + SINGLE * size + TIE / 2


@dataclass(frozen=True, eq=False)
class PowerForm:
    """Each logit is a weighted sum of the logarithms of filtered signals' mean squares.

    Attributes:
        spatial: Shape (F, C).
        taps: Shape (F, n_taps). Each output is their sum with that many samples in turn.
        weight: Shape (K, F).
        bias: Shape (K,).
        floor: Added to each power.
        course: A matrix (n_outputs, n_kept) that then maps each filter's outputs along time, as a
            baseline or a change of rate does.
        offset: Added to each filter's outputs (F,) after that.
        rounding: How far the model's own single precision can move an output of each filter (F,),
            for a window whose values are at most 1.
    """

    name = "band-power"

    spatial: Tensor
    taps: Tensor
    weight: Tensor
    bias: Tensor
    floor: float = 0.0
    course: Tensor | None = None
    offset: Tensor | float = 0.0
    rounding: Tensor | float = 0.0

    def logits(self, windows: Tensor) -> Tensor:
        powers = self._sources(windows).square().mean(-1)
        return (powers + self.floor).log() @ self.weight.T + self.bias

    def _sources(self, windows: Tensor) -> Tensor:
        sources = filtered(self.spatial, self.taps, windows)
        if self.course is not None:
            sources = sources @ self.course
        return sources + torch.as_tensor(self.offset).reshape(-1, 1)

    @cached_property
    def _stretch(self) -> float:
        """The most that ``course`` multiplies an RMS by."""
        if self.course is None:
            return 1.0
        n_outputs, n_kept = self.course.shape
        return float(torch.linalg.matrix_norm(self.course, 2)) * math.sqrt(n_outputs / n_kept)

    def bound(self, trials: Trials) -> Holds:
        """Each log power lies between two lines in the added signal's part along the clean one.

        Those parts are linear in that signal, so the worst case of their weighted sum is exact.
        """
        labels, reach, errors = trials.labels, trials.reach, trials.errors()
        sources = self._sources(trials.windows)
        rms = sources.square().mean(-1).sqrt()  # (B, F)
        along = sources / (sources.shape[-1] * rms[..., None]).clamp(min=1e-300)
        if self.course is not None:
            along = along @ self.course.T
        n_times, stretch = along.shape[-1], self._stretch
        parts = reach.back(convolve(along, self.taps))  # (B, F, N)
        part_gain, rms_gain = parts.abs().sum(-1), stretch * reach.rms_gain(self.taps, n_times)
        error_gain, sizes = stretch * self.taps.abs().sum(-1), self.spatial.abs()

        def holds(size: Tensor, unit: Tensor) -> Tensor:
            peak, error = (each[:, None] for each in errors(size * unit.max()))
            mixed = size[:, None] * (sizes @ unit)  # (B, F): the largest of a mixture of channels
            stray = error_gain * (reach.spill * mixed + error * sizes.sum(1)) + peak * self.rounding
            part, whole = mixed * part_gain, mixed * rms_gain + stray
            least = (rms - part - stray).relu()
            low = self.floor + least.square()
            high = self.floor + rms.square() + 2 * rms * (part + stray) + whole.square()
            has_power = (low > 0).all(1)
            low = low.clamp(min=1e-300)
            chord = (4 * least * part / low).log1p() / (2 * part).clamp(min=1e-300)
            tangent = 2 * rms / high
            # Where the part is zero, the lines stand at these heights.
            below, above = low.log() + chord * part, high.log() - tangent * part
            largest = torch.maximum(low.log().abs(), high.log().abs()) @ self.weight.abs().T
            slack = SINGLE * 2 * (largest + self.bias.abs()) + TIE / 2
            margins = self.bias[labels, None] - self.bias - slack - slack.gather(1, labels[:, None])
            for step in range(1, len(self.bias)):
                rival = (labels + step) % len(self.bias)
                lead = self.weight[labels] - self.weight[rival]  # (B, F)
                slopes = lead * torch.where(lead > 0, chord, tangent)
                raw = (self.spatial.T * slopes[:, None]) @ parts  # (B, C, N)
                level = (lead * torch.where(lead > 0, below, above)).sum(1)
                shift = size * (raw.abs_().sum(-1) @ unit)
                margins[range(len(labels)), rival] += level - shift
            return has_power & _all_rivals(margins, labels)

        return holds


Form = LinearForm | PowerForm


def n_at_once(reach: Reach, n_times: int) -> int:
    """How many rows of raw samples make some megabytes."""
    return max(1, 2**20 // (n_times * reach.decim + len(reach.response)))


def _all_rivals(margins: Tensor, labels: Tensor) -> Tensor:
    """Whether each trial's margin (B, K) over every other class is positive."""
    return (margins > 0).scatter(1, labels[:, None], True).all(1)
