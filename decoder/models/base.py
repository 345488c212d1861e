"""What every model is: something that can be fitted to trials and loaded again. And how to fit."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...core import InputError, Progress, Recording, in_parts
from ...core.adam import Adam
from ...core.measures import balanced_accuracy, chance_p_value
from ...core.progress import part
from ..classifier import Classifier
from ..paradigms import Schedule
from ..pipeline.trials import TrialSet
from ..spec import DecoderSpec, Validation

Mask = NDArray[np.bool_]  # (n_trials,)
Arrays = Mapping[str, np.ndarray]  # as a decoder's file holds them
Fitted = tuple[Classifier, Validation]


def class_weights(labels: Tensor, n_classes: int) -> Tensor:
    """Weights (n_classes,) that give every class the same share of the loss."""
    counts = torch.bincount(labels, minlength=n_classes).clamp(min=1)
    return len(labels) / (n_classes * counts.float())


def shuffled(index: Tensor, size: int, rng: np.random.Generator) -> Iterator[Tensor]:
    """Whole batches of ``index`` for ever, in a new order on each pass."""
    size = min(size, len(index))
    while True:
        order = index[torch.from_numpy(rng.permutation(len(index)))]
        yield from order[: len(order) // size * size].split(size)


@dataclass(eq=False)
class Fit:
    """One network on its way through training."""

    network: Any  # a Network
    prepared: tuple[Tensor, ...]
    labels: Tensor  # of every window
    index: NDArray[np.intp]  # the windows to learn from
    schedule: Schedule
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._trainer = self.network.bind(self.prepared)
        self._index = torch.from_numpy(self.index).to(self.labels.device)
        self._weights = class_weights(self.labels[self._index], self.network.n_outputs)
        self._optimiser = Adam(self.learned.parameters(), self.schedule.learning_rate)
        self._batches = shuffled(self._index, self.schedule.batch_size, self.rng)

    @property
    def learned(self) -> nn.Module:
        """All that training changes."""
        return self.network

    def _training_logits(self, batch: Tensor) -> Tensor:
        return self._trainer(batch)

    def advance(self, n_steps: int) -> None:
        for _ in range(n_steps):
            batch = next(self._batches)
            loss = cross_entropy(self._training_logits(batch), self.labels[batch], self._weights)
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
            self.network.constrain()

    def calibrate(self, at_most: int | None = None) -> None:
        """Set the batch norms from the training windows, or from an even sample of them."""
        stride = math.ceil(len(self._index) / at_most) if at_most else 1
        self._trainer.calibrate(self._index[::stride])

    def classifier(self) -> Classifier:
        return self.network.fold()


class Stopped(NamedTuple):
    """The folds' networks after early stopping."""

    fits: list[Fit]
    steps: int
    logits: NDArray[np.float32]  # (n_held_out, n_classes), of all folds in turn
    start: Callable[[Mask], Fit]  # gives one more network, for other trials


@dataclass(frozen=True, eq=False)
class Training:
    """All that a model or a defence is given to fit a classifier. Torch is seeded already.

    Attributes:
        spec: The decoder that is being made.
        trials: The windows and labels of all recordings, those for validation included.
        recordings: Those recordings, at the decoder's rate. They may hold further channels.
        splits: For each fold, masks (n_trials,) of the trials to fit and of those to hold out.
        final: The mask of the trials that the finished classifier learns from. It is all of them
            under cross-validation, and else the fitted ones of the only split.
        max_steps: The user's limit on an optimiser's steps, if any.
        device: Where to work.
        progress: Takes the share done and a note.
        origin: What the fit chose, as JSON. What it puts here is kept in the decoder's ``origin``.
    """

    spec: DecoderSpec
    trials: TrialSet
    recordings: Sequence[Recording]
    splits: Sequence[tuple[Mask, Mask]]
    final: Mask
    max_steps: int | None
    device: torch.device
    progress: Progress
    origin: dict[str, Any] = field(default_factory=dict)

    def cross_validate(self, fit: Callable[[Mask, Progress], Classifier], steps: int = 0) -> Fitted:
        """Score a recipe that needs no early stopping, and fit the final classifier with it.

        Args:
            fit: Gives a classifier that has learned from the trials in a mask.
            steps: The optimiser's steps, for the record.
        """
        masks = [fitted for fitted, _ in self.splits]
        if self.final.all():
            masks.append(self.final)
        fits = [fit(mask, progress) for mask, progress in in_parts(self.progress, masks)]
        return fits[-1], self.validate(fits[: len(self.splits)], steps)

    def validate(self, folds: Sequence[Classifier], steps: int) -> Validation:
        """How the classifier of each fold does on the trials that it did not learn from."""
        logits = [each.predict(x) for each, x in zip(folds, self._held_out_windows(), strict=True)]
        return self._validation(np.concatenate(logits), steps)

    def stop_early(self, model: Any, new_fit: Callable[..., Fit] = Fit) -> Fitted:
        """Fit a network for each fold, until their pooled validation loss stops falling.

        Under cross-validation, a last one then learns from all trials for the best number of steps.

        Args:
            model: A subclass of ``Network``.
            new_fit: Starts the training of one network.
        """
        share = len(self.splits) / (len(self.splits) + 1) if self.final.all() else 1.0
        stopped = self.stop_folds(model, part(self.progress, 0, share), new_fit)
        if self.final.all():
            final = stopped.start(self.final)
            for steps in range(0, stopped.steps, final.schedule.check_every):
                self.progress(share + (1 - share) * steps / stopped.steps, "fitting to all trials")
                final.advance(min(final.schedule.check_every, stopped.steps - steps))
        else:
            final = stopped.fits[0]
        final.calibrate()
        return final.classifier(), self._validation(stopped.logits, stopped.steps)

    def stop_folds(
        self, model: Any, progress: Progress, new_fit: Callable[..., Fit] = Fit
    ) -> Stopped:
        """The first part of ``stop_early``: each fold's network, as it was at the best step."""
        spec, trials, device = self.spec, self.trials, self.device
        schedule = model.schedule(spec.paradigm).for_size(len(trials.windows))
        max_steps = self.max_steps or schedule.max_steps
        rng = np.random.default_rng(spec.seed)
        networks = [model.build(spec).to(device) for _ in range(len(self.splits) + 1)]
        prepared = model.prepare(torch.from_numpy(trials.windows).to(device))
        labels = torch.from_numpy(trials.window_labels).to(device)

        def start(fitted: Mask) -> Fit:
            index = trials.windows_of(fitted)
            return new_fit(networks.pop(), prepared, labels, index, schedule, rng)

        fits = [start(fitted) for fitted, _ in self.splits]
        held_out = [torch.from_numpy(windows).to(device) for windows in self._held_out_windows()]
        truth = torch.from_numpy(self._held_out_labels()).to(device)
        best_loss = last_mark = math.inf
        steps = best_steps = last_gain = 0
        done = 0.0
        while steps < max_steps and steps - last_gain < schedule.patience:
            n_steps = min(schedule.check_every, max_steps - steps)
            steps += n_steps
            for fit in fits:
                fit.advance(n_steps)
                fit.calibrate(at_most=256)
            pairs = zip(fits, held_out, strict=True)
            logits = torch.cat([fit.classifier()(windows) for fit, windows in pairs])
            loss = float(cross_entropy(logits, truth, class_weights(truth, len(spec.classes))))
            if loss < last_mark - schedule.min_gain:
                last_mark, last_gain = loss, steps
            if not best_steps or loss < best_loss:
                best_loss, best_steps, best_logits = loss, steps, logits
                best_weights = [copy.deepcopy(fit.learned.state_dict()) for fit in fits]
            # The end moves away with each gain, so the bar shows the share of the steps now due.
            done = max(done, steps / min(last_gain + schedule.patience, max_steps))
            progress(min(done, 1.0), f"validation loss {best_loss:.3f}")
        for fit, weights in zip(fits, best_weights, strict=True):
            fit.learned.load_state_dict(weights)
        return Stopped(fits, best_steps, best_logits.cpu().numpy(), start)

    def _held_out_windows(self) -> list[NDArray[np.float32]]:
        """For each fold, the window that each held-out trial is decided on."""
        return [self.trials.windows[self.trials.decisive[mask]] for _, mask in self.splits]

    def _held_out_labels(self) -> NDArray[np.intp]:
        """The labels of those windows, of all folds in turn."""
        return np.concatenate([self.trials.labels[mask] for _, mask in self.splits])

    def _validation(self, logits: NDArray[np.float32], steps: int) -> Validation:
        """The scores of their logits, shape (n_held_out, n_classes)."""
        if np.isnan(logits).any():
            raise InputError(
                "Training made the model's output not a number. Check its code for a logarithm, a "
                "root or a division that can meet zero."
            )
        labels, decided = self._held_out_labels(), logits.argmax(1)
        return Validation(
            n_trials=len(labels),
            rca=float(np.mean(labels == decided)),
            bca=balanced_accuracy(labels, decided),
            p_value=chance_p_value(labels, decided),
            steps=steps,
        )


class Model(ABC):
    """A kind of classifier that ``train`` can fit. For a neural network, subclass ``Network``.

    A package adds one to ``MODELS`` with an entry point in the group ``neurojam.models``.

    Attributes:
        name: What users type and files store. By default the class's name in lower case.
        title: For menus and tables. By default the class's name.
        summary: One sentence, for the report.
        is_network: Whether it is a ``Network``, as some defences and all substitutes need.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    is_network: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = vars(cls).get("name", cls.__name__.lower())
        cls.title = vars(cls).get("title", cls.__name__)
        cls.summary = vars(cls).get("summary", f"{cls.title} comes from another package.")

    @classmethod
    @abstractmethod
    def fit(cls, training: Training) -> Fitted:
        """A classifier, and how it did on held-out trials, as from ``training.cross_validate``."""

    @classmethod
    @abstractmethod
    def load(cls, spec: DecoderSpec, arrays: Arrays, device: torch.device) -> Classifier:
        """The classifier whose ``arrays()`` these are.

        They come from a file, so check their shapes. Any error marks the file as damaged.
        """
