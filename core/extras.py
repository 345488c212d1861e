"""The packages that only some features need, and how to get them."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import requires

from .errors import InputError


def install_command(extra: str) -> str:
    """The command that adds an extra to any install, in any shell.

    It names the extra's packages. ``neurojam[extra]`` could fetch a stranger's package of that name
    from PyPI, and ``.[extra]`` needs a checkout. Windows' cmd takes only double quotes.
    """
    lines = [line.partition(";") for line in requires("neurojam") or []]
    packages = [package for package, _, marker in lines if f'extra == "{extra}"' in marker]
    return "pip install " + " ".join(f'"{package.strip()}"' for package in packages)


def missing_extra(extra: str, feature: str, cause: object) -> InputError:
    """The error for a ``feature`` whose packages cannot be imported."""
    # The command comes last and has no full stop, so that it can be copied.
    return InputError(
        f"{feature} needs the {extra} extra ({cause}). Install it with: {install_command(extra)}"
    )


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Around the imports of an extra's packages."""
    try:
        yield
    except (ImportError, OSError) as error:  # An OSError is a compiled library that does not load.
        raise missing_extra(extra, feature, error) from error
