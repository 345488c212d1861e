"""A user's model as a classifier: its input in the form that it wants, its output as logits.

Its gradient passes the checks at the end of this module before an attack may follow it.
"""

import copy
import logging
import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.signal import fftconvolve
from torch import Tensor

from ...core import InputError
from ...core.eeg.names import parse_unit
from ...core.eeg.victim import Logits
from ...core.memory import raise_if_out_of_memory
from ..classifier import Classifier, Stage, Stages, explained
from ..spec import DecoderSpec
from .description import Description
from .inputs import InputSteps

log = logging.getLogger(__name__)

Output = Literal["logits", "probabilities"]
_BATCH = 64
_LEAST = 1e-30  # a probability
_N_PROBES = 8  # windows
_TOLERANCE = 0.005  # of a logit's size
_CLEAR = 0.05  # a lead in logits that is no matter of rounding


class NoGradient(Exception):
    """Why a model has no gradient, as a clause that follows "There is no gradient:"."""


class ImportedModel(ABC):
    """One kind of model. It gives a score for each class, or one for the second of two."""

    name: ClassVar[str]
    title: ClassVar[str]
    code: ClassVar[str | None] = None  # what its file holds that would be run, in words
    device = torch.device("cpu")
    _gives_logits = False
    _known = np.empty(0)  # what an estimator calls its classes
    _columns: Sequence[int] = ()  # the place among those of each of the description's

    @abstractmethod
    def __call__(self, inputs: Tensor) -> Tensor: ...

    def own_classes(self) -> list[tuple[int, str]]:
        """An estimator's column and its own label for each class. A network has no labels."""
        return [(column, str(self._known[column])) for column in self._columns]

    @abstractmethod
    def parts(self) -> dict[str, bytes]:
        """What a decoder's file must hold to make it again."""

    @classmethod
    @abstractmethod
    def from_parts(
        cls, parts: Mapping[str, bytes], description: Description, device: torch.device
    ) -> Self:
        """This runs any code that they hold."""

    @classmethod
    def load(
        cls, spec: DecoderSpec, arrays: Mapping[str, np.ndarray], device: torch.device
    ) -> Classifier:
        description = Description.of(dict(spec.origin["description"]))
        parts = {name: array.tobytes() for name, array in arrays.items()}
        model = cls.from_parts(parts, description, device)
        return External(model, description, spec, spec.origin["output"])

    @abstractmethod
    def unsaturated(self, inputs: Tensor) -> "ImportedModel | None":
        """The model with logits in place of its probabilities, if it has any within reach.

        ``inputs`` are a batch such as it takes.
        """

    def _for_logits(self) -> Self:
        model = copy.copy(self)
        model._gives_logits = True
        return model

    def copies(self, inputs: Tensor) -> list[Stages]:
        """Torch forms of the model, from the quickest to the surest. A torch module needs none.

        Raises ``NoGradient`` if some part of it cannot be copied.
        """
        return []


def logit_of_each_class(scores: Tensor) -> Tensor:
    """Logits (B, n_classes), from themselves or from that of the second of two classes (B, 1)."""
    return scores if scores.shape[1] > 1 else torch.cat([-scores, scores], 1) / 2


class _Route(NamedTuple):
    """How an attack gets from windows to logits."""

    stages: Stages
    note: str
    has_gradient: bool = True


class External(Classifier):
    """Decisions come from the model itself. What attacks need is made when one first asks."""

    def __init__(
        self, model: ImportedModel, description: Description, spec: DecoderSpec, output: Output
    ) -> None:
        self.model, self.description, self._spec, self.output = model, description, spec, output
        self.device = model.device

        self.steps = InputSteps(description, self.device)
        scale = spec.spread_uv / parse_unit(description.unit or 1)
        self.scale = self.steps.column(1.0 if description.scaling == "moving" else scale)

    def signal(self, windows: Tensor) -> Tensor:
        """Windows in spreads as MNE's epochs hold them, but in the description's unit."""
        return self.steps.prepared(windows * self.scale)

    def inputs(self, windows: Tensor) -> Tensor:
        """Windows in spreads as the model takes them."""
        return self.steps.shaped(self.signal(windows))

    def scores(self, windows: Tensor) -> Tensor:
        """The model's own output for windows in spreads, shape (B, n_classes) or (B, 1)."""
        return self._scores_of(self.inputs(windows))

    def _scores_of(self, inputs: Tensor) -> Tensor:
        way_out = "Check `channels`, `window`, `n_times` and `axes` in its description."
        with explained(f"The model fails on an input of shape {tuple(inputs.shape)}", way_out):
            scores = self.model(inputs)
        return self._by_class(scores, len(inputs))

    def _by_class(self, scores: Tensor, n_windows: int) -> Tensor:
        shape, n_classes = tuple(scores.shape), len(self._spec.classes)
        if scores.ndim != 2 and shape[:1] == (n_windows,):  # A score at each time is averaged.
            scores = scores.reshape(n_windows, shape[1] if shape[1:] else 1, -1).mean(2)
        widths = (n_classes, 1) if n_classes == 2 else (n_classes,)
        if tuple(scores.shape) not in [(n_windows, width) for width in widths]:
            raise InputError(
                f"The model's output for {n_windows} windows has the shape {shape}, and its "
                f"description has {n_classes} classes. Correct `classes`."
            )
        return scores.float()

    @torch.no_grad()
    def find_output(self, windows: NDArray[np.float32]) -> None:
        """Set ``output`` by the scores of many windows. Log-probabilities serve as logits."""
        scores = self.scores(torch.from_numpy(windows).to(self.device))
        sums_to_one = scores.shape[1] == 1 or ((scores.sum(1) - 1).abs() < 1e-3).all()
        in_range = ((scores >= 0) & (scores <= 1)).all()
        self.output = "probabilities" if sums_to_one and in_range else "logits"

    def _as_logits(self, scores: Tensor) -> Tensor:
        if self.output == "logits":
            return logit_of_each_class(scores)
        shares = scores if scores.shape[1] > 1 else torch.cat([1 - scores, scores], 1)
        return shares.clamp(min=_LEAST).log()

    def own_logits(self, windows: Tensor) -> Tensor:
        """The model's own output as logits (B, n_classes)."""
        return torch.cat([self._as_logits(self.scores(part)) for part in windows.split(_BATCH)])

    @torch.no_grad()
    def predict_signal(self, signal: NDArray[np.float32]) -> NDArray[np.float32]:
        """Logits (B, n_classes) of what ``signal`` gives, such as the user's own epochs."""
        parts = torch.tensor(signal, device=self.device).split(_BATCH)
        scores = torch.cat([self._scores_of(self.steps.shaped(part)) for part in parts])
        return self._as_logits(scores).numpy(force=True)

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        with torch.no_grad():
            logits = self.own_logits(torch.tensor(windows, device=self.device)).numpy(force=True)
        if not np.isfinite(logits.max(axis=1)).all():
            raise InputError("The model's output is not a number. Check `unit` in its description.")
        return logits

    def logits(self, windows: Tensor) -> Tensor:
        return self._route.stages.logits(windows)

    @property
    def has_gradient(self) -> bool:
        return self._route.has_gradient

    @property
    def gradient_note(self) -> str:
        return self._route.note

    def perturbed(self, windows: Tensor) -> Logits:
        return self._route.stages.perturbed(windows)

    def checked_on(self, windows: Tensor) -> "External":
        if not self.has_gradient or not len(windows):
            return self
        some = windows[:: math.ceil(len(windows) / _N_PROBES)]
        view = copy.copy(self)
        view._route = self._find_route(some, quickest=True)
        if not view.has_gradient:
            log.warning("%s This shows only on these recordings.", view.gradient_note)
        return view

    @cached_property
    def _route(self) -> _Route:
        return self._find_route(made_up_windows(self._spec).to(self.device), quickest=False)

    @cached_property
    def unsaturated(self) -> "External":
        """The same with logits in place of probabilities, if they can be had and decide alike."""
        windows = made_up_windows(self._spec).to(self.device)
        with suppress(NoGradient), failing("its logits are out of reach"), torch.no_grad():
            if model := self.model.unsaturated(self.inputs(windows)):
                other = External(model, self.description, self._spec, "logits")
                if decide_alike(other.own_logits(windows), self.own_logits(windows)):
                    return other
        return self

    @torch.inference_mode(False)  # The answer must not depend on who asks first.
    def _find_route(self, windows: Tensor, *, quickest: bool) -> _Route:
        """The surest form of the model that passes the checks on ``windows``, or the quickest."""
        source, probe = self.unsaturated, Probe(windows.clone())
        try:
            with failing("the model cannot be copied to torch"):
                copies = source.model.copies(self.inputs(windows))
            if not copies:
                exact = Stages(source.own_logits)
                if probe.follow(exact)[1].any():
                    return _Route(exact, "The gradient is exact.")
                return _Route(exact, "The gradient is exact, but zero: it is masked.")
            note = "The gradient comes from a torch copy that gives the model's own answers."
            scores, decided = probe.answers(source.own_logits), probe.answers(self.own_logits)
            *quick, surest = (source._through(each) for each in copies)
            for stages in quick if quickest else []:
                with suppress(NoGradient):
                    check_copy(*probe.follow(stages), scores, decided)
                    return _Route(stages, note)
            check_copy(*probe.follow(surest), scores, decided)
            return _Route(surest, note)
        except NoGradient as reason:
            answers = torch.no_grad()(lambda windows: source.own_logits(windows.detach()))
            return _Route(Stages(answers), f"There is no gradient: {reason}.", has_gradient=False)

    def _through(self, twin: Stages) -> Stages:
        def front(windows: Tensor) -> Tensor:
            return twin.front(self.inputs(windows))

        def tail(fronts: Tensor) -> Tensor:
            return self._as_logits(self._by_class(twin.tail(fronts), len(fronts)))

        if self.description.scaling == "zscore":  # That is not affine, so nothing can be cached.
            return Stages(lambda windows: tail(front(windows)))
        return Stages(tail, front)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.frombuffer(part, np.uint8) for name, part in self.model.parts().items()}


def made_up_windows(spec: DecoderSpec) -> Tensor:
    """Noise in the decoder's band, shape (_N_PROBES, n_channels, n_times), in spreads.

    It is the same in every process. The windows differ in size, and in what their channels share.
    """
    rng, response = np.random.default_rng(0), spec.impulse_response
    shape = (_N_PROBES, len(spec.ch_names) + 1, len(response) + spec.n_times * spec.decim)
    noise = fftconvolve(rng.standard_normal(shape), response[None, None], "valid", axes=2)
    noise = noise[..., :: spec.decim][..., : spec.n_times] / np.linalg.norm(response)
    noise += 0.05 * rng.standard_normal(noise.shape)  # A narrow band alone would lack rank.
    shared = np.linspace(0, 0.95, _N_PROBES)[:, None, None]
    sizes = rng.permutation(np.geomspace(0.5, 2, _N_PROBES))[:, None, None]
    mixed = np.sqrt(shared) * noise[:, :1] + np.sqrt(1 - shared) * noise[:, 1:]
    return torch.tensor(sizes * mixed, dtype=torch.float32)


class Probe:
    """Windows (N, n_channels, n_times), clean and perturbed, on which to try a gradient."""

    def __init__(self, windows: Tensor) -> None:
        self._windows = windows
        rng, (n_channels, n_times) = np.random.default_rng(1), windows.shape[1:]
        noise = rng.choice([-1, 1], (n_channels, n_times))
        # One loud waveform on all channels is the hardest case for a covariance's precision.
        wave = np.outer(rng.choice([-1, 1], n_channels), noise[0])
        self._delta = windows.new_tensor(np.stack([0 * noise, 0.2 * noise, 2 * wave]))[:, None]

    def answers(self, model: Stage) -> Tensor:
        """The model's logits for each perturbation and window, shape (G * N, n_classes)."""
        with torch.no_grad(), failing("the model fails on test windows"):
            return model((self._windows + self._delta).flatten(0, 1))

    def follow(self, route: Stages) -> tuple[Tensor, Tensor]:
        """The same along ``route``, as an attack would ask, and a gradient that is finite."""
        with torch.enable_grad(), failing("a pass with autograd fails"):
            delta = self._delta.clone().requires_grad_()
            index = torch.arange(len(self._windows), device=delta.device)
            found = route.perturbed(self._windows)(index, delta).flatten(0, 1)
            if not found.requires_grad:
                raise NoGradient("the model's output is detached from its input")
            weights = torch.arange(found.shape[1]).to(found)
            (grad,) = torch.autograd.grad((found @ (weights - weights.mean())).sum(), delta)
        if not grad.isfinite().all():
            raise NoGradient("the backward pass gives values that are not finite")
        return found.detach(), grad


def decide_alike(found: Tensor, decided: Tensor) -> bool:
    """Whether two sets of logits (N, n_classes) choose the same classes, apart from near ties."""
    behind = decided.amax(1) - decided.gather(1, found.argmax(1, keepdim=True))[:, 0]
    return bool((behind <= _CLEAR).all())


def check_copy(found: Tensor, grad: Tensor, scores: Tensor, decided: Tensor) -> None:
    """Refuse a copy whose logits ``found`` are not the model's, each of shape (N, n_classes).

    ``scores`` are the model's unsaturated logits, and ``decided`` those that it decides by.
    """
    ours, theirs = (each - each.mean(1, keepdim=True) for each in (found, scores))
    sizes = theirs.abs().amax(1)
    errors = (ours - theirs).abs().amax(1) / (sizes + sizes.median().clamp(1e-30, 1))
    if not (errors <= _TOLERANCE).all():
        raise NoGradient(f"the torch copy's scores differ from the model's by {errors.max():.1%}")
    if not decide_alike(found, decided):
        raise NoGradient("the torch copy decides differently from the model")
    if not grad.any():
        raise NoGradient("the torch copy's gradient is zero")


@contextmanager
def failing(what: str) -> Iterator[None]:
    """Turn any error into a reason for having no gradient."""
    try:
        yield
    except (NoGradient, torch.OutOfMemoryError):
        raise
    except Exception as error:  # It is the user's model, and may raise anything.
        raise_if_out_of_memory(error)
        cause = textwrap.shorten(str(error.__cause__ or error), 200).rstrip(".")
        raise NoGradient(f"{what} ({cause})") from error
