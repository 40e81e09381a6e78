"""The data plane of the `linux` target."""

import asyncio
import contextlib
import time
from collections.abc import Mapping

from maelstrom.dataplane.interface import Link
from maelstrom.dataplane.linux import diversions, return_port, wire
from maelstrom.model.json import Json
from maelstrom.model.site import Address, Interfaces, Machine, Site
from maelstrom.model.state import State


class _Wire:
    def __init__(self, ports: Interfaces) -> None:
        self._ports = (ports.lan, ports.wan)
        self._claimed: tuple[Address | None, str | None] = (None, None)
        self._diverted: list[list[str]] = [[], []]

    def want(self, site: Site) -> object:
        self._claimed, self._diverted = wanted = site.claimed, diversions.matches(site)
        return wanted

    def lay(self) -> None:
        wire.connect(*self._ports, *self._claimed, self._diverted)

    def is_laid(self) -> bool:
        return wire.is_connected(*self._ports, any(self._claimed), any(self._diverted))

    def remove(self) -> None:
        wire.disconnect(*self._ports)


class _OwnStack:
    def __init__(self, machine: Machine) -> None:
        self._wan = machine.wan
        self._dropped: list[str] = []
        self._diverted: list[str] = []
        self._polices = False

    def want(self, site: Site) -> object:
        self._dropped, self._diverted = diversions.messages(site), diversions.matches(site)[1]
        return self._dropped, self._diverted

    def lay(self) -> None:
        self._polices = return_port.polices(self._wan)
        return_port.lay(self._wan, self._dropped, () if self._polices else self._diverted)

    def is_laid(self) -> bool:
        return return_port.is_laid(self._wan) and self._polices == return_port.polices(self._wan)

    def remove(self) -> None:
        return_port.remove(self._wan)


def rules_for(attachment: Interfaces | Machine) -> _Wire | _OwnStack:
    """Until they are told of a site, they are those that need no helper."""
    return _Wire(attachment) if isinstance(attachment, Interfaces) else _OwnStack(attachment)


class Kernel:
    """The kernel forwards, and the helper does all the rest."""

    # Looking costs a few processes. A role pauses for up to this long after a firewall's reload.
    LOOK_EVERY = 1.0

    def __init__(self, attachment: Interfaces | Machine) -> None:
        self._attachment = attachment
        self._rules = rules_for(attachment)
        self._site: Site | None = None
        self._applied: object = None
        self._next_look = 0.0

    def lead(self, term: int) -> None:
        """The kernel knows no terms. The rules follow from the state alone, which etcd guards."""
        self._rules = rules_for(self._attachment)
        self._site, self._applied, self._next_look = None, None, 0.0

    async def connect(self) -> None:
        if time.monotonic() < self._next_look:
            return
        if not await asyncio.to_thread(self._rules.is_laid):
            await asyncio.to_thread(self._rules.lay)
        self._next_look = time.monotonic() + self.LOOK_EVERY

    async def apply(self, state: State, links: Mapping[str, Link] | None) -> None:
        if state.in_force == self._site:
            return
        if (wanted := self._rules.want(state.in_force)) != self._applied:
            self._site = self._applied = None
            await asyncio.to_thread(self._rules.lay)
        self._site, self._applied = state.in_force, wanted

    async def allow_new_pipeline(self) -> None:
        pass

    def flushing(self, state: State, names: list[str]) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    async def counters(self, state: State) -> Json:
        return {}

    async def close(self) -> None:
        pass
