"""The web page and the HTTP API of a running bench. Nothing here loads torch."""

from .server import serve

__all__ = ["serve"]
