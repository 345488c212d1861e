"""The one rule for every file that a command writes: nothing is lost without ``--overwrite``.

An earlier neurojam file of the same kind is replaced, so that a script can run twice, but a copy
of it is kept. Any other file is refused.
"""

import filecmp
import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..core import InputError
from ..core.storage import stored_kind, write_atomically
from ..streamer import Source
from .output import err


@dataclass(frozen=True)
class Destination:
    """A path that ``claim`` has accepted."""

    path: Path
    overwrite: bool
    companions: tuple[Path, ...] = ()  # the files that belong to it, such as a header's samples

    def write(self, content: bytes) -> None:
        with self.replacing():
            write_atomically(self.path, content)

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """Write inside this block. Whatever that changes is kept beside it, under a free name."""
        # Looked for again: a file may have appeared during the work.
        earlier = [file for file in (self.path, *self.companions) if _has_content(file)]
        if self.overwrite or not earlier:
            yield
            return
        kept = self._free_name()
        # Files that name each other keep their names, in a folder.
        copies = {file: kept / file.name if self.companions else kept for file in earlier}
        try:
            for file, copy in copies.items():
                copy.parent.mkdir(exist_ok=True)
                shutil.copy2(file, copy)
        except OSError as error:
            _remove(kept)
            raise InputError(
                f"Cannot keep a copy of {self.path}: {error.strerror}. Choose another path, or "
                "add --overwrite."
            ) from error
        try:
            yield
        finally:
            if all(_equal(file, copy) for file, copy in copies.items()):
                _remove(kept)
            else:
                err.print(f"Kept the earlier {self.path} as {kept}")

    def _free_name(self) -> Path:
        """``decoder.1.safetensors``, or the next number that nothing has."""
        suffix = "" if self.companions else self.path.suffix
        names = (self.path.with_name(f"{self.path.stem}.{n}{suffix}") for n in itertools.count(1))
        return next(name for name in names if not name.exists() and not name.is_symlink())


def claim(
    path: Path,
    kind: str,
    overwrite: bool,
    *,
    inputs: Iterable[Source | str | Path | None] = (),
    companions: Sequence[Path] = (),
    is_ours: Callable[[Path], bool] | None = None,
) -> Destination:
    """Refuse, before any work, a path where a new ``kind`` of file would destroy other data.

    ``inputs`` are the command's other files, which not even ``overwrite`` replaces. ``is_ours``
    knows our files in the formats of other programs, which do not state their kind.
    """
    others = [Path(Source.parse(each).path) for each in inputs if each]
    for file in (path, *companions):
        if file.exists() and not file.is_file():
            raise InputError(f"{file} is a folder or a device. Name an ordinary file.")
        if any(file.resolve() == other.resolve() for other in others):
            raise InputError(f"{file} is named twice, and would be lost. Choose another name.")
    check_writable(path.parent)
    taken = [file for file in (path, *companions) if _has_content(file)]
    if taken and not overwrite:
        ours = path in taken and (is_ours(path) if is_ours else stored_kind(path) == kind)
        if not ours:
            raise InputError(
                f"{taken[0]} exists and is not a {kind} that neurojam wrote, so it is kept. "
                "Choose another name, or add --overwrite."
            )
    return Destination(path, overwrite, tuple(companions))


def check_writable(folder: Path) -> None:
    """Refuse a folder that can be neither made nor written in."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        cause = "is read-only" if nearest.is_dir() else "is not a folder"
        raise InputError(f"Cannot write in {folder}: {nearest} {cause}. Choose another path.")


def claim_picture(
    path: Path, overwrite: bool, *, suffix: str = ".png", inputs: Sequence[str | Path | None] = ()
) -> Destination:
    """``claim`` for a PNG or a PDF."""
    from ..core.images.pictures import MAKER

    kind = suffix[1:].upper()
    if path.suffix.lower() != suffix:
        raise InputError(f"{path} will be a {kind} file. End its name in {suffix}.")
    mark = f"Software\0{MAKER}" if suffix == ".png" else f"/Creator ({MAKER})"

    def is_ours(file: Path) -> bool:
        return mark.encode() in file.read_bytes()

    return claim(path, kind, overwrite, inputs=inputs, is_ours=is_ours)


def _has_content(file: Path) -> bool:
    return file.is_file() and file.stat().st_size > 0


def _equal(file: Path, copy: Path) -> bool:
    filecmp.clear_cache()  # It would trust an earlier answer for files of the same size and time.
    return file.is_file() and filecmp.cmp(file, copy, shallow=False)


def _remove(kept: Path) -> None:
    if kept.is_dir():
        shutil.rmtree(kept)
    elif kept.exists():
        kept.unlink()
