"""Accepts a listener's connections, and bounds how many there are and how long one may stall.

uvicorn speaks HTTP on each. Its own server would accept until no file can be opened, and then
refuse the newcomers in favour of the idle.
"""

import asyncio
import contextlib
import socket
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from maelstrom.api import callers
from maelstrom.model.site import Tls
from maelstrom.system.lines import KEEPALIVE

# For each listener, so that the network cannot crowd out the Unix socket.
MAX_CONNECTIONS = 128
# Seconds for a client to send a whole request, or to take a piece of an answer.
PATIENCE = 10.0


class Connection:
    """A request's scope has it, as `state["connection"]`."""

    def __init__(self, accepted: socket.socket, address: str, held: list["Connection"]) -> None:
        self.uid, self.address = callers.owner(accepted), address
        self._socket, self._held = accepted, held
        self._transport: asyncio.Transport | None = None
        self._opening: asyncio.Task[None] | None = None
        self._deadline: asyncio.TimerHandle | None = None
        # The requests that are being answered, less those that wait for the client to read.
        self._at_work = 0
        held.append(self)
        self._set_deadline()

    @property
    def client(self) -> Hashable:
        return self.address if self.uid is None else self.uid

    @property
    def is_served(self) -> bool:
        return self._at_work > 0

    def _set_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        timed = not self.is_served and self in self._held
        loop = asyncio.get_running_loop()
        self._deadline = loop.call_later(PATIENCE, self.drop) if timed else None

    @contextlib.contextmanager
    def turn(self, ours: bool) -> Iterator[None]:
        """Only the client's turns have a deadline."""
        step = 1 if ours else -1
        self._at_work += step
        self._set_deadline()
        try:
            yield
        finally:
            self._at_work -= step
            self._set_deadline()

    def open(self, config: uvicorn.Config, shared: ServerState) -> None:
        self._opening = asyncio.create_task(self._open(config, shared))

    async def _open(self, config: uvicorn.Config, shared: ServerState) -> None:
        http = partial(_Http, config, shared, {"connection": self})
        loop = asyncio.get_running_loop()
        try:
            if self._socket.family != socket.AF_UNIX:
                for option in (*KEEPALIVE, (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)):
                    self._socket.setsockopt(*option)
            self._transport, _ = await loop.connect_accepted_socket(
                http, self._socket, ssl=config.ssl
            )
        except OSError:
            self.forget()

    def forget(self) -> None:
        if self in self._held:
            self._held.remove(self)
        self._set_deadline()

    def drop(self) -> None:
        self.forget()
        # Whatever state TLS is in, it is not to wait for a farewell.
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if self._opening:
            self._opening.cancel()
        # One that has stopped reading would not notice. One that is closing has more to write.
        if self._transport and not self._transport.is_closing():
            self._transport.abort()


class _Http(H11Protocol):
    def connection_lost(self, exc: Exception | None) -> None:
        self.app_state["connection"].forget()
        super().connection_lost(exc)


def _least_missed(held: list[Connection]) -> Connection:
    """The oldest of the client that has most, among the served or the waiting, as they are more."""
    served = [each for each in held if each.is_served]
    crowd = max([each for each in held if not each.is_served], served, key=len)
    counts = Counter(each.client for each in crowd)
    return max(crowd, key=lambda each: counts[each.client])


async def serve(app: ASGIApp, listener: socket.socket, tls: Tls | None = None) -> None:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        ssl_certfile=tls.cert if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    config.load()
    shared, loop = ServerState(), asyncio.get_running_loop()
    held: list[Connection] = []
    listener.setblocking(False)
    try:
        while True:
            try:
                accepted, address = await loop.sock_accept(listener)
            except OSError:
                await asyncio.sleep(0.1)
                continue
            if len(held) >= MAX_CONNECTIONS:
                _least_missed(held).drop()
            Connection(accepted, address and address[0], held).open(config, shared)
            # A full backlog never makes `sock_accept` wait, and the dropped have yet to close.
            await asyncio.sleep(0)
    finally:
        for each in list(held):
            each.drop()
