"""A trained decoder: its description, its classifier and its file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from ..core import Inject, InputError, Recording, Summarised, listing, option
from ..core.device import gpu_memory
from ..core.eeg.names import check_rate_holds
from ..core.eeg.victim import Examples, Logits
from ..core.storage import pack, read_file, unpack, write_atomically
from .classifier import Classifier, Fronts, before_scaling, explained
from .defences.base import DEFENCES, Defence
from .device import choose_device
from .external import IMPORTED, ImportedModel
from .models import MODELS
from .models.base import Model
from .models.classical import surrogates
from .own.models import OWN
from .own.networks import OwnNetwork
from .pipeline.flashes import check_flashes
from .pipeline.judge import Judge
from .pipeline.signals import BandPassed, conform
from .pipeline.stream import Window
from .pipeline.trials import TrialSet, cut_trials
from .spec import FORMAT_VERSION, DecoderSpec

USERS = IMPORTED | OWN  # the kinds of model that no package registers


class Decoder(Summarised):
    """Decides on windows of EEG. Attacks see it as a ``Victim``.

    ``train``, ``from_torch``, ``from_onnx``, ``from_sklearn`` and ``Decoder.load`` make one.

    Args:
        spec: What it takes and answers, and where it came from.
        classifier: What gives the logits.
        defence: What it was hardened with. By default, the registered one that ``spec`` names.

    Attributes:
        network: The module that decides, if that is a ``Network`` and nothing more.
        device: Where it runs.
    """

    def __init__(
        self, spec: DecoderSpec, classifier: Classifier, defence: Defence | None = None
    ) -> None:
        self.spec, self.classifier, self.defence = spec, classifier, defence or _defence(spec)
        self.network, self.device = classifier.network, classifier.device

    @property
    def title(self) -> str:
        """Its model's name, for menus and tables."""
        return self.spec.origin.get("model") or _model_called(self.spec.model).title

    @property
    def holds_code(self) -> bool:
        """Whether loading its file runs code, and so needs ``trust_code``."""
        return bool(_code_in(self.spec))

    @property
    def has_gradient(self) -> bool:
        """Whether ``logits`` works. For an imported model, the first call checks its gradient."""
        return self.classifier.has_gradient

    @property
    def gradient_note(self) -> str:
        """A sentence that says where the gradient comes from, or why there is none."""
        return self.classifier.gradient_note

    def decide(self, windows: Sequence[Window]) -> NDArray[np.float32]:
        """Class probabilities (n_windows, n_classes) of the windows that a ``Windower`` cuts."""
        if not windows:
            return np.empty((0, len(self.spec.classes)), np.float32)
        return self.predict(np.stack([window.data for window in windows]))

    def predict(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """Class probabilities, shape (n_windows, n_classes), in the order of ``spec.classes``.

        Args:
            inputs: Filtered and scaled windows, shape (n_windows, n_channels, n_times).
        """
        with gpu_memory():
            return softmax(self.classifier.predict(inputs), axis=1)

    def logits(self, inputs: Tensor) -> Tensor:
        """Logits (n_windows, n_classes) of such inputs, with their gradient."""
        if not self.has_gradient:
            raise InputError(
                f"{self.gradient_note} Craft with {option('method', 'auto')}, which needs none, or "
                "on a stand-in from `neurojam substitute`."
            )
        return self.classifier.logits(inputs)

    def adaptive_views(self, seed: int = 0) -> dict[str, "Decoder"]:
        """This decoder with each gradient that its defence offers an attacker, by name."""
        views = self.defence.adaptive_views(self.classifier, seed) if self.defence else {}
        return {name: Decoder(self.spec, view, self.defence) for name, view in views.items()}

    def accept(self, recording: Recording) -> tuple[Recording, Judge]:
        """The recording at this decoder's rate, and the judge of its quality, if it is fit for it.

        The recording may hold further channels, and bad spans.
        """
        spec = self.spec
        top = spec.preprocessing.band[1]
        check_rate_holds(top, spec.sfreq, recording.sfreq, source=recording.name)
        if spec.speller:
            check_flashes(spec.speller, recording)
        recording = conform(recording, spec.ch_names, spec.sfreq)
        judge = Judge.of(spec, recording)
        judge.check()
        return recording, judge

    def trials_of(self, recordings: Sequence[Recording]) -> TrialSet:
        """The trials that count, with the windows that training would cut from them."""
        spec = self.spec
        accepted, judges = zip(*map(self.accept, recordings), strict=True)
        filtered = [BandPassed.of(each, spec.ch_names, spec.preprocessing) for each in accepted]
        return cut_trials(spec, accepted, filtered, judges)

    def examples(self, recordings: Sequence[Recording], inject: Inject) -> Examples:
        """The trials of ``recordings``, ready for perturbations that enter at ``inject``."""
        spec, trials = self.spec, self.trials_of(recordings)
        windows, unit = torch.from_numpy(trials.windows).to(self.device), None
        if inject == "stream" and trials.unit is not None:
            unit = torch.from_numpy(trials.unit).to(self.device)

        @cache
        def fit_surrogates() -> list[Logits]:
            fitted = surrogates(spec, trials) if self.device.type == "cpu" else []  # They need it.
            return [before_scaling(each, windows, spec.scaling, unit) for each in fitted]

        classifier = self.classifier.checked_on(windows)
        logits = before_scaling(classifier, windows, spec.scaling, unit)
        examples = trials.examples(logits, self.classifier.predict, self.device)
        n_bytes = windows.nbytes + (logits.cache.nbytes if isinstance(logits, Fronts) else 0)
        return replace(
            examples,
            has_gradient=classifier.has_gradient,
            surrogates=fit_surrogates,
            n_bytes=n_bytes,
        )

    def to_bytes(self) -> bytes:
        """The content of its file."""
        arrays = self.classifier.arrays()
        if missing := unregistered(self.spec):
            raise InputError(
                f"This decoder cannot be saved: {missing} is not registered, so the file could not "
                "be loaded. Install a package that names its class in an entry point of the group "
                f"{MODELS.group} or {DEFENCES.group}."
            )
        if self.spec.model == OwnNetwork.name and not OwnNetwork.code_in(arrays):
            raise InputError(
                f"This decoder cannot be saved, since {self.title} cannot be pickled. Give `train` "
                "its class or a function that makes it."
            )
        return pack("decoder", FORMAT_VERSION, arrays, self.spec.to_json())

    @classmethod
    def from_bytes(
        cls,
        content: bytes,
        device: str = "auto",
        *,
        source: str = "The file",
        trust_code: bool = False,
    ) -> Self:
        """As ``load``, from a file's ``content``, which messages call ``source``.

        Never set ``trust_code`` for bytes that came over a network or from a request.
        """
        where = choose_device(device)
        with unpack(content, "decoder", FORMAT_VERSION, source=source) as (arrays, metadata):
            spec = DecoderSpec.from_json(metadata)
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise InputError("its weights are not finite")
        if missing := unregistered(spec):
            raise InputError(
                f"{source} needs {missing}, which is not installed. Install its package."
            )
        if _code_in(spec) and not trust_code:
            raise InputError(
                f"{source} holds {_code_in(spec)}, which can do anything that you can. If you "
                f"trust whoever made it, open the file yourself with {option('trust_code', True)}."
            )
        with explained(f"{source} is a damaged decoder", "Make it again."), gpu_memory():
            model: Any = _model_called(spec.model)
            if model is OwnNetwork:
                model = OwnNetwork.stored_in(spec, arrays)
            if defence := _defence(spec):
                return cls(spec, defence.load(model, spec, arrays, where))
            return cls(spec, model.load(spec, arrays, where))

    def save(self, path: str | Path) -> None:
        """Write its file, in one step. Its model and its defence must be registered."""
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | Path, device: str = "auto", *, trust_code: bool = False) -> Self:
        """The decoder that ``save`` wrote.

        Args:
            path: Its file. The model and the defence must be installed, but not the paradigm.
            device: `auto`, `cpu`, `cuda` or `cuda:N`.
            trust_code: Whether to run the Python code or the pickle of a user's own model.
        """
        content = read_file(path, "decoder")
        return cls.from_bytes(content, device, source=str(path), trust_code=trust_code)

    def _facts(self) -> dict[str, object]:
        spec, check = self.spec, self.spec.validation
        return {
            "model": spec.origin.get("model", spec.model),
            "defence": spec.defence,
            "paradigm": spec.paradigm.name,
            "classes": listing(spec.classes),
            "channels": f"{len(spec.ch_names)} at {spec.sfreq:g} Hz",
            "band": spec.preprocessing.in_words(),
            "window": "{:.3g} to {:.3g} s".format(*spec.preprocessing.window),
            "balanced validation accuracy": check and f"{check.bca:.2f} on {check.n_trials} trials",
            "warnings": " ".join(spec.warnings()) or None,
        }


def _model_called(name: str) -> type[Model] | type[ImportedModel]:
    """The class behind a decoder's ``spec.model``."""
    return USERS.get(name) or MODELS[name]


def unregistered(spec: DecoderSpec) -> str | None:
    """The model or the defence of a decoder that a file could not find again, in words."""
    if spec.model not in USERS and spec.model not in MODELS:
        return f"the model {spec.model!r:.60}"
    if spec.defence and spec.defence not in DEFENCES:
        return f"the defence {spec.defence!r:.60}"
    return None


def _code_in(spec: DecoderSpec) -> str | None:
    return USERS[spec.model].code if spec.model in USERS else None


def _defence(spec: DecoderSpec) -> Defence | None:
    return DEFENCES[DEFENCES.find(spec.defence)](**spec.defence_settings) if spec.defence else None
