"""Brings a switch's tables to a wanted set of entries with the fewest writes."""

import contextlib
import itertools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from maelstrom.dataplane.p4.client import Change, Client, Entry, Item
from maelstrom.model.errors import MaelstromError


class Tables:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._installed: dict[Hashable, Item] = {}

    async def read(self) -> None:
        self._installed = {item.key: item for item in await self._client.read()}

    def find(self, table: str, **match: int) -> Mapping[str, int]:
        """The parameters of an installed exact-match entry; empty if there is none."""
        found = self._installed.get(Entry(table, match).key)
        return found.params if isinstance(found, Entry) else {}

    def has(self, entries: Iterable[Entry]) -> bool:
        """Whether these are installed, but for when bins are flushed, which an epoch outlasts."""

        def is_installed(entry: Entry) -> bool:
            now = self._installed.get(entry.key)
            if isinstance(now, Entry) and entry.table == "channels":
                kept = {k: v for k, v in now.params.items() if k[:3] == "due" or k[-4:] == "_cap"}
                entry = replace(entry, params={**entry.params, **kept})
            return now == self._client.canonical(entry)

        return all(map(is_installed, entries))

    async def write(self, items: Iterable[Item]) -> None:
        """Install exactly these, in their order. If the switch refuses one, undo the others."""
        before = self._installed
        try:
            await self._move_to({item.key: item for item in map(self._client.canonical, items)})
        except MaelstromError:
            # Atomic batches are optional, and BMv2 has none.
            with contextlib.suppress(MaelstromError):
                await self.read()
                await self._move_to(before)
            raise

    async def _move_to(self, wanted: dict[Hashable, Item]) -> None:
        have = self._installed
        updates: list[tuple[Change, Item]] = [
            ("MODIFY" if key in have else "INSERT", item)
            for key, item in wanted.items()
            if have.get(key) != item
        ]
        updates += (("DELETE", have[key]) for key in reversed(have) if key not in wanted)
        # A switch may reorder a batch, so each table gets its own.
        for (change, _), batch in itertools.groupby(updates, lambda each: (each[0], each[1].table)):
            await self._client.write(change, [item for _, item in batch])
        self._installed = wanted
