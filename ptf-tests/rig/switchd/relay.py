"""Passes what the stand-in has accepted on to bmv2-stepped, which runs the packets."""

import finsy
import grpc

from maelstrom.dataplane.p4 import compiler, contract, entries
from maelstrom.dataplane.p4.client import Entry, Replication
from rig import p4runtime
from rig.switchd.device import NODE
from rig.switchd.tables import bits, need

FCS_BYTES = 4
PORT_BITS = 9


def _local(port):
    """BMv2 has no pipes."""
    return port % 128


def _like(name, known):
    """The alias of the one of BMv2's that the chip knows by this name."""
    [alias] = (each.alias for each in known if name.endswith(f".{each.alias}"))
    return alias


class Relay:
    def __init__(self, address):
        self._schema = finsy.P4Schema(compiler.locate("bmv2-stepped").p4info)
        self._bmv2 = p4runtime.Client(address, self._schema)
        self._bmv2.bid(1)
        self._bmv2.load(p4runtime.config("bmv2-stepped"))
        # BMv2's way to go round, which a chip does not need.
        looping = entries.clone_session(contract.RECIRCULATION_SESSION, contract.RECIRCULATION_PORT)
        self._bmv2.write("INSERT", looping)

    def close(self):
        self._bmv2.close()

    def _entry(self, table, key, action, values):
        alias, match = _like(table.name, self._schema.tables), table.named(key)
        priority = 2**24 - 1 - match.pop("$MATCH_PRIORITY", 2**24 - 1)
        match = {name: value for name, value in match.items() if value != (0, 0)}
        if "port" in match:
            match["port"] = _local(match["port"])
        if values is None:
            match = finsy.Match(match)
            return finsy.P4TableEntry(alias, match=match, priority=priority)
        ports = {f["name"] for f in table.fields(action).values() if bits(f) == PORT_BITS}
        params = {name: _local(value) if name in ports else value for name, value in values.items()}
        name = _like(table.actions[action]["name"], self._schema.tables[alias].actions)
        return Entry(alias, match, name, params, priority)

    def write(self, device, change, table, key, action, values):
        if table.name == "$mirror.cfg":
            sends = values and values["$session_enable"] and values["$ucast_egress_port_valid"]
            copies = [(_local(values["$ucast_egress_port"]), 0)] if sends else []
            item = Replication("clone_sessions", key[0], copies)
        elif table.name == "$pre.mgid":
            nodes = [device.rows("$pre.node")[node,] for node in (values or {}).get(NODE, ())]
            copies = [(_local(p), n["$MULTICAST_RID"]) for n in nodes for p in n["$DEV_PORT"]]
            item = Replication("multicast_groups", key[0], copies)
        elif table.described["table_type"] == "MatchAction_Direct":
            item = self._entry(table, key, action, values)
        else:
            return
        outcome = p4runtime.outcome(self._bmv2.write, change, item)
        need(outcome == grpc.StatusCode.OK, f"BMv2 answers {outcome} to {item}")

    def counts(self, table):
        """A chip counts the frame check too."""
        counter = finsy.P4CounterEntry(_like(table.name, self._schema.counters))
        for entity in self._bmv2.read(counter):
            index, data = entity.counter_entry.index.index, entity.counter_entry.data
            yield index, (data.packet_count, data.byte_count + FCS_BYTES * data.packet_count)
