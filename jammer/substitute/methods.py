"""The methods by which a substitute learns: which queries to make, and what to do with answers."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, l1_loss, mse_loss

from ...core.adam import Adam
from ..attacks.problem import Model
from .spaces import QuerySpace

_DAST_BATCH = 500  # queries
_DAST_CALIBRATED_ON = 200
_DAST_LEARNING_RATE = 1e-4
_ALPHA = 0.2
_BETA = 1.0  # what the first author suggests for MNIST

_MIN_ROUND, _MAX_ROUND = 100, 5000  # queries
_GROWTH = 0.1  # a round adds this share to the queries so far
_MIN_STEPS = 20  # of the substitute in a round, however few queries the round adds
_AVERAGED = 0.05  # about this share of the latest steps makes up the average
_BATCH = 128  # inputs generated at once, and calibrated on


class Substitute(ABC):
    """The network that becomes the substitute. The caller builds it."""

    network: nn.Module

    def optimiser(self, rate: float) -> Adam:
        """An optimiser of the weights, each with its share of this learning rate."""
        return Adam(self.network.parameters(), rate)

    @abstractmethod
    def logits(self, inputs: Tensor) -> Tensor:
        """Logits (B, n_classes) for training, differentiable in weights and inputs."""

    @abstractmethod
    def calibrate(self, inputs: Tensor) -> None:
        """Prepare for inference, with these inputs as a sample for the batch norms."""

    @abstractmethod
    def frozen(self) -> Model:
        """The present network in inference mode, differentiable in its inputs."""


class Learner(ABC):
    """Works in rounds: it proposes queries, then learns from the answers."""

    modules: list[nn.Module]  # with the optimisers, all that a resumed run needs
    optimisers: list[Adam]

    def __init__(self, substitute: Substitute, space: QuerySpace, labels_only: bool) -> None:
        self.substitute, self.space, self.labels_only = substitute, space, labels_only
        self.device = next(substitute.network.parameters()).device

    @abstractmethod
    def round_size(self, spent: int) -> int:
        """The queries of the round that follows ``spent`` queries."""

    @abstractmethod
    def propose(self, n_queries: int) -> Tensor:
        """The codes of the next queries."""

    @abstractmethod
    def learn(self, codes: NDArray[np.uint8], answers: NDArray[np.float32], n_new: int) -> None:
        """Learn from every query so far. The last ``n_new`` are this round's."""

    @abstractmethod
    def best(self) -> Substitute:
        """The best copy so far, ready for inference."""

    def inputs(self, codes: NDArray[np.uint8]) -> Tensor:
        return self.space.decode(torch.from_numpy(np.ascontiguousarray(codes)).to(self.device))

    def even_classes(self, n_inputs: int) -> Tensor:
        """Intended classes (n_inputs,), each as often as any other."""
        n_classes = self.space.n_classes
        order = torch.randperm(n_classes).repeat(math.ceil(n_inputs / n_classes))
        return order[:n_inputs].to(self.device)


def descend(optimiser: Adam, loss: Tensor) -> None:
    """One step. No gradient is worked out for weights that the optimiser does not hold."""
    optimiser.zero_grad()
    loss.backward(inputs=[weight for weight in optimiser.weights if weight.requires_grad])
    optimiser.step()


def disagreement(logits: Tensor, answers: Tensor, beta: float) -> Tensor:
    return cross_entropy(logits, answers.argmax(1)) + beta * mse_loss(logits.softmax(1), answers)


class Dast(Learner):
    """DaST as published (Zhou et al. 2020, arXiv 2003.12703).

    The settings are those of the authors' code. The disagreement ``d`` is the cross-entropy of the
    substitute against the victim's label, plus ``beta`` times the mean squared difference of their
    probabilities. The substitute minimises ``d``. The generator minimises ``exp(-d) + alpha * C``,
    where ``C`` is the substitute's cross-entropy against the class that each query was meant to be.
    DaST-L, with labels only, has ``beta`` = 0.

    Each batch gives one step of the substitute and one of the generator, and is then dropped.
    """

    def __init__(self, substitute: Substitute, space: QuerySpace, labels_only: bool) -> None:
        super().__init__(substitute, space, labels_only)
        self._generator = space.generator(published=True).to(self.device)
        self._alpha = torch.tensor(_ALPHA, device=self.device)
        self._generator.register_buffer("alpha", self._alpha)
        self.modules = [substitute.network, self._generator]
        self.optimisers = [
            Adam(module.parameters(), _DAST_LEARNING_RATE, (0.5, 0.999)) for module in self.modules
        ]
        self._intended = self._generated = torch.empty(0)

    def round_size(self, spent: int) -> int:
        return _DAST_BATCH

    def propose(self, n_queries: int) -> Tensor:
        self._intended = self.even_classes(n_queries)
        self._generated = self._generator(self._intended)
        return self.space.encode(self._generated)

    def learn(self, codes: NDArray[np.uint8], answers: NDArray[np.float32], n_new: int) -> None:
        replies = torch.tensor(answers[-n_new:], device=self.device)
        beta = 0.0 if self.labels_only else _BETA
        logits = self.substitute.logits(self.inputs(codes[-n_new:]))
        descend(self.optimisers[0], disagreement(logits, replies, beta))

        logits = self.substitute.logits(self._generated)
        control = cross_entropy(logits, self._intended)
        gap = disagreement(logits, replies, beta)
        descend(self.optimisers[1], torch.exp(-gap) + self._alpha * control)
        if control <= 0.1:
            self._alpha.copy_(control.detach())

    def best(self) -> Substitute:
        self.substitute.calibrate(self._generated.detach()[:_DAST_CALIBRATED_ON])
        return self.substitute


def recovered_logits(probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    """Logits with a mean of 0. A probability of 0 counts as the smallest that the victim gave."""
    logs = np.log(np.maximum(probabilities, probabilities[probabilities > 0].min()))
    return logs - logs.mean(1, keepdims=True)


class ExperienceReplay(Learner):
    """The default: DaST's generator and substitute, changed so that learning does not stall.

    - Every answer is kept and learned from again (DisGUIDE, Rosenthal et al. 2023).
    - The loss is the mean absolute difference of logits (DFME, Truong et al. 2021, arXiv
      2011.14779), whose gradient does not vanish as the two networks come to agree.
    - The generator trains against the substitute alone, so its steps cost no query (IDEAL, Zhang et
      al., arXiv 2205.11158). It aims at every class equally, and only reshapes fresh noise.
    - The result is a running average of the weights, so a run can stop at any count.

    Without ``generate`` it queries plain noise, and is the random-query control.
    """

    def __init__(
        self, substitute: Substitute, space: QuerySpace, labels_only: bool, *, generate: bool = True
    ) -> None:
        super().__init__(substitute, space, labels_only)
        self._average = copy.deepcopy(substitute)
        self.modules = [substitute.network, self._average.network]
        self.optimisers = [substitute.optimiser(space.learning_rate)]
        self._generator = space.generator(published=False).to(self.device) if generate else None
        if self._generator:
            self.modules.append(self._generator)
            self.optimisers.append(Adam(self._generator.parameters(), space.generator_rate))

    def round_size(self, spent: int) -> int:
        return min(max(round(_GROWTH * spent), _MIN_ROUND), _MAX_ROUND)

    @torch.no_grad()
    def propose(self, n_queries: int) -> Tensor:
        generator, space = self._generator, self.space
        batches = (
            generator(classes) if generator else space.noise(len(classes), self.device)
            for classes in self.even_classes(n_queries).split(_BATCH)
        )
        return torch.cat([space.encode(batch) for batch in batches])

    def learn(self, codes: NDArray[np.uint8], answers: NDArray[np.float32], n_new: int) -> None:
        space = self.space
        targets = answers if self.labels_only else recovered_logits(answers)
        n_steps = max(math.ceil(space.passes * n_new / space.batch_size), _MIN_STEPS)
        # A query is replayed more often if the victim rarely decides for its class.
        labels = answers.argmax(1)
        chances = torch.from_numpy(np.bincount(labels)[labels] ** -0.5)
        for rows in torch.multinomial(chances, n_steps * space.batch_size, True).chunk(n_steps):
            self._step(self.inputs(codes[rows.numpy()]), torch.from_numpy(targets[rows.numpy()]))
        sample = torch.multinomial(chances, 2 * _BATCH, True).numpy()
        self._average.calibrate(self.inputs(codes[sample]))
        if self._generator:
            self._steer(self._generator)

    def _step(self, inputs: Tensor, targets: Tensor) -> None:
        logits, targets = self.substitute.logits(inputs), targets.to(self.device)
        if self.labels_only:
            loss = cross_entropy(logits, targets)
        else:
            loss = l1_loss(logits - logits.mean(1, keepdim=True), targets)
        optimiser = self.optimisers[0]
        descend(optimiser, loss)
        n_steps = float(torch.stack([each.step for each in optimiser.moments]).max())
        pairs = zip(*(module.parameters() for module in self.modules[:2]), strict=True)
        for latest, mean in pairs:
            mean.data.lerp_(latest.data, 1 / (1 + _AVERAGED * n_steps))

    def _steer(self, generator: torch.nn.Module) -> None:
        """Teach the generator to give what the substitute takes for each intended class."""
        model, space = self._average.frozen(), self.space
        for _ in range(space.generator_steps):
            classes = self.even_classes(space.batch_size)
            loss = cross_entropy(model(generator(classes)) / space.temperature, classes)
            descend(self.optimisers[1], loss)

    def best(self) -> Substitute:
        return self._average


METHODS: dict[str, Callable[[Substitute, QuerySpace, bool], Learner]] = {
    "replay": ExperienceReplay,
    "dast": Dast,
    "random": partial(ExperienceReplay, generate=False),
}
