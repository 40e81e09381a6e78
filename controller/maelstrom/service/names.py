"""Keeps track of what the peers' DNS names stand for."""

import asyncio
import math
import socket
from collections.abc import Collection
from dataclasses import dataclass, replace

from maelstrom.model import scalars
from maelstrom.model.site import Address, Site
from maelstrom.model.state import State
from maelstrom.service.store import Store

# Seconds between lookups while the peer answers, and while it does not.
_SELDOM, _OFTEN = 60.0, 3.0
# A name's first lookup is waited for, so that a restart does not interrupt protection.
_PATIENCE = 2.0


def look_up(host: str, version: int | None = None) -> list[Address]:
    """Raises OSError, or ValueError if it stands for what no edge can have."""
    family = {4: socket.AF_INET, 6: socket.AF_INET6, None: socket.AF_UNSPEC}[version]
    found = socket.getaddrinfo(host, None, family, socket.SOCK_DGRAM)
    return [scalars.address(str(each[4][0])) for each in found]


@dataclass
class _Name:
    asked_at: float = -math.inf
    asking: asyncio.Task[list[Address]] | None = None
    failure: str | None = None


class Names:
    """A store whose state has the addresses. One that was found stands until another is."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._names: dict[str, _Name] = {}
        self._addresses: dict[str, Address] = {}
        self._last: tuple[State, State] | None = None
        self.admit, self.write, self.catch_up = store.admit, store.write, store.catch_up

    def read(self) -> State:
        if (stored := self._store.read()).addresses == self._addresses:
            return stored
        if not self._last or self._last[0] is not stored:
            self._last = stored, replace(stored, addresses=self._addresses)
        return self._last[1]

    @property
    def problems(self) -> list[str]:
        return [name.failure for name in self._names.values() if name.failure]

    async def follow(self, alive: Collection[str], now: float) -> None:
        """`alive` has the peers that answer."""
        site = self._store.read().site
        hosts = {peer.host: peer.name for peer in site.coded_peers if peer.host}
        self._names = {host: self._names.get(host, _Name()) for host in hosts}
        first = []
        for host, name in self._names.items():
            if not name.asking and now >= name.asked_at + (
                _SELDOM if hosts[host] in alive else _OFTEN
            ):
                lookup = asyncio.to_thread(look_up, host, site.edge.address.version)
                name.asking = asyncio.create_task(lookup)
                first += [name.asking] * math.isinf(name.asked_at)
                name.asked_at = now
        if first:
            await asyncio.wait(first, timeout=_PATIENCE)

        taken = {site.edge.address, *(peer.address for peer in site.peers)}
        kept = self._addresses.items()
        found = {host: address for host, address in kept if host in hosts and address not in taken}
        for host, name in self._names.items():
            if name.asking and name.asking.done():
                others = {address for other, address in found.items() if other != host}
                try:
                    found[host] = _choice(name.asking.result(), found.get(host), taken | others)
                    name.failure = None
                except (OSError, ValueError) as error:
                    name.failure = _failure(site, hosts[host], host, error)
                name.asking = None
        if found != self._addresses:
            self._addresses, self._last = found, None


def _choice(offered: list[Address], last: Address | None, taken: Collection[Address]) -> Address:
    if not (free := [address for address in offered if address not in taken]):
        raise ValueError(f"{offered[0]} is another edge's")
    return last if last and last in free else free[0]


def _failure(site: Site, peer: str, host: str, error: Exception) -> str:
    cause = getattr(error, "strerror", None) or error
    return f"peer {peer}: no IPv{site.edge.address.version} address is found for {host} ({cause})"
