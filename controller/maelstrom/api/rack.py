"""The routes for a rack's helpers."""

from fastapi import APIRouter

from maelstrom.api.configuring import By, Running
from maelstrom.model import api
from maelstrom.model.json import Json
from maelstrom.service.rack import scheduler

router = APIRouter(prefix="/v1/rack/helpers")


@router.put("/{name}/drain", response_model=api.Status)
async def drain_helper(controller: Running, by: By, name: str, drain: api.Drain) -> Json:
    """Move its shards to the others, or let it take some again."""
    what = f"helper {name} was {'drained' if drain.on else 'put back to work'}"
    return await controller.reassign(lambda plan: scheduler.drained(plan, name, drain.on), what, by)


@router.delete("/{name}", response_model=api.Status)
async def remove_helper(controller: Running, by: By, name: str) -> Json:
    """Forget one that has stopped for good."""
    return await controller.reassign(
        lambda plan: scheduler.removed(plan, name), f"helper {name} was removed", by
    )
