"""The routes that read and change the configuration."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query, Request

from maelstrom.config import overrides
from maelstrom.config.configuration import Configuration
from maelstrom.model import api
from maelstrom.model.codes import parse_code
from maelstrom.model.errors import Conflict
from maelstrom.model.json import Json
from maelstrom.model.keys import keys_of
from maelstrom.model.site import Peer
from maelstrom.service.controller import Controller
from maelstrom.service.events import printable


async def _controller(request: Request) -> Controller:
    controller: Controller = request.app.state.controller
    return controller


async def _caller(request: Request) -> str:
    name: str = request.state.by
    return name


Running = Annotated[Controller, Depends(_controller)]
By = Annotated[str, Depends(_caller)]
DryRun = Annotated[bool, Query(description="Check the change and describe it, but make none.")]
router = APIRouter(prefix="/v1")
_changes: Json = {"response_model": api.Change}


def _settings(written: Json) -> Json:
    """A lone value stands for a list of one."""
    lists = [name for name, key in keys_of(Peer).items() if key.many]
    return {k: [v] if k in lists and isinstance(v, str) else v for k, v in written.items()}


async def _patch_peer(
    controller: Controller, name: str, patch: Json | None, dry_run: bool, by: str
) -> Json:
    def edit(old: Configuration) -> Configuration:
        controller.state.peer(name)
        return old.patched({"peers": {name: patch}})

    return await controller.change(edit, dry_run, by)


@router.get("/config", response_model=api.Config)
async def get_config(controller: Running) -> Json:
    now = controller.configuration
    return {
        "version": controller.state.version,
        "file": printable(str(now.file)),
        "document": now.document,
        "changes": [each.as_difference() for each in now.changes],
        "conflicts": now.conflicts,
    }


@router.patch("/config", **_changes)
async def patch_config(
    controller: Running, by: By, patch: Annotated[dict[str, Any], Body()], dry_run: DryRun = False
) -> Json:
    """Change any number of the site file's keys at once, by a JSON merge patch."""
    return await controller.change(lambda old: old.patched(patch), dry_run, by)


@router.post("/reload", **_changes)
async def reload(
    controller: Running, by: By, options: api.Reload | None = None, dry_run: DryRun = False
) -> Json:
    """Apply the site file as it is now."""
    return await controller.reload(by, dry_run, **(options.model_dump() if options else {}))


@router.get("/peers", response_model=dict[str, api.PeerSettings])
async def list_peers(controller: Running) -> Json:
    peers = controller.configuration.document.get("peers", {})
    return {name: _settings(written) for name, written in peers.items()}


@router.get("/peers/{name}", response_model=api.PeerSettings)
async def get_peer(controller: Running, name: str) -> Json:
    controller.state.peer(name)
    return _settings(controller.configuration.document["peers"][name])


@router.put("/peers/{name}", **_changes)
async def put_peer(
    controller: Running,
    by: By,
    name: str,
    settings: api.PeerSettings,
    replace: Annotated[bool, Query(description="If false, refuse a name that is taken.")] = True,
    dry_run: DryRun = False,
) -> Json:
    """Add a peer with its channel, or replace all of a peer's settings."""

    def edit(old: Configuration) -> Configuration:
        wanted = old.document
        if name in wanted.setdefault("peers", {}) and not replace:
            raise Conflict(f"there is already a peer {name!r}")
        wanted["peers"][name] = overrides.merged(None, settings.model_dump(exclude_none=True))
        return old.replaced(wanted)

    return await controller.change(edit, dry_run, by)


@router.patch("/peers/{name}", **_changes)
async def patch_peer(
    controller: Running, by: By, name: str, settings: api.PeerSettings, dry_run: DryRun = False
) -> Json:
    """Change the settings that are given."""
    return await _patch_peer(controller, name, settings.model_dump(exclude_unset=True), dry_run, by)


@router.delete("/peers/{name}", **_changes)
async def delete_peer(controller: Running, by: By, name: str, dry_run: DryRun = False) -> Json:
    return await _patch_peer(controller, name, None, dry_run, by)


@router.put("/channels/{name}", **_changes)
async def put_channel(
    controller: Running, by: By, name: str, settings: api.ChannelSettings, dry_run: DryRun = False
) -> Json:
    """Add or replace the channel to a peer. What is not given returns to its default."""
    return await _patch_peer(controller, name, settings.model_dump(), dry_run, by)


@router.patch("/channels/{name}", **_changes)
async def patch_channel(
    controller: Running, by: By, name: str, settings: api.ChannelSettings, dry_run: DryRun = False
) -> Json:
    """Change the settings that are given."""
    return await _patch_peer(controller, name, settings.model_dump(exclude_unset=True), dry_run, by)


@router.delete("/channels/{name}", **_changes)
async def delete_channel(controller: Running, by: By, name: str, dry_run: DryRun = False) -> Json:
    """Keep the peer, with the code `off`."""
    return await _patch_peer(controller, name, {"code": "off"}, dry_run, by)


@router.put("/channels/{name}/interleaves", **_changes)
async def put_interleaves(
    controller: Running, by: By, name: str, chosen: api.Interleaves, dry_run: DryRun = False
) -> Json:
    """Fix the channel's code at these interleaves. That ends `auto`."""
    seen = (await controller.status(fresh=True))["peers"].get(name)
    state = controller.state
    peer = state.peer(name)
    [code] = (each.code for each in state.in_force.peers if each.name == name)
    # Only the helper knows what it has chosen for a channel that it encodes.
    if seen and state.site.tunes(peer) and not state.site.switch_encodes(peer):
        code = parse_code(seen["code_in_use"])
    if code and not code.is_xor and chosen.r is None:
        kind = "block code" if code.is_block else "code"
        raise Conflict(f"the channel to {name} has the {kind} {code}, so give r too")
    if (r := chosen.r if chosen.r is not None else code and code.r) is None:
        raise Conflict(f"the channel to {name} is off, so give r too")
    patch = {"code": f"xor:{r}:{','.join(map(str, chosen.interleaves))}"}
    return await _patch_peer(controller, name, patch, dry_run, by)
