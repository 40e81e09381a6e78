"""The data plane of the `linux` target."""

import asyncio
import contextlib
import time
from collections.abc import Mapping

from maelstrom.dataplane.interface import Link
from maelstrom.dataplane.linux import diversions, wire
from maelstrom.model.json import Json
from maelstrom.model.site import Address, Interfaces
from maelstrom.model.state import State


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

    def flushing(self, state: State, names: list[str]) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    async def counters(self, state: State) -> Json:
        return {}

    async def close(self) -> None:
        pass
