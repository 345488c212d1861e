"""ONNX Runtime on raw samples, against the decoder on the stream that they were cut from."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from ...core import Event, InputError, Recording, Settings
from ..decoder import Decoder
from ..external import OnnxModel
from ..pipeline.stream import Windower
from ..pipeline.trials import no_trials
from ..spec import DecoderSpec
from .front import cut

# Differences are shares of the spread of a trial's logits, or of the usual trial's if that is more.
_ROUNDING = 1e-3  # the most for the usual trial, and between two classes that count as tied
_MOST = 0.05  # for any trial: a step that rounds or picks neighbours can magnify rounding
_N_MADE_UP = 32  # trials
_OFFSET_UV = 50_000.0
_CHUNK = 4096  # samples
_AT_ONCE = 2**22  # values of raw input

Logits = NDArray[np.float32]  # (n_trials, n_classes)


class Agreement(Settings):
    """How a graph agrees with its decoder on one signal.

    Attributes:
        source: The signal's name.
        n_trials: Those that the decoder decided.
        n_equal: Those that the graph decided alike. The rest are ties.
        max_difference: The largest difference in a logit.
    """

    source: str
    n_trials: int
    n_equal: int
    max_difference: float

    def warnings(self) -> list[str]:
        if self.n_equal == self.n_trials:
            return []
        return [
            f"On {self.n_trials - self.n_equal} trial(s) of {self.source}, two classes are tied "
            "but for rounding, and the graph takes the other one."
        ]


class Checker:
    """Feeds a graph as its user is told to: ``n_times`` samples from ``offset`` after each cue.

    ``expected`` gives the logits of the decoder's own windows.
    """

    def __init__(
        self,
        decoder: Decoder,
        expected: Callable[[NDArray[np.float32]], Logits],
        graph: bytes,
        offset: int,
        n_times: int,
    ) -> None:
        self._decoder, self._expected = decoder, expected
        self._offset, self._n_times = offset, n_times
        try:
            self._graph = OnnxModel(graph)
        except InputError as error:
            if isinstance(error.__cause__, ImportError):
                raise
            raise InputError(
                "This decoder cannot be exported: ONNX Runtime cannot run one of its steps "
                f"({error.__cause__}). Make the model without that step, or in single precision."
            ) from error

    def on_recording(self, recording: Recording) -> Agreement:
        """On every trial of a recording that the decoder has accepted."""
        return self._compare(self._decoder.spec, recording)

    def on_made_up_signal(self) -> Agreement:
        spec = self._decoder.spec
        # A speller would take plain cues for no flashes.
        plain = spec.replace(paradigm=spec.paradigm.replace(speller=None, timing="locked"))
        return self._compare(plain, made_up_signal(spec, self._n_times))

    def _compare(self, spec: DecoderSpec, recording: Recording) -> Agreement:
        windower = Windower(spec, recording.ch_names, recording.sfreq, sliding=False)
        size = math.ceil(_AT_ONCE / (len(recording.ch_names) * self._n_times))
        found, expected, decided = [], [], []
        for windows in filter(None, map(windower.push, recording.chunks(_CHUNK))):
            decided.append(self._decoder.decide(windows).argmax(1))
            expected.append(self._expected(np.stack([window.data for window in windows])))
            cues = np.array([window.cue for window in windows]) - recording.start
            for first in range(0, len(cues), size):
                raw = cut(recording.data, cues[first : first + size] + self._offset, self._n_times)
                found.append(self._graph(torch.from_numpy(raw)).numpy())
        if not found:
            raise no_trials(spec, recording)
        return judge(recording.name, *map(np.concatenate, (found, expected, decided)))


def made_up_signal(spec: DecoderSpec, n_inputs: int) -> Recording:
    """Noise of the decoder's size that swells and fades, on offsets that drift.

    Its trials go from its very start to well past a graph's ``n_inputs`` samples, and a few follow
    a missing sample.
    """
    steps, rng = spec.preprocessing, np.random.default_rng(0)
    # A zero-phase filter runs late, and no trial lies where it has yet to answer.
    delay, span = len(steps.taps) // 2, steps.span
    gap = n_inputs + n_inputs // 4 + 4 * span
    n_channels, n_times = len(spec.ch_names), gap + 1 + delay + 2 * span
    phase = np.linspace(0, 2 * np.pi, n_times, dtype=np.float32)
    data = rng.standard_normal((n_channels, n_times), np.float32)
    data += rng.standard_normal(n_times, np.float32) * np.sin(3 * phase)
    data *= 2 ** np.sin(5 * phase) / np.linalg.norm(spec.impulse_response)
    if steps.band[0]:
        data += 10 * rng.uniform(-1, 1, (n_channels, 1)) * np.sin(phase)
    data *= spec.spread_uv[:, None]
    if steps.band[0]:
        data += _OFFSET_UV * rng.uniform(-1, 1, (n_channels, 1))
    data[:, gap] = np.nan

    before = np.linspace(delay, gap - span, _N_MADE_UP - 4)
    after = np.linspace(gap + 1 + delay, n_times - span, 4)
    cues = np.concatenate([before, after]).astype(int) - spec.offset
    events = tuple(Event(int(cue), next(iter(spec.event_map))) for cue in cues)
    return Recording("made-up signal", data, spec.sfreq, spec.ch_names, events, simulated=True)


def judge(source: str, found: Logits, expected: Logits, decided: NDArray[np.intp]) -> Agreement:
    """Refuse the graph's logits unless they are the ``expected`` ones, and decide alike."""
    sizes = np.ptp(expected, axis=1)
    sizes = np.maximum(sizes, np.median(sizes))
    differences = abs(found - expected).max(1)
    chosen, trials = found.argmax(1), np.arange(len(found))
    gaps = abs(expected[trials, decided] - expected[trials, chosen])
    close = np.mean(differences <= _ROUNDING * sizes) >= 0.5 and all(differences <= _MOST * sizes)
    n_equal = int(np.sum(chosen == decided))
    if not (close and all(gaps <= _ROUNDING * sizes)):
        raise InputError(
            f"The graph does not give the decoder's answers, so nothing was written. On {source}, "
            f"{n_equal} of {len(found)} decisions are equal, and logits differ by up to "
            f"{differences.max():.2g}. The model may draw random numbers, keep a state, or take "
            "the logarithm of a covariance that lacks rank. Or an artefact outlasts the lead-in, "
            "and should be marked as bad."
        )
    return Agreement(
        source=source, n_trials=len(found), n_equal=n_equal, max_difference=differences.max()
    )
