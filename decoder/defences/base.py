"""What every defence is, and the settings of our own. Torch is imported only when one runs."""

import inspect
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, Field

from ...core import InputError, Registry, Settings, option
from ...core.eeg.template import check_xi

if TYPE_CHECKING:
    from torch import Tensor, device

    from ..classifier import Classifier
    from ..models.base import Arrays, Fitted, Model, Training
    from ..spec import DecoderSpec

_MAX_COST = 0.05


class Defence(Settings):
    """A way to harden a decoder. Its fields are its settings, which the decoder's file keeps.

    Each hook does nothing special by default. For a step in front of the model, subclass
    ``InputDefence``. A package adds a defence to ``DEFENCES`` with an entry point in the group
    ``neurojam.defences``. Its module should import torch only inside the hooks, since
    ``train --help`` loads it.

    Attributes:
        name: What users type and files store.
        title: For menus and tables.
        summary: One sentence, for the help and the report.
        needs_network: Whether the model must be a ``Network``.
        is_for: The models that it ``suits``, in words, for the message that refuses another.
        off: The settings that turn it off, if its model has it unasked. A study's twin gets them.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    needs_network: ClassVar[bool] = True
    is_for: ClassVar[str] = "networks"
    off: ClassVar[dict[str, Any]] = {}

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        words = (hasattr(cls, each) for each in ("name", "title", "summary"))
        if not inspect.isabstract(cls) and not all(words):
            raise TypeError(f"The defence {cls.__name__} needs a name, a title and a summary.")

    @classmethod
    def suits(cls, model: "type[Model]") -> bool:
        """Whether it can harden this model."""
        return model.is_network or not cls.needs_network

    def fit(self, model: "type[Model]", training: "Training") -> "Fitted":
        """A hardened classifier, and how it did on held-out trials, as ``Model.fit`` gives them.

        Its ``logits`` are what ``craft`` follows, so they must have the most useful gradient.
        """
        return model.fit(training)

    def load(
        self, model: "type[Model]", spec: "DecoderSpec", arrays: "Arrays", device: "device"
    ) -> "Classifier":
        """That classifier again from its ``arrays()``, as ``Model.load`` gives it."""
        return model.load(spec, arrays, device)

    def adaptive_views(self, classifier: "Classifier", seed: int) -> dict[str, "Classifier"]:
        """The classifier with each gradient that an attacker who knows the defence would try.

        ``attack_defence`` crafts on every view, and reports it under its key. Unless there is a
        view called `exact`, the classifier's own gradient is taken for the true one. One called
        `bpda` is compared with that, as a sign of masking.
        """
        return {}


class InputDefence(Defence):
    """A fixed step in front of any model, such as smoothing. A subclass writes ``transform``.

    The model learns from transformed windows. Attacks follow the step's own gradient, or that of
    ``stand_in`` if its own does not tell what a template does (BPDA, Athalye et al. 2018).
    """

    needs_network = False

    @abstractmethod
    def transform(self, windows: "Tensor", spec: "DecoderSpec") -> "Tensor":
        """What the model is given in place of ``windows``.

        Args:
            windows: Filtered and scaled, shape (B, n_channels, n_times). Do not change them.
            spec: The decoder's. The windows' rate is ``spec.sfreq / spec.decim``.

        Returns:
            The same shape. A window's result may depend neither on the others nor on chance.
        """

    def stand_in(self, windows: "Tensor", spec: "DecoderSpec") -> "Tensor":
        """A smooth function that is close to ``transform``. By default, the identity."""
        return windows

    def fit(self, model: "type[Model]", training: "Training") -> "Fitted":
        from .inputs import fit_transformed

        return fit_transformed(self.transform, self.stand_in, model, training)

    def load(
        self, model: "type[Model]", spec: "DecoderSpec", arrays: "Arrays", device: "device"
    ) -> "Classifier":
        from .inputs import Transformed

        return Transformed(model.load(spec, arrays, device), spec, self.transform, self.stand_in)

    def adaptive_views(self, classifier: Any, seed: int) -> dict[str, "Classifier"]:
        return {"exact": replace(classifier, exact=True), "bpda": replace(classifier, exact=False)}


class AdversarialTraining(Defence):
    """Each batch is attacked before it is learned from (Madry et al. 2018).

    Attributes:
        xi: The budget of the templates that it meets, as a share of each channel's spread. By
            default it is the largest that stays within ``max_cost``.
        max_cost: The balanced accuracy on clean validation data that it may lose.
    """

    name = "adversarial"
    title = "Adversarial training"
    summary = "The decoder meets templates while it learns."

    xi: Annotated[float, AfterValidator(check_xi)] | None = Field(
        default=None, description="The budget that it prepares for. By default it chooses one."
    )
    max_cost: float = Field(
        default=_MAX_COST,
        ge=0,
        lt=1,
        description="The clean accuracy that its choice may cost, as in 0.05 for five points.",
    )

    def model_post_init(self, context: Any) -> None:
        if self.xi and self.max_cost != _MAX_COST:
            raise InputError(f"Give {option('xi')} or {option('max_cost')}, not both.")

    def fit(self, model: Any, training: "Training") -> "Fitted":
        from .budget import fit_at, fit_within

        if self.xi:
            return fit_at(model, training, self.xi)
        return fit_within(model, training, self.max_cost)


class PeerRegularisation(Defence):
    """The layer of PeerNets (Svoboda et al. 2019), before the network's output layer."""

    name = "peers"
    title = "Peers"
    summary = "A layer blends each trial's features with those of stored trials."

    def fit(self, model: Any, training: "Training") -> "Fitted":
        from .peers import PeerFit

        return training.stop_early(model, partial(PeerFit, trials=training.trials))

    def load(
        self, model: Any, spec: "DecoderSpec", arrays: "Arrays", device: "device"
    ) -> "Classifier":
        from .peers import PeerClassifier

        return PeerClassifier.load(model, spec, arrays, device)

    def adaptive_views(self, classifier: Any, seed: int) -> dict[str, "Classifier"]:
        return {
            "exact": replace(classifier, gradient="exact"),
            "bpda": replace(classifier, gradient="identity"),
            "soft bpda": replace(classifier, gradient="soft"),
            "eot": replace(classifier, redraw=np.random.default_rng([seed, 6])),
        }


DEFENCES: Registry[type[Defence]] = Registry(
    "defence",
    f"{__name__}:Defence",
    {
        "adversarial": f"{__name__}:AdversarialTraining",
        "peers": f"{__name__}:PeerRegularisation",
        "certified": f"{__package__}.certified:CertifiedTraining",
    },
)
"""Every defence by its name: ours, and those of installed packages. It loads no torch."""
