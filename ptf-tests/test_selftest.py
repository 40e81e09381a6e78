"""`maelstrom selftest`, on sound switches and on ones with a planted fault."""

import asyncio
import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import threading
from dataclasses import replace

import pytest
from click.testing import CliRunner
from thrift.Thrift import TType

from maelstrom import bmv2
from maelstrom.cli import main
from maelstrom.dataplane.choice import data_plane
from maelstrom.dataplane.p4 import compiler, contract, dpdk
from maelstrom.dataplane.p4.p4runtime.client import P4Runtime
from maelstrom.model.errors import Unreachable
from maelstrom.selftest.bench import SIDES, Bench
from maelstrom.selftest.checks import Checks
from maelstrom.selftest.loan import by_key
from maelstrom.system import paths
from rig import chip, switches
from rig.edge import Edge

pytestmark = pytest.mark.root
BMV2 = pytest.param(switches.Bmv2, id="bmv2", marks=pytest.mark.bmv2)
STEPPED = pytest.param(switches.Stepped, id="stepped", marks=pytest.mark.bmv2)
DPDK = pytest.param(switches.Dpdk, id="dpdk", marks=pytest.mark.dpdk)
CHECKS = ["tables", "helper port", "queues", "forwarding", "mirror session", "loopbacks"]
CHECKS += ["repairs", "counters"]
CABLED = ("--lan", "lan", "--wan", "wan")


def on(*kinds):
    return pytest.mark.parametrize("kind", kinds)


everywhere = on(BMV2, STEPPED, DPDK)


class Owner:
    """Of a switch, with a site file for it."""

    def __init__(self, switch, folder):
        self.switch, self.folder = switch, folder

    def invoke(self, *options, pipeline=None, **keys):
        switch = {"address": self.switch.settings.address}
        site = {
            "version": 1,
            "site": "a",
            "target": self.switch.target.name,
            "switch": switch | ({"pipeline": str(pipeline)} if pipeline else {}),
            "helper": {"interface": "helper"},
            "edge": {"address": "10.1.0.253"},
            "prefixes": ["10.1.0.0/24"],
            "peers": {"b": {"address": "10.2.0.253", "prefixes": ["10.2.0.0/24"]}},
        }
        file = self.folder / "site.yaml"
        file.write_text(json.dumps({key: value for key, value in (site | keys).items() if value}))
        with self.switch.inside():
            return CliRunner().invoke(
                main, ["selftest", str(file), "--patience", "30s", *options], catch_exceptions=False
            )

    def entries(self):
        async def read():
            driver = data_plane(self.switch.settings, self.switch.target)
            await driver.client.connect(None)
            try:
                return by_key(await driver.client.read())
            finally:
                await driver.close()

        return asyncio.run(read())

    def fault(self, *options, **keys):
        """The check that failed, and why. All before it must have passed."""
        result = self.invoke("--json", *options, **keys)
        assert result.exit_code == 1 and result.output.startswith("{"), result.output
        *passed, failed = json.loads(result.output)["checks"]
        assert [each["check"] for each in passed if each["passed"]] == CHECKS[: len(passed)]
        assert not failed["passed"]
        return f"{failed['check']}: {failed['detail']}"

    def refusal(self, *options, **keys):
        result = self.invoke(*options, **keys)
        assert result.exit_code == 1 and "Error: " in result.output, result.output
        return result.output

    def ip(self, command):
        with self.switch.inside():
            subprocess.run(["ip", *command.split()], check=True)


@pytest.fixture(autouse=True)
def run_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("MAELSTROM_RUN_DIR", str(tmp_path))


@pytest.fixture
def silence_in(monkeypatch):
    """Shortens the wait only in the check that is to fail, so a busy machine fails no other."""

    def choose(name):
        check = getattr(Checks, f"_{name}")

        async def briefly(checks):
            checks._bench._patience = 2
            return await check(checks)

        monkeypatch.setattr(Checks, f"_{name}", briefly)

    return choose


@pytest.fixture(scope="module")
def used_switches(tmp_path_factory):
    """One of each kind, with the entries that an edge has left in it."""
    owners = {}
    with contextlib.ExitStack() as stack:

        def find(kind):
            if kind not in owners:
                folder = tmp_path_factory.mktemp("self")
                switch = stack.enter_context(contextlib.closing(kind(folder)))
                with contextlib.closing(Edge(switch)) as edge:
                    edge.configure(alive=False)
                owners[kind] = Owner(switch, folder)
            return owners[kind]

        yield find


@pytest.fixture
def owner(kind, used_switches):
    """Whatever a test does, the switch must end up with the entries that it had."""
    owner = used_switches(kind)
    before = owner.entries()
    owner.switch.dataplane.flush()
    yield owner
    assert before and owner.entries() == before


@pytest.fixture
def newcomer(kind, tmp_path_factory):
    """The owner of a switch that has just started."""
    folder = tmp_path_factory.mktemp("self")
    with contextlib.closing(kind(folder)) as switch:
        yield Owner(switch, folder)


@everywhere
def test_a_sound_switch_passes_on_the_helpers_cable_alone(owner):
    result = owner.invoke()
    assert result.exit_code == 0, result.output
    assert re.findall(r"^ok +(\w+(?: \w+)?)  ", result.output, re.MULTILINE) == CHECKS
    assert re.search(r"\d+ segments of xor:32:1,7,8 and xor:4:1,2,3,5 match", result.output)
    assert "Not checked: the LAN and WAN ports" in result.output
    for side in ("lan", "wan"):
        assert not owner.switch.dataplane.poll(0, owner.switch.ports[side], 0.01).packet


@pytest.mark.sde
@pytest.mark.bmv2
@on(chip.Bfrt)
def test_it_passes_over_bf_runtime_with_ports_named_as_on_the_panel(newcomer):
    wired = newcomer.switch.settings
    ports = {side: {"port": getattr(wired, side), "speed": "25G"} for side in SIDES}
    ports |= {"return": wired.return_port, "loopbacks": ["1/1", "1/2"], "loopback_speed": "25G"}
    switch = {"address": wired.address, "pipeline": str(wired.pipeline)}
    result = newcomer.invoke("--pipeline", switch=switch, ports=ports)
    assert result.exit_code == 0 and "137, 138" in result.output, result.output


@everywhere
def test_it_passes_through_the_real_ports_with_the_sites_own_envelope(owner):
    peer = {"address": "fd00:2::fd", "prefixes": ["fd00:2::/64"], "code": "xor:20:1,3"}
    result = owner.invoke(
        *(*CABLED, "--json"),
        edge={"address": "fd00:1::fd", "vlan": 100, "wan_mtu": 1400},
        repairs={"port": 7000, "dscp": 8},
        peers={"b": peer},
    )
    found = json.loads(result.output)
    assert found["passed"] and [each["check"] for each in found["checks"]] == CHECKS, found
    assert "xor:20:1,3" in found["checks"][-2]["detail"] and len(found["unchecked"]) == 1


@on(BMV2, STEPPED)
def test_a_channel_goes_on_in_its_epoch_afterwards(newcomer, traffic):
    with contextlib.closing(Edge(newcomer.switch)) as edge:
        edge.configure()
        edge.run(edge.driver.close())
        assert newcomer.invoke().exit_code == 0
        edge.run(edge.driver.connect())
        edge.forget()
        assert edge.protect(traffic.mixed(60))


@on(STEPPED, DPDK)
def test_the_link_goes_on_forwarding_and_a_signal_ends_the_test(owner, traffic, monkeypatch):
    frame, plane, ports = traffic.frame(200), owner.switch.dataplane, owner.switch.ports
    send, crossed = Bench.send, []

    async def meddling(bench, side, *sent):
        await send(bench, side, *sent)
        if side == "lan" and not crossed:
            plane.send(0, ports["lan"], frame)
            crossed.append(plane.poll(0, ports["wan"], 10).packet)
            os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(Bench, "send", meddling)
    assert "interrupted, and the switch has its entries back" in owner.refusal()
    assert crossed == [frame]


@on(DPDK)
def test_swapped_cables(owner):
    fault = owner.fault("--lan", "wan", "--wan", "lan")
    assert re.match(r"queues: .* port 1 \(LAN\) came out on lan, not wan: check the cables", fault)


@on(BMV2)
def test_a_cable_to_the_wrong_port(owner, silence_in):
    silence_in("helper_port")
    fault = owner.fault(helper={"interface": "lan"})
    assert re.match(r"helper port: .* cabled to port 3 \(helper\)", fault)


@pytest.mark.parametrize(
    ("kind", "interface", "cause"),
    [
        pytest.param(switches.Dpdk, "helper", "has an MTU of 1500, and", marks=DPDK.marks),
        pytest.param(switches.Bmv2, "helper-sw", "(helper) an MTU of 2000", marks=BMV2.marks),
    ],
)
def test_too_small_an_mtu_at_either_end(owner, silence_in, interface, cause):
    silence_in("helper_port")
    owner.ip(f"link set {interface} mtu 1500")
    try:
        fault = owner.fault()
    finally:
        owner.ip(f"link set {interface} mtu 9300")
    assert fault.startswith("helper port: ") and cause in fault


class OneQueue(switches.Bmv2):
    def command(self, interfaces):
        return super().command(interfaces)[:-2]


@on(pytest.param(OneQueue, marks=BMV2.marks))
def test_a_switch_without_a_high_priority_queue(newcomer, silence_in):
    silence_in("queues")
    fault = newcomer.fault("--pipeline")
    assert re.match(r"queues: .* high-priority queue .* --priority-queues 2", fault)


@on(BMV2, STEPPED)
def test_originals_that_wait_behind_repairs(newcomer):
    with newcomer.switch.inside():
        bmv2.set_queue_rate(newcomer.switch.settings.wan, 1, 10)
    fault = newcomer.fault("--pipeline", *CABLED)
    assert fault.startswith("queues: on port 2 (WAN) the low-priority queue overtook")


def misdirect_mirror(monkeypatch, port, lies):
    """The switch sends the copies elsewhere. If it `lies`, it reads back what it was told."""
    write, read = P4Runtime.write, P4Runtime.read

    def moved(items, origin, to):
        def is_it(item):
            mirror = ("clone_sessions", contract.MIRROR_SESSION)
            return item.key == mirror and item.replicas == [(origin, 0)]

        return [replace(item, replicas=[(to, 0)]) if is_it(item) else item for item in items]

    async def wrong_write(client, change, items):
        await write(client, change, moved(items, 3, port))

    async def wrong_read(client, table=None):
        return moved(await read(client, table), port, 3 if lies else port)

    monkeypatch.setattr(P4Runtime, "write", wrong_write)
    monkeypatch.setattr(P4Runtime, "read", wrong_read)


@everywhere
def test_a_mirror_session_that_leads_elsewhere(newcomer, monkeypatch):
    with monkeypatch.context() as patch:
        misdirect_mirror(patch, 2, lies=False)
        assert re.match(r"tables: .*clone_sessions.* reads back", newcomer.fault("--pipeline"))
    misdirect_mirror(monkeypatch, 2, lies=True)
    fault = newcomer.fault(*CABLED)
    assert re.match(r"mirror session: .* session 2, came out on wan, not helper", fault)
    assert not newcomer.entries()


@pytest.mark.parametrize(
    ("kind", "port", "cause"),
    [
        pytest.param(switches.Bmv2, 508, "from recirculation port 508", marks=BMV2.marks),
        pytest.param(switches.Dpdk, 508, "from recirculation port 508", marks=DPDK.marks),
        pytest.param(switches.Stepped, 9, "from loopback port 9:", marks=BMV2.marks),
        pytest.param(switches.Stepped, 4, "back by return port 4", marks=BMV2.marks),
    ],
)
def test_a_port_that_does_not_loop_back(newcomer, silence_in, kind, port, cause):
    silence_in("loopbacks")
    if kind is switches.Dpdk:
        dpdk.limit_port(newcomer.switch.control, port, 1)
    else:
        with newcomer.switch.inside():
            bmv2._call("set_egress_queue_depth", (TType.I32, port), (TType.I32, 0))
    fault = newcomer.fault("--pipeline")
    assert fault.startswith("loopbacks: ") and cause in fault


def miscompiled(owner, pattern, wrong):
    """A folder with the pipeline, in which something has been replaced."""
    sound = compiler.locate(owner.switch.target.name)
    program, count = re.subn(pattern, wrong, sound.program.read_text())
    assert count
    (owner.folder / sound.program.name).write_text(program)
    (owner.folder / sound.p4info.name).write_text(sound.p4info.read_text())
    return owner.folder


@everywhere
def test_a_pipeline_that_computes_wrongly_once_it_may_be_loaded(newcomer, kind, monkeypatch):
    if kind is switches.Dpdk:
        wrong = miscompiled(newcomer, r"\txor (m\.\w+ h\.block)", r"\tor \1")
    else:
        wrong = miscompiled(newcomer, r'"op" : "\^"', '"op" : "|"')
    assert "no pipeline of ours: add --pipeline" in newcomer.refusal()
    load = P4Runtime.load

    async def too_slow_once(client, replace):
        monkeypatch.setattr(P4Runtime, "load", load)
        await load(client, replace)
        raise Unreachable("the switch does not answer")

    monkeypatch.setattr(P4Runtime, "load", too_slow_once)
    fault = newcomer.fault("--pipeline", pipeline=wrong)
    assert re.search(r"layer 0 after packet 1 is wrong in its XOR: byte \d+ of the frame", fault)
    assert "runs another pipeline: add --pipeline" in newcomer.refusal()
    assert not newcomer.entries()


@on(DPDK)
def test_a_counter_that_counts_other_bytes(owner, monkeypatch):
    counters = P4Runtime.counters

    async def with_check_sequences(client, wanted):
        counts = await counters(client, wanted)
        return {key: (packets, size + 4 * packets) for key, (packets, size) in counts.items()}

    monkeypatch.setattr(P4Runtime, "counters", with_check_sequences)
    assert re.match(r"counters: the switch counted (\d+) members .* were \1 of", owner.fault())


@everywhere
def test_it_leaves_a_controllers_switch_alone(owner):
    async def beside():
        driver = data_plane(owner.switch.settings, owner.switch.target)
        await driver.connect()
        try:
            refusal = await asyncio.to_thread(owner.refusal)
            return refusal, await driver.client.connect(None)
        finally:
            await driver.close()

    refusal, was_interrupted = asyncio.run(beside())
    assert "another controller holds the switch" in refusal and not was_interrupted


@on(BMV2, DPDK)
def test_it_leaves_a_switch_alone_that_protects_without_a_controller(newcomer, traffic):
    with contextlib.closing(Edge(newcomer.switch)) as edge:
        edge.configure()
    frame, done = traffic.frame(100), threading.Event()

    def stream():
        while not done.wait(0.02):
            newcomer.switch.dataplane.send(0, newcomer.switch.ports["lan"], frame)

    sender = threading.Thread(target=stream)
    sender.start()
    try:
        assert "the switch is protecting traffic" in newcomer.refusal()
    finally:
        done.set()
        sender.join()


@on(DPDK)
def test_what_it_refuses_before_it_touches_the_switch(owner):
    assert "both --lan and --wan" in owner.refusal("--lan", "lan")
    assert "must all differ" in owner.refusal("--lan", "helper", "--wan", "wan")
    assert "no interface eth9" in owner.refusal("--lan", "eth9", "--wan", "wan")
    assert "above 0" in owner.refusal("--patience", "0")
    assert "does not answer" in owner.refusal(switch={"address": f"unix:{owner.folder}/none"})
    linux = {"target": "linux", "ports": {"lan": "lan", "wan": "wan"}}
    assert "no switch to test" in owner.refusal(**linux, switch=None, helper=None)

    paths.helper_socket("a").parent.mkdir()
    with socket.socket(socket.AF_UNIX) as helper:
        helper.bind(str(paths.helper_socket("a")))
        helper.listen()
        assert "site a has a helper running" in owner.refusal()
