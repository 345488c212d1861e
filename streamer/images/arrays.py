"""Images and labels as users keep them in arrays, brought into one form."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ...core import InputError
from ...core.images import ImageData, ImageSet, Pixels

MAX_BYTES = 4 * 2**30
TEST_SHARE = 0.2

Fit = Callable[[Pixels], Pixels]
Part = tuple[NDArray, NDArray | None]
"""Images and their labels, as they were stored."""


def check_size(n_bytes: int, source: object) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(f"{source} holds over {MAX_BYTES >> 30} GiB of images. Use a part of it.")


def hold_out(images: ImageSet) -> tuple[ImageSet, ImageSet]:
    """A fifth of each class to test on. No seed changes it, so every command holds out the same."""
    rng, held = np.random.default_rng(0), np.zeros(len(images), bool)
    for label in np.unique(images.labels):
        members = rng.permutation(np.flatnonzero(images.labels == label))
        held[members[: min(math.ceil(TEST_SHARE * len(members)), len(members) - 1)]] = True
    return images.take(~held), images.take(held)


def _pixels(array: NDArray, source: str) -> Pixels:
    if array.ndim == 3:
        array = array[..., None]
    elif array.ndim == 4 and array.shape[3] not in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim != 4 or array.shape[3] not in (1, 3) or not array.size:
        raise InputError(
            f"The images in {source} must be grey or RGB, with shape (n, height, width), "
            "(n, height, width, channels) or (n, channels, height, width)."
        )
    if array.dtype.kind not in "buif" or not (array.min() >= 0 and array.max() <= 255):
        raise InputError(f"The images in {source} must hold numbers from 0 to 1, or 0 to 255.")
    if array.dtype.kind in "bf":
        array = np.rint(array * (255.0 if array.max() <= 1 else 1.0))
    return np.ascontiguousarray(array, np.uint8)


def _labels(array: NDArray, n_images: int, source: str) -> NDArray:
    if array.ndim == 2:  # a column, or one-hot rows
        array = array[:, 0] if array.shape[1] == 1 else array.argmax(1)
    if array.shape != (n_images,):
        raise InputError(f"{source} has {n_images} images and {array.size} labels. Give one each.")
    if array.dtype.kind in "SU":
        return array.astype(str)
    if array.dtype.kind not in "buif" or not np.all(np.isfinite(array) & (array == array // 1)):
        raise InputError(f"The labels in {source} must be whole numbers or names.")
    return array.astype(np.intp)


def assemble(source: str, parts: Sequence[Part], names: Sequence[str] | None = None) -> ImageData:
    """From the training part and, if the source has one, its test part."""
    images = [_pixels(array, source) for array, _ in parts]
    if len({array.shape[1:] for array in images}) > 1:
        raise InputError(f"The training and test images in {source} differ in shape. Make it one.")
    given = [_labels(labels, len(array), source) for array, labels in parts if labels is not None]
    classes: tuple[str, ...] = ()
    if not given:
        labels = [np.full(len(array), -1) for array in images]
    elif len(given) < len(parts):
        raise InputError(f"Only a part of {source} has labels. Label all of it.")
    else:
        classes, labels = _number(given, names, source)
    sets = [ImageSet(*pair) for pair in zip(images, labels, strict=True)]
    train, test = sets if len(sets) == 2 else hold_out(sets[0])
    return ImageData(source, classes, train, test)


def _number(
    labels: Sequence[NDArray], names: Sequence[str] | None, source: str
) -> tuple[tuple[str, ...], list[NDArray[np.intp]]]:
    values = np.unique(np.concatenate(labels))
    if names is None or values.dtype.kind == "U":
        return tuple(map(str, values)), [np.searchsorted(values, part) for part in labels]
    if values[0] < 0 or values[-1] >= len(names):
        raise InputError(
            f"{source} names {len(names)} classes, and its labels run from {values[0]} to "
            f"{values[-1]}. Number them from 0."
        )
    return tuple(names), list(labels)
