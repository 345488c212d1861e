"""Where public data sets are kept, and what to do when one cannot be downloaded."""

import errno
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import mne

from ..core import InputError

_CANNOT_WRITE = (errno.ENOSPC, errno.EACCES, errno.EROFS)


def data_folder() -> Path:
    """MNE's, which MOABB shares."""
    return Path(mne.get_config("MNE_DATA", "~/mne_data")).expanduser()


@contextmanager
def downloading(name: str, by_hand: str) -> Iterator[None]:
    """Turn any failure into a message. ``by_hand`` says how to do without the network."""
    try:
        data_folder().mkdir(parents=True, exist_ok=True)
        with redirect_stdout(sys.stderr), mne.use_log_level("error"):
            yield
    except InputError:
        raise
    except Exception as error:  # Each source's client fails in its own way.
        reason = str(error).strip().partition("\n")[0].removesuffix(".")
        way_out = f"Check the network, or {by_hand}.{_last_wanted(error)}"
        if isinstance(error, OSError) and error.errno in _CANNOT_WRITE and not _is_socket(error):
            way_out = "Set MNE_DATA to a folder that can be written and has room."
        raise InputError(f"Cannot get {name}: {reason}. {way_out}") from error


def _is_socket(error: OSError) -> bool:
    """A firewall refuses a connection with the code of a file that may not be written."""
    return error.errno == errno.EACCES and error.filename is None


def _last_wanted(error: Exception) -> str:
    """Each of MOABB's sets has a layout of its own, which only the failed call tells."""
    from pooch.core import stream_download

    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code is stream_download.__code__:
            url, path = frame.f_locals["url"], frame.f_locals["fname"]
            return f" The missing file is {url}, and a copy of it belongs at {path}"
    return ""


def check_terms(dataset: Any, subject: int) -> None:
    """Refuse to download one of MOABB's sets that has terms. Only its user can accept them."""
    if getattr(dataset, "accept", True):
        return
    try:
        dataset.data_path(subject)
    except AttributeError as error:  # MOABB's way to say so, unless the files are here.
        name = type(dataset).__name__
        program = f"import moabb.datasets as sets; sets.{name}(accept=True).data_path({subject})"
        raise InputError(
            f"{name} may be downloaded only by those who accept its licence terms, which MOABB's "
            f'page on it names. If you do, run python -c "{program}" once, and then try again.'
        ) from error
