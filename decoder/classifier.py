"""What a decoder asks of whatever classifies its windows, and how attacks get logits from it.

Shapes use B for a batch of windows, C for channels, T for samples, K for classes and G for
templates. Windows are preprocessed, so their unit is each channel's spread.
"""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..core import InputError
from ..core.eeg.victim import Logits
from .pipeline.stream import rescaled
from .spec import Scaling

Stage = Callable[[Tensor], Tensor]  # The first axis of both tensors is the window.
OfSum = Callable[[Tensor, Tensor], Tensor]  # of a batch (B, ...) and what it gets (G, 1 or B, ...)

_NO_FRONT: Stage = nn.Identity()
CACHE_BYTES = 512 * 2**20
_TAIL_BYTES = 2 * 2**20  # of fronts at once: about what stays in a CPU's cache


class Classifier(ABC):
    """Maps preprocessed windows (B, n_channels, n_times), in spreads, to logits (B, n_classes).

    A model's or a defence's ``fit`` and ``load`` give one. A window's logits must depend neither on
    the rest of its batch nor on chance, so that live and offline decisions agree.

    Attributes:
        device: Where its tensors are.
        network: The module that decides, if it is a network and nothing more.
    """

    device = torch.device("cpu")
    network: nn.Module | None = None

    @abstractmethod
    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        """The logits that it decides by."""

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """All that the decoder's file must hold besides its description."""

    def logits(self, windows: Tensor) -> Tensor:
        """What an attack works on: logits that decide as ``predict`` does.

        A subclass overrides this to give them a gradient.
        """
        return windows.new_tensor(self.predict(windows.numpy(force=True)))

    @torch.no_grad()
    def __call__(self, windows: Tensor) -> Tensor:
        """The logits of many windows at once, with no gradient."""
        return self.logits(windows)

    @property
    def has_gradient(self) -> bool:
        """Whether ``logits`` has one."""
        return type(self).logits is not Classifier.logits

    @property
    def gradient_note(self) -> str:
        """A sentence that says where the gradient comes from, or why there is none."""
        if self.has_gradient:
            return "The gradient is exact."
        return "There is no gradient: the model gives only its answers."

    def checked_on(self, windows: Tensor) -> "Classifier":
        """This classifier, or a view with no gradient if its own fails on these windows."""
        return self

    def perturbed(self, windows: Tensor) -> Logits:
        """The logits of these windows under perturbations, by plain autograd."""
        return Stages(self.logits).perturbed(windows)

    def features(self, windows: Tensor) -> Tensor | None:
        """The last hidden layer (B, n_maps, n_steps), for pictures. None if there is none."""
        return None


@dataclass(frozen=True)
class Stages:
    """Logits as ``tail(front(windows))``. A front is affine, so its output can be cached."""

    tail: Stage
    front: Stage = _NO_FRONT

    def logits(self, windows: Tensor) -> Tensor:
        return self.tail(self.front(windows))

    def perturbed(self, windows: Tensor) -> Logits:
        if self.front is _NO_FRONT:
            return _uncached(self.tail, lambda index, added: windows[index] + added)
        offset = self.front(torch.zeros_like(windows[:1]))
        return Fronts(
            windows,
            self.front,
            linear=lambda added: self.front(added) - offset,
            tail=lambda fronts, added: by_template(self.tail, fronts + added),
            n_at_once=max(1, _TAIL_BYTES // offset.nbytes),
        )


class Fronts:
    """The ``Logits`` of windows (N, C, T) whose fronts are computed once.

    As front(x + v) = front(x) + linear(v), a perturbation passes the front once for all windows
    that share it. The cache holds the first windows that fit, and the rest are computed when used.
    """

    def __init__(
        self, windows: Tensor, front: Stage, linear: Stage, tail: OfSum, n_at_once: int
    ) -> None:
        self._windows, self._n_at_once = windows.detach(), n_at_once
        self._front, self._linear, self._tail = front, linear, tail
        self._blank = one = front(windows.new_zeros(1, *windows.shape[1:]))
        cached = self._windows[: CACHE_BYTES // one.nbytes]
        self.cache = in_batches(front, cached).contiguous() if len(cached) else one[:0]

    def __call__(self, index: Tensor, delta: Tensor, which: Tensor | None = None) -> Tensor:
        if which is None and delta.shape[1] != 1:
            raise ValueError(f"delta has {delta.shape[1]} placements, so `which` must choose")
        parts = [self._linear(part) for part in batches(delta.flatten(0, 1))]
        added = _join(parts, 0).unflatten(0, delta.shape[:2])
        if not len(index):
            return self._tail(self._blank, added[:, :1])[:, :0]
        rows = index.split(self._n_at_once)
        places = [None] * len(rows) if which is None else which.split(self._n_at_once)
        return _join([self._tails(i, added, at) for i, at in zip(rows, places, strict=True)], 1)

    def _tails(self, index: Tensor, added: Tensor, which: Tensor | None) -> Tensor:
        fronts, logits = self._fronts(index), []
        for group in added.split(max(1, self._n_at_once // len(index))):
            placed = group if which is None else group.index_select(1, which)
            logits.append(self._tail(fronts, placed))
        return _join(logits, 0)

    def _fronts(self, index: Tensor) -> Tensor:
        if len(self.cache) == len(self._windows):
            return self.cache.index_select(0, index)
        fronts = self.cache.new_empty(len(index), *self.cache.shape[1:])
        cached = index < len(self.cache)
        fronts[cached] = self.cache[index[cached]]
        if not cached.all():
            fronts[~cached] = self._front(self._windows[index[~cached]])
        return fronts


def before_scaling(
    model: Classifier | Stages, windows: Tensor, scaling: Scaling, unit: Tensor | None
) -> Logits:
    """The logits of windows whose perturbation enters before the scaling, as on a stream.

    ``unit`` is the windows' own, as in a ``TrialSet``. With one, the scaling is not linear and
    comes before any front, so nothing can be cached.
    """
    if unit is None:
        return model.perturbed(windows)
    return _uncached(model.logits, lambda i, added: rescaled(scaling, windows[i], added / unit[i]))


def _uncached(model: Stage, inputs: OfSum) -> Logits:
    def logits(index: Tensor, delta: Tensor, which: Tensor | None = None) -> Tensor:
        return by_template(model, inputs(index, delta if which is None else delta[:, which]))

    return logits


def by_template(stage: Stage, inputs: Tensor) -> Tensor:
    """A stage on inputs (G, B, ...)."""
    return stage(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])


def _join(parts: list[Tensor], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, axis)


def batch_size(device: torch.device, on_cpu: int) -> int:
    """How many windows to work on at once: what stays in a CPU's cache, or fills a GPU."""
    return on_cpu if device.type == "cpu" else 1024


def batches(x: Tensor, on_cpu: int = 32) -> tuple[Tensor, ...]:
    return x.split(batch_size(x.device, on_cpu))


def in_batches(stage: Stage, x: Tensor) -> Tensor:
    """``stage(x)``, a batch at a time, with no second copy of the result."""
    size = batch_size(x.device, 32)
    first = stage(x[:size])
    if len(x) <= size:
        return first
    out = first.new_empty(len(x), *first.shape[1:])
    out[:size] = first
    for start in range(size, len(x), size):
        out[start : start + size] = stage(x[start : start + size])
    return out


@contextmanager
def explained(what: str, way_out: str) -> Iterator[None]:
    """Turn whatever a user's code or file raises into a message."""
    try:
        yield
    except (InputError, torch.OutOfMemoryError, MemoryError):
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{what} ({textwrap.shorten(cause, 400)}). {way_out}") from error
