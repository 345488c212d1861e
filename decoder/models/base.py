"""What every model is: something that can be fitted to trials and loaded again. And how to fit."""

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

_RECENCY = 4  # After n steps, the average gives the newest weights a share of about this over n.
_FLAT = 0.04  # A loss this near to that of guessing earns one more round of patience.
_CALIBRATED_ON = 128  # windows, for a look at the validation loss
_FINISHED_ON = 2400  # windows, for the statistics that a decoder keeps
_DECIDED_AT_ONCE = 256


def class_weights(labels: Tensor, n_classes: int) -> Tensor:
    """Weights (n_classes,) that give every class the same share of the loss."""
    counts = torch.bincount(labels, minlength=n_classes).clamp(min=1)
    return len(labels) / (n_classes * counts.float())


def evened(index: Tensor, labels: Tensor) -> Tensor:
    """With the windows of rare classes repeated, so that even a small batch has every class."""
    own = labels[index]
    counts = torch.bincount(own)
    return index.repeat_interleave(counts.max() // counts[own])


def shuffled(index: Tensor, size: int, rng: np.random.Generator) -> Iterator[Tensor]:
    """Whole batches of ``index`` for ever, in a new order on each pass."""
    size = min(size, len(index))
    while True:
        order = index[torch.from_numpy(rng.permutation(len(index)))]
        yield from order[: len(order) // size * size].split(size)


@dataclass(eq=False)
class Fit:
    """One network on its way through training.

    Between calls of ``advance``, it holds an average of its recent weights (Polyak and Juditsky
    1992). That takes out the noise of small batches, from the network and from its validation loss.
    """

    network: Any  # a Network
    prepared: tuple[Tensor, ...]
    labels: Tensor  # of every window
    index: NDArray[np.intp]  # the windows to learn from
    schedule: Schedule
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._trainer = self.network.bind(self.prepared)
        self._index = evened(torch.from_numpy(self.index).to(self.labels.device), self.labels)
        self._weights = class_weights(self.labels[self._index], self.network.n_outputs)
        unfrozen = (weight for weight in self.learned.parameters() if weight.requires_grad)
        self._optimiser = Adam(unfrozen, self.schedule.learning_rate)
        self._batches = shuffled(self._index, self.schedule.batch_size, self.rng)
        self._aside = [weight.detach().clone() for weight in self._optimiser.weights]
        self._n_steps = 0

    @property
    def learned(self) -> nn.Module:
        """All that training changes."""
        return self.network

    def _training_logits(self, batch: Tensor) -> Tensor:
        return self._trainer(batch)

    def advance(self, n_steps: int) -> None:
        if self._n_steps:
            self._swap()
        for _ in range(n_steps):
            batch = next(self._batches)
            loss = cross_entropy(self._training_logits(batch), self.labels[batch], self._weights)
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
            self.network.constrain()
            self._average()
        self._swap()

    @torch.no_grad()
    def _average(self) -> None:
        share = _RECENCY / (_RECENCY + self._n_steps)
        torch._foreach_lerp_(self._aside, self._optimiser.weights, share)
        self._n_steps += 1

    @torch.no_grad()
    def _swap(self) -> None:
        """The optimiser's own weights and their average change places."""
        held = [weight.clone() for weight in self._optimiser.weights]
        torch._foreach_copy_(self._optimiser.weights, self._aside)
        self._aside = held

    def calibrate(self, at_most: int) -> None:
        """Set the batch norms from an even sample of the training windows."""
        stride = math.ceil(len(self._index) / at_most)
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
        recordings: Those recordings, at the decoder's rate and otherwise as they were given. To
            read one, take ``pick(spec.ch_names).blanked()``, which has NaN for its bad spans.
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
        return self._validation(self._held_out_logits(folds), steps)

    def stop_early(self, model: Any, new_fit: Callable[..., Fit] = Fit) -> Fitted:
        """Fit a network for each fold, until their pooled validation loss stops falling.

        Under cross-validation, the last of them goes on with all trials, for half as many steps.

        Args:
            model: A subclass of ``Network``.
            new_fit: Starts the training of one network.
        """
        share = len(self.splits) / (len(self.splits) + 0.5) if self.final.all() else 1.0
        stopped = self.stop_folds(model, part(self.progress, 0, share), new_fit)
        final = stopped.fits[-1]
        if self.final.all():
            learned, final = final.learned.state_dict(), stopped.start(self.final)
            final.learned.load_state_dict(learned)
            n_steps = math.ceil(stopped.steps / 2)
            for steps in range(0, n_steps, final.schedule.check_every):
                self.progress(share + (1 - share) * steps / n_steps, "fitting to all trials")
                final.advance(min(final.schedule.check_every, n_steps - steps))
        final.calibrate(at_most=_FINISHED_ON)
        return final.classifier(), self._validation(stopped.logits, stopped.steps)

    def stop_folds(
        self, model: Any, progress: Progress, new_fit: Callable[..., Fit] = Fit
    ) -> Stopped:
        """The first part of ``stop_early``: each fold's network, as it is when they stop.

        They do not go back to the lowest loss. It rises when a network grows too sure of itself,
        which is well before its decisions stop improving.
        """
        spec, trials, device = self.spec, self.trials, self.device
        usual = spec.paradigm.schedule.for_size(len(trials.windows), len(trials.labels))
        schedule = model.schedule(spec.paradigm.replace(schedule=usual))
        max_steps = self.max_steps or schedule.max_steps
        rng = np.random.default_rng(spec.seed)
        networks = [model.build(spec).to(device) for _ in range(len(self.splits) + 1)]
        prepared = model.prepare(torch.from_numpy(trials.windows).to(device))
        labels = torch.from_numpy(trials.window_labels).to(device)

        def start(fitted: Mask) -> Fit:
            index = trials.windows_of(fitted)
            return new_fit(networks.pop(), prepared, labels, index, schedule, rng)

        fits = [start(fitted) for fitted, _ in self.splits]
        truth = torch.from_numpy(self._held_out_labels())
        last_mark, steps, last_gain, done = math.inf, 0, 0, 0.0
        while steps < (due := min(last_gain + schedule.patience, max_steps)):
            n_steps = min(schedule.check_every, max_steps - steps)
            steps += n_steps
            for fit in fits:
                fit.advance(n_steps)
            # The end moves away with each gain, so the bar shows the share of the steps now due.
            done = max(done, steps / min(max(due, 2 * schedule.patience), max_steps))
            if steps < due and not last_gain:  # The loss is often flat at first.
                progress(done, "training")
                continue
            for fit in fits:
                fit.calibrate(at_most=_CALIBRATED_ON)
            logits = torch.from_numpy(self._held_out_logits([fit.classifier() for fit in fits]))
            loss = float(cross_entropy(logits, truth, class_weights(truth, len(spec.classes))))
            if loss < last_mark - schedule.min_gain:
                last_mark, last_gain = loss, steps
            elif abs(loss - math.log(len(spec.classes))) < _FLAT and steps <= 2 * schedule.patience:
                last_gain = steps  # It has yet to find a feature, be that real or noise.
            progress(min(done, 1.0), f"validation loss {loss:.3f}")
        return Stopped(fits, steps, logits.numpy(), start)

    def logits_of(self, classifier: Classifier, index: NDArray[np.intp]) -> NDArray[np.float32]:
        """Those of the windows ``index``, of which only a few are copied at a time."""
        parts = np.array_split(index, math.ceil(len(index) / _DECIDED_AT_ONCE))
        return np.concatenate([classifier.predict(self.trials.windows[part]) for part in parts])

    def _held_out_logits(self, folds: Sequence[Classifier]) -> NDArray[np.float32]:
        """Of the window that each held-out trial is decided on, for all folds in turn."""
        pairs = zip(folds, self.splits, strict=True)
        decisive = self.trials.decisive
        return np.concatenate([self.logits_of(each, decisive[mask]) for each, (_, mask) in pairs])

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
