"""From what a user calls a model to a victim."""

from contextlib import suppress
from pathlib import Path

from ...core import InputError
from ...core.images import ImageVictim, is_hub_name
from ...decoder import images
from ...streamer.images import BUNDLED, read_bundled


def open_model(source: str, device: str = "auto", *, keep_in: Path | None = None) -> ImageVictim:
    """Open an image classifier to attack.

    Args:
        source: A file made by `image train`, a transformers folder or a hub name. `digits` and
            `photos` are LeNets that are trained on the spot, in seconds.
        device: auto, cpu, cuda or cuda:N.
        keep_in: A folder that keeps those two LeNets, so that they are trained only once.
    """
    path = Path(source)
    if source in BUNDLED:
        if path.is_file():
            raise InputError(
                f"{source} is a bundled model and a file. For the file, write ./{source}"
            )
        return _bundled(source, device, keep_in)
    if path.is_file():
        return images.ImageClassifier.load(path, device)
    if path.is_dir() or is_hub_name(source):
        return images.Pretrained(source, device)
    raise InputError(
        f"There is no model at {source}. Name a file made by `image train`, a transformers folder, "
        "a hub name such as microsoft/resnet-18, `digits` or `photos`."
    )


def _bundled(name: str, device: str, folder: Path | None) -> "images.ImageClassifier":
    if folder is None:
        return images.train(read_bundled(name), device=device)
    path = folder / f"{name}.safetensors"
    with suppress(InputError):
        return images.ImageClassifier.load(path, device)
    classifier = images.train(read_bundled(name), device=device)
    classifier.save(path)
    return classifier
