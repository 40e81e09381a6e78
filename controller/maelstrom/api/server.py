"""Puts the routes together, and serves them on the controller's own event loop."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator
from importlib.metadata import version

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from maelstrom.api import configuring, models, operating, rack
from maelstrom.api.guard import Guard
from maelstrom.api.listeners import Listeners
from maelstrom.controller import Controller
from maelstrom.errors import Conflict, MaelstromError, NotFound
from maelstrom.site import Tls

_CODES: dict[type, int] = {NotFound: 404, Conflict: 409}


async def _refuse(_: Request, error: Exception) -> JSONResponse:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        causes = (
            f"{'.'.join(map(str, e['loc'][1:])) or 'body'}: {e['msg']}" for e in error.errors()
        )
        detail = "; ".join(causes)
    return JSONResponse({"detail": detail}, _CODES.get(type(error), 422))


def application() -> FastAPI:
    app = FastAPI(
        title="Maelstrom",
        version=version("maelstrom-fec"),
        # These pages would load scripts from elsewhere.
        docs_url=None,
        redoc_url=None,
        # This only describes the token. The guard checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"model": models.Refusal, "description": "Refused; nothing changed."}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={MaelstromError: _refuse, RequestValidationError: _refuse},
    )
    app.include_router(operating.router)
    app.include_router(configuring.router)
    app.include_router(rack.router)
    return app


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The daemon has its own handlers."""
        yield


async def _serve(app: Guard, listener: socket.socket, tls: Tls | None = None) -> None:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        limit_concurrency=256,
        ssl_certfile=tls.cert if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    await _Server(config).serve([listener])


async def serve(controller: Controller, listeners: Listeners) -> None:
    app, settings = application(), listeners.settings
    app.state.controller = controller
    # The Unix socket's permissions stand for the token.
    servers = [_serve(Guard(app, None), listeners.local)]
    if listeners.network:
        servers.append(_serve(Guard(app, settings.token), listeners.network, settings.tls))
    await asyncio.gather(*servers)
