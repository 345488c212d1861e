"""From whatever a user gives as a model to the class that fits it."""

import logging
from typing import Any

import torch
from torch import nn

from ...core import InputError, listing, option
from ..models import MODELS
from ..models.base import Model
from ..models.network import sizes_of
from ..own_code import OwnCode, title_of
from ..spec import DecoderSpec
from .networks import OwnNetwork, call, run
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
    """

    def __init__(self, given: Any, trust_code: bool) -> None:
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
            return OwnNetwork.around(self._given, self.title, self._code or self._stored())
        if _is_estimator(made):
            return OwnPipeline.around(made, self.title, self._code)
        raise InputError(
            f"The factory {self.title} gives a {type(made).__name__}. It must return a torch "
            "module or a scikit-learn pipeline."
        )

    def _stored(self) -> OwnCode | None:
        try:
            return OwnCode.of(self._given)
        except Exception as error:  # Pickling runs the object's own code.
            log.warning("This decoder cannot be saved: %s", error)
            return None


def _is_estimator(made: Any) -> bool:
    return not isinstance(made, type) and hasattr(made, "fit") and hasattr(made, "get_params")
