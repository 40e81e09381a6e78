"""Decides who may use the API."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_BODY = 1_000_000
# The page holds no data, and asks for the token itself.
_OPEN = ("/",)


def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname
        return name == "localhost" or ipaddress.ip_address(name or "").is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "")
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
            if path not in _OPEN and not (scheme.lower() == "bearer" and right):
                return 401, "this needs the token of api.token_file, as `Authorization: Bearer`"
        # Without a token, any web page that the operator opens could reach loopback.
        elif not _names_loopback(host):
            return 403, "without a token, the API answers only to localhost or a loopback address"
        elif headers.get("origin", f"//{host}").partition("//")[2] != host:
            return 403, "without a token, the API does not answer other web pages"
        if "transfer-encoding" in headers:
            return 411, "a request's body needs a Content-Length"
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return 413, f"a request's body may be {MAX_BODY} bytes long"
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if refusal := self._refusal(scope["path"], Headers(scope=scope)):
            code, detail = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if code == 401 else None
            app = JSONResponse({"detail": detail}, code, challenge)
        await app(scope, receive, send)
