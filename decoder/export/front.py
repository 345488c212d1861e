"""What a ``Windower`` does, for one window with its lead-in, in operations that ONNX has.

A stream's filter remembers all of its past. The graph starts a fresh one at the beginning of a
lead-in, which is long enough for that start to be forgotten by the time of the window.
"""

import math
from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import InputError, option
from ..classifier import Stage
from ..pipeline.stream import LEAST_DEVIATION, NEW_SAMPLE_WEIGHT, rescaled
from ..spec import MAX_WINDOW_VALUES, DecoderSpec
from .filters import BLOCK, FORGOTTEN, Fir, Recursive


class Front:
    """From raw microvolts (n_channels, n_times) to a classifier's window.

    Attributes:
        n_times: The raw samples that it takes.
        lead_in: Those among them that come before the window.
        offset: From a cue to the first of them.
    """

    def __init__(self, spec: DecoderSpec) -> None:
        self._spec, steps = spec, spec.preprocessing
        self._spread = torch.tensor(spec.spread_uv[:, None])
        # Moving standardisation comes before decimation, and needs every filtered sample.
        self._is_moving = spec.scaling == "moving"
        decim = 1 if self._is_moving else spec.decim
        self._filter = (
            Fir(np.array(steps.taps), decim) if steps.taps else Recursive(steps.sections(), decim)
        )
        self._weight = weight = NEW_SAMPLE_WEIGHT / spec.decim
        # A variance holds an artefact's square, so it must fade twice as long.
        self._average = Recursive(np.array([[weight, 0, 0, 1, weight - 1, 0]]), 1, FORGOTTEN**2)

        memory = self._filter.memory + (self._average.memory if self._is_moving else 0)
        self.n_times = BLOCK * decim * math.ceil((memory + steps.span) / (BLOCK * decim))
        self.lead_in = self.n_times - steps.span
        self.offset = spec.offset - self.lead_in
        if len(spec.ch_names) * self.n_times > MAX_WINDOW_VALUES:
            raise InputError(
                f"This decoder remembers {memory / spec.sfreq:.0f} s of signal, so each input of "
                f"its graph would hold over {MAX_WINDOW_VALUES} values. Make it again with a lower "
                f"rate ({option('resample')}), a higher lower edge of its band, or fixed scaling."
            )

    def logits(self, raw: Tensor, classify: Stage) -> Tensor:
        """The logits (n_classes,) of one input. They are NaN if the window lacks a sample."""
        times = torch.arange(self.n_times, dtype=torch.float32)
        missing = (0 * raw.sum(0)).isnan()  # An infinite sample counts too.
        restart = torch.where(missing, times + 1, 0).amax(0, keepdim=True)
        logits = classify(self._window(raw, times, restart)[None]).flatten()
        return torch.where(restart > self.lead_in, torch.nan, logits)

    def _window(self, raw: Tensor, times: Tensor, restart: Tensor) -> Tensor:
        """As ``BandPass``, which starts again after the last missing sample."""
        spec = self._spec
        level = raw.index_select(1, restart.clamp(max=self.lead_in).long())
        centred = torch.where(times >= restart, raw - level, 0)
        signal = self._filter(centred, self.n_times if self._is_moving else spec.n_times)
        start = self._start(raw, times, restart) if self._is_moving else restart
        if not spec.preprocessing.band[0]:
            signal = signal + level * (times >= start if self._is_moving else 1)
        if self._is_moving:
            return self._standardised(signal, times - start)
        signal = signal / self._spread
        return rescaled("zscore", torch.zeros(()), signal) if spec.scaling == "zscore" else signal

    def _start(self, raw: Tensor, times: Tensor, restart: Tensor) -> Tensor:
        """Where the stream began. Copies of the first sample are padding, as for the band-pass."""
        changed = (raw - raw[:, :1]).abs().sum(0) != 0
        last_copy = torch.where(changed, times - 1, self.lead_in).amin(0, keepdim=True)
        return restart.maximum(last_copy)

    def _standardised(self, signal: Tensor, ages: Tensor) -> Tensor:
        """As ``MovingStandardiser``, from microvolts. ``ages`` count samples since the start."""
        span, decim = self._spec.preprocessing.span, self._spec.decim
        centred = signal - self._average(signal, self.n_times)
        variance = self._average(centred * centred, span)[:, ::decim] / self._spread**2
        # It started at one squared spread, which fades.
        variance = variance + ((ages[-span::decim] + 1) * math.log1p(-self._weight)).exp()
        deviation = variance.sqrt().clamp(min=LEAST_DEVIATION)
        return centred[:, -span::decim] / (self._spread * deviation)


def cut(data: NDArray[np.float32], starts: Iterable[int], n_times: int) -> NDArray[np.float32]:
    """Inputs (n_starts, n_channels, n_times) from a signal. What lies before its start is NaN."""
    inputs = []
    for start in starts:
        padding = (0, 0), (max(0, -start), 0)
        inputs.append(
            np.pad(data[:, max(0, start) : start + n_times], padding, constant_values=np.nan)
        )
    return np.stack(inputs)
