"""A controller's candidacy in etcd's election, and its view of the rack's keys."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass

from maelstrom.errors import Deposed
from maelstrom.rack.etcd import Etcd, EtcdError, Record

_ELECTION = "leader"


@dataclass(frozen=True)
class Mandate:
    key: str
    created: int
    # Higher than any before. The switch and the helpers refuse a lower one than they have seen.
    term: int


class Election:
    def __init__(self, etcd: Etcd, name: str) -> None:
        self._etcd = etcd
        self._name = name
        self._lease = 0
        self._campaign: asyncio.Task[tuple[str, int]] | None = None
        # It stands while etcd cannot be asked. Terms make that safe.
        self.mandate: Mandate | None = None
        self.view: Mapping[str, Record] = {}

    @property
    def candidates(self) -> list[str]:
        """The leader first, and then the others in the order in which they would follow it."""
        found = (each for key, each in self.view.items() if key.startswith(f"{_ELECTION}/"))
        return [each.value for each in sorted(found, key=lambda each: each.created)]

    async def refresh(self) -> None:
        if not (self._lease and await self._etcd.renew(self._lease)):
            self._withdraw()
            self._lease = await self._etcd.grant()
        won = None
        if self._campaign and self._campaign.done():
            finished, self._campaign = self._campaign, None
            won = finished.result()
        self.view = await self._etcd.read()
        if won:
            # The clock keeps terms rising even if etcd has lost its data.
            last = self.view.get("term")
            term = max(int(last.value) + 1 if last else 0, time.time_ns() // 10**6)
            if await self._etcd.write({"term": str(term)}, dict([won])):
                self.mandate = Mandate(*won, term)
        elif self.mandate and self.mandate.key not in self.view:
            self.mandate = None
        if not (self.mandate or self._campaign):
            self._campaign = asyncio.create_task(
                self._etcd.campaign(_ELECTION, self._lease, self._name)
            )

    async def write(self, values: Mapping[str, str]) -> None:
        """As the leader, or not at all."""
        mandate = self.mandate
        if not (mandate and await self._etcd.write(values, {mandate.key: mandate.created})):
            raise Deposed("etcd no longer has this controller as the leader")

    def _withdraw(self) -> None:
        if self._campaign and not self._campaign.cancel():
            self._campaign.exception()
        self.mandate, self._campaign = None, None

    async def resign(self) -> None:
        """The next `refresh` joins the end of the queue."""
        lease, self._lease = self._lease, 0
        self._withdraw()
        # Else it runs out by itself.
        with contextlib.suppress(EtcdError):
            if lease:
                await self._etcd.revoke(lease)
