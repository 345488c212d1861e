"""Any torch factory as a ``Network``, so that it is trained, hardened and stored as ours are."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from ...core import InputError, option
from ..classifier import explained
from ..external.models import Squashes
from ..models.base import Arrays
from ..models.network import Network
from ..own_code import OwnCode, title_of
from ..spec import DecoderSpec
from .fusing import fuse, unfused

_CODE = "code_"  # before the names of the arrays that hold the factory


class OwnNetwork(Network):
    """A module from a user's factory. ``around`` gives the subclass for one factory.

    The factory's code is among its buffers, so it is stored whatever a defence puts around it.
    """

    name = "factory"
    title = "Your network"
    code = "Python code"
    _factory: ClassVar[Any]
    _code: ClassVar[OwnCode | None]

    def __init__(self, n_chans: int, n_outputs: int, n_times: int, sfreq: float) -> None:
        super().__init__(n_chans, n_outputs, n_times, sfreq)
        sizes = {"n_chans": n_chans, "n_outputs": n_outputs, "n_times": n_times, "sfreq": sfreq}
        self.inner = new_module(type(self)._factory, sizes)
        for name, part in self._code.parts.items() if self._code else ():
            self.register_buffer(_CODE + name, torch.tensor(list(part), dtype=torch.uint8))
        windows = torch.randn(3, n_chans, n_times, generator=torch.Generator().manual_seed(0))
        self._try_out(windows)
        fuse(self.inner, windows)

    @torch.no_grad()
    def _try_out(self, windows: Tensor) -> None:
        """This also gives lazy layers their sizes."""
        shape = f"(batch, {self.n_chans} channels, {self.n_times} samples)"
        way_out = f"It must take {shape}, and give (batch, {self.n_outputs} logits)."
        self._is_squashed = True
        with explained(f"{self.title} does not fit this task", way_out):
            self.inner.float().cpu().eval()
            with Squashes() as squashes:
                output = _first(self.inner(windows))
            self._is_squashed = squashes.before(output) is not None
            logits = self(windows)
            if logits.shape != (len(windows), self.n_outputs):
                raise ValueError(f"its output for 3 windows is {tuple(output.shape)}")
            fewer = torch.cat([self(windows[:2]), self(windows[2:])])  # Live, each comes alone.
        if not any(each.requires_grad for each in self.parameters()):
            raise InputError(f"{self.title} has no weights to learn. Use `neurojam import`.")
        if not logits.isfinite().all():
            raise InputError(f"{self.title} gives values that are not finite. Check its code.")
        if not torch.allclose(fewer, logits, rtol=1e-3, atol=1e-4):
            raise InputError(
                f"In eval mode, {self.title}'s answer depends on chance or on the rest of the "
                "batch, so it would decide otherwise live. Check its dropout and its normalisation."
            )

    def forward(self, x: Tensor) -> Tensor:
        if self._is_squashed:  # Probabilities saturate, which stalls training and hides gradients.
            with Squashes() as squashes:
                output = _first(self.inner(x))
            before = squashes.before(output)  # Some squash only in eval mode.
            logits = output if before is None else before
        else:
            logits = _first(self.inner(x))
        if logits.ndim == 1 and len(x) == 1:  # A bare squeeze takes a batch of one away.
            logits = logits[None]
        return logits.flatten(2).mean(2) if logits.ndim > 2 else logits

    def module(self) -> nn.Module:
        """A copy of the user's own module, with the weights that it has learned."""
        return unfused(self.inner).eval()

    @classmethod
    def around(cls, factory: Any, title: str, code: OwnCode | None) -> type[Self]:
        """``factory`` may also be a module, of which each fit gets an untrained copy."""
        facts = {"name": cls.name, "title": title, "summary": f"{title} is your own network."}
        return type(cls.__name__, (cls,), facts | {"_factory": factory, "_code": code})

    @classmethod
    def stored_in(cls, spec: DecoderSpec, arrays: Arrays) -> type[Self]:
        """This runs the code in a decoder's file."""
        code = OwnCode(spec.origin["model"], cls.code_in(arrays))
        return cls.around(run(code), code.title, code)

    @staticmethod
    def code_in(arrays: Arrays) -> dict[str, bytes]:
        """The parts of its ``OwnCode``, or none if the factory could not be stored."""
        names = (name for name in arrays if name.startswith(_CODE))
        return {name.removeprefix(_CODE): arrays[name].tobytes() for name in names}

    @classmethod
    def _check_shapes(cls, spec: DecoderSpec, weights: Arrays) -> None:
        """The file is trusted, and a factory may keep what it made on the meta device."""


def run(code: OwnCode) -> Any:
    way_out = "Check its name, and that its imports are installed or on PYTHONPATH."
    with explained(f"The code of {code.title} fails", way_out):
        return code.run()


def call(factory: Callable[..., Any], sizes: dict[str, Any]) -> Any:
    """The factory's model, for those of the sizes that it takes. It must name ``sfreq``."""
    keywords = ", ".join(f"{name}={size}" for name, size in sizes.items())
    way_out = f"It may take {keywords}. Check its code, or use a longer {option('window')}."
    with explained(f"The factory {title_of(factory)} fails", way_out):
        parameters = inspect.signature(factory).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        names = {*parameters, *sizes.keys() - {"sfreq"}} if takes_any else set(parameters)
        return factory(**{name: size for name, size in sizes.items() if name in names})


def new_module(factory: Any, sizes: dict[str, Any]) -> nn.Module:
    """What a fit starts from. ``factory`` may also be a module."""
    return _untrained(factory) if isinstance(factory, nn.Module) else call(factory, sizes)


def _first(output: Any) -> Any:
    return output[0] if isinstance(output, tuple | list) else output


@torch.no_grad()
def _untrained(module: nn.Module) -> nn.Module:
    """A copy that has forgotten what it learned, which may have come from held-out trials."""
    module = copy.deepcopy(module).cpu()
    frozen = [(each, each.clone()) for each in module.parameters() if not each.requires_grad]
    for weight in module.parameters():
        if not nn.parameter.is_lazy(weight):  # Shuffling is for those that no layer resets.
            weight.copy_(weight.flatten()[torch.randperm(weight.numel())].view_as(weight))
    for layer in module.modules():
        if callable(reset := getattr(layer, "reset_parameters", None)):
            reset()
    for weight, kept in frozen:
        weight.copy_(kept)
    return module
