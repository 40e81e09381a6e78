"""Mirror sessions and multicast groups, in the driver's own tables."""

import itertools

from maelstrom.dataplane.p4.bfrt import claim
from maelstrom.dataplane.p4.bfrt.schema import Fixed, Row
from maelstrom.dataplane.p4.bfrt.session import Session
from maelstrom.dataplane.p4.client import Change, Replication

_NODE = "$MULTICAST_NODE_ID"
# To a port's queue 0, and whole.
_MIRROR = {
    "$direction": "BOTH",
    "$session_enable": True,
    "$ucast_egress_port_valid": True,
    "$egress_port_queue": 0,
    "$max_pkt_len": 0,
}


class Replicator:
    def __init__(self, session: Session, fixed: Fixed) -> None:
        self._session = session
        self._mirrors, self._groups = fixed["$mirror.cfg"], fixed["$pre.mgid"]
        self._nodes = fixed["$pre.node"]

    async def sessions(self) -> list[Replication]:
        """One that is set up in another way has no replicas, and so differs from any wanted."""
        return [
            Replication(
                "clone_sessions",
                row.key["$sid"],
                [(row.data["$ucast_egress_port"], 0)] * (_MIRROR.items() <= row.data.items()),
            )
            for row in await self._session.read([Row(self._mirrors)])
        ]

    async def write_sessions(self, change: Change, items: list[Replication]) -> None:
        def row(item: Replication) -> Row:
            if change == "DELETE":
                return Row(self._mirrors, {"$sid": item.number})
            # The undoing of a refused change may put back one that was read without replicas.
            port = {"$ucast_egress_port": item.replicas[0][0]} if item.replicas else {}
            data = _MIRROR | port | {"$session_enable": bool(port)}
            return Row(self._mirrors, {"$sid": item.number}, data, "$normal")

        await self._session.write(change, map(row, items))

    async def _trees(self) -> tuple[dict[int, list[int]], dict[int, Row]]:
        """Each group's nodes, and each node."""
        rows = await self._session.read([Row(self._groups), Row(self._nodes)])
        groups = {row.key["$MGID"]: row.data[_NODE] for row in rows if row.table is self._groups}
        return groups, {row.key[_NODE]: row for row in rows if row.table is self._nodes}

    async def groups(self) -> list[Replication]:
        groups, nodes = await self._trees()
        found = []
        for number, members in groups.items():
            data = (nodes[member].data for member in members)
            copies = ((port, each["$MULTICAST_RID"]) for each in data for port in each["$DEV_PORT"])
            found.append(Replication("multicast_groups", number, sorted(copies)))
        return found

    async def _sweep(self) -> set[int]:
        """Deletes the nodes that no group has, and returns the others."""
        groups, nodes = await self._trees()
        used = {claim.NODE, *itertools.chain(*groups.values())}
        idle = (Row(self._nodes, {_NODE: number}) for number in nodes if number not in used)
        await self._session.write("DELETE", idle)
        return used

    async def write_groups(self, change: Change, items: list[Replication]) -> None:
        """A changed group gets new nodes, since the driver ignores a change of a node's RID."""
        used = await self._sweep()
        free = (number for number in itertools.count(1) if number not in used)
        nodes, groups = [], []
        for item in items:
            members = [next(free) for _ in item.replicas if change != "DELETE"]
            for number, (port, instance) in zip(members, item.replicas, strict=False):
                copy = {"$MULTICAST_RID": instance, "$MULTICAST_LAG_ID": [], "$DEV_PORT": [port]}
                nodes.append(Row(self._nodes, {_NODE: number}, copy))
            data = {
                _NODE: members,
                "$MULTICAST_NODE_L1_XID_VALID": [False] * len(members),
                "$MULTICAST_NODE_L1_XID": [0] * len(members),
            }
            groups.append(
                Row(self._groups, {"$MGID": item.number}, {} if change == "DELETE" else data)
            )
        await self._session.write("INSERT", nodes)
        await self._session.write(change, groups)
        if change != "INSERT":
            await self._sweep()
