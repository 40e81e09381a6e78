"""A controller's candidacy in the rack's election, and its view of the rack's keys.

Each candidate has a key on its lease, and the oldest key leads. It learns that from its regular
reads. etcd's own `campaign` call waits without limit, and so for ever at a member that goes silent.
"""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass

from maelstrom.model.errors import Deposed
from maelstrom.service.rack.etcd import Etcd, EtcdError, Record

_ELECTION = "leader"


@dataclass(frozen=True)
class Mandate:
    key: str
    created: int
    # Higher than any before. The switch and the helpers refuse a lower one than they have seen.
    term: int


def _queue(view: Mapping[str, Record]) -> list[str]:
    keys = (key for key in view if key.startswith(f"{_ELECTION}/"))
    return sorted(keys, key=lambda key: view[key].created)


class Election:
    def __init__(self, etcd: Etcd, name: str) -> None:
        self._etcd = etcd
        self._name = name
        self._lease = 0
        # It stands while etcd cannot be asked. Terms make that safe.
        self.mandate: Mandate | None = None
        self.view: Mapping[str, Record] = {}

    @property
    def candidates(self) -> list[str]:
        """The leader first, and then the others in the order in which they would follow it."""
        return [self.view[key].value for key in _queue(self.view)]

    async def refresh(self) -> None:
        if not (self._lease and await self._etcd.renew(self._lease)):
            self.mandate = None
            self._lease = await self._etcd.grant()
        # `resign` may be called at any await.
        if not (lease := self._lease):
            return
        key, view = f"{_ELECTION}/{lease:x}", await self._etcd.read()
        if key not in view and lease == self._lease:
            self.mandate = None
            await self._etcd.write({key: self._name}, {key: 0}, lease)
            view = await self._etcd.read()
        if not self.mandate and _queue(view)[:1] == [key]:
            # The clock keeps terms rising even if etcd has lost its data.
            last, created = view.get("term"), view[key].created
            term = max(int(last.value) + 1 if last else 0, time.time_ns() // 10**6)
            if await self._etcd.write({"term": str(term)}, {key: created}) and lease == self._lease:
                self.mandate = Mandate(key, created, term)
        self.view = view

    async def write(self, values: Mapping[str, str]) -> None:
        """As the leader, or not at all."""
        mandate = self.mandate
        if not (mandate and await self._etcd.write(values, {mandate.key: mandate.created})):
            raise Deposed("etcd no longer has this controller as the leader")

    async def resign(self) -> None:
        """The next `refresh` joins the end of the queue."""
        lease, self._lease = self._lease, 0
        self.mandate = None
        # Else it runs out by itself.
        with contextlib.suppress(EtcdError):
            if lease:
                await self._etcd.revoke(lease)
