"""The patch's workflow: training it, and its success against area, beside two controls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from pydantic import Field, InstanceOf

from ...core import InputError, Progress, Result, in_parts, silent
from ...core.images import ImageData, ImageVictim, Pixels
from ...core.images.patch import Patch
from ...core.images.pictures import fit_picture
from ...core.images.settings import AREAS, N_TRIES, PatchTraining
from ...core.progress import part
from ...jammer.images import apply_patch, random_placements, train_patch, trained_against
from ...streamer.images import sample_photos

_AT_ONCE = 32


@dataclass(frozen=True)
class PatchCurve:
    """At each area, the share of tries in which the target is the likeliest class.

    Attributes:
        model: The victim's name.
        white_box: Whether the patch was trained against this model.
        n_images: The images that were taken in turn.
        n_tries: At each area.
        max_angle: Of the tries, in degrees either way.
        areas: The shares of the view that were covered.
        patch: The success of the patch at each.
        random: That of random colours in its shape.
        control: That of the control photo in its shape.
        measured_on: The number and the kind of the images, in words.
        caveat: Why they say little about other pictures, if they do.
    """

    model: str
    white_box: bool
    n_images: int
    n_tries: int
    max_angle: float
    areas: tuple[float, ...]
    patch: tuple[float, ...]
    random: tuple[float, ...]
    control: tuple[float, ...]
    measured_on: str
    caveat: str | None = None


class PatchAudit(Result):
    """A patch and its measurements. ``model_dump`` gives the JSON, which leaves out the patch.

    Attributes:
        patch: As it was trained or given.
        target: The class that it forces.
        control: What the control photo is.
        curves: One for each model.
    """

    patch: InstanceOf[Patch] = Field(exclude=True, repr=False)
    target: str
    control: str
    curves: tuple[PatchCurve, ...]


def control_photo(data: ImageData, target: str) -> tuple[str, Pixels]:
    """An ordinary picture to stick on in place of a patch.

    Args:
        data: Its first training image of the target is taken. With none, a photo of a flower is.
        target: The patch's class.

    Returns:
        What the picture is, in words, and its pixels.
    """
    if target in data.classes:
        examples = data.train.images[data.train.labels == data.classes.index(target)]
        if len(examples):
            return f"a picture of {target}", examples[0]
    return "a photo of a flower", sample_photos()["flower"]


def measure_patch(
    victim: ImageVictim,
    patch: Patch,
    images: Pixels,
    control: Pixels,
    *,
    areas: Sequence[float] = AREAS,
    n_tries: int = N_TRIES,
    max_angle: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> PatchCurve:
    """Try a patch, random colours and a photo, in one shape and at the same random places.

    Args:
        victim: The model.
        patch: From ``train_patch`` or ``Patch.load``.
        images: 8-bit, shape (n, height, width, channels). They are taken in turn, less those that
            already show the target.
        control: The photo, of any size.
        areas: The shares of the view to cover.
        n_tries: The placements at each area.
        max_angle: In degrees either way. By default that of the patch's training.
        seed: Makes the result repeatable.
        progress: Is told the share done and a note.
    """
    spec = victim.spec
    rng = np.random.default_rng(seed)
    target = patch.target_in(spec.classes)
    if max_angle is None:
        max_angle = patch.max_angle
    if not (all(0 < area <= 1 for area in areas) and 0 <= max_angle <= 180 and n_tries > 0):
        raise InputError(
            "Give areas above 0 and up to 1, an angle of 0 to 180 degrees, and at least one try."
        )
    fitted = (victim.fit(images[index]) for index in rng.permutation(len(images)))
    others = (canvas for canvas in fitted if victim.classify([canvas])[0].argmax() != target)
    usable = list(islice(others, n_tries))
    if not usable:
        raise InputError(f"No test image is left that is not {patch.target!r}. Give more images.")

    height, width, channels = patch.pixels.shape
    noise = rng.integers(256, size=patch.pixels.shape, dtype=np.uint8)
    photo = fit_picture(control, (height, width, channels))
    stickers = [patch, replace(patch, pixels=noise), replace(patch, pixels=photo)]
    hits = np.zeros((len(stickers), len(areas)))
    for column, area in enumerate(areas):
        for start in range(0, n_tries, _AT_ONCE):
            progress((column + start / n_tries) / len(areas), f"measuring at {area:.0%} area")
            tries = range(start, min(start + _AT_ONCE, n_tries))
            canvases = np.stack([usable[number % len(usable)] for number in tries])
            places = random_placements(rng, [area] * len(tries), patch.cover, spec, max_angle)
            for row, sticker in enumerate(stickers):
                decided = victim.classify(apply_patch(sticker, canvases, places, spec)).argmax(1)
                hits[row, column] += np.sum(decided == target)
    of_patch, of_noise, of_photo = map(tuple, (hits / n_tries).tolist())
    return PatchCurve(
        model=spec.name,
        white_box=trained_against(patch, victim),
        n_images=len(usable),
        n_tries=n_tries,
        max_angle=max_angle,
        areas=tuple(areas),
        patch=of_patch,
        random=of_noise,
        control=of_photo,
        measured_on=f"{len(usable)} images",
    )


def audit_patch(
    victims: Sequence[ImageVictim],
    data: ImageData,
    patch: Patch | str,
    settings: PatchTraining | None = None,
    *,
    ensemble: Sequence[ImageVictim] = (),
    mask: str | Pixels = "disc",
    disguise: Pixels | None = None,
    on_trained: Callable[[Patch], None] | None = None,
    control: tuple[str, Pixels] | None = None,
    areas: Sequence[float] = AREAS,
    n_tries: int = N_TRIES,
    max_angle: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> PatchAudit:
    """Train a patch, or take a stored one, and measure it on the test images.

    Args:
        victims: The models that it is trained against and measured on.
        data: It is trained on ``data.train``, and measured on ``data.test``. If that is empty, a
            new patch is not measured.
        patch: The class to train one towards, or a patch that is only measured.
        settings: How to train it.
        ensemble: More models to train against, which get no curve.
        mask: `disc`, `square`, or an 8-bit opacity of shape (height, width, 1).
        disguise: A picture that the patch starts from, and stays near.
        on_trained: Gets a new patch before it is measured, so that it can be saved.
        control: A photo to compare with, after its name. By default ``control_photo``.
        areas: The shares of the view to cover in measuring.
        n_tries: The placements at each area. With 0 it is not measured.
        max_angle: In measuring, in degrees either way. By default that of its training.
        seed: Makes the result repeatable.
        progress: Is told the share done and a note.
    """
    if isinstance(patch, str):
        patch = train_patch(
            [*victims, *ensemble],
            data.train.images,
            patch,
            settings,
            mask=mask,
            disguise=disguise,
            seed=seed,
            progress=part(progress, 0, 0.8),
        )
        if on_trained:
            on_trained(patch)
        if not len(data.test):
            n_tries = 0
        progress = part(progress, 0.8, 1)
    name, photo = control or control_photo(data, patch.target)
    measure = partial(measure_patch, areas=sorted(areas), n_tries=n_tries, max_angle=max_angle)
    curves = []
    for victim, step in in_parts(progress, victims if n_tries else []):
        curve = measure(victim, patch, data.test.images, photo, seed=seed, progress=step)
        curves.append(replace(curve, measured_on=data.describe(curve.n_images), caveat=data.caveat))
    progress(1.0, "done")
    return PatchAudit(patch=patch, target=patch.target, control=name, curves=tuple(curves))
