"""Turns plain entries into P4Runtime's entities, and back."""

import finsy
from finsy.proto import p4r

from maelstrom.dataplane.p4.client import Entry, Item, Replication


def encode(item: Item, schema: finsy.P4Schema) -> p4r.Entity:
    if isinstance(item, Replication):
        is_session = item.table == "clone_sessions"
        kind = finsy.P4CloneSessionEntry if is_session else finsy.P4MulticastGroupEntry
        return kind(item.number, replicas=item.replicas).encode(schema)
    match, action = finsy.Match(item.match), finsy.Action(item.action, **item.params)
    entry = finsy.P4TableEntry(item.table, match=match, action=action, priority=item.priority)
    return entry.encode(schema)


def decode(entity: p4r.Entity, schema: finsy.P4Schema) -> Item:
    if entity.HasField("table_entry"):
        entry = finsy.P4TableEntry.decode(entity, schema)
        action = entry.action
        assert isinstance(action, finsy.P4TableAction)
        return Entry(entry.table_id, entry.match or {}, action.name, action.args, entry.priority)
    engine = entity.packet_replication_engine_entry
    session, group = engine.clone_session_entry, engine.multicast_group_entry
    # A replica names its port in one of two ways, by the protocol's version.
    replicas = sorted(
        (each.egress_port or int.from_bytes(each.port), each.instance)
        for each in (*session.replicas, *group.replicas)
    )
    if engine.HasField("clone_session_entry"):
        return Replication("clone_sessions", session.session_id, replicas)
    return Replication("multicast_groups", group.multicast_group_id, replicas)
