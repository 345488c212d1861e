"""Where a pattern lands in a decoder's window, as a differentiable map for crafting.

These mirror what ``Renderer`` and the decoder's filter do to a template; tests hold the two equal.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn.functional import conv2d, pad

from ..core import Recording, Template
from ..core.eeg.victim import Examples, VictimSpec

Placed = tuple[Tensor, Tensor | None]  # the ``delta`` and ``which`` that ``Logits`` takes


@dataclass(eq=False)
class Placement:
    """For patterns with the shape, timing and injection point of ``template``.

    By itself it is `locked` on epochs, the paper's protocol: the pattern is the perturbation.
    """

    template: Template
    spec: VictimSpec
    examples: Examples
    recordings: Sequence[Recording]

    @property
    def varies(self) -> bool:
        """Whether two draws for the same trials differ."""
        return self.template.timing != "locked"

    @property
    def has_phase(self) -> bool:
        """Whether a pattern starts at cues, so that its phase there matters."""
        return self.template.timing in ("locked", "chosen")

    def __call__(self, patterns: Tensor, trials: np.ndarray, rng: Generator) -> Placed:
        """Place ``patterns`` (G, n_rows, n_samples) for a batch of B ``trials``.

        Patterns and ``delta`` are in units of the budget, so a pattern lies within -1 and 1.
        """
        return self._on_channels(*self._in_time(patterns, trials, rng))

    def _on_channels(self, delta: Tensor, which: Tensor | None) -> Placed:
        if self._channels is None:
            return delta, which
        rows, scale = self._channels
        empty = delta.new_zeros(*delta.shape[:2], len(self.spec.ch_names), delta.shape[3])
        return empty.index_add(2, rows, delta * scale), which

    def _in_time(self, patterns: Tensor, trials: np.ndarray, rng: Generator) -> Placed:
        return patterns[:, None], None

    @cached_property
    def _channels(self) -> tuple[Tensor, Tensor] | None:
        """Each channel's row in the decoder and its scale. None if they are the decoder's own."""
        rows = np.array([self.spec.ch_names.index(name) for name in self.template.ch_names])
        scale = self.template.spread_uv / self.spec.spread_uv[rows]
        if self.template.ch_names == self.spec.ch_names and (scale == 1).all():
            return None
        return self.examples.tensor(rows), self.examples.tensor(scale[:, None])

    @cached_property
    def _filter(self) -> Tensor:
        """Maps raw samples to a window: shape (n_before + window span, n_times).

        The raw samples start ``len(impulse_response) - 1`` before the window.
        """
        spec, response = self.spec, self.spec.impulse_response
        matrix = np.zeros((len(response) - 1 + spec.n_times * spec.decim, spec.n_times), np.float32)
        for column in range(spec.n_times):
            matrix[column * spec.decim :, column][: len(response)] = response[::-1]
        return self.examples.tensor(matrix)


class Repeating(Placement):
    """`free`: the pattern repeats end to end, and the window starts at a random phase."""

    @cached_property
    def _gains(self) -> Tensor:
        """A filter in its steady state scales each harmonic by its frequency response."""
        response, period = self.spec.impulse_response, self.template.pattern.shape[1]
        wrapped = np.bincount(np.arange(len(response)) % period, response, period)
        return self.examples.tensor(np.fft.rfft(wrapped).astype(np.complex64))

    def at(self, patterns: Tensor, phase: int) -> Tensor:
        """The perturbation (G, n_channels, n_times) of a window that starts at ``phase``."""
        period = patterns.shape[-1]
        step = 1
        if self.template.inject == "stream":
            step = self.spec.decim
            patterns = torch.fft.irfft(torch.fft.rfft(patterns) * self._gains, period)
        stop = phase + self.spec.n_times * step
        return torch.cat([patterns] * math.ceil(stop / period), dim=-1)[..., phase:stop:step]

    def _in_time(self, patterns: Tensor, trials: np.ndarray, rng: Generator) -> Placed:
        return self.at(patterns, int(rng.integers(patterns.shape[-1])))[:, None], None


class CueLocked(Placement):
    """`locked` on the stream: a copy from each cue nearby, summed, clipped, then filtered.

    Trials whose neighbouring cues lie alike share one perturbation.
    """

    @property
    def _lead(self) -> int:
        """From the canvas's start to a trial's cue: far enough back for the filter to forget."""
        return (
            self.template.pattern.shape[1] + len(self.spec.impulse_response) - 1 - self.spec.offset
        )

    @cached_property
    def _timed(self) -> list[Recording]:
        """The recordings' events at the decoder's rate, for which one channel is enough."""
        return [each.resampled(self.spec.sfreq, each.ch_names[:1]) for each in self.recordings]

    def _cues_of(self, recording: Recording) -> list[int]:
        labels = self.template.cue_labels
        return [at for at, label in recording.relabelled(labels).events if label in labels]

    @cached_property
    def _nearby(self) -> tuple[list[np.ndarray], list[slice]]:
        """For each trial, the onsets on its canvas, and which of all recordings' cues those are."""
        canvas = self.template.pattern.shape[1] + len(self._filter)
        cues = [np.array(self._cues_of(each)) for each in self._timed]
        firsts = np.cumsum([0, *map(len, cues)])
        onsets, rows = [], []
        for recording, cue in zip(self.examples.recording, self.examples.cue, strict=True):
            start = cue - self._lead
            first, last = np.searchsorted(cues[recording], [start, start + canvas])
            onsets.append(cues[recording][first:last] - start)
            rows.append(slice(firsts[recording] + first, firsts[recording] + last))
        return onsets, rows

    @cached_property
    def _layouts(self) -> tuple[list[tuple[int, ...]], np.ndarray]:
        """The different sets of onsets on the canvas, and the index of each trial's set."""
        layouts: dict[tuple[int, ...], int] = {}
        onsets, _ = self._nearby
        of_trial = [layouts.setdefault(tuple(each.tolist()), len(layouts)) for each in onsets]
        return list(layouts), np.array(of_trial)

    def _in_time(self, patterns: Tensor, trials: np.ndarray, rng: Generator) -> Placed:
        onsets, of_trial = self._layouts
        layouts, which = np.unique(of_trial[trials], return_inverse=True)
        delta = self._copies(patterns, [onsets[n] for n in layouts])
        return delta, self.examples.tensor(which) if len(layouts) > 1 else None

    def _copies(self, patterns: Tensor, onsets: Sequence[ArrayLike]) -> Tensor:
        """The perturbation (G, D, n_rows, n_times) for each of D sets of onsets."""
        canvas = patterns.shape[-1] + len(self._filter)
        size = 2 * next_fast_len(math.ceil(canvas / 2), real=True)  # An odd size is slow.
        impulses = np.stack([np.bincount(np.asarray(each, int), minlength=size) for each in onsets])
        spectra = torch.fft.rfft(torch.from_numpy(self.template.drive * impulses).to(patterns))
        # What the circular convolution wraps around falls in the part that is cut off.
        summed = torch.fft.irfft(torch.fft.rfft(patterns, size)[:, None] * spectra[:, None], size)
        clipped = _ClipToBudget.apply(summed[..., patterns.shape[-1] : canvas])
        # This is clipped @ self._filter. As a convolution it takes half the time on AMD's CPUs.
        image = clipped.flatten(0, 1).unsqueeze(1).permute(0, 3, 1, 2)
        return conv2d(image, self._kernel).permute(0, 2, 3, 1).reshape(*clipped.shape[:3], -1)

    @cached_property
    def _kernel(self) -> Tensor:
        return self._filter.T.contiguous()[..., None, None]


class ChosenCues(CueLocked):
    """`chosen`: a copy from only those cues nearby that light a key, which is drawn for each trial.

    Flashes that come with no keys each get one of six at random, as if they lit a matrix's rows.
    """

    @property
    def varies(self) -> bool:
        return True

    def _cues_of(self, recording: Recording) -> list[int]:
        if speller := self.template.speller:
            return [flash.sample for flash in speller.flashes(recording)]
        return super()._cues_of(recording)

    @cached_property
    def _lit(self) -> np.ndarray:
        """Which keys each cue of all recordings lights, shape (n_cues, n_keys)."""
        if speller := self.template.speller:
            return speller.mask(flash for each in self._timed for flash in speller.flashes(each))
        n_cues = sum(len(self._cues_of(each)) for each in self._timed)
        return np.eye(6, dtype=bool)[np.random.default_rng(0).integers(6, size=n_cues)]

    @property
    def share_lit(self) -> float:
        """The share of the flashes that light a given key."""
        return float(self._lit.mean())

    def at(
        self, patterns: Tensor, trials: np.ndarray, is_chosen: np.ndarray, rng: Generator
    ) -> Placed:
        """As a call does, with a key that a trial's own flash lights only where ``is_chosen``."""
        onsets, rows = self._nearby
        draws = rng.random((len(trials), self._lit.shape[1]))
        chosen = []
        for trial, wanted, draw in zip(trials, is_chosen, draws, strict=True):
            lit = self._lit[rows[trial]]
            own = lit[onsets[trial] == self._lead].any(0)
            chosen.append(onsets[trial][lit[:, np.argmax(draw + (own == wanted))]])
        which = self.examples.tensor(np.arange(len(trials)))
        return self._on_channels(self._copies(patterns, chosen), which)

    def __call__(self, patterns: Tensor, trials: np.ndarray, rng: Generator) -> Placed:
        """Half of the trials' own flashes are chosen."""
        return self.at(patterns, trials, rng.random(len(trials)) < 0.5, rng)


class _ClipToBudget(torch.autograd.Function):
    """A clip whose gradient may still lead a clipped value back inside.

    The true gradient is zero there, so a sample that overshot once would stay stuck.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        clipped = values.clamp(-1, 1)
        ctx.save_for_backward(values - clipped)
        return clipped

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (excess,) = ctx.saved_tensors
        return grad * (grad * excess >= 0)


class Scattered(Placement):
    """`mini`: one copy in each block, at a random place. On epochs, the window is the block."""

    def _one_block(self, patterns: Tensor, rng: Generator) -> Tensor:
        spare_rows = len(self.template.ch_names) - patterns.shape[1]
        spare = self.template.block - patterns.shape[2]
        row, offset = int(rng.integers(spare_rows + 1)), int(rng.integers(spare + 1))
        return pad(patterns, (offset, spare - offset, row, spare_rows - row))

    def _in_time(self, patterns: Tensor, trials: np.ndarray, rng: Generator) -> Placed:
        if self.template.inject == "epoch":
            return self._one_block(patterns, rng)[:, None], None
        start = int(rng.integers(self.template.block))
        stop = start + len(self._filter)
        blocks = [self._one_block(patterns, rng) for _ in range(0, stop, self.template.block)]
        return (torch.cat(blocks, dim=-1)[..., start:stop] @ self._filter)[:, None], None


def placement_for(
    template: Template, spec: VictimSpec, examples: Examples, recordings: Sequence[Recording]
) -> Placement:
    """The placement for the timing and injection point of ``template``."""
    locked = CueLocked if template.inject == "stream" else Placement
    kinds = {"free": Repeating, "mini": Scattered, "locked": locked, "chosen": ChosenCues}
    return kinds[template.timing](template, spec, examples, recordings)
