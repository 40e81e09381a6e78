"""What the controller knows of a Tofino. None of it needs the compiler or the chip."""

import json
import re
from dataclasses import replace
from ipaddress import ip_address

import finsy
import pytest
from click.testing import CliRunner

from maelstrom import cli
from maelstrom.dataplane import choice
from maelstrom.dataplane.p4 import compiler, entries, shards, tofino, walk
from maelstrom.dataplane.p4.bfrt import messages, rows
from maelstrom.dataplane.p4.bfrt.schema import Program
from maelstrom.dataplane.p4.client import Entry
from maelstrom.dataplane.p4.layout import Intent
from maelstrom.dataplane.p4.p4runtime import entities, stratum
from maelstrom.model import cells
from maelstrom.model.assignment import MAX_HELPERS, Assignment, Member
from maelstrom.model.codes import parse_code
from maelstrom.model.errors import MaelstromError
from maelstrom.system import paths
from rig.switchd import files

FOLDER = paths.ROOT / "targets/tofino"
SAMPLE = (FOLDER / "stratum.yaml").read_text()
# With device ports and no protocol, as the first release had it.
NUMBERED = (FOLDER / "site.yaml").read_text().replace("protocol: bfrt", "pipes: 2")


@pytest.fixture(scope="module")
def schema():
    return finsy.P4Schema(FOLDER / compiler.P4INFO)


@pytest.fixture(scope="module")
def program():
    return Program((FOLDER / tofino.PROGRAM).read_bytes())


@pytest.fixture
def site(load):
    return load(NUMBERED)


class Installed:
    """Stands for a switch's tables."""

    def __init__(self, items=()):
        self.items = list(items)

    def find(self, table, **match):
        return next((e.params for e in self.items if (e.table, e.match) == (table, match)), {})

    def has(self, wanted):
        return all(entry in self.items for entry in wanted)


def with_codes(site, *codes, **fields):
    peers = (
        replace(site.peers[0], name=f"p{n}", channel=n, code=parse_code(code), **fields)
        for n, code in enumerate(codes, 1)
    )
    return replace(site, peers=tuple(peers))


def plan(site, installed=None):
    installed = installed or Installed()
    epochs = (installed.find("channels", channel=peer.channel).get("epoch") for peer in site.peers)
    intents = [
        Intent(p, site.edge.wan_mtu, e, True, (e or 0) + 1)
        for p, e in zip(site.peers, epochs, strict=True)
    ]
    return Installed(walk.Walk(site.target).channels(site, intents, installed))


def of_a_rack(site):
    """With one helper, on the site's own port, that has the last number."""
    peer = replace(site.peers[0], channel=64, shards=64, more_channels=tuple(range(1, 64)))
    site = replace(site, peers=(peer,))
    members, owners = {"x": Member("unix:x", site.attachment.helper)}, {peer.name: ("x",) * 64}
    assigned = Assignment(members, {"x": MAX_HELPERS}, ("x",), (), "x", owners)
    yield from shards.channels(site)
    yield from shards.steering(site, assigned, False)
    yield from shards.helper_ports(assigned, next(entries.ports(site.attachment, last_lane=0)))


def cells_of(installed, channel):
    masks = {
        f"layer{e.match['layer']}.schedule": e.params["bank_mask"]
        for e in installed.items
        if e.table == "layers" and e.match["channel"] == channel
    }
    return {
        e.params["first_cell"] + offset
        for e in installed.items
        if e.table in masks and e.match["channel"] == channel
        for offset in range(masks[e.table] + 1)
    }


def epochs(installed):
    return [e.params["epoch"] for e in installed.items if e.table == "channels"]


@pytest.mark.parametrize("ends", [("10.1.0.253", "10.2.0.253"), ("fd00::1", "fd00::2")])
@pytest.mark.parametrize("wan_mtu", [1280, 9216])
def test_every_entry_fits_the_compiled_schemas(schema, program, site, ends, wan_mtu):
    own, remote = map(ip_address, ends)
    site = replace(site, edge=replace(site.edge, address=own, vlan=4094, wan_mtu=wan_mtu))
    site = with_codes(
        site, "xor:64:1,2,3,4", "xor:2:128", address=remote, flush_age=10, budget=10**10
    )
    layout = walk.Walk(site.target)
    wanted = [
        *of_a_rack(site),
        *layout.wiring(site.attachment),
        *entries.fixed(site, site.attachment),
        layout.route(site, site.peers[0], "02:00:00:00:00:01", "f" * 24),
        entries.hold(site.peers[0]),
        *plan(site).items,
    ]
    # finsy refuses unknown names, missing parameters and values that are too wide.
    written = {entities.encode(item, schema).table_entry.table_id for item in wanted}
    assert written - {0} == {table.id for table in schema.tables if not table.is_const}
    for name in ("unprotected", "members", "repairs", "flushes", "passes"):
        assert schema.counters[name].size >= 8

    # Each says the same in BF Runtime, as P4Runtime would read it back.
    for entry in (item for item in wanted if isinstance(item, Entry)):
        theirs = entities.decode(entities.encode(entry, schema), schema)
        ours = rows.decode(rows.encode(entry, program), entry.table)
        assert ours == replace(theirs, action=theirs.action.rpartition(".")[2])
    assert program.tables.keys() == {table.alias for table in schema.tables if not table.is_const}
    assert program.counters.keys() == {counter.alias for counter in schema.counters}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (Entry("ways", {}, "wire"), "no table ways"),
        (Entry("channels", {"channel": 1}, "old"), "no action old"),
        (Entry("channels", {"chanel": 1}, "hold"), "no field chanel"),
        (Entry("channels", {}, "hold"), "lacks channel"),
        (Entry("channels", {"channel": (1, 1)}, "hold"), "takes no mask"),
        (Entry("channels", {"channel": 256}, "hold"), "256 does not fit the 8 bits"),
        (Entry("steering", {}, "divert", {"port": 512}, 1), "512 does not fit the 9 bits"),
        (Entry("steering", {}, "divert", {}, 1), "lacks port"),
    ],
)
def test_an_entry_without_a_place_in_bfrt_json_is_refused(program, entry, cause):
    with pytest.raises(ValueError, match=cause):
        rows.encode(entry, program)


def test_the_longer_prefix_wins_in_bf_runtime_too(program, site):
    keys = [rows.encode(e, program).key for e in entries.sites(site) if e.table == "source_v4"]
    masks = [key["address"][1] for key in sorted(keys, key=lambda key: key["$MATCH_PRIORITY"])]
    assert masks == sorted(masks, reverse=True) and len(set(masks)) == 2


def test_a_missing_or_broken_package_of_the_sde_is_named(load, tmp_path, monkeypatch):
    site = load(NUMBERED.replace("target: tofino", "target: tofino2"))
    monkeypatch.setattr(messages, "_folders", lambda: [tmp_path])
    with pytest.raises(MaelstromError, match=r"needs the bfrt_grpc package .* SDE_INSTALL"):
        choice.data_plane(site.attachment, site.target)
    (tmp_path / "bfruntime_pb2.py").write_text("TEXT = 'no descriptor'")
    with pytest.raises(MaelstromError, match=r"pb2\.py does not define BF Runtime"):
        choice.data_plane(site.attachment, site.target)


@pytest.mark.parametrize("target", tofino.ARCHITECTURES)
def test_the_conf_for_bf_switchd_names_the_compiled_files(target, tmp_path):
    files.pipeline(tmp_path / "share/maelstrom", target)
    [found] = tofino.switchd_conf(target)["p4_devices"][0]["p4_programs"]
    named = [pipe[kind] for pipe in found["p4_pipelines"] for kind in ("context", "config")]
    assert all((tmp_path / name).is_file() for name in (found["bfrt-config"], *named))
    assert [pipe["pipe_scope"] for pipe in found["p4_pipelines"]] == [[0], [1]]


def test_every_entry_keeps_stratums_rules(schema, site):
    for item in [
        *of_a_rack(site),
        *walk.Walk(site.target).wiring(site.attachment),
        *entries.fixed(site, site.attachment),
    ]:
        if isinstance(item, Entry):
            kinds = {field.match_type.name for field in schema.tables[item.table].match_fields}
            assert (0 < item.priority < 2**24) == ("TERNARY" in kinds)
        elif item.table == "clone_sessions":
            # One replica, without an instance, and not to port 0.
            assert 0 < item.number <= 1015
            assert item.replicas == [(site.attachment.helper, 0)]
        else:
            assert 0 < item.number < 2**16
            assert len(set(item.replicas)) == len(item.replicas)


@pytest.mark.bmv2
def test_the_stepped_build_has_the_chips_tables(schema):
    def outline(schema):
        return {
            table.alias: (
                table.is_const or [(f.alias, f.bitwidth) for f in table.match_fields],
                sorted(
                    (action.alias.rpartition(".")[2], [p.name for p in action.params])
                    for action in table.actions
                    if action.alias != "NoAction"
                ),
            )
            for table in schema.tables
            if not table.is_const
        }

    stepped = finsy.P4Schema(compiler.ensure("bmv2-stepped").p4info)
    assert outline(schema) == outline(stepped), "run `make tofino`"


def test_the_controllers_numbers_are_the_pipelines():
    text = (compiler.SOURCES / "tna/types.p4").read_text()
    numbers = {n: int(v) for n, v in re.findall(r"(?:const \S+|#define) (\w+) =? ?(\d+)\b", text)}
    assert (numbers["CELLS"], 2 ** numbers["ENTRY_SHIFT"]) == (cells.CELLS, cells.ENTRIES_A_CELL)
    for name in ("SIDE_RETURN", "EVENT_JOIN", "EVENT_JOIN_AND_CLOSE", "EVENT_CLOSE_AND_JOIN"):
        assert getattr(walk, name) == numbers[name]


def test_a_new_code_gets_new_cells_and_leaves_the_others_alone(site):
    before = plan(with_codes(site, "xor:4:1,3", "xor:4:1", "xor:4:2"))
    after = plan(with_codes(site, "xor:4:1,3", "xor:20:1,2", "xor:4:2"), before)
    assert epochs(after) == [1, 2, 1]
    assert [cells_of(after, n) == cells_of(before, n) for n in (1, 2, 3)] == [True, False, True]
    assert cells_of(after, 2).isdisjoint(set().union(*(cells_of(before, n) for n in (1, 2, 3))))
    assert [entry.table for entry in after.items[-3:]] == ["channels"] * 3


def test_channels_never_share_a_cell_however_full_the_chip(site):
    installed = None
    for widths in ([128] * 11, [64, *[128] * 10, 64], [128, *[128] * 10, 100], [1] * 64):
        site = with_codes(site, *(f"xor:2:{n}" for n in widths))
        installed = plan(site, installed)
        regions = [cells_of(installed, peer.channel) for peer in site.peers]
        assert sum(map(len, regions)) == len(set().union(*regions) & set(range(cells.CELLS)))


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("wan: 12", "wan: 130", 10, "must be in pipe 0"),
        ("[128,", "[24,", 13, "in the LAN's pipe"),
        ("188]", "300]", 13, "switch.pipes is 2"),
        ("188]", "188, 189]", 13, "1 to 16 ports"),
        ("return: 68", "return: 4", 12, "already in use"),
        ("helper: 20", "helper: 0", 11, "cannot mirror to port 0"),
        ("  return: 68\n", "", 8, "`return` is missing"),
        ("10.2.0.253\n", "10.2.0.253\n    code: xor:64:128,128,128,1\n", 23, "need 3080 cells"),
        (
            "10.2.0.253\n",
            "10.2.0.253\n    shards: 32\n    code: xor:8:1,19,41\n",
            24,
            "fewer peers or shards",
        ),
    ],
)
def test_what_exceeds_the_chip_is_refused(load, old, new, line, cause):
    with pytest.raises(MaelstromError, match=f"line {line}: .*{cause}"):
        load(NUMBERED.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("wan: 10/0", "wan: 9/0", "ports.wan: port 9/0 is already in use"),
        ("wan: 10/0", "wan: 10/8", "ports.wan: .* not a connector and a channel"),
        ("port: 11/0, ", "", "ports.helper: `port` is missing"),
        ("100G", "30G", "ports.helper.speed: .* choose from 1G, 10G"),
        ("100G", "400G", "ports.helper.speed: Tofino 1 has ports of up to 100G"),
        ("fec: rs", "fec: fc", "ports.helper.fec: .* no FEC of a 100G port"),
        ("fec: rs", "lanes: 3", "ports.helper.lanes: 3 is not a power of two"),
        ("68", "68\n  loopback_speed: fast", "ports.loopback_speed: .* not a port's speed"),
        ("p4runtime", "thrift", "switch.protocol: .* neither p4runtime nor bfrt"),
        ("p4runtime", "p4runtime\n  device_id: 0", "switch.device_id: .* start at 1"),
        ("tofino\nswitch:\n  protocol: p4runtime", "dpdk\nswitch:\n  protocol: bfrt", "only a Tof"),
    ],
)
def test_a_ports_settings_and_the_protocol_are_checked(load, old, new, cause):
    with pytest.raises(MaelstromError, match=cause):
        load(SAMPLE.replace(old, new))


def test_the_protocol_sets_the_defaults(load):
    def switch(target, keys):
        text = re.sub(
            r"target:.*\nports:", f"target: {target}\n{keys}\nports:", NUMBERED, flags=re.S
        )
        found = load(text).attachment
        return found.protocol, found.address, found.device_id

    stratum, switchd = ("p4runtime", "127.0.0.1:9559", 1), ("bfrt", "127.0.0.1:50052", 0)
    assert switch("tofino", "") == switch("tofino2", "switch: {protocol: p4runtime}") == stratum
    assert switch("tofino2", "") == switch("tofino", "switch: {protocol: bfrt}") == switchd
    assert switch("tofino2", "switch: {address: 'a:1', device_id: 1}") == ("bfrt", "a:1", 1)


@pytest.mark.parametrize(
    ("line", "by_the_chip", "here"),
    [("", True, None), ("on", True, None), ("off", False, None), ("[a, b]", False, ("a", "b"))],
)
def test_a_chip_passes_a_loss_of_carrier_on_by_default(load, line, by_the_chip, here):
    site = load(f"{SAMPLE}carrier: {line}")
    assert (site.attachment.follows_carrier, site.carrier) == (by_the_chip, here)


def test_where_ports_are_named_a_racks_helper_gives_its_device_port(load):
    site = load(SAMPLE)
    assert site.helper_port(24) == 24
    with pytest.raises(MaelstromError, match=r"needs its device port; .* --port"):
        site.helper_port(None)
    with pytest.raises(MaelstromError, match="another use"):
        site.helper_port(68)


def test_the_pipeline_config_is_stratums_message(tmp_path, site):
    for name in ("front", "coder"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "context.json").write_text("C")
        (tmp_path / name / "tofino.bin").write_text("B")
    (tmp_path / "bfrt.json").write_text("R")
    assert stratum.device_config(
        tofino.Image.read(tmp_path), replace(site.attachment, pipes=4)
    ) == (
        b"\x0a\x09maelstrom\x12\x01R"
        b"\x1a\x12\x0a\x05front\x12\x01C\x1a\x01B\x22\x03\x00\x02\x03"
        b"\x1a\x10\x0a\x05coder\x12\x01C\x1a\x01B\x22\x01\x01"
    )
    (tmp_path / "coder/tofino.bin").unlink()
    with pytest.raises(MaelstromError, match="run `make tofino`"):
        tofino.Image.read(tmp_path)


def capacity(*options):
    return CliRunner().invoke(cli.main, ["plan", "capacity", *options])


def test_100_gigabits_of_the_default_code_take_at_most_16_loopback_ports():
    found = json.loads(capacity("--json").output)
    assert found["loopback_ports"] + 1 <= 16
    assert found["exceeds"] == []
    assert "This does not fit: a pipe has only 16" in capacity("--sizes", "imix").output


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--sizes", "9000"], "20 to 1500"),
        (["--sizes", "64:0"], "not a mix of sizes"),
        (["--code", "off"], "recirculates nothing"),
        (["--code", "xor:8:500"], "up to 128"),
        (["--rate", "0"], "above 0"),
        (["--wan-mtu", "1400"], "exceed --wan-mtu"),
    ],
)
def test_the_planner_refuses_bad_input(options, cause):
    result = capacity(*options)
    assert result.exit_code == 1
    assert cause in result.output
