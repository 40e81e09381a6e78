"""Holds every channel of a switch whose controller is dead or hung."""

import asyncio
import logging
import time

import finsy

from maelstrom.dataplane.p4.session import Session
from maelstrom.dataplane.p4.tables import read
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Site, Switch

_PATIENCE = 5


async def _hold(settings: Switch, election_id: int) -> int | None:
    """Returns the primary's election id, if that is still another's."""
    async with Session(settings, initial_election_id=election_id) as switch:
        if not switch.is_primary:
            return switch.primary_id
        if switch.p4info.exists:
            channels = await read(switch, [finsy.P4TableEntry("channels")])
            for channel in channels:
                channel.action = finsy.P4TableAction("hold")
            await switch.modify(channels)
    return None


async def _take_over(settings: Switch) -> None:
    async with asyncio.timeout(_PATIENCE):
        # A controller takes on the highest id that the switch has seen, so this must keep rising.
        outbid: int | None = time.time_ns()
        while outbid is not None:
            outbid = await _hold(settings, outbid + 1)


def hold_all(site: Site, settings: Switch) -> None:
    logging.getLogger("finsy").setLevel(logging.CRITICAL + 1)
    try:
        asyncio.run(_take_over(settings))
    except (TimeoutError, finsy.P4ClientError, ValueError) as error:
        raise MaelstromError(
            f"{site.name}'s switch at {settings.address}: {str(error) or 'no answer'}"
        ) from None
