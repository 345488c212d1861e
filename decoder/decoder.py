"""A trained decoder: its description, its classifier and its file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from ..core import Inject, InputError, Recording
from ..core.device import choose_device, gpu_memory
from ..core.errors import unknown
from ..core.files import pack, read_file, unpack, write_atomically
from ..core.victim import Examples, Logits
from .classical import CLASSICAL, Classical
from .models import MODELS, Folded, Fronts, Network
from .preprocessing import band_pass, robust_spread
from .scaling import rescaled
from .spec import DecoderSpec
from .trials import check_signal, conform, cut_trials
from .windows import Window, Windower

FORMAT_VERSION = 1


def build_network(spec: DecoderSpec) -> Network:
    """An untrained network of the kind and size that ``spec`` names."""
    if spec.model not in MODELS:
        raise unknown("model", spec.model, MODELS)
    return MODELS[spec.model](len(spec.ch_names), spec.n_times, len(spec.classes))


def _load_network(spec: DecoderSpec, weights: Mapping[str, np.ndarray]) -> Network:
    # On the meta device nothing is allocated until the shapes have been checked.
    with torch.device("meta"):
        network = build_network(spec)
    expected = network.state_dict()
    if {name: value.shape for name, value in weights.items()} != {
        name: tuple(value.shape) for name, value in expected.items()
    }:
        raise InputError(f"its weights are not those of a {spec.model}")
    state = {name: torch.tensor(value).to(expected[name].dtype) for name, value in weights.items()}
    network.load_state_dict(state, assign=True)
    return network


class Decoder:
    """Decides on windows of EEG. Attacks see it as a ``Victim``."""

    def __init__(self, spec: DecoderSpec, classifier: Network | Classical) -> None:
        self.spec = spec
        self.network: Network | None = None  # the textbook module; a classical decoder has none
        self.device = torch.device("cpu")
        self._classifier: Folded | Classical
        if isinstance(classifier, Classical):
            self._classifier = classifier
        else:
            self.network, self._classifier = classifier.eval(), classifier.fold()
            self.device = self._classifier.device

    def windower(
        self,
        ch_names: tuple[str, ...],
        sfreq: float,
        *,
        sliding: bool = True,
        source: str = "the stream",
    ) -> Windower:
        """The stage that turns one stream into this decoder's windows."""
        return Windower(self.spec, ch_names, sfreq, sliding=sliding, source=source)

    def decide(self, windows: Sequence[Window]) -> NDArray[np.float32]:
        """Class probabilities, shape (n_windows, n_classes)."""
        if not windows:
            return np.empty((0, len(self.spec.classes)), np.float32)
        return self.predict(np.stack([window.data for window in windows]))

    def predict(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """The same for preprocessed inputs, shape (n_windows, n_channels, n_times)."""
        with gpu_memory():
            return softmax(self._classifier.predict(inputs), axis=1)

    def logits(self, inputs: Tensor) -> Tensor:
        """Logits (n_windows, n_classes) of preprocessed inputs, with their gradient."""
        folded = self._differentiable()
        offset = folded.front(inputs.new_zeros(1, *inputs.shape[1:]))
        return folded.tail(offset, folded.linear(inputs)[:, None])[:, 0]

    def _differentiable(self) -> Folded:
        if isinstance(self._classifier, Classical):
            raise InputError(
                "A classical decoder has no gradient to craft with. Craft on a network trained on "
                "the same recordings, then evaluate that template on this decoder."
            )
        return self._classifier

    def accept(self, recording: Recording) -> tuple[Recording, NDArray[np.float32]]:
        """The recording in this decoder's channels, and its band-passed signal, if it fits."""
        spec = self.spec
        recording = conform(recording, spec.ch_names, spec.sfreq)
        filtered = band_pass(recording.data, spec.preprocessing)
        check_signal(spec, robust_spread([filtered], 8 * spec.decim), recording.name)
        return recording, filtered

    def examples(self, recordings: Sequence[Recording], inject: Inject) -> Examples:
        """The trials of ``recordings``, ready for perturbations that enter at ``inject``."""
        folded = self._differentiable()
        accepted, filtered = zip(*map(self.accept, recordings), strict=True)
        trials = cut_trials(self.spec, accepted, filtered)
        windows = torch.from_numpy(trials.windows).to(self.device)
        logits: Logits
        if inject == "epoch" or trials.unit is None:
            logits = Fronts(folded, windows).logits
        else:
            logits = self._through_scaling(windows, torch.from_numpy(trials.unit).to(self.device))
        return Examples(
            logits=logits,
            clean_logits=lambda: folded(windows),
            device=self.device,
            trial=trials.trial,
            labels=trials.labels,
            recording=trials.recording,
            cue=trials.cue,
        )

    def _through_scaling(self, windows: Tensor, unit: Tensor) -> Logits:
        """A scaling that is not linear comes before the front, so nothing can be cached."""

        def logits(index: Tensor, delta: Tensor, which: Tensor | None = None) -> Tensor:
            added = (delta if which is None else delta[:, which]) / unit[index]
            inputs = rescaled(self.spec.scaling, windows[index], added)
            return self.logits(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])

        return logits

    def to_bytes(self) -> bytes:
        if isinstance(self._classifier, Classical):
            weights = self._classifier.arrays()
        else:
            assert self.network is not None
            weights = {k: v.numpy(force=True) for k, v in self.network.state_dict().items()}
        return pack("decoder", FORMAT_VERSION, weights, self.spec.to_json())

    @classmethod
    def from_bytes(
        cls, content: bytes, device: str = "auto", *, source: str = "The file"
    ) -> "Decoder":
        where = choose_device(device)
        with unpack(content, "decoder", FORMAT_VERSION, source=source) as (weights, metadata):
            spec = DecoderSpec.from_json(metadata)
            if not all(np.isfinite(value).all() for value in weights.values()):
                raise InputError("its weights are not finite")
            if spec.model == CLASSICAL:
                shape = len(spec.ch_names), spec.n_times, len(spec.classes)
                return cls(spec, Classical.from_arrays(weights, *shape))
            network = _load_network(spec, weights)
        with gpu_memory():
            return cls(spec, network.to(where))

    def save(self, path: str | Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> "Decoder":
        return cls.from_bytes(read_file(path, "decoder"), device, source=str(path))
