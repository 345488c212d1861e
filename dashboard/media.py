"""The types of the files that we serve.

Starlette would ask ``mimetypes``, which reads the registry on Windows. A script is often plain text
there, and browsers then refuse to run it.
"""

from pathlib import Path
from typing import Any

from fastapi import Response
from fastapi.staticfiles import StaticFiles

_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".json": "application/json",
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".svg": "image/svg+xml",
}


def media_type(path: Path) -> str:
    return _TYPES.get(path.suffix, "application/octet-stream")


class TypedFiles(StaticFiles):
    def file_response(self, full_path: Any, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(full_path, *arguments, **options)
        if "content-type" in response.headers:  # A 304 has none.
            response.headers["content-type"] = media_type(Path(full_path))
        return response
