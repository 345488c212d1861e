"""Neural networks: the base class, and its plain forms for inference and for training."""

import copy
import inspect
import math
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import RemovableHandle

from ...core import InputError, option
from ..classifier import Classifier, Stage, batch_size, batches, explained
from ..paradigms import Paradigm, Schedule
from ..spec import DecoderSpec
from .base import Arrays, Fitted, Model, Training

# What a network's training step needs of each window. Every tensor's first axis is the window.
Prepared = tuple[Tensor, ...]

_DROPOUTS = nn.Dropout, nn.Dropout1d, nn.Dropout2d
_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d


def sizes_of(spec: DecoderSpec) -> dict[str, Any]:
    """The keywords of a network's constructor, which are braindecode's."""
    return {
        "n_chans": len(spec.ch_names),
        "n_outputs": len(spec.classes),
        "n_times": spec.n_times,
        "sfreq": spec.sfreq / spec.decim,
    }


class _Uninitialised(TorchFunctionMode):
    """Draws no weights, since on the meta device torch 2.9 and 2.16 import sympy for that."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__module__", None) == nn.init.__name__:
            return kwargs["tensor"]
        if func in (Tensor.uniform_, Tensor.normal_):
            return args[0]
        return func(*args, **(kwargs or {}))


class Readout(NamedTuple):
    """A network's output layer, and the shape in which that layer's input is seen."""

    layer: nn.Module | None  # With None, the logits themselves are seen.
    n_maps: int
    n_steps: int


class Network(nn.Module, Model):
    """A neural network that neurojam can train. A subclass writes ``__init__`` and ``forward``.

    ``forward`` takes windows (B, n_chans, n_times) of about unit size, and gives logits
    (B, n_outputs). The constructor is called with the keywords below, which are braindecode's,
    and with ``sfreq`` only if it has that parameter. All that it learns must be in its
    ``state_dict``.

    ``fold``, ``prepare`` and ``bind`` use plain autograd, and may be overridden with quicker forms
    that give the same numbers. Those repeat one ``forward``, so a subclass does not inherit them.

    Args:
        n_chans: The channels of a window.
        n_outputs: The classes.
        n_times: The samples of a window, after decimation.
        sfreq: The rate of those samples, in Hz.

    Attributes:
        min_times: The shortest window that it takes, in samples.
    """

    is_network = True
    min_times: ClassVar[int] = 1

    def __init__(
        self, n_chans: int, n_outputs: int, n_times: int, sfreq: float | None = None
    ) -> None:
        super().__init__()
        if n_times < self.min_times:
            raise InputError(
                f"{self.title} needs windows of at least {self.min_times} samples, and these have "
                f"{n_times}. Use a longer {option('window')} or another model."
            )
        self.n_chans, self.n_outputs, self.n_times, self.sfreq = n_chans, n_outputs, n_times, sfreq

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for method in {"fold", "prepare", "bind"} - vars(cls).keys():
            setattr(cls, method, vars(Network)[method])

    def constrain(self) -> None:
        """Limit the weights, as by a max-norm. It is called after each optimiser step."""

    @classmethod
    def schedule(cls, paradigm: Paradigm) -> Schedule:
        """How it learns this paradigm, whose own schedule already suits the amount of data."""
        return paradigm.schedule

    def fold(self, *, headless: bool = False) -> "NetworkClassifier":
        """The inference form of the present weights, on their device."""
        return NetworkClassifier(self, headless)

    @staticmethod
    def prepare(windows: Tensor) -> Prepared:
        """What ``bind`` needs of windows (N, C, T). Networks of one type and shape share it."""
        return (windows,)

    def bind(self, prepared: Prepared) -> "Trainer":
        """The training step of this network on prepared windows."""
        return Trainer(self, prepared)

    def features(self, x: Tensor) -> Tensor:
        """The last hidden layer for windows ``x``: what ``readout`` reads, (B, n_maps, n_steps)."""
        seen = []

        def keep(features: Tensor) -> Tensor:
            seen.append(features)
            return features

        with self.intercepted(keep):
            self.checked(x)
        return seen[-1]

    def intercepted(self, change: Stage) -> RemovableHandle:
        """A context in which the ``features`` pass through ``change`` on their way out."""
        layer, *shape = self.readout

        def changed(values: Tensor) -> Tensor:
            return change(values.reshape(len(values), *shape)).reshape_as(values)

        if layer is None:
            return self.register_forward_hook(lambda _, inputs, logits: changed(logits))
        return layer.register_forward_pre_hook(lambda _, inputs: changed(inputs[0]))

    @cached_property
    def readout(self) -> Readout:
        """The last dense or convolutional layer that runs.

        Its maps are a convolution's input channels, or else those of the layer before.
        """
        calls: list[Any] = []
        with ExitStack() as hooks, torch.no_grad():
            for layer in self.modules():
                if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
                    hooks.enter_context(layer.register_forward_pre_hook(lambda *c: calls.append(c)))
            self.eval().checked(next(self.parameters()).new_zeros(1, self.n_chans, self.n_times))
        if not calls:
            return Readout(None, self.n_outputs, 1)
        layer, (inputs,) = calls[-1]
        n_maps = len(calls[-2][0].weight) if len(calls) > 1 else self.n_chans
        if getattr(layer, "in_channels", 1) > 1 or inputs.numel() % n_maps:
            n_maps = inputs.shape[1]
        return Readout(layer, n_maps, inputs.numel() // n_maps)

    def remove_dropout(self) -> float:
        """Switch off its dropout layers for good, and give the highest rate that they had."""
        layers = [each for each in self.modules() if isinstance(each, _DROPOUTS)]
        highest = max((layer.p for layer in layers), default=0.0)
        for layer in layers:
            layer.p = 0.0
        return highest

    def checked(self, x: Tensor) -> Tensor:
        """``forward``, with a message for whatever goes wrong in it."""
        failure = f"{self.title} fails on windows of shape {tuple(x.shape)}"
        with explained(failure, f"Check its code, or use a longer {option('window')}."):
            logits = self(x)
            if logits.shape != (len(x), self.n_outputs):
                raise ValueError(f"its output is {tuple(logits.shape)}, and not one logit a class")
            if x.requires_grad and torch.is_grad_enabled() and not logits.requires_grad:
                raise ValueError("its `forward` leaves autograd, so no attack gets a gradient")
        return logits

    @classmethod
    def build(cls, spec: DecoderSpec) -> Self:
        """An untrained network for a decoder."""
        sizes = sizes_of(spec)
        if (
            cls.__init__ is not Network.__init__
            and "sfreq" not in inspect.signature(cls).parameters
        ):
            del sizes["sfreq"]
        way_out = f"Check its code, or use a longer {option('window')}."
        with explained(f"{cls.title} cannot be built with {sizes}", way_out):
            network = cls(**sizes)
        if any(map(nn.parameter.is_lazy, network.parameters())):  # A pass gives them their sizes.
            with torch.no_grad():
                network.eval().checked(torch.zeros(1, network.n_chans, network.n_times))
        return network

    @classmethod
    def restore(cls, spec: DecoderSpec, weights: Arrays) -> Self:
        """The network with the weights of a file."""
        cls._check_shapes(spec, weights)
        with torch.random.fork_rng([]):
            network = cls.build(spec)
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return network

    @classmethod
    def _check_shapes(cls, spec: DecoderSpec, weights: Arrays) -> None:
        shapes = expected = {name: array.shape for name, array in weights.items()}
        # On the meta device nothing is allocated, so a small file cannot ask for a huge network.
        # Not every network can be built there.
        with suppress(InputError, RuntimeError), torch.device("meta"), _Uninitialised():
            expected = {name: each.shape for name, each in cls.build(spec).state_dict().items()}
        if shapes != expected:
            raise ValueError(f"its weights are not those of a {spec.model}")

    @classmethod
    def load(cls, spec: DecoderSpec, arrays: Arrays, device: torch.device) -> Classifier:
        return cls.restore(spec, arrays).to(device).fold()

    @classmethod
    def fit(cls, training: Training) -> Fitted:
        return training.stop_early(cls)


class NetworkClassifier(Classifier):
    """A snapshot of a network in inference mode.

    A ``headless`` one stops before the output layer: its "logits" are the flattened features.
    """

    network: Network
    _cpu_batch = 32

    def __init__(self, network: Network, headless: bool) -> None:
        self.network, self._headless = network.eval(), headless
        self.device = next(network.parameters()).device
        self._take_weights(network)

    def _take_weights(self, network: Any) -> None:
        self._snapshot = copy.deepcopy(network).requires_grad_(False)

    @torch.no_grad()
    def __call__(self, windows: Tensor) -> Tensor:
        """Working memory does not grow with the batch."""
        self._check(windows.shape)
        if not len(windows):
            return windows.new_empty(0, self.network.n_outputs)
        return torch.cat([self._batch(part) for part in batches(windows, self._cpu_batch)])

    def _check(self, shape: tuple[int, ...]) -> None:
        expected = self.network.n_chans, self.network.n_times
        if shape[1:] != expected:
            raise ValueError(f"expected windows of shape {expected}, got {tuple(shape[1:])}")

    def _batch(self, x: Tensor) -> Tensor:
        return self.logits(x)

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        windows = np.require(windows, np.float32, ["C", "W"])
        return self(torch.from_numpy(windows).to(self.device)).cpu().numpy()

    def logits(self, windows: Tensor) -> Tensor:
        if self._headless:
            return self._snapshot.features(windows).flatten(1)
        return self._snapshot.checked(windows)

    def head(self, features: Tensor) -> Tensor:
        """The logits of flattened features (B, n_maps * n_steps), whatever follows the readout."""
        network = self._snapshot
        with network.intercepted(lambda _: features):
            return network(features.new_zeros(len(features), network.n_chans, network.n_times))

    @torch.no_grad()
    def features(self, windows: Tensor) -> Tensor:
        return self.network.features(windows)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value.numpy(force=True) for name, value in self.network.state_dict().items()}


class Trainer:
    """A network's forward pass in training mode, on a fixed set of windows."""

    def __init__(self, network: Any, prepared: Prepared) -> None:
        self._net, self._windows = network, prepared[0]

    def __call__(self, index: Tensor) -> Tensor:
        """Logits (B, K) of ``windows[index]``, with dropout and batch statistics.

        A bias that a batch norm cancels has a gradient of zero, so its ``grad`` may be None.
        """
        return self._net.train().checked(self._windows[index])

    @torch.no_grad()
    def calibrate(self, index: Tensor) -> None:
        """Set the running statistics to those of ``windows[index]``, without dropout."""
        layers = self._net.eval().modules()
        norms = [layer for layer in layers if isinstance(layer, _NORMS)]
        for norm in norms:
            norm.train().reset_running_stats()
            norm.momentum = None  # Every batch counts alike.
        n_batches = math.ceil(len(index) / batch_size(index.device, 128)) if norms else 0
        for first in range(n_batches):  # Each batch is spread over all trials.
            self._net.checked(self._windows[index[first::n_batches]])
