"""Keeping other web pages out, and bounding what a request may send.

Listening on loopback is not enough: any page open in the user's browser can send requests there,
or point a host name of its own at 127.0.0.1.
"""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_BYTES = 40 * 2**20  # a little above the largest template that can exist
MAX_RECORDING_BYTES = 256 * 2**20
MAX_JSON_BYTES = 64 * 2**10
RECORDINGS_ROUTE = "/api/recordings"

_OUR_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def _objection(headers: Headers) -> str | None:
    host = headers.get("host", "").lower()
    if not _OUR_HOST.fullmatch(host):
        return "This host name is not the dashboard's. Use 127.0.0.1 or localhost."
    if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
        return "Other web pages may not use the dashboard. Use its own page, or a program."
    return None


class Guard:
    """ASGI middleware, for HTTP and WebSocket alike."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        objection = _objection(headers)
        if scope["type"] == "http":
            app = JSONResponse({"detail": objection}, 403) if objection else self._app
            await app(scope, _bounded(receive, headers, scope["path"]), _with_headers(send))
        elif objection:
            await send({"type": "websocket.close"})  # Before the handshake, this is a 403.
        else:
            await self._app(scope, receive, send)


def _bounded(receive: Receive, headers: Headers, path: str) -> Receive:
    """Stop reading a body at its limit, whether it declares its length or not."""
    upload = headers.get("content-type", "").lower().startswith("multipart/")
    largest = MAX_RECORDING_BYTES if path == RECORDINGS_ROUTE else MAX_UPLOAD_BYTES
    limit = largest if upload else MAX_JSON_BYTES
    declared, received = int(headers.get("content-length", 0)), 0

    async def receive_within_limit() -> Message:
        nonlocal received
        if declared <= limit:
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
        raise HTTPException(
            413,
            f"The request is too large. Send at most {largest >> 20} MiB as a multipart "
            f"upload, or {MAX_JSON_BYTES >> 10} KiB of JSON.",
        )

    return receive_within_limit


def _with_headers(send: Send) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in _RESPONSE_HEADERS.items():
                headers.setdefault(name, value)
        await send(message)

    return send_with_headers
