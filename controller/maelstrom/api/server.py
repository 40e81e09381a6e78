"""Puts the routes together, and serves them on the controller's own event loop."""

import asyncio
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from maelstrom.api import configuring, connections, operating, rack
from maelstrom.api.guard import Guard
from maelstrom.api.listeners import Listeners
from maelstrom.model import api
from maelstrom.model.errors import Conflict, MaelstromError, NotFound
from maelstrom.service.controller import Controller
from maelstrom.service.events import printable
from maelstrom.system.files import Unwritable

_CODES: dict[type, int] = {NotFound: 404, Conflict: 409, Unwritable: 507}
_CAUSES_SHOWN = 5


async def _refuse(_: Request, error: Exception) -> JSONResponse:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        shown, more = error.errors()[:_CAUSES_SHOWN], len(error.errors()) - _CAUSES_SHOWN
        causes = (f"{'.'.join(map(str, e['loc'][1:])) or 'body'}: {e['msg']}" for e in shown)
        detail = "; ".join(causes) + f"; and {more} more" * (more > 0)
    return JSONResponse({"detail": printable(detail)}, _CODES.get(type(error), 422))


def application() -> FastAPI:
    app = FastAPI(
        title="Maelstrom",
        version=version("maelstrom-fec"),
        # These pages would load scripts from elsewhere.
        docs_url=None,
        redoc_url=None,
        # This only describes the token. The guard checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"model": api.Refusal, "description": "Refused; nothing changed."}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={MaelstromError: _refuse, RequestValidationError: _refuse},
    )
    app.include_router(operating.router)
    app.include_router(configuring.router)
    app.include_router(rack.router)
    return app


async def serve(controller: Controller, listeners: Listeners) -> None:
    app, settings = application(), listeners.settings
    app.state.controller = controller
    # The Unix socket's permissions stand for the token.
    servers = [connections.serve(Guard(app, None), listeners.local)]
    if listeners.network:
        servers.append(
            connections.serve(Guard(app, settings.token), listeners.network, settings.tls)
        )
    await asyncio.gather(*servers)
