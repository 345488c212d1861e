"""The one-pixel attack over many images, with the four measures of Su et al. 2017."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from pydantic import Field, field_serializer

from ...core import InputError, Progress, Result, in_parts, option, silent
from ...core.images import ImageData, ImageSet, ImageVictim, Pixels, find_class
from ...core.images.settings import N_IMAGES, PixelMethod, PixelSearch
from ...core.measures import share, wilson_interval
from ...core.progress import part
from ...jammer.images import PixelResult, one_pixel

MAX_ALL_TARGETS = 100  # classes


class PixelStudy(Result):
    """The paper's four measures, of one search over many images.

    Attributes:
        classes: The model's. They are left out of the JSON.
        n_images: How many were attacked.
        n_attempts: One for each image and target.
        success_rate: The share of the attempts that succeeded.
        interval: Its 95% interval. It counts images, since attempts on one are not independent,
            and all crops of one photo count as one.
        confidence: The mean probability of the new class, over the successes.
        n_target_classes: How many images reached 0, 1, 2... other classes.
        pairs: The successes from each original class to each new one, by their numbers.
        mean_queries: Of an attempt.
    """

    classes: tuple[str, ...] = Field(exclude=True, repr=False)
    n_images: int
    n_attempts: int
    success_rate: float
    interval: tuple[float, float]
    confidence: float | None
    n_target_classes: list[int]
    pairs: Counter[tuple[int, int]]
    mean_queries: float

    @field_serializer("pairs")
    def _named(self, pairs: Counter[tuple[int, int]]) -> list[dict[str, str | int]]:
        return [
            {"original": self.classes[original], "target": self.classes[new], "count": count}
            for (original, new), count in sorted(pairs.items())
        ]


class PixelAudit(PixelStudy):
    """The measures of the evolution. ``model_dump`` gives the JSON.

    Attributes:
        model: The victim's name.
        pixels: How many an attempt may change.
        budget: The most queries of an attempt.
        control: The measures of random search, if it was run.
        measured_on: The number and the kind of the images, in words.
        caveat: Why they say little about other pictures, if they do.
    """

    model: str
    pixels: int
    budget: int
    control: PixelStudy | None
    measured_on: str
    caveat: str | None


def correctly_classified(
    victim: ImageVictim,
    data: ImageData,
    n_images: int,
    *,
    without: int | None = None,
    seed: int = 0,
) -> list[Pixels]:
    """Random test images that the model gets right, or any if there are no labels.

    Those of the class ``without`` are left out.
    """
    numbers = [find_class(name, victim.spec.classes) for name in data.classes]
    chosen: list[Pixels] = []
    for index in np.random.default_rng(seed).permutation(len(data.test)):
        image, label = data.test.images[index], data.test.labels[index]
        decided = victim.classify([image])[0].argmax()
        if decided != without and (label < 0 or decided == numbers[label]):
            chosen.append(image)
        if len(chosen) == n_images:
            break
    if not chosen:
        raise InputError(
            f"{data.name} has no test image to attack: {victim.spec.name} gets none right, or all "
            "are the target. Give the data that the model is for."
        )
    return chosen


def least_sure(victim: ImageVictim, images: ImageSet, count: int) -> ImageSet:
    """Of the images that the model gets right, those that it is least sure of: the easiest."""
    probabilities = victim.classify(images.images)
    order = np.argsort(probabilities.max(1), kind="stable")
    right = probabilities.argmax(1) == images.labels
    return images.take(order[right[order]][:count])


def _study(
    attempts: Iterable[tuple[int, PixelResult]], classes: tuple[str, ...], n_independent: int
) -> PixelStudy:
    """The measures of these attempts. Each comes with the number of its image."""
    reached: Counter[int] = Counter()
    pairs: Counter[tuple[int, int]] = Counter()
    successes, confidences, queries = [], [], []
    for number, found in attempts:
        reached[number] += found.success
        successes.append(found.success)
        queries.append(found.queries)
        if found.success:
            pairs[found.original, found.predicted] += 1
            confidences.append(found.confidence)
    rate = share(successes).value
    return PixelStudy(
        classes=classes,
        n_images=len(reached),
        n_attempts=len(successes),
        success_rate=rate,
        interval=wilson_interval(rate, n_independent),
        confidence=float(np.mean(confidences)) if confidences else None,
        n_target_classes=np.bincount([*reached.values()]).tolist(),
        pairs=pairs,
        mean_queries=float(np.mean(queries)),
    )


def audit_pixels(
    victim: ImageVictim,
    data: ImageData,
    search: PixelSearch,
    *,
    target: str | None = None,
    all_targets: bool = False,
    n_images: int = N_IMAGES,
    control: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> PixelAudit:
    """Run the one-pixel attack on random test images that the model gets right.

    Args:
        victim: The model.
        data: The images, of which only ``data.test`` is used.
        search: The number of pixels, the budget and when to stop.
        target: The class to force. With None, any other class will do.
        all_targets: In place of ``target``: attack each image towards each other class in turn.
        n_images: The most images to attack.
        control: Also run random search, with the same budget.
        seed: Makes the result repeatable.
        progress: Is told the share done and a note.
    """
    classes = victim.spec.classes
    if all_targets and target is not None:
        raise InputError(f"Give {option('target')} or {option('all_targets')}, not both.")
    if all_targets and len(classes) > MAX_ALL_TARGETS:
        raise InputError(
            f"{option('all_targets')} would run {len(classes)} attacks on each image. "
            f"Use {option('target')}."
        )
    aim = None if target is None else find_class(target, classes)
    images = correctly_classified(victim, data, n_images, without=aim, seed=seed)
    aims = range(len(classes)) if all_targets else [aim]
    decided = victim.classify(images).argmax(1).tolist()
    attempts = [(row, each) for row, own in enumerate(decided) for each in aims if each != own]
    if not attempts:
        raise InputError("Every image is the target already. Choose another target.")

    seeds = np.random.SeedSequence(seed).generate_state(len(attempts)).tolist()

    def attack(method: PixelMethod, progress: Progress) -> Iterator[tuple[int, PixelResult]]:
        run = partial(one_pixel, victim, search=search, method=method)
        for ((row, goal), step), own_seed in zip(in_parts(progress, attempts), seeds, strict=True):
            yield row, run(images[row], goal, seed=own_seed, progress=step)

    middle = 0.5 if control else 1.0
    n_independent = len(set(decided)) if data.cropped else len(images)  # A class is one photo.
    study = partial(_study, classes=classes, n_independent=n_independent)
    evolved = study(attack("evolution", part(progress, 0, middle)))
    guessed = study(attack("random", part(progress, middle, 1))) if control else None
    return PixelAudit(
        **dict(evolved),
        model=victim.spec.name,
        pixels=search.pixels,
        budget=search.budget,
        control=guessed,
        measured_on=data.describe(evolved.n_images, "images"),
        caveat=data.caveat,
    )
