"""What the image commands share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core import InputError

if TYPE_CHECKING:
    from ..core.images import ImageData, Pixels

DEFAULT_MODEL = "microsoft/resnet-18"
MODEL_HELP = "A file made by `image train`, a hub name, a transformers folder, digits or photos."
DATA_HELP = "An .npz, a folder with MNIST, CIFAR-10 or pictures, digits or photos."

PatchFile = Annotated[Path, typer.Argument(metavar="PATCH", help="A file made by `image patch`.")]


def read_data(
    source: str | None, default: str, fit: Callable[["Pixels"], "Pixels"] | None
) -> "ImageData":
    """The images that the user named, or a bundled set."""
    from ..streamer.images import read_bundled, read_images

    return read_bundled(default, fit) if source is None else read_images(source, fit)


def check_picture_output(
    path: Path | None, suffix: str, *, keep: Sequence[str | Path | None] = ()
) -> None:
    """Refuse, before any work, a path where a new PNG or PDF would destroy other data."""
    from ..core.pictures import MAKER

    if path is None:
        return
    if path.suffix.lower() != suffix:
        raise InputError(f"{path} will be a {suffix[1:].upper()} file. End its name in {suffix}.")
    if path.resolve() in (Path(other).resolve() for other in keep if other):
        raise InputError(f"{path} is named twice, and would be lost. Choose another name.")
    if path.exists():
        mark = f"Software\0{MAKER}" if suffix == ".png" else f"/Creator ({MAKER})"
        if not path.is_file() or (path.stat().st_size and mark.encode() not in path.read_bytes()):
            raise InputError(f"{path} exists and neurojam did not make it. Choose another name.")
