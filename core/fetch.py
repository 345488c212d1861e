"""Services share no disk: they are told a file's hash and fetch it from the dashboard."""

import hashlib
from http.client import HTTPException
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

from .bench import DEFAULT_DASHBOARD
from .errors import InputError
from .files import MAX_FILE_BYTES

# The dashboard answers GET here with the bytes of a decoder or template, or with 404.
FILE_ROUTE = "/api/files/{sha256}"
TIMEOUT_S = 4.0


class FetchError(InputError):
    """The file did not arrive, which says nothing about the file."""


def file_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_dashboard(url: str) -> None:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    except ValueError:
        pass
    raise InputError(f"Cannot read --dashboard {url!r}. Write it like {DEFAULT_DASHBOARD}.")


def fetch(dashboard: str, sha256: str) -> bytes:
    """The file with this hash, from the dashboard at this URL and never through a proxy."""
    url = dashboard.rstrip("/") + FILE_ROUTE.format(sha256=sha256)
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=TIMEOUT_S) as response:
            content = response.read(MAX_FILE_BYTES + 1)
    except (OSError, HTTPException) as error:
        raise FetchError(
            f"Cannot fetch {url}: {getattr(error, 'reason', error)}. "
            "Check that --dashboard names a running dashboard."
        ) from error
    if file_hash(content) != sha256:
        raise FetchError(f"{url} sent another file than the one asked for. Upload it again.")
    return content
