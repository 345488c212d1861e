"""The recordings that can be chosen for replay. A worker process reads them."""

from .library import OWN, Library

__all__ = ["OWN", "Library"]
