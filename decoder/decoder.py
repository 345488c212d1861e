"""A trained decoder: its description, its network and its file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from ..core import Inject, InputError, Recording
from ..core.device import choose_device, gpu_memory
from ..core.errors import unknown
from ..core.files import pack, read_file, unpack, write_atomically
from ..core.victim import Examples
from .models import MODELS, Fronts, Network
from .preprocessing import band_pass, robust_spread
from .spec import DecoderSpec
from .trials import check_signal, conform, cut_trials
from .windows import Window, Windower

FORMAT_VERSION = 1


def build_network(spec: DecoderSpec) -> Network:
    """An untrained network of the kind and size that ``spec`` names."""
    if spec.model not in MODELS:
        raise unknown("model", spec.model, MODELS)
    return MODELS[spec.model](len(spec.ch_names), spec.n_times, len(spec.classes))


class Decoder:
    """Decides on windows of EEG. Attacks see it as a ``Victim``."""

    def __init__(self, spec: DecoderSpec, network: Network) -> None:
        self.spec = spec
        self.network = network.eval()
        self.device = next(network.parameters()).device
        self._folded = network.fold()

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
        with gpu_memory():
            logits = self._folded.predict(np.stack([window.data for window in windows]))
        return softmax(logits, axis=1)

    def accept(self, recording: Recording) -> tuple[Recording, NDArray[np.float32]]:
        """The recording in this decoder's channels, and its band-passed signal, if it fits."""
        spec = self.spec
        recording = conform(recording, spec.ch_names, spec.sfreq)
        filtered = band_pass(recording.data, spec.preprocessing)
        check_signal(spec, robust_spread([filtered], 8 * spec.decim), recording.name)
        return recording, filtered

    def examples(self, recordings: Sequence[Recording], inject: Inject) -> Examples:
        """Trials to craft on. The scaling is linear, so both injection points share them."""
        accepted, filtered = zip(*map(self.accept, recordings), strict=True)
        trials = cut_trials(self.spec, accepted, filtered)
        windows = torch.from_numpy(trials.windows).to(self.device)
        return Examples(
            logits=Fronts(self._folded, windows).logits,
            clean_logits=lambda: self._folded(windows),
            device=self.device,
            trial=trials.trial,
            labels=trials.labels,
            recording=trials.recording,
            cue=trials.cue,
        )

    def to_bytes(self) -> bytes:
        weights = {name: value.cpu().numpy() for name, value in self.network.state_dict().items()}
        return pack("decoder", FORMAT_VERSION, weights, self.spec.to_json())

    @classmethod
    def from_bytes(
        cls, content: bytes, device: str = "auto", *, source: str = "The file"
    ) -> "Decoder":
        where = choose_device(device)
        with unpack(content, "decoder", FORMAT_VERSION, source=source) as (weights, metadata):
            spec = DecoderSpec.from_json(metadata)
            # On the meta device nothing is allocated until the shapes have been checked.
            with torch.device("meta"):
                network = build_network(spec)
            expected = network.state_dict()
            if {name: value.shape for name, value in weights.items()} != {
                name: tuple(value.shape) for name, value in expected.items()
            }:
                raise InputError(f"its weights are not those of a {spec.model}")
            if not all(np.isfinite(value).all() for value in weights.values()):
                raise InputError("its weights are not finite")
            state = {
                name: torch.tensor(value, dtype=expected[name].dtype)
                for name, value in weights.items()
            }
            network.load_state_dict(state, assign=True)
        with gpu_memory():
            return cls(spec, network.to(where))

    def save(self, path: str | Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> "Decoder":
        return cls.from_bytes(read_file(path, "decoder"), device, source=str(path))
