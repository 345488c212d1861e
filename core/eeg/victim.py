"""All that an attack on EEG may know of a decoder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .quality import Cause
from .recording import Recording
from .speller import Speller
from .tags import TARGET
from .template import Inject, Timing

if TYPE_CHECKING:
    from torch import Tensor, device


class VictimSpec(Protocol):
    """A decoder's input and output. Positions and lengths are in samples of the raw stream.

    Attributes:
        spread_uv: Each channel's band-passed spread, shape (n_channels,): the unit of a window.
        offset: From a cue to the first sample of its window.
        decim: A window keeps every ``decim``-th sample of the filtered stream.
        n_times: The samples that a window keeps.
        impulse_response: The causal filter's response to one raw sample, until it has died away.
        speller: Its screen and timing, if the trials are a speller's flashes.
        frequencies: The hertz of each class that is a flickering target.
    """

    @property
    def ch_names(self) -> tuple[str, ...]: ...
    @property
    def sfreq(self) -> float: ...
    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def event_map(self) -> Mapping[str, str]: ...
    @property
    def default_timing(self) -> Timing: ...
    @property
    def speller(self) -> Speller | None: ...
    @property
    def frequencies(self) -> Mapping[str, float]: ...
    @property
    def simulated(self) -> bool: ...
    @property
    def defence(self) -> str | None: ...
    @property
    def origin(self) -> Mapping[str, Any]: ...
    @property
    def spread_uv(self) -> NDArray[np.float32]: ...
    @property
    def offset(self) -> int: ...
    @property
    def decim(self) -> int: ...
    @property
    def n_times(self) -> int: ...
    @property
    def impulse_response(self) -> NDArray[np.float64]: ...


def target_class(spec: VictimSpec) -> int:
    """Which of a speller's two classes is the flash of the key that is meant."""
    return spec.classes.index(spec.event_map[TARGET])


class Logits(Protocol):
    def __call__(self, index: "Tensor", delta: "Tensor", which: "Tensor | None" = None) -> "Tensor":
        """Logits (G, B, n_classes) of the B windows ``index`` under each of G perturbations.

        ``delta`` has shape (G, D, n_channels, n_times), in spreads, and carries the gradient.
        Window ``b`` gets ``delta[:, which[b]]``. With no ``which``, D is 1.
        """


@dataclass(frozen=True, eq=False)
class Examples:
    """Preprocessed windows to craft on. Several may come from one trial."""

    logits: Logits
    clean_logits: Callable[[], "Tensor"]  # (n_windows, n_classes), with nothing added
    device: "device"
    trial: NDArray[np.intp]  # (n_windows,), the trial that each window was cut from
    labels: NDArray[np.intp]  # (n_trials,), true classes
    recording: NDArray[np.intp]  # (n_trials,), index into the recordings
    cue: NDArray[np.intp]  # (n_trials,), position in that recording
    has_gradient: bool = True  # if not, ``logits`` gives the model's scores with no autograd graph
    # The logits of simple classifiers that are fitted to these windows. They have a gradient.
    surrogates: Callable[[], Sequence[Logits]] = list
    n_bytes: int = 0  # of the windows, and of what ``logits`` keeps for them
    left_out: Mapping[Cause, int] = field(default_factory=dict)  # trials with a bad signal

    def tensor(self, values: np.ndarray) -> "Tensor":
        """An array on the decoder's device."""
        import torch

        return torch.from_numpy(values).to(self.device)

    def of_trials(self, trials: NDArray[np.intp]) -> "Examples":
        """Only these trials, given in rising order, and their windows."""
        kept = np.flatnonzero(np.isin(self.trial, trials))
        rows = self.tensor(kept)
        return Examples(  # with no surrogates, which would have learned from the other trials
            logits=lambda index, delta, which=None: self.logits(rows[index], delta, which),
            clean_logits=lambda: self.clean_logits()[rows],
            device=self.device,
            trial=np.searchsorted(trials, self.trial[kept]),
            labels=self.labels[trials],
            recording=self.recording[trials],
            cue=self.cue[trials],
            has_gradient=self.has_gradient,
            left_out=self.left_out,
        )


class Victim(Protocol):
    @property
    def spec(self) -> VictimSpec: ...

    def examples(self, recordings: Sequence[Recording], inject: Inject) -> Examples:
        """The trials of ``recordings``, ready for perturbations that enter at ``inject``."""
