"""The BF Runtime client, over gRPC against a stand-in for bf_switchd."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from maelstrom.config import sitefile
from maelstrom.dataplane import choice
from maelstrom.dataplane.interface import Link
from maelstrom.dataplane.p4.bfrt import claim, client, messages
from maelstrom.dataplane.p4.client import Entry, Replication
from maelstrom.model import ports
from maelstrom.model.assignment import Assignment, Member
from maelstrom.model.codes import parse_code
from maelstrom.model.errors import Conflict, Deposed, MaelstromError, Unreachable
from maelstrom.model.ports import Line
from maelstrom.model.site import Rack, Tls
from maelstrom.model.state import State
from rig import switchd
from rig.switchd import files
from rig.switchd.device import Device
from rig.switchd.server import Server

pytestmark = pytest.mark.sde
LINKS = {"b": Link(True, "02:00:00:00:00:01", "f" * 24)}
HOLD = Entry("channels", {"channel": 1}, "hold")
SITE = """
version: 1
site: a
target: {chip}
switch: {{protocol: bfrt, address: "unix:{folder}/s", pipeline: p}}
ports:
  lan: {0}/0
  wan: {1}/0
  helper: {{port: {2}/1, speed: 25G, fec: fc, autoneg: off}}
  return: {back}
  loopbacks: [1/0, 2/0, 3/0]
helper: {{interface: helper0}}
edge: {{address: 10.1.0.253}}
prefixes: 10.1.0.0/24
peers:
  b: {{address: 10.2.0.253, prefixes: 10.2.0.0/24, code: "xor:4:1,3"}}
"""


class Bench:
    """A switch that has just started without a pipeline, and controllers for it."""

    def __init__(self, folder, name):
        first, back = (9, 6) if name == "tofino2" else (17, 68)
        text = SITE.format(*range(first, first + 3), chip=name, folder=folder, back=back)
        (folder / "site.yaml").write_text(text)
        files.pipeline(folder / "p", name)
        self.site = sitefile.load(folder / "site.yaml")
        self.state = State(self.site)
        self._runner, self._drivers = asyncio.Runner(), []
        self.run = self._runner.run
        self.start()

    def start(self):
        self.device = Device(self.site.target.name)
        self.server = Server(self.device, self.site.attachment.address)

    def driver(self, term=None, **settings):
        found = choice.data_plane(replace(self.site.attachment, **settings), self.site.target)
        self._drivers.append(found)
        if term:
            found.lead(term)
        return found

    def running(self, term=None, **settings):
        driver = self.driver(term, **settings)
        self.step(driver)
        return driver

    def step(self, driver, state=None):
        """Returns what it changed, but for the claim."""
        before = len(self.device.changes)
        self.run(driver.connect())
        self.run(driver.apply(state or self.state, LINKS))
        return [c for c in self.device.changes[before:] if c[1:] != ("$pre.node", (claim.NODE,))]

    def close(self):
        for driver in self._drivers:
            self.run(driver.close())
        self._runner.close()
        self.server.close()


@pytest.fixture
def bench(request, tmp_path_factory):
    name = getattr(request, "param", "tofino")
    with contextlib.closing(Bench(tmp_path_factory.mktemp("b"), name)) as found:
        yield found


@pytest.mark.parametrize("bench", ["tofino", "tofino2"], indirect=True)
def test_an_empty_switch_is_set_up_from_the_site_file_alone(bench):
    wired, device = bench.running().client.wired, bench.device
    scopes = {each.profile_name: each.pipe_scope for each in device.config.profiles}
    assert scopes == {"front": [0], "coder": [1]}
    assert wired.loopbacks == tuple(device.port_of(f"{n}/0") for n in (1, 2, 3))

    found = {
        port: (row["$SPEED"][9:], row["$FEC"][11:], row["$LOOPBACK_MODE"][8:], row["$PORT_ENABLE"])
        for (port,), row in device.rows("$PORT").items()
    }
    assert found == {
        **dict.fromkeys((wired.lan, wired.wan), ("100G", "REED_SOLOMON", "NONE", True)),
        wired.helper: ("25G", "FC", "NONE", True),
        **dict.fromkeys(wired.loopbacks, ("100G", "NONE", "MAC_NEAR", True)),
    }
    assert device.rows("$PORT")[wired.helper,]["$AUTO_NEGOTIATION"] == "PM_AN_FORCE_DISABLE"

    def queue(port, number):
        key = device.queue_of(port, number)
        priority = device.rows("tm.queue.sched_cfg")[key]["max_priority"]
        return device.rows("tm.queue.buffer")[key]["pool_id"][-1], priority

    assert [queue(wired.wan, n) for n in (0, 1)] == [("0", "1"), ("1", "2")]
    assert [queue(wired.loopbacks[2], n) for n in (0, 1)] == [("0", "2"), ("0", "1")]
    assert queue(wired.return_port, 0) == ("0", "1")
    pools = {pool: row["size_cells"] for (pool,), row in device.rows("tm.pool.cfg").items()}
    assert (
        pools
        == {
            "tofino": {"EG_APP_POOL_0": 80_000, "EG_APP_POOL_1": 120_000, "IG_APP_POOL_0": 200_000},
            "tofino2": {"EG_APP_POOL_0": 25_000, "EG_APP_POOL_1": 25_000},
        }[device.chip]
    )
    helpers = device.rows("tm.queue.buffer")[device.queue_of(wired.helper, 0)]["pool_max_cells"]
    assert device.rows("tm.mirror.dpg") == {(0,): {"pool_max_cells": helpers}}

    assert device.rows("$mirror.cfg")[2,]["$ucast_egress_port"] == wired.helper
    nodes = (
        device.rows("$pre.node")[n,] for n in device.rows("$pre.mgid")[66,]["$MULTICAST_NODE_ID"]
    )
    assert {n["$MULTICAST_RID"]: n["$DEV_PORT"] for n in nodes} == {
        0: [wired.loopbacks[2]],
        1: [wired.loopbacks[0]],
    }


@pytest.mark.parametrize("bench", ["tofino", "tofino2"], indirect=True)
def test_a_restart_of_the_controller_changes_nothing(bench):
    bench.run(bench.running().close())
    again = bench.driver()
    assert bench.step(again) == []
    before = len(bench.device.changes), bench.server.downloads
    assert bench.step(again) == []
    assert (len(bench.device.changes), bench.server.downloads) == before
    assert bench.server.loads == 1


def test_only_what_differs_is_written(bench):
    wired = (first := bench.running()).client.wired
    bench.run(first.close())
    nodes = len(bench.device.rows("$pre.node"))
    bench.device.rows("$mirror.cfg")[2,]["$max_pkt_len"] = 100
    bench.device.rows("tm.queue.buffer")[bench.device.queue_of(wired.lan, 1)]["pool_max_cells"] = 8
    bench.device.rows("$PORT")[wired.loopbacks[0],]["$PORT_ENABLE"] = False
    bench.device.rows("$pre.node")[claim.NODE + 1,]["$MULTICAST_RID"] = 9
    changes = bench.step(bench.driver(lines=(Line(), Line(40, "none"), wired.lines[2])))
    assert [change[:2] for change in changes] == [
        ("DELETE", "$PORT"),
        ("MODIFY", "tm.queue.buffer"),
        ("INSERT", "$PORT"),
        ("MODIFY", "$PORT"),
        ("MODIFY", "$mirror.cfg"),
        ("INSERT", "$pre.node"),
        ("MODIFY", "$pre.mgid"),
        ("DELETE", "$pre.node"),
    ]
    assert bench.device.rows("$PORT")[wired.wan,]["$SPEED"] == "BF_SPEED_40G"
    assert len(bench.device.rows("$pre.node")) == nodes


def test_a_switch_that_restarts_is_set_up_again(bench):
    driver = bench.running()
    sizes = {name: len(table.rows) for name, table in bench.device.named.items()}
    bench.server.close()
    with pytest.raises(Unreachable, match="does not answer at unix:"):
        bench.step(driver)
    bench.start()
    bench.step(driver)
    assert {name: len(table.rows) for name, table in bench.device.named.items()} == sizes


def test_another_pipeline_is_replaced_only_when_allowed(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "REMEMBERED", 600)
    bench.run(bench.running().close())
    other = bench.driver(pipeline=files.pipeline(tmp_path, binary="newer"))
    entries, downloads = bench.device.rows("$PORT"), bench.server.downloads
    for _ in range(3):
        with pytest.raises(Conflict, match="--pipeline"):
            bench.step(other)
    assert (bench.device.rows("$PORT"), bench.server.downloads) == (entries, downloads + 1)
    bench.run(other.allow_new_pipeline())
    assert ("INSERT", "$PORT") in [change[:2] for change in bench.step(other)]
    assert {each.binary for each in bench.device.config.profiles} == {b"newer"}


def test_nothing_is_written_to_a_switch_with_someone_elses_program(bench):
    theirs = {"p4_name": "router", "bfruntime_info": b'{"tables": []}'}
    bench.device.load(bench.server.pb.ForwardingPipelineConfig(**theirs))
    with pytest.raises(Conflict, match="runs another pipeline"):
        bench.running()
    choice.hold_all(bench.site)
    assert bench.device.changes == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"wan": ports.port("40/0")}, "ports.wan: the switch at .* has no port 40/0"),
        ({"wan": ports.port("5/0")}, "port 5/0, which is device port 144, is in pipe 1, but must"),
        (
            {"wan": ports.port("20/1")},
            "ports.wan: cannot set up device port 13 at 100G .* start at",
        ),
        ({"wan": 69}, "ports.wan: device port 69 only recirculates"),
        ({"pipes": 4}, "switch.pipes is 4, but the chip has 2"),
        ({"device_id": 3}, "refused: INVALID_ARGUMENT: no device 3"),
    ],
)
def test_what_the_switch_cannot_do_is_named(bench, settings, cause):
    with pytest.raises(MaelstromError, match=cause):
        bench.running(**settings)


def test_the_other_chip_is_named_before_anything_is_loaded(bench):
    bench.server.device = Device("tofino2")
    with pytest.raises(MaelstromError, match=r"the target is tofino, but .* is a Tofino 2"):
        bench.running()
    assert bench.server.loads == 0


def test_a_server_of_another_protocol_is_named(bench, monkeypatch):
    driver = bench.driver()
    monkeypatch.setattr(messages, "SERVICE", "not.Served")
    with pytest.raises(MaelstromError, match=r"does not speak BF Runtime: .* p4runtime"):
        bench.step(driver)


def test_a_large_refusal_is_read_and_undone(bench):
    driver = bench.running()
    before = {name: dict(table.rows) for name, table in bench.device.named.items()}
    for name, table in bench.device.named.items():
        if name.endswith("layer1.schedule"):
            table.described["size"] = 100
    peer = replace(bench.site.peers[0], code=parse_code("xor:16:1,128"))
    with pytest.raises(MaelstromError, match="refused: RESOURCE_EXHAUSTED: no room"):
        bench.step(driver, State(replace(bench.site, peers=(peer,))))
    assert {name: table.rows for name, table in bench.device.named.items()} == before


def test_a_second_controller_waits_until_the_first_has_gone(bench, monkeypatch):
    monkeypatch.setattr(claim, "ANSWER", 0)
    first, second = bench.running(), bench.driver()
    for _ in range(3):
        with pytest.raises(MaelstromError, match="another controller holds the switch"):
            bench.step(second)
        assert not bench.run(first.client.connect(None))
    bench.run(first.close())
    assert bench.step(second) == []


def test_a_holder_that_does_not_answer_loses_the_switch(bench, monkeypatch):
    """As when its machine has lost power, and the switch still has its connection."""
    monkeypatch.setattr(claim, "ANSWER", 600)
    first, second = bench.running(), bench.driver()
    for _ in range(2):
        with pytest.raises(MaelstromError, match="another controller holds"):
            bench.step(second)
    monkeypatch.setattr(claim, "ANSWER", 0)
    assert bench.step(second) == []
    with pytest.raises(MaelstromError, match="another controller holds"):
        bench.run(first.client.write("MODIFY", [HOLD]))


def test_a_deposed_leader_cannot_write(bench):
    old, new = bench.running(term=2**40), bench.running(term=2**40 + 1)
    for attempt in (old.client.write("MODIFY", [HOLD]), old.connect()):
        with pytest.raises(Deposed):
            bench.run(attempt)
    assert bench.run(new.client.read("channels")) != [HOLD]


def test_what_a_takeover_changed_is_put_right(bench):
    driver = bench.running()
    choice.hold_all(bench.site)
    assert bench.run(driver.client.read("channels")) == [HOLD]
    bench.step(driver)
    assert [entry.action for entry in bench.run(driver.client.read("channels"))] == ["protect"]


def test_the_ports_of_a_racks_helpers_are_set_up(bench):
    site = replace(bench.site, rack=Rack(("http://unused",)))
    members = {"x": Member("unix:x", 9), "y": Member("unix:y", 40)}
    plan = Assignment(members, {"x": 1, "y": 2}, ("x", "y"), (), "x", {"b": ("y",)})
    bench.step(driver := bench.driver(), State(site, assignment=plan))
    assert bench.device.rows("$PORT")[40,]["$SPEED"] == "BF_SPEED_25G"
    own = driver.client.wired.helper
    assert [item for item in bench.run(driver.client.read()) if item.table == "clone_sessions"] == [
        Replication("clone_sessions", number, [(port, 0)])
        for number, port in ((2, own), (3, own), (4, 40))
    ]
    plan = replace(plan, members=members | {"y": Member("unix:y", driver.client.wired.wan)})
    with pytest.raises(Conflict, match="helper y: the switch's port 4 has another use"):
        bench.step(driver, State(site, assignment=plan))


def test_each_counter_is_fetched_once(bench):
    driver = bench.running()
    [members] = (t for name, t in bench.device.named.items() if name.endswith(".members"))
    members.rows[1,] = (0, {"$COUNTER_SPEC_PKTS": 2**40, "$COUNTER_SPEC_BYTES": 2**50})
    found = bench.run(driver.client.counters([("members", 1), ("members", 2), ("passes", None)]))
    assert (found["members", 1], found["members", 2]) == ((2**40, 2**50), (0, 0))
    assert ("members", 3) not in found and ("passes", 3) in found and bench.device.syncs == 2


def test_a_loss_of_carrier_is_passed_on_and_outlasts_the_controller(bench):
    def enabled():
        return [bench.device.rows("$PORT")[n,]["$PORT_ENABLE"] for n in (wired.lan, wired.wan)]

    wired = (first := bench.running()).client.wired
    assert bench.run(first.follow_carrier(0)) is None
    bench.device.unplugged = {wired.lan}
    assert bench.run(first.follow_carrier(1)) == "port 17/0 has no carrier, so port 18/0 is down"
    bench.run(first.close())
    second = bench.driver()
    assert bench.step(second) == []
    assert bench.run(second.follow_carrier(2)) and enabled() == [True, False]
    bench.device.unplugged = set()
    assert bench.run(second.follow_carrier(3)) is None and enabled() == [True, True]

    bench.device.unplugged = {wired.lan}
    assert bench.run(second.follow_carrier(4)) and enabled() == [True, False]
    bench.run(second.close())
    bench.running(follows_carrier=False)
    assert enabled() == [True, True]


def test_the_sdes_own_client_reads_what_ours_wrote_and_ours_what_it_wrote(bench):
    driver = bench.running()
    wired, script = driver.client.wired, Path(switchd.__file__).with_name("vendor_client.py")
    tables = ["sites.source_v4", "onward.lanes", "$PORT", "$mirror.cfg", "$pre.mgid"]
    # An older SDE's generated code runs only on the protobuf that is written in Python.
    own = {
        "PYTHONPATH": messages.package().parent,
        "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python",
    }
    command = [sys.executable, "-P", script, bench.site.attachment.address, *tables]
    result = subprocess.run(command, env=os.environ | own, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    sources, lanes, cabled, mirrors, groups = json.loads(result.stdout).values()

    by_rank = sorted(sources, key=lambda row: row[0]["$MATCH_PRIORITY"]["value"])
    assert [key["address"]["mask"] for key, _ in by_rank] == [2**32 - 1] * 2 + [0xFFFFFF00] * 2
    assert [(key["port"]["value"], data["way_back"]) for key, data in lanes] == [
        (port, 68) for port in wired.loopbacks
    ]
    assert [data["$SPEED"][9:] for _, data in cabled] == ["100G", "100G", "25G", *["100G"] * 3]
    assert [data["$ucast_egress_port"] for _, data in mirrors] == [wired.helper]
    assert len(groups) == 15
    theirs = Entry("steering", {"ether_type": (0x88B5, 0xFFFF)}, "deliver", {"port": 300}, 7)
    assert theirs in bench.run(driver.client.read("steering"))


@pytest.mark.skipif(not shutil.which("haproxy"), reason="needs HAProxy")
def test_the_proxy_lets_in_only_the_cas_certificates(bench, certificates, tmp_path):
    pair = (certificates / f"server.{kind}" for kind in ("pem", "key"))
    (tmp_path / "switch.pem").write_text("".join(file.read_text() for file in pair))
    shutil.copy(certificates / "ca.pem", tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, fd = f"127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        behind = bench.site.attachment.address.replace("unix:", "unix@")
        proxy = subprocess.Popen(
            [shutil.which("haproxy"), "-db", "-f", files.COMPILED / "haproxy.cfg"],
            env={"LISTEN": f"fd@{fd}", "KEYS": tmp_path, "SWITCH": behind},
            pass_fds=[fd],
        )

    def tls(name):
        return Tls(*(certificates / f for f in (f"{name}.pem", f"{name}.key", "ca.pem")))

    try:
        for keys in (tls("stranger"), Tls(None, None, certificates / "ca.pem"), None):
            with pytest.raises(Unreachable):
                bench.running(address=address, tls=keys)
        assert bench.server.downloads == 0
        bench.running(address=address, tls=tls("client"))
        assert bench.server.loads == 1
    finally:
        proxy.kill()
        proxy.wait()
