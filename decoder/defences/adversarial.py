"""Adversarial training (Madry et al. 2018): each batch is attacked before it is learned from.

The attack is the caller's. It sees the network of the moment as any attack sees a decoder.
"""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...core import Progress, Recording
from ...core.victim import Examples, VictimSpec
from ..classifiers import Classifier, NetworkClassifier, build_network
from ..fitting import class_weights, shuffled
from ..models import Network
from ..scaling import rescaled
from ..spec import DecoderSpec
from ..trials import TrialSet

Adversary = Callable[[NDArray[np.intp]], Tensor]
"""Takes a batch of windows by index, and gives what to add to each: (B, C, T), in spreads."""

Opponent = Callable[[VictimSpec, Examples, Sequence[Recording], np.random.Generator], Adversary]
"""Makes the adversary of one training run."""

_BATCH_SIZE = 32
_LEARNING_RATE = 1e-2  # for the first half; it then falls to zero
_STEPS, _PASSES, _MAX_STEPS = 500, 12, 5000  # the steps, or as many more as make these passes
_SPARSITY = 0.1
_REFRESH = 8  # steps between updates of the statistics that the adversary meets
_LAST = 16  # batches that the final statistics come from


def spatial_density(network: Network) -> Tensor:
    """The mean ratio of L1 to L2 norm, over channels, of the network's spatial filters.

    A template bounded by xi moves a filter's output by up to xi times its L1 norm, so every
    channel that a filter can do without is one that the attacker loses.
    """
    convolutions = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    spatial = next(each for each in convolutions if each.kernel_size == (network.n_channels, 1))
    sizes = spatial.weight[..., 0].norm(dim=1)
    return (sizes.sum(1) / sizes.norm(dim=1)).mean()


class Course:
    """Trains networks on some of ``trials``, each for the same number of steps.

    There is no early stopping: the clean loss is lowest long before the network is robust.
    """

    def __init__(
        self,
        spec: DecoderSpec,
        trials: TrialSet,
        recordings: Sequence[Recording],
        opponent: Opponent,
        max_steps: int | None,
        device: torch.device,
    ) -> None:
        self._spec, self._trials, self._recordings = spec, trials, recordings
        self._opponent, self._device = opponent, device
        self._windows = torch.from_numpy(trials.windows).to(device)
        self._unit = None if trials.unit is None else torch.from_numpy(trials.unit).to(device)
        self._labels = torch.from_numpy(trials.labels[trials.trial]).to(device)
        self._rng = np.random.default_rng(spec.seed)
        wanted = max(_STEPS, _PASSES * len(trials.windows) // _BATCH_SIZE)
        self.steps = min(wanted, max_steps or _MAX_STEPS)

    def _inputs(self, index: Tensor, added: Tensor) -> Tensor:
        if self._unit is None:
            return self._windows[index] + added
        return rescaled(self._spec.scaling, self._windows[index], added / self._unit[index])

    def _examples(self, current: Callable[[], Classifier]) -> Examples:
        def logits(index: Tensor, delta: Tensor, which: Tensor | None = None) -> Tensor:
            if self._unit is None:
                batch = torch.arange(len(index), device=self._device)
                return current().perturbed(self._windows[index])(batch, delta, which)
            inputs = self._inputs(index, delta if which is None else delta[:, which])
            return current().logits(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])

        trials = self._trials
        return Examples(
            logits=logits,
            clean_logits=lambda: self._windows.new_tensor(current().predict(trials.windows)),
            device=self._device,
            trial=trials.trial,
            labels=trials.labels,
            recording=trials.recording,
            cue=trials.cue,
        )

    def fit(self, fitted: NDArray[np.bool_], progress: Progress) -> Classifier:
        """A network that has learned from the trials in the mask ``fitted``."""
        network = build_network(self._spec).to(self._device)
        index = torch.from_numpy(self._trials.windows_of(fitted))
        weights = class_weights(self._labels[index], network.n_classes)
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        victim: Classifier
        examples = self._examples(lambda: victim)
        adversary = self._opponent(self._spec, examples, self._recordings, self._rng)
        batches = shuffled(index, _BATCH_SIZE, self._rng)
        recent = deque([self._windows[next(batches)]], _LAST)
        for step, batch in zip(range(self.steps), batches, strict=False):
            if step % _REFRESH == 0:
                progress(step / self.steps, "training under attack")
                _calibrate(network, recent[-1])
            victim = NetworkClassifier(network)
            recent.append(self._inputs(batch, adversary(batch.numpy())))
            trainer = network.train().bind(network.prepare(recent[-1]))
            logits = trainer(torch.arange(len(batch), device=self._device))
            loss = cross_entropy(logits, self._labels[batch], weights)
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1, 2 - 2 * step / self.steps)
            optimiser.zero_grad()
            (loss + _SPARSITY * spatial_density(network)).backward()
            optimiser.step()
            network.constrain()
        # The weights suit the statistics of attacked batches, not those of clean windows.
        _calibrate(network, torch.cat(list(recent)))
        return NetworkClassifier(network)


def _calibrate(network: Network, inputs: Tensor) -> None:
    network.bind(network.prepare(inputs)).calibrate(torch.arange(len(inputs), device=inputs.device))
