"""What forwards an edge's frames, as the reconciler sees it, and the `linux` target's version."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from maelstrom.dataplane.linux import diversions, wire
from maelstrom.model.json import Json
from maelstrom.model.site import Address, Interfaces
from maelstrom.model.state import State


@dataclass(frozen=True)
class Link:
    """What the helper knows of the way to a peer."""

    # The peer wants repairs.
    sending: bool
    next_hop: str | None
    # What the peer wants to find in repairs, in hex as on the wire.
    cookie: str | None = None
    # The longest packet that reaches it.
    mtu: int | None = None


class DataPlane(Protocol):
    def lead(self, term: int) -> None:
        """Connect as a rack's leader from now on, and raise Deposed if there is a later one."""

    async def connect(self) -> None:
        """Get frames flowing, if they are not. Raises Unreachable while that cannot be done."""

    async def allow_new_pipeline(self) -> None:
        """Let the next connection load the compiled pipeline over one that differs."""

    async def apply(self, state: State, links: Mapping[str, Link] | None) -> None:
        """Do all of it or none. Without `links`, each channel goes on as it was."""

    async def counters(self, state: State) -> Json:
        """The parts of the status that the helper does not know."""

    async def close(self) -> None:
        """Let go, and leave the frames flowing."""


class Kernel:
    """The kernel forwards, and the helper does all the rest."""

    # Looking costs a few processes. A role pauses for up to this long after a firewall's reload.
    LOOK_EVERY = 1.0

    def __init__(self, ports: Interfaces) -> None:
        self._ports = (ports.lan, ports.wan)
        self._applied: tuple[Address | None, str | None, list[list[str]]] | None = None
        self._next_look = 0.0

    def lead(self, term: int) -> None:
        """The kernel knows no terms. The rules follow from the state alone, which etcd guards."""
        self._applied, self._next_look = None, 0.0

    async def connect(self) -> None:
        if time.monotonic() < self._next_look:
            return
        address, mac, diverted = self._applied or (None, None, [[], []])
        if not await asyncio.to_thread(
            wire.is_connected, *self._ports, bool(address), any(diverted)
        ):
            await asyncio.to_thread(wire.connect, *self._ports, address, mac, diverted)
        self._next_look = time.monotonic() + self.LOOK_EVERY

    async def apply(self, state: State, links: Mapping[str, Link] | None) -> None:
        address, mac = state.site.claimed
        diverted = diversions.matches(state.site)
        if (wanted := (address, mac, diverted)) != self._applied:
            await asyncio.to_thread(wire.connect, *self._ports, address, mac, diverted)
            self._applied = wanted

    async def allow_new_pipeline(self) -> None:
        pass

    async def counters(self, state: State) -> Json:
        return {}

    async def close(self) -> None:
        pass
