"""Who may use the dashboard, and how much a request may send or hold.

Listening on loopback is not enough: any page open in the user's browser can send requests there,
or point a host name of its own at 127.0.0.1.
"""

import asyncio
import hmac
import re
from collections import Counter

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core.network import is_loopback

MAX_UPLOAD_BYTES = 40 * 2**20  # a little above the largest template that can exist
MAX_RECORDING_BYTES = 256 * 2**20
MAX_JSON_BYTES = 64 * 2**10
MAX_AT_ONCE = {"viewers": 32, "uploads": 16}
STALL_S = 30.0  # between two parts of a body

_OUR_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
POLICY = "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"
_RESPONSE_HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Guard:
    """ASGI middleware, for HTTP and WebSocket alike.

    With a ``token``, requests that carry it may come from other hosts and under any host name.
    """

    def __init__(self, app: ASGIApp, token: str | None = None) -> None:
        self._app, self._token = app, token
        self._open: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        request, http = HTTPConnection(scope), scope["type"] == "http"
        kind = "viewers"
        if http:
            kind = "uploads" if _is_upload(request.headers) else "others"
        request.state.needs_token = bool(self._token) and not _is_local(request)
        answer = self._objection(request)
        if answer is None and kind in MAX_AT_ONCE and self._open[kind] >= MAX_AT_ONCE[kind]:
            answer = refusal(429, f"There are {MAX_AT_ONCE[kind]} {kind} already. Try later.")
        if answer and http:
            await answer(scope, receive, _with_headers(send))
        elif answer:
            await send({"type": "websocket.close"})  # Before the handshake, this is a 403.
        else:
            if http:
                receive = _bounded(receive, request.headers, scope["path"])
            self._open[kind] += 1
            try:
                await self._app(scope, receive, _with_headers(send))
            finally:
                self._open[kind] -= 1

    def _objection(self, request: HTTPConnection) -> Response | None:
        host = request.headers.get("host", "").lower()
        own = (f"http://{host}", f"https://{host}")
        if request.headers.get("origin", own[0]).lower() not in own:
            return refusal(
                403, "Other web pages may not use the dashboard. Use its own page, or a program."
            )
        if self._token:
            return self._check_token(request, host, self._token)
        if not _OUR_HOST.fullmatch(host):
            return refusal(
                403, "This host name is not the dashboard's. Use 127.0.0.1 or localhost."
            )
        return None

    @staticmethod
    def _check_token(request: HTTPConnection, host: str, token: str) -> Response | None:
        def right(given: str) -> bool:
            return hmac.compare_digest(given.encode(), token.encode())

        # Browsers send a host's cookies to all its ports, so two benches need two names.
        cookie = "neurojam" + "".join(re.findall(r":([0-9]{1,5})$", host))
        if request.scope["path"] == "/" and right(request.query_params.get("token", "")):
            entered = RedirectResponse("/", 303)  # It takes the token out of the address bar.
            entered.set_cookie(cookie, token, httponly=True, samesite="lax")
            return entered
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if (
            _is_local(request)
            or (scheme.lower() == "bearer" and right(bearer.strip()))
            or right(request.cookies.get(cookie, ""))
        ):
            return None
        return refusal(
            401,
            "This needs the bench's token, which `neurojam token` prints. Open /?token=TOKEN, or "
            "send the header Authorization: Bearer TOKEN.",
        )


def refusal(status: int, detail: str) -> Response:
    """The form of every error."""
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "2"}}
    return JSONResponse({"detail": detail}, status, headers.get(status))


def _is_local(request: HTTPConnection) -> bool:
    host, client = request.headers.get("host", "").lower(), request.client
    return bool(_OUR_HOST.fullmatch(host) and client and is_loopback(client.host))


def _is_upload(headers: Headers) -> bool:
    return headers.get("content-type", "").lower().startswith("multipart/")


def _bounded(receive: Receive, headers: Headers, path: str) -> Receive:
    """Stop reading a body at its limit, whether it declares its length or not."""
    largest = MAX_RECORDING_BYTES if path == "/api/recordings" else MAX_UPLOAD_BYTES
    limit = largest if _is_upload(headers) else MAX_JSON_BYTES
    declared, received = int(headers.get("content-length", 0)), 0
    unread = _is_upload(headers)  # A stalled upload must not keep its place for ever.

    async def receive_within_limit() -> Message:
        nonlocal received, unread
        if declared <= limit:
            try:
                async with asyncio.timeout(STALL_S if unread else None):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "The upload has stalled. Send it again.") from None
            unread = unread and message.get("more_body", False)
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
