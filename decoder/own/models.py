"""From whatever a user gives as a model to the class that fits it."""

import logging
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ...core import InputError, listing, option
from ..models import MODELS
from ..models.base import Model
from ..models.network import sizes_of
from ..own_code import OwnCode, title_of
from ..spec import DecoderSpec
from .networks import OwnNetwork, call, new_module, run
from .pipelines import OwnPipeline

log = logging.getLogger(__name__)

OWN: dict[str, type[OwnNetwork] | type[OwnPipeline]] = {
    kind.name: kind for kind in (OwnNetwork, OwnPipeline)
}


class OwnModel:
    """A factory, a module or an estimator. Its kind may show only when the factory is called.

    Args:
        given: One of those, or the code that names it.
        trust_code: Whether code may be run.

    Attributes:
        notes: For the decoder's spec, once its ``kind`` is known.
    """

    def __init__(self, given: Any, trust_code: bool) -> None:
        self.notes: list[str] = []
        self._code = OwnCode.read(given) if isinstance(given, str) else given
        if not isinstance(self._code, OwnCode):
            self._code, self._given, self.title = None, given, title_of(given)
        elif trust_code:
            self._given, self.title = run(self._code), self._code.title
        else:
            raise InputError(
                f"The model {self._code.title} is code, which can do anything that you can. If you "
                f"trust whoever wrote it, add {option('trust_code', True)}."
            )
        if not callable(self._given) and not _is_estimator(self._given):
            raise InputError(
                f"{option('model')} cannot be {self._given!r:.60}. Give one of {listing(MODELS)}, "
                "a class or a function that makes a torch module, or a scikit-learn pipeline."
            )

    def kind(self, spec: DecoderSpec) -> type[Model]:
        """The model for this decoder."""
        made = self._given
        if not isinstance(made, nn.Module) and not _is_estimator(made):
            with torch.random.fork_rng([]):
                made = call(made, sizes_of(spec))
        if isinstance(made, nn.Module):
            self.notes = self._inherited(sizes_of(spec))
            return OwnNetwork.around(self._given, self.title, self._code or self._stored())
        if _is_estimator(made):
            return OwnPipeline.around(made, self.title, self._code)
        raise InputError(
            f"The factory {self.title} gives a {type(made).__name__}. It must return a torch "
            "module or a scikit-learn pipeline."
        )

    def _inherited(self, sizes: dict[str, Any]) -> list[str]:
        """Weights that outlive a fold, or come from before it, may know its held-out trials."""
        with torch.random.fork_rng([]):
            first, second = (new_module(self._given, sizes).parameters() for _ in range(2))
        pairs = [(a, b) for a, b in zip(first, second, strict=False) if not is_lazy(a)]
        if any(a is b and a.requires_grad for a, b in pairs):
            raise InputError(
                f"The factory {self.title} gives the same weights on each call, so every fold "
                "would know the others' trials. It must make new layers each time."
            )
        if not any(a.ndim > 1 and a.unique().numel() > 2 and a.equal(b) for a, b in pairs):
            return []
        return [
            f"Some weights of {self.title} are not drawn anew for each fold. If they were learned "
            "from these recordings, every accuracy on those is too high."
        ]

    def _stored(self) -> OwnCode | None:
        try:
            return OwnCode.of(self._given)
        except Exception as error:  # Pickling runs the object's own code.
            log.warning("This decoder cannot be saved: %s", error)
            return None


def _is_estimator(made: Any) -> bool:
    return not isinstance(made, type) and hasattr(made, "fit") and hasattr(made, "get_params")
