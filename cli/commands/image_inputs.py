"""What the commands of ``neurojam image`` share: the model, and the set of images."""

from collections.abc import Callable

from ...core.images import ImageData, Pixels
from ..output import warn

DEFAULT_MODEL = "microsoft/resnet-18"
MODEL_HELP = "A file made by `image train`, a hub name, a transformers folder, digits or photos."
DATA_HELP = "An .npz, a folder with MNIST, CIFAR-10 or pictures, digits or photos."


def read_data(
    source: str | None, default: str, fit: Callable[[Pixels], Pixels] | None
) -> ImageData:
    """The images that the user named, or a bundled set."""
    from ...streamer.images import read_bundled, read_images

    return read_bundled(default, fit) if source is None else read_images(source, fit)


def warn_of(data: ImageData) -> None:
    if data.caveat:
        warn(data.caveat)
