"""pylsl, with a liblsl that will do. Import it from here: without one, that raises an InputError.

pylsl's wheels hold no library for Linux on arm64 or before glibc 2.35, and mne-lsl's do. Only
live commands import this module, so the others need no library at all.
"""

import os
from importlib.util import find_spec
from pathlib import Path

from .errors import InputError

__all__ = ["describe_library", "pylsl"]

_WAY_OUT = (
    "Live streams need liblsl 1.17.7 or later, and commands on files do not. On Linux, run "
    "pip install --upgrade mne-lsl. Or get liblsl from github.com/sccn/liblsl/releases, and "
    "set PYLSL_LIB to its file."
)


def _library_in(package: str, folder: str) -> Path | None:
    """The one that a package's wheel has brought. The package is not imported."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return None
    files = (Path(spec.origin).parent / folder).glob("*lsl*")
    return next(files, None)


# Left to itself, pylsl would take the system's library, which is often too old.
if not _library_in("pylsl", "lib") and (_spare := _library_in("mne_lsl", "lsl/lib")):
    os.environ.setdefault("PYLSL_LIB", str(_spare))

try:
    import pylsl
except (RuntimeError, AttributeError) as error:  # The second: a library that lacks a function.
    _cause = str(error).partition("\n")[0].partition(". Please")[0].strip(" .")
    raise InputError(f"Cannot load liblsl: {_cause}. {_WAY_OUT}") from error


def describe_library() -> str:
    """Its version and its file."""
    return f"liblsl {pylsl.library_version() / 100:.2f} ({pylsl.lib.libpath})"


# An older one cannot be given our settings, and would search the whole network.
if not hasattr(pylsl.lib.lib, "lsl_set_config_content"):
    raise InputError(f"{describe_library()} is too old. {_WAY_OUT}")
