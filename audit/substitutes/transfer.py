"""Scoring a finished substitute on real data. None of this reaches the attacker."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import DEFAULT_XI, InputError, find_name
from ...core.device import gpu_memory
from ...core.images import ImageData, ImageSet, ImageSpec, Pixels, find_class
from ...core.images.tensors import as_floats
from ...core.measures import measure_clean, share
from ...decoder import Classifier, Decoder
from ...decoder.images import ImageClassifier
from ...jammer import Goal, TrialBatch, craft_many
from ...jammer.attacks import carlini_wagner, pgd
from ...jammer.substitute import Predict, decisions
from ...streamer import Recordings, as_recordings
from ..evaluation import evaluate
from .training import EegVictim, PictureVictim

ATTACKS = ("fgsm", "bim", "pgd", "cw")
_LIMITS = {1: 0.25, 3: 8 / 255}  # by channels: the usual ones of MNIST and of CIFAR-10
_BATCH_VALUES = 2**17  # of the images that are attacked at once


def held_out(data: ImageData, spec: ImageSpec, n_images: int, seed: int = 0) -> ImageSet:
    """Random test canvases as the victim sees them, labelled with its class numbers."""
    if not len(data.test):
        raise InputError(f"{data.name} leaves no image to test on. Give more images.")
    chosen = data.test.take(np.random.default_rng(seed).permutation(len(data.test))[:n_images])
    numbers = np.array([*(find_class(name, spec.classes) for name in data.classes), -1])
    return ImageSet(spec.crop(chosen.images), numbers[chosen.labels])


def _decide(victim: PictureVictim, views: Pixels) -> NDArray[np.intp]:
    return decisions(victim.probabilities, views, len(victim.spec.classes)).argmax(1)


def _attack(name: str, batch: TrialBatch, seed: int) -> Tensor:
    """With the steps of DaST's evaluation, which are scaled here to the limit."""
    if name == "cw":
        effort: dict[str, Any] = {"n_searches": 10, "n_steps": 12, "learning_rate": 0.45}
        return carlini_wagner(
            batch.model, batch.inputs, batch.labels, targeted=batch.targeted, **effort
        )
    steps = {"fgsm": (1, 1.0), "bim": (120, 0.08), "pgd": (11 if batch.targeted else 6, 0.12)}
    n_steps, step = steps[name]
    start = torch.Generator().manual_seed(seed) if name == "pgd" else None
    return pgd(batch, n_steps, step * batch.xi, random_start=start, bounds=(0, 1))


class ImageJudge:
    """Measures substitutes against one victim, on the same images, outside any budget.

    Args:
        victim: As for ``substitute_classifiers``.
        images: Real views with the victim's class numbers, as from ``held_out``.
        limit: Of the attacks: L-infinity, from 1/255 to 1. By default 0.25 for grey images, and
            8/255 for colour.
        seed: Of the attacks' targets and starts.
    """

    def __init__(
        self, victim: PictureVictim, images: ImageSet, limit: float | None = None, seed: int = 0
    ) -> None:
        self.limit = _LIMITS[victim.spec.view[2]] if limit is None else limit
        if not 1 / 255 <= self.limit <= 1:
            raise InputError(f"The limit is a share of white, from 1/255 to 1, not {limit:g}.")
        self._victim, self._images, self._seed = victim, images, seed
        self.transfer_title = f"untargeted BIM at {self.limit:.3g}"
        self._decided = _decide(victim, images.images)
        # Success is counted on the images that the victim gets right, or on all unlabelled ones.
        self._right = (images.labels < 0) | (images.labels == self._decided)
        self.n_attacked = int(self._right.sum())
        if not self.n_attacked:
            raise InputError("The victim gets none of these images right. Test on its own task.")

    def likeness(self, substitute: ImageClassifier) -> dict[str, float | None]:
        """Its accuracy, if there are labels, and the share that it decides as the victim does."""
        labels = self._images.labels
        decided = substitute.probabilities(self._images.images).argmax(1)
        return {
            "accuracy": share(decided == labels).value if (labels >= 0).all() else None,
            "agreement": share(decided == self._decided).value,
        }

    def transfer(
        self, substitute: ImageClassifier, attack: str, *, targeted: bool = False
    ) -> float:
        """How often 8-bit examples made on the substitute work on the victim.

        Each image's target is a random other class. C&W has no L-infinity limit.
        """
        attack = find_name("attack", attack, ATTACKS)
        n_classes = len(self._victim.spec.classes)
        views, aims = self._images.images[self._right], self._decided[self._right]
        if targeted:
            shifts = np.random.default_rng([self._seed, 6]).integers(1, n_classes, len(aims))
            aims = (aims + shifts) % n_classes
        most = 255 if attack == "cw" else int(255 * self.limit + 1e-6)
        size = max(1, _BATCH_VALUES // views[0].size)
        attacked = []
        for start in range(0, len(views), size):
            rows = slice(start, start + size)
            inputs = as_floats(views[rows], substitute.device)
            labels = torch.from_numpy(aims[rows]).to(substitute.device)
            batch = TrialBatch(substitute.logits, inputs, labels, self.limit, targeted)
            with gpu_memory():
                found = _attack(attack, batch, self._seed + start)
            change = (255 * (found - inputs)).round().clamp(-most, most).permute(0, 2, 3, 1)
            attacked.append((views[rows] + change.numpy(force=True)).astype(np.uint8))
        decided = _decide(self._victim, np.concatenate(attacked))
        return share(decided == aims if targeted else decided != aims).value

    def point(self, substitute: ImageClassifier) -> dict[str, float | None]:
        """What the curve shows. Its transfer is untargeted BIM's."""
        return self.likeness(substitute) | {"transfer": self.transfer(substitute, "bim")}

    def table(self, substitute: ImageClassifier) -> dict[str, dict[str, float]]:
        return {
            aim: {name: self.transfer(substitute, name, targeted=targeted) for name in ATTACKS}
            for aim, targeted in (("non_target", False), ("target", True))
        }

    def summary(self, substitute: ImageClassifier) -> dict[str, Any]:
        """What was tested, and the table of all attacks on this substitute, as JSON."""
        counts = {"n_images": len(self._images), "n_attacked": self.n_attacked}
        return {**counts, "limit": self.limit, "attacks": self.table(substitute)}


@dataclass(frozen=True)
class _Asked(Classifier):
    """Lets a victim that is only a function be evaluated as a decoder."""

    ask: Predict
    n_classes: int

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        return decisions(self.ask, windows, self.n_classes)

    def arrays(self) -> dict[str, np.ndarray]:
        raise InputError("A victim behind an endpoint has no weights to save.")


class EegJudge:
    """Measures substitutes against one victim, on the same recordings, outside any budget.

    Args:
        victim: As for ``substitute_decoders``.
        recordings: A path, an ``mne.io.Raw``, an ``mne.Epochs`` or a ``Recording``, alone or in a
            list.
        xi: The budget of the templates, as a share of each channel's spread.
        seed: Of the templates and their placement.
    """

    def __init__(
        self, victim: EegVictim, recordings: Recordings, xi: float = DEFAULT_XI, seed: int = 0
    ) -> None:
        if not isinstance(victim, Decoder):
            victim = Decoder(victim.spec, _Asked(victim.predict, len(victim.spec.classes)))
        self._victim, self._xi, self._seed = victim, xi, seed
        spells = victim.spec.default_timing == "chosen"
        targets = [None] if spells else victim.spec.classes
        self._goals = [Goal(target=name, xi=xi) for name in targets]
        self._recordings = as_recordings(recordings)
        self.clean = evaluate(victim, self._recordings)
        measure = "attacker's score" if spells else "mean target rate"
        self.transfer_title = f"{measure} at xi {xi:g}"

    def target_rates(self, substitute: Decoder) -> dict[str, float]:
        """The victim's target rate on the stream, for a template made with no recording.

        A speller has one, under `any text`: the attacker's score.
        """
        rates = {}
        for template in craft_many(substitute, [], self._goals, seed=self._seed):
            evaluation = evaluate(self._victim, self._recordings, template, seed=self._seed)
            if template.speller and evaluation.speller:
                rate = evaluation.speller.measures["attacked"]["attacker_score"].value
            else:
                rate, _ = evaluation.rates()
            rates[template.aim] = rate
        return rates

    def point(self, substitute: Decoder) -> dict[str, object]:
        """What the curve shows. Its transfer is the mean target rate over the classes."""
        trials = evaluate(substitute, self._recordings).trials
        pairs = zip(trials, self.clean.trials, strict=True)
        rates = self.target_rates(substitute)
        return {
            "accuracy": measure_clean(trials)["rca"].value,
            "agreement": share([own.clean == other.clean for own, other in pairs]).value,
            "transfer": float(np.mean([*rates.values()])),
            "target_rates": rates,
        }

    def summary(self, substitute: Decoder) -> dict[str, Any]:
        """What was tested, as JSON. It is the same for every substitute."""
        return {"n_trials": len(self.clean.trials), "xi": self._xi, "warnings": self.clean.warnings}
