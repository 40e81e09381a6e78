"""The chip behind the stand-in: its tables, and the driver's rules that no JSON states."""

import json
import re

from grpc import StatusCode as Code

from rig.switchd import files
from rig.switchd.tables import Table, need

ALL_PIPES = 0xFFFF
NODE = "$MULTICAST_NODE_ID"
_LANES = {"1G": 1, "10G": 1, "25G": 1, "40G": 4, "50G": 2, "100G": 4, "200G": 4, "400G": 8}
# The driver answers with the first of a value's names.
_READ_AS = {"BF_FEC_TYP_RS": "BF_FEC_TYP_REED_SOLOMON", "BF_FEC_TYP_FIRECODE": "BF_FEC_TYP_FC"}
_READ_AS |= {"0": "LOW", "7": "HIGH"}


class Device:
    def __init__(self, chip, pipes=2, relay=None):
        """`relay` is told of entries, sessions and groups, and asked for counters."""
        self.chip, self.pipes, self.relay = chip, pipes, relay
        # The ports of one connector.
        self.width = 8 if chip == "tofino2" else 4
        self.recirculating = [68 + n + 128 * pipe for pipe in range(pipes) for n in range(4)]
        if chip == "tofino2":
            self.recirculating = [
                1,
                6,
                7,
                *(n + 128 * p for p in range(1, pipes) for n in range(8)),
            ]
        # Ports whose cable is out.
        self.unplugged = set()
        # Each change that was made: its kind, its table and its key.
        self.changes = []
        self.syncs = 0
        self.load(None)

    def load(self, config):
        """A new pipeline leaves nothing as it was."""
        self.config = config
        own = json.loads(config.bfruntime_info)["tables"] if config else []
        self.tables = {each["id"]: Table(each) for each in [*files.fixed_tables(self.chip), *own]}
        self.named = {re.sub(r"^tf\d\.", "", t.name): t for t in self.tables.values()}

    def rows(self, name):
        return {key: values for key, (_, values) in self.named[name].rows.items()}

    def port_of(self, name):
        """Connectors fill pipe 1 first, as on many platforms."""
        connector, channel = map(int, name.split("/"))
        place, group = divmod(connector - 1, 64 // self.width)
        need(place < self.pipes and channel < self.width, f"no port {name}", Code.NOT_FOUND)
        first = 8 if self.chip == "tofino2" else 0
        return 128 * (place ^ 1) + first + group * self.width + channel

    def queue_of(self, port, number):
        """Its pipe, group and place."""
        pipe, local = divmod(port, 128)
        return pipe, local // self.width, local % self.width * 8 + number

    def _table(self, entry):
        need(entry.table_id in self.tables, f"no table {entry.table_id}", Code.NOT_FOUND)
        table = self.tables[entry.table_id]
        return table, re.sub(r"^tf\d\.", "", table.name)

    def _queue(self, key, pipe):
        need(pipe < self.pipes, "a queue needs one pipe")
        port = 128 * pipe + key[0] * self.width + key[1] // 8
        is_mapped = (port,) in self.named["$PORT"].rows or port in self.recirculating
        need(is_mapped, "the queue belongs to no port", Code.UNAVAILABLE)
        return pipe, *key

    def _admit_port(self, port, values):
        need({"$SPEED", "$FEC"} <= values.keys(), "a new port needs its speed and FEC")
        need(port // 128 < self.pipes and port % 128 < 72, f"no port {port}")
        need(port not in self.recirculating, "a recirculation port has no MAC")
        lanes = values.setdefault("$N_LANES", _LANES[values["$SPEED"].removeprefix("BF_SPEED_")])
        need(port % lanes == 0, f"that speed cannot start at port {port}")
        for (other,), now in self.rows("$PORT").items():
            need(other >= port + lanes or port >= other + now["$N_LANES"], "its lanes are in use")

    def _admit_group(self, key, values):
        nodes = values.get(NODE, [])
        for name in ("$MULTICAST_NODE_L1_XID", "$MULTICAST_NODE_L1_XID_VALID"):
            need(len(values.get(name, [])) == len(nodes), f"{name} must be as long as the nodes")
        need(all((n,) in self.named["$pre.node"].rows for n in nodes), "no such node")
        others = (now[NODE] for group, now in self.rows("$pre.mgid").items() if group != key)
        need(all(set(nodes).isdisjoint(each) for each in others), "a node has one group")

    def write(self, change, entry, pipe):
        table, name = self._table(entry)
        need("ConstTable" not in table.described.get("attributes", ()), f"{name} is constant")
        key = table.key(entry)
        is_given = name.startswith("tm.")
        if name.startswith("tm.queue"):
            key = self._queue(key, pipe)
        elif name == "tm.mirror.dpg":
            need(entry.is_default_entry and pipe < self.pipes, "it is one pipe's default entry")
            key = (pipe,)
        else:
            need(pipe == ALL_PIPES, f"{name} is the same in every pipe")
        if is_given:
            need(change == "MODIFY", f"{name} can only be modified", Code.UNIMPLEMENTED)
        elif change == "INSERT":
            need(key not in table.rows, "Table Add failed: Already exists", Code.ALREADY_EXISTS)
            need(len(table.rows) < table.described["size"], "no room", Code.RESOURCE_EXHAUSTED)
        else:
            need(key in table.rows, "Object not found", Code.NOT_FOUND)

        action, values = 0, None
        if change != "DELETE":
            action, values = table.data(entry, whole=not is_given)
            values = {k: _READ_AS.get(v, v) if isinstance(v, str) else v for k, v in values.items()}
        before = table.rows.get(key, (0, {}))[1]
        if name == "$PORT" and change == "INSERT":
            self._admit_port(key[0], values)
        elif name == "$PORT" and values:
            need("$SPEED" not in values, "a change of speed flaps the port")
        elif name == "$mirror.cfg":
            need(0 < key[0] < table.described["size"], "no such session")
        elif name == "$pre.mgid" and values:
            self._admit_group(key, values)
        elif name == "$pre.node" and values:
            need(all(p // 128 < self.pipes and p % 128 < 72 for p in values["$DEV_PORT"]), "ports")
            values["$MULTICAST_RID"] = before.get("$MULTICAST_RID", values["$MULTICAST_RID"])
        elif name == "$pre.node":
            need(all(key[0] not in now[NODE] for now in self.rows("$pre.mgid").values()), "in use")

        if self.relay:
            self.relay.write(self, change, table, key, action, values)
        if values is None:
            del table.rows[key]
        else:
            table.rows[key] = (action, before | values if is_given or name == "$PORT" else values)
        self.changes.append((change, name, key))

    def sync(self, operation):
        table, _ = self._table(operation)
        need(operation.table_operations_type in table.described["supported_operations"], "no such")
        self.syncs += 1
        for index, (frames, size) in self.relay.counts(table) if self.relay else ():
            table.rows[index,] = (0, {"$COUNTER_SPEC_PKTS": frames, "$COUNTER_SPEC_BYTES": size})

    def _row(self, table, name, key, pipe):
        if name == "$PORT_STR_INFO":
            return 0, {"$DEV_PORT": self.port_of(key[0])}
        if name == "tm.port.cfg":
            queues = [self.queue_of(key[0], number % 8) for number in range(32)]
            return 0, {"pg_id": queues[0][1], "egress_qid_queues": [each[2] for each in queues]}
        if name.startswith("tm.queue"):
            return table.rows.get(self._queue(key, pipe), (min(table.actions, default=0), {}))
        if name == "tm.pool.cfg" or table.described["table_type"] == "Counter":
            return table.rows.get(key, (0, {}))
        need(key in table.rows, f"Entry not found in table:{name}", Code.NOT_FOUND)
        action, values = table.rows[key]
        if name == "$PORT":
            is_up = values.get("$PORT_ENABLE") and key[0] not in self.unplugged
            return action, values | {"$PORT_UP": is_up}
        return action, values

    def read(self, entry, pipe):
        table, name = self._table(entry)
        wanted = [field.field_id for field in entry.data.fields]
        if entry.is_default_entry and name == "tm.mirror.dpg":
            need(pipe < self.pipes, "it is one pipe's")
            return [table.entry((), *table.rows.get((pipe,), (0, {})), wanted)]
        if entry.is_default_entry:
            need(name == "dev.device_configuration", f"{name} has no default entry")
            facts = {"num_pipes": self.pipes, "recirc_port_list": self.recirculating}
            return [table.entry((), 0, facts, wanted)]
        if entry.HasField("key"):
            keys = [table.key(entry)]
        elif table.described["table_type"] == "Counter":
            keys = [(index,) for index in range(table.described["size"])]
        else:
            keys = list(table.rows)
        found = [table.entry(key, *self._row(table, name, key, pipe), wanted) for key in keys]
        if not entry.HasField("key") and table.described["table_type"] == "MatchAction_Direct":
            found.append(table.entry((), max(table.actions), {}))
        return found
