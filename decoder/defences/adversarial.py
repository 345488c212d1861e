"""Adversarial training (Madry et al. 2018): each batch is attacked before it is learned from.

The attack is the jammer's. It sees the network of the moment as any attack sees a decoder.
"""

import math
from collections import deque

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...core import Progress
from ...core.eeg.victim import Examples
from ...jammer import TrainingAttack
from ..classifier import Classifier, before_scaling
from ..models.base import Mask, Training, class_weights, shuffled
from ..models.network import Network
from ..pipeline.stream import rescaled

_BATCH_SIZE = 32
_STEPS, _MAX_STEPS = 750, 7500
_PASSES = 18  # over the windows, if they take more steps
_CLEAN_SHARE = 0.4  # of the steps, at the start, so that the attack wears down a good decoder
_RATES = (5e-3, 1e-2)  # without and with the attack, for half of each; they then fall to zero
_SPARSITY = (0.03, 0.06)
_GAIN = 0.2  # the standard deviation of a window's log gain
_REFRESH = 8  # steps between updates of the statistics that the adversary meets
_LAST = 16  # batches that the final statistics come from


def spatial_density(network: Network) -> Tensor | float:
    """The mean ratio of L1 to L2 norm, over channels, of the network's spatial filters, or else 0.

    A template bounded by xi moves a filter's output by up to xi times its L1 norm, so every
    channel that a filter can do without is one that the attacker loses.
    """
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (network.n_chans, 1):
            sizes = layer.weight[..., 0].norm(dim=1)
        elif isinstance(layer, nn.Conv1d) and layer.weight.shape[1] == network.n_chans:
            sizes = layer.weight.norm(dim=2)
        else:
            continue
        return (sizes.sum(1) / sizes.norm(dim=1)).mean()
    return 0.0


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
        self._order = shuffled(torch.from_numpy(index), _BATCH_SIZE, rng)
        self._row = torch.zeros(len(self.labels), dtype=torch.long, device=self._device)

    def _take(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32, copy=False)).to(self._device)

    def draw(self) -> NDArray[np.intp]:
        """Move on to the next batch, and give its windows' index."""
        batch, trials, rng = next(self._order).numpy(), self._trials, self._rng
        self._row[batch] = torch.arange(len(batch), device=self._device)
        self.windows, self._unit = self._take(trials.windows[batch]), None
        if self._spec.paradigm.blend:
            others = [rng.choice(self._of_class[label]) for label in self.labels[batch]]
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

        def logits(index: Tensor, delta: Tensor, which: Tensor | None = None) -> Tensor:
            rows = self._row[index]
            unit = None if self._unit is None else self._unit[rows]
            victim = before_scaling(network.fold(), self.windows[rows], self._spec.scaling, unit)
            return victim(torch.arange(len(rows), device=self._device), delta, which)

        return self._trials.examples(logits, lambda x: network.fold().predict(x), self._device)


def n_steps(training: Training) -> int:
    """Those of the final network. Each fold's makes as many passes over its own windows.

    There is no early stopping: the clean loss is lowest long before the network is robust.
    """
    n_windows = len(training.trials.windows_of(training.final))
    return min(max(_STEPS, _PASSES * n_windows // _BATCH_SIZE), training.max_steps or _MAX_STEPS)


def fit_adversarially(
    model: type[Network], training: Training, xi: float, fitted: Mask, progress: Progress
) -> Classifier:
    """Each fit starts from the seed, so the last network does not depend on the folds."""
    spec, device = training.spec, training.device
    index, final = (training.trials.windows_of(mask) for mask in (fitted, training.final))
    steps = math.ceil(n_steps(training) * len(index) / len(final))
    rng = np.random.default_rng(spec.seed)
    torch.manual_seed(spec.seed)
    network = model.build(spec).to(device)
    batches = _Batches(training, index, rng)
    examples, flashes = batches.examples(network), spec.paradigm.cue_interval is not None
    adversary = TrainingAttack(spec, examples, training.recordings, rng, xi=xi, flashes=flashes)
    labels = torch.from_numpy(batches.labels).to(device)
    weights = class_weights(labels[index], network.n_outputs)
    recent: deque[Tensor] = deque(maxlen=_LAST)
    n_clean = int(_CLEAN_SHARE * steps)
    for attacked, (start, stop) in enumerate([(0, n_clean), (n_clean, steps)]):
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        for step in range(stop - start):
            batch = batches.draw()
            if step % _REFRESH == 0:
                note = "training under attack" if attacked else "training"
                progress((start + step) / steps, note)
                if attacked:
                    _calibrate(network, recent[-1] if recent else batches.windows)
            recent.append(batches.plus(adversary(batch)) if attacked else batches.windows)
            trainer = network.bind(network.prepare(recent[-1]))
            logits = trainer(torch.arange(len(batch), device=device))
            loss = cross_entropy(logits, labels[batch], weights)
            decay = min(1, 2 - 2 * step / (stop - start))
            optimiser.param_groups[0]["lr"] = _RATES[attacked] * decay
            optimiser.zero_grad()
            (loss + _SPARSITY[attacked] * spatial_density(network)).backward()
            optimiser.step()
            network.constrain()
    # The weights suit the statistics of attacked batches, not those of clean windows.
    _calibrate(network, torch.cat(list(recent)))
    return network.fold()


def _calibrate(network: Network, inputs: Tensor) -> None:
    network.bind(network.prepare(inputs)).calibrate(torch.arange(len(inputs), device=inputs.device))
