"""The switch's server, against the P4Runtime specification."""

import copy

import finsy
import grpc
import pytest
from finsy.proto import p4r

from maelstrom.dataplane.p4.client import Entry
from rig import frames
from rig.p4runtime import CODES, Code, outcome

pytestmark = [pytest.mark.root, pytest.mark.dpdk]

ALL_ENTRIES = p4r.Entity(table_entry={})
CPU_PORT = 510


def hold(channel):
    return Entry("channels", {"channel": channel}, "hold")


def attach(port, side):
    return Entry("ports", {"port": port}, "attach", {"side": side, "lan": 1, "wan": 2, "helper": 3})


def deliver(port, priority):
    return Entry("steering", {"ether_type": 0x9000}, "deliver", {"port": port}, priority)


def test_arbitration(start, connect):
    switch = start()
    first, second, reader = (connect(switch) for _ in range(3))
    assert reader.bid(None) == (Code.NOT_FOUND, 0)
    assert first.bid(5) == (Code.OK, 5)
    assert reader.standing() == (Code.ALREADY_EXISTS, 5)
    assert second.bid(3) == (Code.ALREADY_EXISTS, 5)
    assert connect(switch).bid(3) == Code.INVALID_ARGUMENT
    assert connect(switch).bid(9, device_id=2) == Code.NOT_FOUND
    assert connect(switch).bid(9, role={"name": "other"}) == Code.UNIMPLEMENTED

    assert second.bid(2**64) == (Code.OK, 2**64)
    assert first.standing() == reader.standing() == (Code.ALREADY_EXISTS, 2**64)
    # A backup does not succeed the primary until it bids as high.
    second.close()
    assert first.standing() == reader.standing() == (Code.NOT_FOUND, 2**64)
    assert outcome(first.write, "INSERT", hold(1)) == Code.PERMISSION_DENIED
    assert first.bid(2**64) == (Code.OK, 2**64)
    assert first.bid(4) == (Code.NOT_FOUND, 2**64)
    assert first.bid(4, device_id=2) == Code.FAILED_PRECONDITION


def test_only_the_primary_changes_anything(switch, primary, connect, config):
    backup = connect(switch)
    backup.bid(None)
    primary.write("INSERT", hold(1))
    assert outcome(backup.write, "INSERT", hold(2)) == Code.PERMISSION_DENIED
    assert outcome(backup.load, config) == Code.PERMISSION_DENIED
    backup.send(packet={"payload": bytes(60)})
    assert CODES[backup.receive().error.canonical_code] == Code.PERMISSION_DENIED
    assert outcome(primary.write, "INSERT", hold(2), device_id=7) == Code.NOT_FOUND
    assert backup.read(ALL_ENTRIES) == [backup.encode(hold(1))]


def test_a_pipeline_is_loaded_only_by_a_commit(start, connect, config):
    client = connect(start())
    client.bid(1)
    client.load(config, "VERIFY")
    assert client.loaded() == p4r.ForwardingPipelineConfig()
    assert outcome(client.write, "INSERT", hold(1)) == Code.FAILED_PRECONDITION
    assert outcome(client.read, ALL_ENTRIES) == Code.FAILED_PRECONDITION
    assert outcome(client.load, config, "VERIFY_AND_SAVE") == Code.UNIMPLEMENTED

    client.load(config)
    for part, fields in {
        "ALL": {"p4info", "p4_device_config", "cookie"},
        "COOKIE_ONLY": {"cookie"},
        "P4INFO_AND_COOKIE": {"p4info", "cookie"},
        "DEVICE_CONFIG_AND_COOKIE": {"p4_device_config", "cookie"},
    }.items():
        got = {field.name: value for field, value in client.loaded(part).ListFields()}
        assert got.keys() == fields
        assert got["cookie"] == config.cookie
    assert client.loaded().p4_device_config == config.p4_device_config

    client.write("INSERT", hold(1), finsy.P4CloneSessionEntry(1, replicas=[3]))
    client.load(config)
    assert client.read(ALL_ENTRIES, finsy.P4CloneSessionEntry()) == []


def test_a_bad_pipeline_leaves_the_old_one_running(primary, config):
    primary.write("INSERT", hold(1))
    for old, new, cause in [
        (b"apply {", b"\xff", "not the text of a spec"),
        (b"regarray", b"metarray", r"line \d+ of the spec"),
        (b"table channels_channels", b"table other", "table Edge.channels.channels"),
        (b"recirculate", b"levitate", "DPDK refuses an instruction"),
    ]:
        bad = copy.deepcopy(config)
        bad.p4_device_config = config.p4_device_config.replace(old, new)
        bad.cookie.cookie = 2
        with pytest.raises(grpc.RpcError, match=cause) as caught:
            primary.load(bad)
        assert caught.value.code() == Code.INVALID_ARGUMENT
    assert primary.loaded("COOKIE_ONLY").cookie == config.cookie
    assert primary.read(ALL_ENTRIES) == [primary.encode(hold(1))]


def test_each_update_has_its_own_outcome(primary):
    primary.write("INSERT", hold(1))
    assert outcome(primary.write, "INSERT", hold(2), hold(1), hold(3)) == [
        *(Code.OK, Code.ALREADY_EXISTS, Code.OK)
    ]
    assert outcome(primary.write, "MODIFY", hold(9), hold(1)) == [Code.NOT_FOUND, Code.OK]
    assert outcome(primary.write, "DELETE", hold(2), hold(2)) == [Code.OK, Code.NOT_FOUND]
    assert primary.read(ALL_ENTRIES) == [primary.encode(hold(n)) for n in (1, 3)]

    room = primary.schema.tables["channels"].size - 2
    codes = outcome(primary.write, "INSERT", *(hold(100 + n) for n in range(room + 1)))
    assert codes == [Code.OK] * room + [Code.RESOURCE_EXHAUSTED]


def test_malformed_entries_are_refused(primary):
    def changed(item, change):
        entity = primary.encode(item)
        change(entity.table_entry)
        return entity

    def exact(value):
        return changed(hold(1), lambda e: setattr(e.match[0].exact, "value", value))

    def ternary(**fields):
        wanted = p4r.FieldMatch.Ternary(**fields)
        return changed(deliver(3, 1), lambda e: e.match[0].ternary.CopyFrom(wanted))

    def with_action(item, name):
        number = primary.schema.actions[name].id
        return changed(item, lambda e: setattr(e.action.action, "action_id", number))

    route = changed(hold(1), lambda e: setattr(e, "table_id", primary.schema.tables["routes"].id))
    cases = [
        (exact(b""), Code.OUT_OF_RANGE),
        (exact(b"\1\0\0"), Code.OUT_OF_RANGE),
        (exact(b"\1" + bytes(8)), Code.OUT_OF_RANGE),
        (ternary(value=b"\0", mask=b"\0"), Code.INVALID_ARGUMENT),
        (ternary(value=b"\3", mask=b"\1"), Code.INVALID_ARGUMENT),
        (deliver(3, 0), Code.INVALID_ARGUMENT),
        (deliver(3, 2**30), Code.OUT_OF_RANGE),
        (changed(hold(1), lambda e: setattr(e, "priority", 1)), Code.INVALID_ARGUMENT),
        (changed(hold(1), lambda e: setattr(e, "table_id", 7)), Code.INVALID_ARGUMENT),
        (changed(hold(1), lambda e: e.ClearField("match")), Code.INVALID_ARGUMENT),
        (changed(hold(1), lambda e: e.match.append(e.match[0])), Code.INVALID_ARGUMENT),
        (changed(hold(1), lambda e: e.ClearField("action")), Code.INVALID_ARGUMENT),
        (changed(hold(1), lambda e: e.action.action.params.add()), Code.INVALID_ARGUMENT),
        (with_action(hold(1), "protect"), Code.INVALID_ARGUMENT),
        (with_action(hold(1), "exclude"), Code.INVALID_ARGUMENT),
        (with_action(route, "NoAction"), Code.PERMISSION_DENIED),
        (p4r.Entity(), Code.INVALID_ARGUMENT),
    ]
    entities, codes = zip(*cases, strict=True)
    assert outcome(primary.write, "INSERT", *entities) == list(codes)
    assert primary.read(ALL_ENTRIES) == []


def test_numbers_are_read_back_at_their_shortest(primary):
    entity = primary.encode(attach(1, side=0))
    entity.table_entry.metadata = b"kept"
    padded = copy.deepcopy(entity)
    padded.table_entry.match[0].exact.value = bytes(11) + b"\1"
    for param in padded.table_entry.action.action.params:
        param.value = bytes(3) + param.value
    primary.write("INSERT", padded)
    assert primary.read(ALL_ENTRIES) == [entity]
    assert entity.table_entry.action.action.params[0].value == b"\0"
    assert outcome(primary.write, "INSERT", entity) == [Code.ALREADY_EXISTS]


def test_reads_filter_by_what_they_name(primary):
    entities = [primary.encode(e) for e in (hold(1), hold(2), deliver(3, 5), deliver(3, 6))]
    primary.write("INSERT", *entities)
    assert len(primary.read(ALL_ENTRIES)) == 4
    assert primary.read(finsy.P4TableEntry("channels")) == entities[:2]
    assert primary.read(hold(2)) == entities[1:2]
    assert primary.read(finsy.P4TableEntry("steering", priority=6)) == entities[3:]

    default = finsy.P4TableEntry("channels", is_default_action=True)
    [found] = primary.read(default)
    assert found.table_entry.action.action.action_id == primary.schema.actions["no_channel"].id
    assert outcome(primary.write, "MODIFY", default) == [Code.PERMISSION_DENIED]


def test_of_entries_with_one_key_the_highest_priority_wins(switch, primary):
    def way_out():
        switch.dataplane.send(0, 1, frames.framed(b"", type=0x9000))
        return switch.dataplane.poll(timeout=10).port

    primary.write("INSERT", attach(1, side=0), deliver(3, 9), deliver(1, 5))
    assert way_out() == 3
    primary.write("DELETE", deliver(3, 9))
    assert way_out() == 1
    primary.write("DELETE", deliver(1, 5))
    assert way_out() == 2


def test_counters(primary):
    def cell(index=None, **data):
        number = primary.schema.counters["dropped"].id
        at = None if index is None else {"index": index}
        return p4r.Entity(counter_entry={"counter_id": number, "index": at, "data": data})

    sizes = [counter.size for counter in primary.schema.counters]
    assert len(primary.read(p4r.Entity(counter_entry={}))) == sum(sizes)
    primary.write("MODIFY", cell(packet_count=1), cell(2, packet_count=5, byte_count=6))
    assert primary.read(cell(2)) == [cell(2, packet_count=5, byte_count=6)]
    assert sum(e.counter_entry.data.packet_count for e in primary.read(cell())) == 7 + 5
    assert outcome(primary.read, cell(0), cell(8), cell(-1)) == [
        *(Code.OK, Code.OUT_OF_RANGE, Code.INVALID_ARGUMENT)
    ]
    assert outcome(primary.write, "INSERT", cell(0)) == [Code.INVALID_ARGUMENT]


def test_clone_sessions(switch, primary):
    session = finsy.P4CloneSessionEntry
    both = session(7, replicas=[1, 3], packet_length_bytes=70)
    mirror = Entry("steering", {"ether_type": 0x9000}, "mirror", {"clone_session": 7}, 1)
    primary.write("INSERT", session(7, replicas=[3]), attach(1, side=0), mirror)
    primary.write("MODIFY", both)
    assert primary.read(session()) == primary.read(session(7)) == [primary.encode(both)]
    assert outcome(primary.write, "INSERT", both, session(0), session(8, replicas=[1, 1])) == [
        *(Code.ALREADY_EXISTS, Code.INVALID_ARGUMENT, Code.INVALID_ARGUMENT)
    ]
    assert outcome(primary.write, "DELETE", session(8)) == [Code.NOT_FOUND]

    frame = frames.framed(bytes(range(100)), type=0x9000)
    switch.dataplane.send(0, 1, frame)
    results = [switch.dataplane.poll(timeout=10) for _ in range(3)]
    cut = frames.shimmed(frames.FRAME, frames.LAN, frame)[:70]
    assert {result.port: bytes(result.packet) for result in results} == {1: cut, 2: frame, 3: cut}


def test_packet_out(switch, primary, traffic):
    frame = traffic.frame(200)
    packet = p4r.PacketOut(payload=frames.shimmed(frames.FRAME, frames.WAN, frame))
    primary.write("INSERT", attach(CPU_PORT, side=2))
    primary.send(packet=packet)
    result = switch.dataplane.poll(timeout=10)
    assert (result.port, bytes(result.packet)) == (2, frame)

    packet.metadata.add(metadata_id=1, value=b"\1")
    primary.send(packet=packet)
    error = primary.receive().error
    assert CODES[error.canonical_code] == Code.INVALID_ARGUMENT
    assert error.packet_out.packet_out == packet


def test_the_rest_is_unimplemented(primary):
    kinds = ("register_entry", "meter_entry", "digest_entry", "action_profile_member")
    others = [*(p4r.Entity(**{kind: {}}) for kind in kinds), finsy.P4MulticastGroupEntry(1)]
    assert outcome(primary.write, "INSERT", *others) == [Code.UNIMPLEMENTED] * len(others)
    assert outcome(primary.read, *others) == [Code.UNIMPLEMENTED] * len(others)
    for atomicity in ("ROLLBACK_ON_ERROR", "DATAPLANE_ATOMIC"):
        assert outcome(primary.write, "INSERT", hold(1), atomicity=atomicity) == Code.UNIMPLEMENTED
    primary.send(digest_ack={})
    assert CODES[primary.receive().error.canonical_code] == Code.UNIMPLEMENTED
    assert primary.stub.Capabilities(p4r.CapabilitiesRequest()).p4runtime_api_version
