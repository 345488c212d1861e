"""The container of every stored object: one safetensors file with versioned JSON metadata."""

import errno
import hashlib
import json
import os
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

from .errors import InputError

MAX_FILE_BYTES = 256 * 2**20
MAX_HEADER_BYTES = 8 * 2**20
REPLACE_RETRIES = 20 if sys.platform == "win32" else 0
MAX_NAME_BYTES = 2**18  # of all the names in one file, which messages and pages repeat


def slug(name: str, fallback: str = "unnamed") -> str:
    """Only the letters and digits of a name, with dashes between: safe in a path and a URL."""
    return "-".join(re.findall(r"[^\W_]+", name.casefold()))[:48].rstrip("-") or fallback


def free_name(wanted: str, is_taken: Callable[[str], bool], numbered: str = "{}-{}") -> str:
    """The wanted name, or else the first that is free of those with a number from 2 up."""
    name, number = wanted, 1
    while is_taken(name):
        number += 1
        name = numbered.format(wanted, number)
    return name


def file_hash(content: bytes | bytearray) -> str:
    """The SHA-256 by which a file is named between services."""
    return hashlib.sha256(content).hexdigest()


def write_atomically(
    path: str | Path, content: bytes | Iterable[bytes], *, mode: int = 0o666
) -> None:
    """Replace ``path`` in one step, so that a crash leaves the old file or the new one."""
    path = Path(path)
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _new_file(partial, mode) as file:
                file.writelines([content] if isinstance(content, bytes) else content)
                file.flush()
                os.fsync(file.fileno())
            _replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        way_out = "Free some space." if error.errno == errno.ENOSPC else "Choose another path."
        raise InputError(f"Cannot write {path}: {error.strerror}. {way_out}") from error


def _replace(source: Path, path: Path) -> None:
    """Windows refuses while either file is open, as in a virus scanner or another reader."""
    for _ in range(REPLACE_RETRIES):
        with suppress(PermissionError):
            source.replace(path)
            return
        time.sleep(0.05)
    source.replace(path)


@contextmanager
def _new_file(path: Path, mode: int) -> Iterator[BinaryIO]:
    """On Linux's local file systems it has no name until it is whole, so SIGKILL leaves nothing."""
    try:
        nameless = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, mode)
    except (AttributeError, OSError):
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        return
    with os.fdopen(nameless, "wb") as file:
        yield file
        # Only with a folder's descriptor, which an absolute path ignores, is the link followed.
        os.link(f"/proc/self/fd/{nameless}", path, src_dir_fd=nameless)


def read_file(path: str | Path, kind: str) -> bytes:
    """The bytes of a stored ``kind`` of object."""
    path = Path(path)
    try:
        if path.stat().st_size <= MAX_FILE_BYTES:
            with path.open("rb") as file:  # A pipe or a device does not say its size.
                content = file.read(path.stat().st_size or MAX_FILE_BYTES + 1)
            if len(content) <= MAX_FILE_BYTES:
                return content
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large for a {kind}.")
    except OSError as error:
        raise InputError(
            f"Cannot read the {kind} {path}: {error.strerror}. Check the path."
        ) from error


def check_names(names: Iterable[str]) -> None:
    if sum(len(name.encode()) for name in names) > MAX_NAME_BYTES:
        raise InputError(f"Names take at most {MAX_NAME_BYTES >> 10} KiB in all.")


def pack(
    kind: str, version: int, tensors: Mapping[str, np.ndarray], metadata: Mapping[str, Any]
) -> bytes:
    """A file's bytes. Equal contents give equal bytes, so their hash can name the object."""
    header = json.dumps({"kind": kind, "version": version, **metadata}, allow_nan=False)
    contiguous = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous, {"neurojam": header})


def stored_kind(path: str | Path) -> str | None:
    """The kind of object in a file, or None for a file that is not one of ours."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return str(json.loads(file.metadata()["neurojam"])["kind"])
    except Exception:  # The parsers raise many types, and all mean the same.
        return None


@contextmanager
def unpack(
    content: bytes, kind: str, version: int, *, source: str
) -> Iterator[tuple[dict[str, np.ndarray], dict[str, Any]]]:
    """Yield a file's tensors and metadata. Whatever is wrong with them is an ``InputError``."""
    if not content:
        raise InputError(f"{source} is empty. Make or copy the {kind} again.")
    size = int.from_bytes(content[:8], "little")
    if MAX_HEADER_BYTES < size < len(content):
        raise InputError(f"{source} has over {MAX_HEADER_BYTES >> 20} MiB of metadata, too much.")
    try:
        tensors = safetensors.numpy.load(content)
        metadata = json.loads(json.loads(content[8 : 8 + size])["__metadata__"]["neurojam"])
        found_kind, found_version = metadata.pop("kind"), int(metadata.pop("version"))
    except Exception as error:  # The parsers raise many types, and all mean the same.
        raise InputError(
            f"{source} is not a neurojam {kind} file, or it is cut off. Make or copy it again."
        ) from error
    if found_kind != kind:
        raise InputError(f"{source} holds a {found_kind!s:.40}, but a {kind} is needed here.")
    if found_version > version:
        raise InputError(
            f"{source} has {kind} format {found_version}, and this release reads up to {version}. "
            "Upgrade neurojam."
        )
    try:
        yield tensors, metadata
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{source} is a damaged {kind} ({error}). Make it again.") from error
