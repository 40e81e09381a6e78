"""The routes that show what an edge is doing, and act on it."""

import asyncio
import json
from collections.abc import AsyncIterator
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.responses import HTMLResponse, Response, StreamingResponse

from maelstrom.api import metrics
from maelstrom.api.configuring import By, Running
from maelstrom.model import api
from maelstrom.model.errors import Conflict
from maelstrom.model.json import Json

router = APIRouter()
# Seconds between comments on a quiet stream, by which each end can tell that the other is there.
KEEPALIVE = 15
Fresh = Annotated[bool, Query(description="Wait up to a second for counts from after the request.")]
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; frame-ancestors 'none'"
)


@router.get("/", include_in_schema=False)
async def get_page() -> Response:
    page = files("maelstrom.api").joinpath("page.html").read_text()
    return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})


@router.get("/metrics", response_class=Response)
async def get_metrics(controller: Running) -> Response:
    """In Prometheus's text format."""
    return Response(metrics.render(await controller.status()), media_type=metrics.MEDIA_TYPE)


@router.get("/v1/status", response_model=api.Status)
async def get_status(controller: Running, fresh: Fresh = False) -> Json:
    return await controller.status(fresh)


@router.get("/v1/channels", response_model=dict[str, api.Channel])
async def list_channels(controller: Running, fresh: Fresh = False) -> object:
    return (await controller.status(fresh))["peers"]


@router.get("/v1/channels/{name}", response_model=api.Channel)
async def get_channel(controller: Running, name: str, fresh: Fresh = False) -> object:
    peers = (await controller.status(fresh))["peers"]
    if controller.state.peer(name).name not in peers:
        raise Conflict(f"peer {name} is still being added")
    return peers[name]


@router.get("/v1/doctor", response_model=list[api.Finding])
async def get_findings(controller: Running, fresh: Fresh = False) -> list[Json]:
    """The misconfigurations that the last minute's traffic has shown."""
    return await controller.doctor(fresh)


@router.get("/v1/history", response_model=api.History)
async def get_history(controller: Running) -> Json:
    return await controller.history()


@router.get("/v1/events", response_model=list[api.Event])
async def list_events(controller: Running, after: int = 0) -> list[Json]:
    """The last 1,000 since the controller started."""
    return controller.events.after(after)


@router.get("/v1/events/stream", response_class=StreamingResponse)
async def follow_events(
    controller: Running, after: int = 0, last_event_id: Annotated[int | None, Header()] = None
) -> StreamingResponse:
    """The same as server-sent events, and then each new one."""

    async def stream(seen: int) -> AsyncIterator[str]:
        while True:
            if not (news := controller.events.after(seen)):
                try:
                    async with asyncio.timeout(KEEPALIVE):
                        await controller.events.wait()
                except TimeoutError:
                    yield ":\n\n"
            for event in news:
                seen = event["id"]
                yield f"id: {seen}\ndata: {json.dumps(event)}\n\n"

    return StreamingResponse(stream(last_event_id or after), media_type="text/event-stream")


@router.post("/v1/reset", response_model=api.Status)
async def reset_bins(controller: Running, by: By, bins: api.Bins | None = None) -> Json:
    """Empty the bins, and start a new epoch."""
    return await controller.reset(bins.peers if bins else [], by)


@router.post("/v1/flush", response_model=api.Status)
async def flush_bins(controller: Running, by: By, bins: api.Bins | None = None) -> Json:
    """Send a repair for every part-filled bin."""
    return await controller.flush(bins.peers if bins else [], by)


@router.put("/v1/bypass", response_model=api.Status)
async def put_bypass(controller: Running, by: By, bypass: api.Bypass) -> Json:
    return await controller.set_bypass(bypass.on, by)
