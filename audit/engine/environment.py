"""The software that shapes a cell's numbers."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

_LIBRARIES = ("neurojam", "torch", "numpy", "scipy", "mne", "scikit-learn", "pyriemann")

# The readers are covered by the recordings' digests, and the splits by each cell's stretches.
_NUMERIC_SOURCES = (
    *("core/**/*.py", "decoder/**/*.py", "jammer/**/*.py"),
    *("audit/cells/*.py", "audit/evaluation.py", "audit/per_trial.py"),
)


def source_digest(root: Path) -> str:
    """SHA-256 of the numeric source files below ``root``, whatever their line ends."""
    digest = hashlib.sha256()
    for pattern in _NUMERIC_SOURCES:
        for name in sorted(path.relative_to(root).as_posix() for path in root.glob(pattern)):
            digest.update(repr((name, (root / name).read_text("utf-8"))).encode())
    return digest.hexdigest()


@cache
def environment() -> dict[str, str]:
    """The versions of Python and of each library, and the digest of our own numeric code."""
    return {
        "python": ".".join(platform.python_version_tuple()[:2]),
        # A login node's CPU build and a worker's CUDA build are the same release.
        **{name: version(name).partition("+")[0] for name in _LIBRARIES},
        "source": source_digest(Path(__file__).parents[2]),
    }
