"""Brings a switch's tables to a wanted set of entries with the fewest writes."""

import contextlib
import itertools
from collections.abc import AsyncIterator, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar, cast

import finsy
from finsy.proto import p4r

from maelstrom.dataplane.p4 import replication
from maelstrom.dataplane.p4.entries import Entry
from maelstrom.dataplane.p4.replication import Replication
from maelstrom.model.targets import Target

Entities = dict[Hashable, p4r.Entity]
T = TypeVar("T", bound=finsy.P4TableEntry | finsy.P4CounterEntry | Replication)


async def read(switch: finsy.Switch, wildcards: list[T]) -> list[T]:
    # finsy's overloads describe a coroutine, but the method is a generator.
    return [entity async for entity in cast(AsyncIterator[T], switch.read(wildcards))]


def encode(item: Entry | Replication, schema: finsy.P4Schema) -> p4r.Entity:
    if not isinstance(item, Entry):
        return item.encode(schema)
    return finsy.P4TableEntry(
        item.table,
        match=finsy.P4TableMatch(item.match),
        action=finsy.P4TableAction(item.action, **item.params),
        priority=item.priority,
    ).encode(schema)


def _index(entities: Iterable[p4r.Entity]) -> Entities:
    """Sort what P4Runtime leaves unordered, so that equal entities compare equal."""
    indexed: Entities = {}
    for entity in entities:
        key: Hashable
        if entity.HasField("table_entry"):
            entry = entity.table_entry
            entry.match.sort(key=lambda field: field.field_id)
            entry.action.action.params.sort(key=lambda param: param.param_id)
            key = (entry.table_id, entry.priority, *(f.SerializeToString() for f in entry.match))
        else:
            engine = entity.packet_replication_engine_entry
            if engine.HasField("clone_session_entry"):
                key = ("session", engine.clone_session_entry.session_id)
                replicas = engine.clone_session_entry.replicas
            else:
                key = ("group", engine.multicast_group_entry.multicast_group_id)
                replicas = engine.multicast_group_entry.replicas
            replicas.sort(key=lambda replica: replica.SerializeToString())
        indexed[key] = entity
    return indexed


class Tables:
    def __init__(self, switch: finsy.Switch, target: Target) -> None:
        self._switch = switch
        self._target = target
        self._installed: Entities = {}

    async def read(self) -> None:
        schema = self._switch.p4info
        wildcards: list[finsy.P4TableEntry | Replication] = [
            *replication.wildcards(self._target),
            *(finsy.P4TableEntry(table.alias) for table in schema.tables if not table.is_const),
        ]
        self._installed = _index([e.encode(schema) for e in await read(self._switch, wildcards)])

    def find(self, table: str, **match: int) -> Mapping[str, int]:
        """The parameters of an installed exact-match entry; empty if there is none."""
        schema = self._switch.p4info
        [key] = _index([finsy.P4TableEntry(table, match=finsy.P4TableMatch(match)).encode(schema)])
        if key not in self._installed:
            return {}
        action = finsy.P4TableEntry.decode(self._installed[key], schema).action
        return action.args if isinstance(action, finsy.P4TableAction) else {}

    def has(self, entries: Iterable[Entry]) -> bool:
        """Whether these are installed, but for when bins are flushed, which an epoch outlasts."""

        def as_flushed_now(entry: Entry) -> Entry:
            if entry.table != "channels":
                return entry
            now = self.find(entry.table, channel=cast(int, entry.match["channel"]))
            flushing = {k: v for k, v in now.items() if k.startswith("due") or k.endswith("_cap")}
            return replace(entry, params={**entry.params, **flushing})

        wanted = _index(encode(as_flushed_now(entry), self._switch.p4info) for entry in entries)
        return all(self._installed.get(key) == entity for key, entity in wanted.items())

    async def write(self, items: Iterable[Entry | Replication]) -> None:
        """Install exactly these, in their order. If the switch refuses one, undo the others."""
        before = self._installed
        try:
            await self._move_to(_index(encode(item, self._switch.p4info) for item in items))
        except finsy.P4ClientError:
            # P4Runtime's atomic batches are optional, and BMv2 has none.
            with contextlib.suppress(finsy.P4ClientError):
                await self.read()
                await self._move_to(before)
            raise

    async def _move_to(self, wanted: Entities) -> None:
        have = self._installed
        changes = [
            p4r.Update(type=p4r.Update.MODIFY if key in have else p4r.Update.INSERT, entity=entity)
            for key, entity in wanted.items()
            if have.get(key) != entity
        ]
        removals = [
            p4r.Update(type=p4r.Update.DELETE, entity=have[key])
            for key in reversed(have)
            if key not in wanted
        ]
        # A switch may reorder a batch, so each table gets its own.
        for _, batch in itertools.groupby(
            changes + removals, lambda update: (update.type, update.entity.table_entry.table_id)
        ):
            await self._switch.write(list(batch))
        self._installed = wanted
