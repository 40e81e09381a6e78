"""The routes for a rack's helpers."""

from fastapi import APIRouter

from maelstrom.api import models
from maelstrom.api.configuring import By, Running
from maelstrom.lines import Json
from maelstrom.rack import roster

router = APIRouter(prefix="/v1/rack/helpers")


@router.put("/{name}/drain", response_model=models.Status)
async def drain_helper(controller: Running, by: By, name: str, drain: models.Drain) -> Json:
    """Move its shards to the others, or let it take some again."""
    what = f"helper {name} was {'drained' if drain.on else 'put back to work'}"
    return await controller.reassign(lambda plan: roster.drained(plan, name, drain.on), what, by)


@router.delete("/{name}", response_model=models.Status)
async def remove_helper(controller: Running, by: By, name: str) -> Json:
    """Forget one that has stopped for good."""
    return await controller.reassign(
        lambda plan: roster.removed(plan, name), f"helper {name} was removed", by
    )
