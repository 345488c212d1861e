"""The ``neurojam`` command."""

from .app import main

__all__ = ["main"]
