"""An adversarial patch and its files. This needs Pillow."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import InputError
from ..storage import pack, read_file, unpack, write_atomically
from . import Pixels, find_class, is_name_of
from .pictures import MAKER, as_image, encode_png
from .settings import MAX_ANGLE, MAX_SIDE

FORMAT_VERSION = 1
MIN_COVER = 0.01  # the least share of its square that a mask may cover
MIN_PRINT_CM = 0.5
MAX_PRINT_CM = 200
_A4_CM = (21.0, 29.7)
_MARGIN_CM = 1.0


@dataclass(frozen=True, eq=False)
class Patch:
    """An adversarial patch: a square picture, and the shape in which it is stuck on.

    Attributes:
        pixels: 8-bit, shape (side, side, channels).
        mask: Its opacity from 0 to 255, shape (side, side, 1).
        target: The class that it forces.
        target_index: That class's number, which tells apart classes of one name.
        max_angle: Of its training, in degrees either way.
        fingerprints: Of the models that it was trained against.
        origin: How it was trained, as JSON.
    """

    pixels: Pixels
    mask: Pixels
    target: str
    target_index: int
    max_angle: float = MAX_ANGLE
    fingerprints: tuple[tuple[float, ...], ...] = ()
    origin: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        side = len(self.pixels)
        if (
            self.pixels.shape not in ((side, side, 1), (side, side, 3))
            or self.mask.shape != (side, side, 1)
            or not self.pixels.dtype == self.mask.dtype == np.uint8
            or not 2 <= side <= MAX_SIDE
        ):
            raise InputError(f"A patch and its mask must be 8-bit squares of side 2 to {MAX_SIDE}.")
        if not 0 <= self.max_angle <= 180:
            raise InputError("A patch turns by 0 to 180 degrees either way. Give an angle in that.")
        if self.cover < MIN_COVER:
            raise InputError("The mask is nearly empty. Draw the shape in white, or opaque.")

    @property
    def cover(self) -> float:
        """The share of its square that the mask covers."""
        return float(self.mask.mean() / 255)

    def target_in(self, classes: Sequence[str]) -> int:
        """The target's number among another model's classes."""
        if 0 <= self.target_index < len(classes) and classes[self.target_index] == self.target:
            return self.target_index
        # By name alone: the digit 7 is not another model's class number 7.
        if not any(is_name_of(self.target, each) for each in classes):
            raise InputError(
                f"The patch aims at {self.target!r:.100}, which is no class of this model. Choose "
                "a model that has that class, or train a patch for this one."
            )
        return find_class(self.target, classes)

    def aims_at(self, name: str) -> bool:
        """Whether ``name`` is its target's name or number."""
        return is_name_of(name, self.target) or name.strip() == str(self.target_index)

    def _rgba(self) -> Pixels:
        return np.dstack([np.broadcast_to(self.pixels, (*self.mask.shape[:2], 3)), self.mask])

    def to_png(self) -> bytes:
        """The patch pixel for pixel, with its mask as transparency."""
        return encode_png(self._rgba())

    def to_pdf(self, size_cm: float) -> bytes:
        """A page with the patch's square at this width: A4, or larger if it must be."""
        if not MIN_PRINT_CM <= size_cm <= MAX_PRINT_CM:
            raise InputError(
                f"Cannot print {size_cm:g} cm wide. Give {MIN_PRINT_CM} to {MAX_PRINT_CM} cm."
            )
        from matplotlib.figure import Figure

        width = max(_A4_CM[0], size_cm + 2 * _MARGIN_CM)
        height = max(_A4_CM[1], size_cm + 4 * _MARGIN_CM)
        figure = Figure((width / 2.54, height / 2.54))
        across, down = size_cm / width, size_cm / height
        axes = figure.add_axes(((1 - across) / 2, (1 - down) / 2, across, down))
        # Enlarged bilinearly, as in training, and not as each viewer or printer sees fit.
        enlarged = as_image(self._rgba()).resize((MAX_SIDE, MAX_SIDE), Image.Resampling.BILINEAR)
        axes.imshow(enlarged, interpolation="none")
        axes.set_axis_off()
        caption = f"Adversarial test patch, {size_cm:g} cm wide. Print at 100%."
        figure.text(0.5, _MARGIN_CM / height, caption, ha="center", fontsize=8)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="pdf", metadata={"Creator": MAKER, "CreationDate": None})
        return buffer.getvalue()

    def to_bytes(self) -> bytes:
        names = ("target", "target_index", "max_angle", "fingerprints")
        metadata = {name: getattr(self, name) for name in names} | {"origin": dict(self.origin)}
        return pack("patch", FORMAT_VERSION, {"pixels": self.pixels, "mask": self.mask}, metadata)

    @classmethod
    def from_bytes(cls, content: bytes, *, source: str = "The file") -> "Patch":
        with unpack(content, "patch", FORMAT_VERSION, source=source) as (tensors, metadata):
            return cls(
                pixels=tensors["pixels"],
                mask=tensors["mask"],
                target=str(metadata["target"]),
                target_index=int(metadata["target_index"]),
                max_angle=float(metadata["max_angle"]),
                fingerprints=tuple(tuple(map(float, each)) for each in metadata["fingerprints"]),
                origin=dict(metadata["origin"]),
            )

    def save(self, path: str | Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> "Patch":
        return cls.from_bytes(read_file(path, "patch"), source=str(path))
