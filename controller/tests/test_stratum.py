"""What Stratum is given: its chassis config and P4Info, and the calls of a controller."""

import asyncio
import contextlib
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import finsy
import grpc
import pytest
from click.testing import CliRunner
from finsy.proto import gnmi, gnmi_grpc, p4r, p4r_grpc
from google.protobuf import text_format

from maelstrom import cli
from maelstrom.config import sitefile
from maelstrom.dataplane.carrier import TRAINING
from maelstrom.dataplane.choice import data_plane
from maelstrom.dataplane.p4 import compiler
from maelstrom.dataplane.p4.p4runtime import stratum
from maelstrom.model.errors import MaelstromError
from maelstrom.model.state import State
from maelstrom.service import store
from maelstrom.service.controller import Controller
from rig.switchd import files

SAMPLE = (files.COMPILED / "stratum.yaml").read_text()
HELPER = "{port: 11/0, speed: 100G, fec: rs}"


@pytest.fixture
def export(tmp_path):
    def export(*changes, options=()):
        text = SAMPLE
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "site.yaml").write_text(text)
        words = ["export", "chassis", str(tmp_path / "site.yaml"), *options]
        return CliRunner().invoke(cli.main, words)

    return export


def blocks(text, name):
    """What stands in each, on one line."""
    found = re.findall(rf"^( *){name} {{(.*?)^\1}}", text, re.MULTILINE | re.DOTALL)
    return [" ".join(body.split()) for _, body in found]


def test_the_chassis_config_keeps_stratums_rules(export):
    text = export().output
    for pool in (pools := blocks(text, "pool_configs")):
        assert re.search(r"pool_size: ([1-9]\d+) color_drop_limit_green: \1 ", pool)
    singletons, queues = blocks(text, "singleton_ports"), blocks(text, "queue_configs")
    assert (len(pools), len(singletons)) == (3, 19)
    assert ["FEC_MODE_ON" in port for port in singletons] == [True] * 3 + [False] * 16
    assert ["LOOPBACK_STATE_MAC" in port for port in singletons] == [False] * 3 + [True] * 16
    # It refuses queues for a port that is not listed, and numbers that do not count from 0.
    ids = [re.findall(r" id: (\d+)", port) for port in singletons]
    assert [re.findall(r"port: (\d+)", port) for port in queues] == ids
    numbers = [re.findall(r"queue_id: (\d)", port) for port in queues]
    assert numbers == [["0", "1"]] * 19
    assert re.findall(r"PRIO_(\d)", queues[1] + queues[3]) == ["1", "2", "2", "1"]


def test_a_slow_port_a_looped_return_port_and_more_helpers(export):
    result = export(
        (HELPER, "{port: 11/1, speed: 10G, autoneg: off}"),
        ("return: 68", "return: 12/0"),
        options=["--helper-port", "11/2"],
    )
    _, _, helper, back, *_, other = blocks(result.output, "singleton_ports")
    assert "port: 11 channel: 2 speed_bps: 10000000000 " in helper
    assert "fec_mode: FEC_MODE_OFF autoneg: TRI_STATE_FALSE" in helper
    assert "port: 12 speed_bps" in back and "LOOPBACK_STATE_MAC" in back
    assert "port: 11 channel: 3 speed_bps: 10000000000 " in other


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("lan: 9/0", "lan: 4", "ports.lan: Stratum's chassis config cannot name device port 4"),
        ("100G, fec: rs", "25G, fec: fc", "ports.helper: at 25G, Stratum's only FEC is rs"),
        ("fec: rs", "lanes: 4", "cannot choose a port's lanes"),
        ("target: tofino", "target: tofino2", "Stratum is for the tofino target"),
        ("protocol: p4runtime", "protocol: bfrt", "sets the ports up itself"),
    ],
)
def test_what_stratum_cannot_do_is_refused(export, old, new, cause):
    result = export((old, new))
    assert result.exit_code == 1 and cause in result.output


def parses(message, file, text):
    command = ["protoc", "-I", os.environ["STRATUM_PROTOS"], f"--encode={message}", file]
    return subprocess.run(command, input=text.encode(), capture_output=True).stderr.decode()


@pytest.mark.stratum
def test_stratums_own_schemas_parse_the_chassis_config_and_the_saved_p4info(export):
    chassis = ("stratum.hal.ChassisConfig", "stratum/hal/lib/common/common.proto")
    assert parses(*chassis, export().output) == ""
    assert parses(*chassis, export((HELPER, "{port: 11/1, speed: 25G, autoneg: on}")).output) == ""
    assert "fec_kind" in parses(*chassis, export().output.replace("fec_mode", "fec_kind"))

    p4info = ("p4.config.v1.P4Info", "p4/config/v1/p4info.proto")
    file = files.COMPILED / compiler.P4INFO
    assert parses(*p4info, text_format.MessageToString(stratum.p4info(file))) == ""
    assert "initial_default_action" in parses(*p4info, file.read_text())


class Stratum(p4r_grpc.P4RuntimeServicer, gnmi_grpc.gNMIServicer):
    """Answers as Stratum's source does, with the ports of a chassis config and empty tables."""

    def __init__(self, chassis):
        names = re.findall(r'name: "(\d+)/0"', chassis)
        # Connectors 9 to 24 are in pipe 0.
        self.numbers = {
            f"{n}/0": 4 * ((int(n) - 9) % 16) + 128 * (not 8 < int(n) < 25) for n in names
        }
        self.disabled, self.unplugged = set(), set()
        self.config, self.reads, self.written = p4r.ForwardingPipelineConfig(), [], []

    def StreamChannel(self, requests, context):
        for request in requests:
            yield p4r.StreamMessageResponse(arbitration=request.arbitration)

    def Capabilities(self, request, context):
        return p4r.CapabilitiesResponse(p4runtime_api_version="1.4.0-rc.5")

    def GetForwardingPipelineConfig(self, request, context):
        return p4r.GetForwardingPipelineConfigResponse(config=self.config)

    def SetForwardingPipelineConfig(self, request, context):
        self.config = request.config
        return p4r.SetForwardingPipelineConfigResponse()

    def Write(self, request, context):
        self.written += (update.entity for update in request.updates)
        return p4r.WriteResponse()

    def Read(self, request, context):
        self.reads.append(request.entities)
        sizes = {counter.preamble.id: counter.size for counter in self.config.p4info.counters}
        for number in (entity.counter_entry.counter_id for entity in request.entities):
            for index in range(sizes.get(number, 0)):
                found = {"counter_id": number, "index": {"index": index}}
                entry = {**found, "data": {"packet_count": index, "byte_count": 0}}
                yield p4r.ReadResponse(entities=[{"counter_entry": entry}])

    def Get(self, request, context):
        updates = []
        for path in map(finsy.GNMIPath, request.path):
            for name in self.numbers if path["name"] == "*" else [path["name"]]:
                down = self.disabled | (self.unplugged if path.last == "oper-status" else set())
                value = {"string_val": "DOWN" if name in down else "UP"}
                if path.last == "ifindex":
                    value = {"uint_val": self.numbers[name]}
                updates.append({"path": path.set("interface", name=name).path, "val": value})
        return gnmi.GetResponse(notification=[{"update": [each]} for each in updates])

    def Set(self, request, context):
        for update in request.update:
            name = re.fullmatch(r".*name=(.*)]/config/enabled", str(finsy.GNMIPath(update.path)))[1]
            (self.disabled.discard if update.val.bool_val else self.disabled.add)(name)
        return gnmi.SetResponse()


@pytest.fixture
def switch(export, tmp_path):
    """With `site`, and `driver` for one that is connected."""
    found, server = Stratum(export().output), grpc.server(ThreadPoolExecutor(4))
    p4r_grpc.add_P4RuntimeServicer_to_server(found, server)
    gnmi_grpc.add_gNMIServicer_to_server(found, server)
    server.add_insecure_port(address := f"unix:{tmp_path}/s")
    server.start()
    site = sitefile.load(tmp_path / "site.yaml")
    settings = replace(site.attachment, address=address, pipeline=files.pipeline(tmp_path / "p"))
    found.site = replace(site, attachment=settings)

    @contextlib.asynccontextmanager
    async def driver(**changes):
        plane = data_plane(replace(settings, **changes), site.target)
        try:
            await plane.connect()
            yield plane
        finally:
            await plane.close()

    found.driver = driver
    yield found
    server.stop(0).wait()


def test_a_controller_finds_its_ports_and_reads_each_counter_once(switch):
    peer = replace(switch.site.peers[0], shards=4, more_channels=(2, 3, 4))
    state = State(replace(switch.site, peers=(peer,)))

    async def run():
        async with switch.driver() as driver:
            await driver.apply(state, None)
            return await driver.counters(state)

    assert asyncio.run(run())["peers"]["b"]["sent"]["packets"] == 1 + 2 + 3 + 4
    asked = [entity.counter_entry.counter_id for entity in switch.reads[-1]]
    assert len(asked) == len(set(asked))
    tables = switch.config.p4info.tables
    assert not any(t.has_initial_entries or t.HasField("initial_default_action") for t in tables)
    profiles = stratum.BfPipelineConfig.FromString(switch.config.p4_device_config).profiles
    assert [(each.profile_name, each.pipe_scope) for each in profiles] == [
        ("front", [0]),
        ("coder", [1]),
    ]
    mirror = switch.written[0].packet_replication_engine_entry.clone_session_entry
    assert [each.egress_port for each in mirror.replicas] == [switch.numbers["11/0"]]


def test_a_chassis_config_that_disagrees_with_the_site_is_named(switch):
    async def connect():
        async with switch.driver():
            pass

    switch.numbers["10/0"] += 128
    with pytest.raises(MaelstromError, match=r"wan: port 10/0, .* 132, is in pipe 1, but must be"):
        asyncio.run(connect())
    del switch.numbers["10/0"]
    with pytest.raises(MaelstromError, match=r"has no port 10/0; .* export chassis"):
        asyncio.run(connect())
    assert not switch.config.HasField("cookie")


def test_a_loss_of_carrier_is_passed_on_and_outlasts_the_controller(switch):
    async def run():
        async with switch.driver() as driver:
            assert await driver.follow_carrier(0) is None
            switch.unplugged = {"10/0"}
            assert await driver.follow_carrier(1) == "port 10/0 has no carrier, so port 9/0 is down"
            assert switch.disabled == {"9/0"}
        async with switch.driver() as driver:
            assert "9/0 is down" in await driver.follow_carrier(2)
            # The cable is back, and the port that was held takes its time to train.
            switch.unplugged = {"9/0"}
            for now in (3, 2 + TRAINING):
                assert (await driver.follow_carrier(now), switch.disabled) == (None, set())
            await driver.follow_carrier(4 + TRAINING)
            assert switch.disabled == {"10/0"}
            await driver.release_carrier()
            assert switch.disabled == set()
        async with switch.driver(follows_carrier=False) as driver:
            assert [await driver.follow_carrier(now) for now in (0, 100)] == [None, None]
            assert switch.disabled == set()

    asyncio.run(run())


def test_the_controller_reports_a_held_port_and_frees_it_at_the_end(switch, tmp_path, monkeypatch):
    monkeypatch.setenv("MAELSTROM_RUN_DIR", str(tmp_path / "run"))
    kept = store.FileStore(store.resume(tmp_path / "site.yaml", str, False))

    async def run():
        own = Controller(kept, data_plane(switch.site.attachment, switch.site.target))
        async with asyncio.timeout(120), asyncio.TaskGroup() as group:
            task = group.create_task(own.run())
            await own.status()
            switch.unplugged = {"9/0"}
            held = "port 9/0 has no carrier, so port 10/0 is down"
            while held not in (await own.status())["problems"]:
                await asyncio.sleep(0.02)
            assert switch.disabled == {"10/0"}
            task.cancel()

    asyncio.run(run())
    assert switch.disabled == set()
