"""Adversarial training (Madry et al. 2018): each batch is attacked before it is learned from.

The attack is the jammer's. It sees the network of the moment as any attack sees a decoder.
"""

import copy
import math
from collections import deque

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...core import Progress
from ...core.adam import Adam
from ...core.eeg.victim import Examples
from ...jammer import TrainingAttack
from ..classifier import Classifier, Stages, before_scaling
from ..models.base import Mask, Training, class_weights, evened, shuffled
from ..models.network import Network
from ..pipeline.stream import rescaled
from .adversary import density_penalty

BATCH_SIZE = 32
_PATIENCES = 1.75  # of the paradigm's schedule make one phase
_PASSES = 5  # over the windows make one, if they take more steps
_SPARSE_IN = 280  # steps of a phase; in shorter ones the penalty weighs more, to thin as much
_RATES = (1e-2, 1.5e-2)  # without and with the attack, for half of each; they then fall to zero
_GAIN = 0.2  # the standard deviation of a window's log gain
_REFRESH = 8  # steps between updates of the statistics that the adversary meets
_LAST = 16  # batches that the final statistics come from


def phase_steps(training: Training) -> float:
    """The steps of one phase: the unit in which hardening is planned."""
    n_windows = len(training.trials.windows_of(training.final))
    patience = training.spec.paradigm.schedule.patience
    return max(_PATIENCES * patience, _PASSES * n_windows / BATCH_SIZE)


class _Batches:
    """Varied copies of the fitted windows, a batch at a time, as an attack's ``examples``.

    Few features are out of the attacker's reach, and a network would soon learn each trial's by
    heart. So each window gets a random gain and, if the paradigm allows, is blended with one of
    its class.
    """

    def __init__(
        self, training: Training, index: NDArray[np.intp], rng: np.random.Generator
    ) -> None:
        self._spec, self._trials, self._device = training.spec, training.trials, training.device
        self._rng = rng
        self.labels = self._trials.window_labels
        self._of_class = [index[self.labels[index] == k] for k in range(len(self._spec.classes))]
        self._present: Classifier | Stages | None = None  # the network, as this batch meets it
        self.index = evened(torch.from_numpy(index), torch.from_numpy(self.labels))
        self._order = shuffled(self.index, BATCH_SIZE, rng)
        self._row = torch.zeros(len(self.labels), dtype=torch.long, device=self._device)

    def _take(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32, copy=False)).to(self._device)

    def draw(self) -> NDArray[np.intp]:
        """Move on to the next batch, and give its windows' index."""
        batch, trials, rng = next(self._order).numpy(), self._trials, self._rng
        self._row[batch] = torch.arange(len(batch), device=self._device)
        self.windows, self._unit, self._present = self._take(trials.windows[batch]), None, None
        if self._spec.paradigm.blend:
            pools = [self._of_class[label] for label in self.labels[batch]]
            draws = rng.integers([len(pool) for pool in pools])
            others = [pool[draw] for pool, draw in zip(pools, draws, strict=True)]
            angle = self._take(rng.uniform(-math.pi / 4, math.pi / 4, (len(batch), 1, 1)))
            self.windows.mul_(angle.cos()).addcmul_(self._take(trials.windows[others]), angle.sin())
        if trials.unit is None:
            self.windows *= self._take(rng.lognormal(0, _GAIN, (len(batch), 1, 1)))
        else:
            self._unit = self._take(trials.unit[batch])
        return batch

    def plus(self, added: Tensor) -> Tensor:
        """The network's inputs, had ``added`` joined the batch before the scaling."""
        if self._unit is None:
            return self.windows + added
        return rescaled(self._spec.scaling, self.windows, added / self._unit)

    def examples(self, network: Network) -> Examples:
        """They follow the network as it learns. Only the present batch can be asked for."""

        def present() -> Classifier | Stages:
            is_plain = type(network).fold is Network.fold  # That form would copy it for nothing.
            return Stages(network.eval().checked) if is_plain else network.fold()

        def logits(index: Tensor, delta: Tensor, which: Tensor | None = None) -> Tensor:
            rows = self._row[index]
            unit = None if self._unit is None else self._unit[rows]
            self._present = self._present or present()
            victim = before_scaling(self._present, self.windows[rows], self._spec.scaling, unit)
            return victim(torch.arange(len(rows), device=self._device), delta, which)

        return self._trials.examples(logits, lambda x: network.fold().predict(x), self._device)


class Hardening:
    """One network on its way through adversarial training, in phases that each have a budget.

    It starts from the seed, so it does not depend on what was fitted before it.

    Args:
        model: Its architecture.
        training: What it learns from.
        fitted: Which trials of that.
    """

    def __init__(self, model: type[Network], training: Training, fitted: Mask) -> None:
        spec, self._device = training.spec, training.device
        index, rng = training.trials.windows_of(fitted), np.random.default_rng(spec.seed)
        torch.manual_seed(spec.seed)
        self.network = network = model.build(spec).to(self._device)
        self._sparsity = max(1.0, _SPARSE_IN / phase_steps(training))
        self._recent: deque[Tensor] = deque(maxlen=_LAST)
        self._batches = _Batches(training, index, rng)
        examples, flashes = self._batches.examples(network), spec.paradigm.cue_interval is not None
        self._adversary = TrainingAttack(spec, examples, training.recordings, rng, flashes=flashes)
        self._labels = torch.from_numpy(self._batches.labels).to(self._device)
        self._weights = class_weights(self._labels[self._batches.index], network.n_outputs)

    def phase(self, steps: int, xi: float, progress: Progress) -> None:
        """Learn under an attack with this budget, or with none at 0, until the rate has fallen."""
        network, batches, recent, attacked = self.network, self._batches, self._recent, xi > 0
        self._adversary.xi = xi
        note = f"training under attack at xi {xi:g}" if attacked else "training"
        optimiser = Adam(network.parameters())
        for step in range(steps):
            batch = batches.draw()
            if step % _REFRESH == 0:
                progress(step / steps, note)
                if attacked:
                    _calibrate(network, recent[-1] if recent else batches.windows)
            labels = self._labels[batch]
            recent.append(
                batches.plus(self._adversary(batch, labels)) if attacked else batches.windows
            )
            trainer = network.bind(network.prepare(recent[-1]))
            logits = trainer(torch.arange(len(batch), device=self._device))
            penalty = self._sparsity * density_penalty(network, network.n_chans, attacked=attacked)
            optimiser.lr = _RATES[attacked] * min(1, 2 - 2 * step / steps)
            optimiser.zero_grad()
            (cross_entropy(logits, labels, self._weights) + penalty).backward()
            optimiser.step()
            network.constrain()

    def classifier(self) -> Classifier:
        """A snapshot. The weights suit the statistics of attacked batches, not of clean windows."""
        network = copy.deepcopy(self.network)
        if self._recent:
            _calibrate(network, torch.cat(list(self._recent)))
        return network.fold()


def _calibrate(network: Network, inputs: Tensor) -> None:
    network.bind(network.prepare(inputs)).calibrate(torch.arange(len(inputs), device=inputs.device))
