"""The web page and the HTTP API of a running bench. Nothing here loads torch."""

from .server import serve
from .workshop import Workshop

__all__ = ["Workshop", "serve"]
