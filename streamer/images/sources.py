"""Telling what kind of image set a name or path is, and reading it: from arrays or pictures."""

import gzip
import math
import pickle
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import InputError, listing
from ...core.images import ImageData, ImageSet, Pixels
from ...core.images.pictures import SUFFIXES, fit_picture, read_picture

Fit = Callable[[Pixels], Pixels]
Part = tuple[NDArray, NDArray | None]
"""Images and their labels, as they were stored."""

MAX_BYTES = 4 * 2**30
TEST_SHARE = 0.2
DEFAULT_SIDE = 32
MAX_OWN_SIDE = 64  # Picture files of one size keep it up to here.
BUNDLED = {"digits": tuple("0123456789"), "photos": ("china", "flower")}  # with their classes
_N_CROPS = 200  # of each photo to train on, and a quarter as many to test on
CIFAR_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)

_DAMAGE = (OSError, EOFError, ValueError, TypeError, LookupError, AttributeError)
_DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError)


def read_images(source: str | Path, fit: Fit | None = None) -> ImageData:
    """Read a set of images. One with no test part of its own has a fixed fifth held out.

    Args:
        source: `digits` or `photos`, an ``.npz``, a folder of MNIST or CIFAR-10, or a folder of
            pictures, which may lie in a folder for each class.
        fit: Brings each image to one shape, such as a classifier's ``fit``.

    Returns:
        The classes, and the images to train and to test on: 8-bit, (n, height, width, channels).
    """
    path = Path(source)
    if source in BUNDLED and not path.exists():
        return read_bundled(str(source), fit)
    try:
        data = _read(path, fit)
    except InputError:
        raise
    except (*_DAMAGE, *_DAMAGED_ARCHIVE) as error:
        raise InputError(
            f"Cannot read the images in {path} ({error}). Save or copy them again."
        ) from error
    return _fit_all(data, fit)


def read_bundled(name: str, fit: Fit | None = None) -> ImageData:
    """`digits` or `photos`, also where a folder has that name."""
    return photos(fit or _to_default) if name == "photos" else _fit_all(digits(), fit)


def _fit_all(data: ImageData, fit: Fit | None) -> ImageData:
    if fit is None:
        return data

    def fitted(part: ImageSet) -> ImageSet:
        if not len(part) or (first := fit(part.images[0])).shape == part.images.shape[1:]:
            return part
        _check_size(first.nbytes * len(part), data.name)
        return ImageSet(np.stack([fit(image) for image in part.images]), part.labels)

    return replace(data, train=fitted(data.train), test=fitted(data.test))


def _to_default(picture: Pixels) -> Pixels:
    return fit_picture(picture, (DEFAULT_SIDE, DEFAULT_SIDE, 3))


def _visible(path: Path) -> bool:
    return not path.name.startswith((".", "__MACOSX"))


def _read(path: Path, fit: Fit | None) -> ImageData:
    if path.is_file() and path.suffix.lower() == ".npz":
        return _read_npz(path, [path])
    if not path.is_dir():
        raise InputError(
            f"{path} is {'not an image set' if path.exists() else 'not there'}. Name an .npz file, "
            "a folder with MNIST, CIFAR-10 or one folder for each class, `digits` or `photos`."
        )
    entries = {entry.name.casefold(): entry for entry in sorted(path.iterdir()) if _visible(entry)}
    files = {name: entry for name, entry in entries.items() if entry.is_file()}
    folders = {name: entry for name, entry in entries.items() if entry.is_dir()}
    if "train.npz" in files:
        tests = [files[name] for name in ("test.npz", "val.npz") if name in files]
        return _read_npz(path, [files["train.npz"], *tests[:1]])
    if any(name.startswith(("train-images", "t10k-images")) for name in files):
        return _read_mnist(path, files)
    if any(name.startswith(("data_batch", "test_batch")) for name in files):
        return _read_cifar(path, files)
    if len(folders) == 1 and not any(file.suffix.lower() in SUFFIXES for file in files.values()):
        return _read(next(iter(folders.values())), fit)  # as an archive unpacks, or MNIST/raw
    if "train" in folders:
        tests = [folders[name] for name in ("test", "val", "valid") if name in folders]
        return _read_folders(path, [folders["train"], *tests[:1]], fit)
    return _read_folders(path, [path], fit)


def _list_pictures(root: Path) -> tuple[list[Path], list[str] | None]:
    """The pictures below ``root``, and their classes if they all lie in folders."""
    inner = [path.relative_to(root) for path in sorted(root.rglob("*"))]
    found = [
        path
        for path in inner
        if path.suffix.lower() in SUFFIXES and all(_visible(Path(part)) for part in path.parts)
    ]
    if not found:
        raise InputError(f"{root} holds no pictures. Put them there, in a folder for each class.")
    filed = [path for path in found if len(path.parts) > 1]
    if len({path.parts[0] for path in filed}) > 1:
        return [root / path for path in filed], [path.parts[0] for path in filed]
    return [root / path for path in found], None


def _read_folders(source: Path, roots: Sequence[Path], fit: Fit | None) -> ImageData:
    listed = [_list_pictures(root) for root in roots]
    paths = [path for files, _ in listed for path in files]
    if fit:
        _check_size(fit(read_picture(paths[0])).nbytes * len(paths), source)
        images = np.stack([fit(read_picture(path)) for path in paths])
    else:
        images = _at_one_size(paths)
    stops = np.cumsum([len(files) for files, _ in listed])
    parts: list[Part] = [
        (part, None if labels is None else np.array(labels))
        for part, (_, labels) in zip(np.split(images, stops[:-1]), listed, strict=True)
    ]
    return _assemble(str(source), parts)


def _at_one_size(paths: Sequence[Path]) -> Pixels:
    """Small pictures of one size as they are, any others at the default size. Grey stays grey."""
    pictures = [
        picture if max(picture.shape) <= MAX_OWN_SIDE else _to_default(picture)
        for picture in map(read_picture, paths)
    ]
    if len({picture.shape for picture in pictures}) > 1:
        pictures = [_to_default(picture) for picture in pictures]
    images = np.stack(pictures)
    return images[..., :1] if (images == images[..., :1]).all() else images


def digits() -> ImageData:
    """1,797 handwritten digits of 8 x 8 pixels (Alpaydin and Kaynak 1998, CC BY 4.0)."""
    from sklearn.datasets import load_digits

    source = load_digits()
    images = np.rint(source.images[..., None] * (255 / 16)).astype(np.uint8)
    return ImageData("digits", BUNDLED["digits"], *_hold_out(ImageSet(images, source.target)))


def sample_photos() -> dict[str, Pixels]:
    """`china` by danielbuechele and `flower` by vultilion, from Flickr (CC BY 2.0)."""
    from sklearn.datasets import load_sample_image

    return {name: load_sample_image(f"{name}.jpg") for name in BUNDLED["photos"]}


def photos(fit: Fit) -> ImageData:
    """Square crops of the sample photos. Test crops come from the right quarter, and no others."""
    rng = np.random.default_rng(0)
    pictures = sample_photos()

    def crops(columns: slice, count: int) -> ImageSet:
        images = []
        for picture in pictures.values():
            part = picture[:, columns]
            largest = min(part.shape[:2])
            for side in rng.integers(largest // 3, largest + 1, count):
                top, left = (rng.integers(length - side + 1) for length in part.shape[:2])
                images.append(fit(part[top : top + side, left : left + side]))
        return ImageSet(np.stack(images), np.repeat(np.arange(len(pictures)), count))

    train, test = crops(slice(480), _N_CROPS), crops(slice(480, None), _N_CROPS // 4)
    return ImageData("photos", BUNDLED["photos"], train, test, cropped=True)


def _check_size(n_bytes: int, source: object) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(f"{source} holds over {MAX_BYTES >> 30} GiB of images. Use a part of it.")


def _hold_out(images: ImageSet) -> tuple[ImageSet, ImageSet]:
    """A fifth of each class to test on. No seed changes it, so every command holds out the same."""
    rng = np.random.default_rng(0)
    held = np.zeros(len(images), bool)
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


def _assemble(source: str, parts: Sequence[Part], names: Sequence[str] | None = None) -> ImageData:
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
    train, test = sets if len(sets) == 2 else _hold_out(sets[0])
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


def _part(arrays: dict[str, NDArray], split: str = "") -> Part | None:
    def pick(*stems: str) -> NDArray | None:
        keys = [key.strip("_") for stem in stems for key in (f"{stem}_{split}", f"{split}_{stem}")]
        return next((arrays[key] for key in keys if key in arrays), None)

    images = pick("images", "x", "data")
    return None if images is None else (images, pick("labels", "y", "targets", "target"))


def _read_npz(source: Path, files: Sequence[Path]) -> ImageData:
    """One archive, or one to train on and one to test on."""
    parts: list[Part] = []
    names = None
    for path in files:
        with np.load(path) as archive:
            _check_size(sum(member.file_size for member in archive.zip.infolist()), path)
            arrays = {key.casefold(): archive[key] for key in archive}
        found = [part for split in ("", "train", "test") if (part := _part(arrays, split))]
        if not found:
            raise InputError(
                f"{path} holds {listing(arrays)}. Save the arrays as `images` and `labels`, or as "
                "`x_train`, `y_train`, `x_test` and `y_test`."
            )
        parts += found[-2:] if len(files) == 1 else found[:1]
        if "class_names" in arrays:
            names = arrays["class_names"].astype(str).tolist()
    return _assemble(str(source), parts, names)


def _idx(path: Path) -> NDArray[np.uint8]:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        magic = file.read(4)
        if magic[:3] != b"\0\0\x08":
            raise ValueError(f"{path.name} is not an idx file of bytes")
        shape = np.frombuffer(file.read(4 * magic[3]), ">u4").tolist()
        _check_size(math.prod(shape), path)
        return np.frombuffer(file.read(math.prod(shape)), np.uint8).reshape(shape).copy()


def _read_mnist(folder: Path, files: dict[str, Path]) -> ImageData:
    """The four idx files of MNIST or a set like it, gzipped or not."""

    def array(stem: str) -> NDArray[np.uint8]:
        path = next((path for name, path in files.items() if name.startswith(stem)), None)
        if path is None:
            raise InputError(f"{folder} lacks MNIST's {stem} file. Put all four files there.")
        return _idx(path)

    parts = [(array(f"{split}-images"), array(f"{split}-labels")) for split in ("train", "t10k")]
    return _assemble(str(folder), parts)


class _ArraysOnly(pickle.Unpickler):
    """CIFAR-10's Python version is pickled. This builds its arrays and refuses all else."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {"_reconstruct": np.empty(0).__reduce__()[0], "ndarray": np.ndarray}
        allowed["dtype"] = np.dtype
        if module.partition(".")[0] != "numpy" or name not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return allowed[name]


def _batch(path: Path) -> tuple[NDArray, NDArray]:
    _check_size(path.stat().st_size, path)
    if path.suffix.lower() == ".bin":
        rows = np.fromfile(path, np.uint8).reshape(-1, 1 + 3072)
        return rows[:, 1:].reshape(-1, 3, 32, 32), rows[:, 0]
    with path.open("rb") as file:
        batch = _ArraysOnly(file, encoding="bytes").load()
    return batch[b"data"].reshape(-1, 3, 32, 32), np.array(batch[b"labels"])


def _read_cifar(folder: Path, files: dict[str, Path]) -> ImageData:
    """CIFAR-10's binary or Python version, unpacked."""
    parts = []
    for stem in ("data_batch", "test_batch"):
        if batches := [_batch(path) for name, path in files.items() if name.startswith(stem)]:
            images, labels = map(np.concatenate, zip(*batches, strict=True))
            parts.append((images, labels))
    return _assemble(str(folder), parts, CIFAR_CLASSES)
