"""The files of image sets: NumPy archives, MNIST's idx files and CIFAR-10's batches."""

import gzip
import math
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import InputError
from ...core.errors import listing
from ...core.images import ImageData
from .arrays import Part, assemble, check_size

CIFAR_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)


def _archive(path: Path) -> dict[str, NDArray]:
    with np.load(path) as archive:
        check_size(sum(member.file_size for member in archive.zip.infolist()), path)
        return {key.casefold(): archive[key] for key in archive}


def _part(arrays: dict[str, NDArray], split: str = "") -> Part | None:
    def pick(*stems: str) -> NDArray | None:
        keys = [key.strip("_") for stem in stems for key in (f"{stem}_{split}", f"{split}_{stem}")]
        return next((arrays[key] for key in keys if key in arrays), None)

    images = pick("images", "x", "data")
    return None if images is None else (images, pick("labels", "y", "targets", "target"))


def read_npz(source: Path, files: Sequence[Path]) -> ImageData:
    """One archive, or one to train on and one to test on."""
    parts: list[Part] = []
    names = None
    for path in files:
        arrays = _archive(path)
        found = [part for split in ("", "train", "test") if (part := _part(arrays, split))]
        if not found:
            raise InputError(
                f"{path} holds {listing(arrays)}. Save the arrays as `images` and `labels`, or as "
                "`x_train`, `y_train`, `x_test` and `y_test`."
            )
        parts += found[-2:] if len(files) == 1 else found[:1]
        if "class_names" in arrays:
            names = arrays["class_names"].astype(str).tolist()
    return assemble(str(source), parts, names)


def _idx(path: Path) -> NDArray[np.uint8]:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        magic = file.read(4)
        if magic[:3] != b"\0\0\x08":
            raise ValueError(f"{path.name} is not an idx file of bytes")
        shape = np.frombuffer(file.read(4 * magic[3]), ">u4").tolist()
        check_size(math.prod(shape), path)
        return np.frombuffer(file.read(math.prod(shape)), np.uint8).reshape(shape).copy()


def read_mnist(folder: Path, files: dict[str, Path]) -> ImageData:
    """The four idx files of MNIST or a set like it, gzipped or not."""

    def array(stem: str) -> NDArray[np.uint8]:
        path = next((path for name, path in files.items() if name.startswith(stem)), None)
        if path is None:
            raise InputError(f"{folder} lacks MNIST's {stem} file. Put all four files there.")
        return _idx(path)

    parts = [(array(f"{split}-images"), array(f"{split}-labels")) for split in ("train", "t10k")]
    return assemble(str(folder), parts)


class _ArraysOnly(pickle.Unpickler):
    """CIFAR-10's Python version is pickled. This builds its arrays and refuses all else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {"_reconstruct": np.empty(0).__reduce__()[0], "ndarray": np.ndarray}
        allowed["dtype"] = np.dtype
        if module.partition(".")[0] != "numpy" or name not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return allowed[name]


def _batch(path: Path) -> tuple[NDArray, NDArray]:
    check_size(path.stat().st_size, path)
    if path.suffix.lower() == ".bin":
        rows = np.fromfile(path, np.uint8).reshape(-1, 1 + 3072)
        return rows[:, 1:].reshape(-1, 3, 32, 32), rows[:, 0]
    with path.open("rb") as file:
        batch = _ArraysOnly(file, encoding="bytes").load()
    return batch[b"data"].reshape(-1, 3, 32, 32), np.array(batch[b"labels"])


def read_cifar(folder: Path, files: dict[str, Path]) -> ImageData:
    """CIFAR-10's binary or Python version, unpacked."""
    parts = []
    for stem in ("data_batch", "test_batch"):
        if batches := [_batch(path) for name, path in files.items() if name.startswith(stem)]:
            images, labels = map(np.concatenate, zip(*batches, strict=True))
            parts.append((images, labels))
    return assemble(str(folder), parts, CIFAR_CLASSES)
