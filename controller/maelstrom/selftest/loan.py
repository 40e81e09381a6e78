"""Borrows a switch that no edge is using, and gives it back with the entries that it had."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Hashable, Iterable

from maelstrom.dataplane.p4.client import Client, Entry, Item
from maelstrom.dataplane.p4.compiler import Pipeline
from maelstrom.dataplane.p4.tables import Tables
from maelstrom.model.errors import Conflict, MaelstromError, Unreachable
from maelstrom.system import lines, paths

_STOP = "the test is for a switch that is not in use, and `maelstrom doctor` for one that is"
# Seconds for which a channel that is sending must have nothing to send.
_IDLE = 0.5
_LOADS = 4


def refuse_beside_an_edge(site: str) -> None:
    for part in ("controller", "helper"):
        if any(map(lines.listens, (paths.run_dir() / site).glob(f"{part}*.sock"))):
            raise Conflict(f"site {site} has a {part} running: {_STOP}")


def by_key(items: Iterable[Item]) -> dict[Hashable, Item]:
    return {item.key: item for item in items}


async def _load(client: Client, replace: bool) -> bool:
    """A slow switch may finish a load after its client has given up."""
    for _ in range(_LOADS - 1):
        with contextlib.suppress(Unreachable):
            return await client.load(replace)
        await client.close()
        await client.connect(None)
    return await client.load(replace)


async def _take(client: Client, pipeline: Pipeline, may_load: bool) -> None:
    # This fails if another controller holds the switch, which seizing it would not.
    await client.connect(None)
    if not may_load:
        if not await client.seize():
            raise Conflict("the switch has no pipeline of ours: add --pipeline to load it for good")
        await client.close()
        client.use(pipeline)
        await client.connect(None)
    if not await _load(client, may_load):
        raise Conflict(
            "the switch runs another pipeline: add --pipeline to replace it for good, which "
            "interrupts traffic"
        )


async def _refuse_if_protecting(client: Client, found: list[Item]) -> None:
    """A switch goes on without its controller and its helper."""
    if any(isinstance(item, Entry) and item.action == "protect" for item in found):
        before = await client.counters([("members", None)])
        await asyncio.sleep(_IDLE)
        if await client.counters([("members", None)]) != before:
            raise Conflict(f"the switch is protecting traffic: {_STOP}")


async def _give_back(client: Client, found: list[Item]) -> None:
    tables = Tables(client)
    try:
        # Anew, since the test may have ended in the middle of a write, or with the connection.
        await client.close()
        await client.connect(None)
        await tables.read()
        await tables.write(found)
        if by_key(await client.read()) != by_key(found):
            raise MaelstromError("it reads back differently")
    except MaelstromError as error:
        raise MaelstromError(
            f"the switch may still have the test's entries ({error}): "
            "the controller replaces them when it starts"
        ) from None


@contextlib.asynccontextmanager
async def borrowed(client: Client, pipeline: Pipeline, may_load: bool) -> AsyncIterator[list[Item]]:
    """Gives what the switch holds."""
    try:
        await _take(client, pipeline, may_load)
        found = await client.read()
        await _refuse_if_protecting(client, found)
        try:
            yield found
        finally:
            await _give_back(client, found)
    finally:
        await client.close()
