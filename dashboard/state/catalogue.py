"""The image models and sample pictures on offer. A request can name nothing else."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from ...core import InputError, find_name
from ...core.images import Pixels, find_class, is_hub_name
from ...core.images.pictures import encode_png, fit_picture
from ...core.storage import slug, stored_kind
from ...decoder.images import can_load_pretrained
from ...streamer.images import BUNDLED, read_bundled, sample_photos

N_EASY = 12
_PHOTOGRAPHERS = {"china": "danielbuechele", "flower": "vultilion"}


class Sample(BaseModel, frozen=True):
    name: str = Field(description="A request can give it as `sample`.")
    model: str = Field(description="The id of the model that it is for.")
    about: str = Field(description="What it is, and how it was picked.")


SAMPLES = {
    f"digit-{digit}": Sample(
        name=f"digit-{digit}",
        model="digits",
        about=f"A typical {digit}, which the digits model was not trained on.",
    )
    for digit in BUNDLED["digits"]
} | {
    name: Sample(
        name=name,
        model="photos",
        about=f"By {author} (CC BY 2.0). By default training uses crops of this very photo.",
    )
    for name, author in _PHOTOGRAPHERS.items()
}
EASY_SAMPLES = {
    name: Sample(
        name=name,
        model="digits",
        about=f"Picked as easy: one of the {N_EASY} held-out digits that the digits model reads "
        "rightly with the least certainty. Most digits are harder.",
    )
    for name in (f"easy-{rank}" for rank in range(1, N_EASY + 1))
}


class ModelInfo(BaseModel, frozen=True):
    id: str
    pretrained: bool = Field(description="Loaded, and if need be downloaded, on first use.")
    classes: tuple[str, ...] | None = Field(description="If it is bundled. Else see a preview.")


class ImageModel(ModelInfo, frozen=True):
    """With all that a worker needs, which no answer shows."""

    source: str
    keep_in: Path
    data: str  # the images that a patch against it is trained and measured on


class ImageCatalogue:
    """The two bundled models, and those that the dashboard was started with. None is loaded.

    Args:
        home: Its folder `models` keeps the bundled ones.
        given: Files, folders or hub names. One that is none of these is refused.
        data: The pictures that patches against those are trained on.
    """

    def __init__(self, home: Path, given: Sequence[str] = (), data: Path | None = None) -> None:
        if data and not data.exists():
            raise InputError(f"There are no images at {data}. Check --image-data.")
        self.models: dict[str, ImageModel] = {}
        pictures = str(data.absolute()) if data else "photos"
        for source in (*BUNDLED, *given):
            name, pretrained = _identify(source)
            model = ImageModel(
                id=name,
                pretrained=pretrained,
                classes=BUNDLED.get(source),
                source=source,
                keep_in=home.absolute() / "models",
                data=source if source in BUNDLED else pictures,
            )
            if self.models.setdefault(name, model).source != source:
                raise InputError(f"Two image models would both be {name!r}. Rename one.")

    def find(self, name: str, target: str | None = None) -> ImageModel:
        """Where the model's classes are known, ``target`` is checked."""
        model = self.models[find_name("model", name[:200], self.models)]
        if target is not None and model.classes:
            find_class(target, model.classes)
        return model

    def for_picture(self, picture: Pixels) -> ImageModel:
        """`digits` for a digit. For a photo, the first pretrained model, or else `photos`."""
        if looks_like_digit(picture):
            return self.models["digits"]
        pretrained = [model for model in self.models.values() if model.pretrained]
        return pretrained[0] if pretrained and can_load_pretrained() else self.models["photos"]


def looks_like_digit(picture: Pixels) -> bool:
    """Whether it is a grey thumbnail, or ink on a plain ground with few tones between them."""
    small = fit_picture(picture, (32, 32, 3)).astype(int)
    coloured = np.mean(np.ptp(small, axis=2) > 10)
    if coloured == 0 and max(picture.shape[:2]) < 32:
        return True
    grey = small.mean(2)
    from_black, from_white = grey - grey.min(), grey.max() - grey
    ground = max(np.mean(from_black < 10), np.mean(from_white < 10))
    between = np.mean((from_black > 40) & (from_white > 40))
    return bool(coloured < 0.2 and ground > 0.3 and between < 0.5)


def _identify(source: str) -> tuple[str, bool]:
    """A model's id, and whether it is pretrained."""
    path = Path(source)
    if source in BUNDLED:
        return source, False
    if path.is_dir():
        return slug(path.resolve().name), True
    if is_hub_name(source):
        return source, True
    if stored_kind(path) != "classifier":  # Its weights are for the worker to judge.
        raise InputError(f"{source} is not an image classifier. Make one with `image train`.")
    return slug(path.stem), False


@cache
def sample(name: str) -> bytes:
    """A PNG of a sample photo, or of the held-out digit that is nearest to its class's mean."""
    if name in BUNDLED["photos"]:
        return encode_png(sample_photos()[name])
    data, digit = read_bundled("digits"), int(name.removeprefix("digit-"))
    mean = data.train.images[data.train.labels == digit].mean(0)
    held_out = data.test.images[data.test.labels == digit]
    return encode_png(min(held_out, key=lambda image: np.square(image - mean).sum()))
