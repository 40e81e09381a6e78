"""Decides who may use the API."""

import asyncio
import contextlib
import hmac
import ipaddress
import os
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from maelstrom.api import bodies
from maelstrom.api.connections import Connection
from maelstrom.service import events

# The page holds no data, and asks for the token itself.
_OPEN = ("/",)
# A dry run is no read: it opens the files that it is told of.
_READS = ("GET", "HEAD")
# Only a few bodies longer than this are in memory at once. The shorter, as of bypass, never wait.
_LONG_BODY, _LONG_BODIES = 16_000, 4
_NOT_ALLOWED = "a change needs root, the controller's own user, or the token of api.token_file"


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
        self._long_bodies = asyncio.Semaphore(_LONG_BODIES)
        self._strangers = asyncio.Lock()

    def _may_change(self, path: str, headers: Headers, connection: Connection) -> bool:
        """Raises if the caller may not even read."""
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(given.strip().encode("latin-1"), self._token.encode())
            if not (right := right and scheme.lower() == "bearer") and path not in _OPEN:
                cause = "this needs the token of api.token_file, as `Authorization: Bearer`"
                raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
            return right
        # Without a token, any web page that the operator opens could reach loopback.
        if not _names_loopback(host := headers.get("host", "")):
            cause = "without a token, the API answers only to localhost or a loopback address"
            raise HTTPException(403, cause)
        if headers.get("origin", f"//{host}").partition("//")[2] != host:
            raise HTTPException(403, "without a token, the API does not answer other web pages")
        return connection.uid in (0, os.geteuid())

    def _name(self, connection: Connection) -> str:
        who = connection.address if connection.uid is None else events.user(connection.uid)
        return f"{who} with the token" if self._token else who

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection: Connection = scope["state"]["connection"]

        async def send_in_time(message: Message) -> None:
            with connection.turn(ours=False):
                await send(message)

        try:
            await self._admit(connection, scope, receive, send_in_time)
        except ClientDisconnect:
            pass
        except HTTPException as error:
            refusal = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            await refusal(scope, receive, send_in_time)

    async def _admit(
        self, connection: Connection, scope: Scope, receive: Receive, send: Send
    ) -> None:
        headers = Headers(scope=scope)
        if not (may_change := self._may_change(scope["path"], headers, connection)):
            # One to a turn of the event loop, so that a crowd cannot hold up the controller.
            async with self._strangers:
                await asyncio.sleep(0)
        length = bodies.length(headers)
        async with contextlib.AsyncExitStack() as stack:
            if scope["method"] not in _READS:
                if not may_change:
                    raise HTTPException(403, _NOT_ALLOWED)
                if length > _LONG_BODY:
                    if self._long_bodies.locked():
                        raise HTTPException(503, "other long requests are under way: try again")
                    await stack.enter_async_context(self._long_bodies)
                scope["state"]["by"] = self._name(connection)
                receive = _replaying(await bodies.read(scope, receive), receive)
            with connection.turn(ours=True):
                await self._app(scope, receive, send)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
