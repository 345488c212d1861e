"""Sets of images, and all that an attack may know of an image classifier."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..errors import InputError, in_json, spelled, unknown
from ..settings import Settings

if TYPE_CHECKING:
    from torch import Tensor, device

Pixels = NDArray[np.uint8]
"""Shape (..., height, width, channels), with 1 channel for grey and 3 for RGB."""

Shape = tuple[int, int, int]
"""Height, width and channels."""

CROPS_CAVEAT = (
    "There are only two photos. Training takes its crops from other parts of the same two, so this "
    "says little about new pictures."
)


@dataclass(frozen=True, eq=False)
class ImageSet:
    images: Pixels  # (n, height, width, channels)
    labels: NDArray[np.intp]  # (n,), into the classes; -1 where there are none

    def __len__(self) -> int:
        return len(self.images)

    def take(self, index: NDArray[np.intp] | NDArray[np.bool_] | slice) -> "ImageSet":
        return ImageSet(self.images[index], self.labels[index])


@dataclass(frozen=True, eq=False)
class ImageData:
    """Images to learn from, and others to measure on. Unlabelled images have no classes.

    If they are ``cropped``, each class is one sample photo. Its test crops share no pixel with its
    training crops, but they overlap each other, and are no new pictures.
    """

    name: str
    classes: tuple[str, ...]
    train: ImageSet
    test: ImageSet
    cropped: bool = False

    def describe(self, count: int, kind: str = "held-out images") -> str:
        """``count`` of its images in words: as that ``kind``, unless they are mere crops."""
        return f"{count} {'crops of the sample photos' if self.cropped else kind}"

    @property
    def caveat(self) -> str | None:
        """What to say beside a figure from its test images."""
        return CROPS_CAVEAT if self.cropped else None


@dataclass(frozen=True)
class ImageSpec:
    """A classifier's input and output.

    A *canvas* is a picture of the one size that the model's preprocessing does not resample, so a
    pixel changed on it reaches the network as it is. The network sees its centre, the *view*.
    """

    name: str
    classes: tuple[str, ...]
    canvas: Shape
    view: Shape

    @property
    def is_large(self) -> bool:
        """Whether the model takes photos, and not thumbnails."""
        return min(self.view[:2]) >= 128

    @property
    def patch_area(self) -> float:
        """A patch's default: a tenth of the view, and more where a tenth is a few pixels."""
        if self.is_large:
            return 0.1
        return 0.3 if min(self.view[:2]) >= 16 else 0.5

    def crop(self, canvases: Pixels) -> Pixels:
        """The view of each canvas. It shares their memory."""
        height, width, _ = self.view
        top, left = (self.canvas[0] - height) // 2, (self.canvas[1] - width) // 2
        return canvases[..., top : top + height, left : left + width, :]


class _Header(Settings, extra="ignore", coerce_numbers_to_str=True):
    name: str = "victim"
    classes: tuple[str, ...] = Field(min_length=2)
    shape: tuple[int, int, Literal[1, 3]]


def read_image_spec(values: Mapping[str, Any]) -> ImageSpec:
    """From the JSON of a file or an endpoint: its `name`, `classes` and `shape`."""
    with spelled(in_json):
        header = _Header(**values)
    return ImageSpec(header.name, header.classes, header.shape, header.shape)


class ImageVictim(Protocol):
    """An image classifier, as attacks see it. Any object with these members can be attacked."""

    @property
    def spec(self) -> ImageSpec: ...
    @property
    def device(self) -> "device": ...

    def fit(self, picture: Pixels) -> Pixels:
        """The canvas of a picture of any size."""

    def logits(self, views: "Tensor") -> "Tensor":
        """Logits (n, n_classes) of views (n, channels, height, width) in [0, 1], with gradient."""

    def probabilities(self, views: Pixels) -> NDArray[np.float32]:
        """The black box: probabilities (n, n_classes) of 8-bit views."""

    def classify(self, pictures: Sequence[Pixels] | Pixels) -> NDArray[np.float32]:
        """The judge: probabilities through the model's own preprocessing and unaltered network."""


def is_hub_name(source: str) -> bool:
    """Whether a model is named as `owner/name`, and not by a path."""
    path = Path(source)
    alike = re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)
    return bool(alike) and path.suffix != ".safetensors" and not path.exists()


def _words(name: str) -> list[str]:
    return name.replace("_", " ").casefold().split()


def is_name_of(name: str, full_name: str) -> bool:
    """Whether ``name`` is a class's name, or one of its names between commas."""
    return _words(name) in map(_words, [full_name, *full_name.split(",")])


def find_class(name: str, classes: Sequence[str]) -> int:
    """A class by its name, by one of its names between commas, or by its number."""
    for matches in (
        [option == name for option in classes],
        [_words(option) == _words(name) for option in classes],
        [is_name_of(name, option) for option in classes],
        [str(index) == name.strip() for index in range(len(classes))],
    ):
        found = [index for index, match in enumerate(matches) if match]
        if len(found) == 1:
            return found[0]
        if len(found) > 1:
            choices = " or ".join(f"{index} for {classes[index]!r}" for index in found)
            raise InputError(f"Several classes are called {name!r}. Give the number: {choices}.")
    raise unknown("class", name[:100], (option.split(",")[0] for option in classes))
