"""The switch program itself: its ports, its sleep and its command line."""

import subprocess
import time
from pathlib import Path

import pytest

from maelstrom.dataplane.p4 import dpdk
from maelstrom.model.errors import MaelstromError
from rig import switches
from rig.edge import Edge
from rig.frames import framed

pytestmark = [pytest.mark.root, pytest.mark.dpdk]


class OnDevices(switches.Dpdk):
    """The same veth pairs, through one of DPDK's own drivers."""

    def command(self, interfaces):
        return [
            *super().command({}),
            *(f"--device={port}@net_af_packet{port}" for port in interfaces),
            *("--", "--no-huge", "-m", "512", "--no-pci", "--no-shconf", "--no-telemetry"),
            *(f"--vdev=net_af_packet{port},iface={name}" for port, name in interfaces.items()),
        ]


def test_it_is_a_wire_before_any_pipeline(start, traffic):
    switch = start()
    for frame in [*traffic.mixed(5), framed(bytes(9000), type=0x9000)]:
        for near, far in ((1, 2), (2, 1)):
            switch.dataplane.send(0, near, frame)
            result = switch.dataplane.poll(timeout=10)
            assert (result.port, bytes(result.packet)) == (far, frame)
    switch.dataplane.send(0, 3, traffic.frame(100))
    assert switch.dataplane.poll(timeout=0.2).packet is None
    assert {reason: n for reason, n in dpdk.drops(switch.control).items() if n} == {
        "misdirected": 1
    }


def test_it_protects_on_dpdk_devices(start, traffic, request):
    edge = Edge(start(OnDevices))
    request.addfinalizer(edge.close)
    edge.configure()
    assert len(edge.protect(traffic.mixed(200, longest=1400))) > 50


def test_it_sleeps_when_idle(switch, primary):
    def nanoseconds_run():
        threads = Path(f"/proc/{switch.process.pid}/task").iterdir()
        [mover] = (thread for thread in threads if (thread / "comm").read_text() == "switch\n")
        return int((mover / "schedstat").read_text().split()[0])

    time.sleep(0.1)
    before = nanoseconds_run()
    time.sleep(0.3)
    assert nanoseconds_run() == before > 0


def test_the_control_socket_refuses_an_unknown_port(switch):
    with pytest.raises(MaelstromError, match="there is no port 9"):
        dpdk.limit_port(switch.control, 9, 1000)


def test_it_listens_on_loopback_and_cleans_up(switch, tmp_path, request):
    control = tmp_path / "switch.sock"
    with switch.inside():
        second = subprocess.Popen(dpdk.switch_command({1: "lan-sw"}, control=control))
        request.addfinalizer(second.kill)
        deadline = time.monotonic() + 30
        while not control.exists():
            assert second.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        listening = subprocess.check_output(["ss", "-Hltn"], text=True)
    assert [line.split()[3] for line in listening.splitlines()] == ["127.0.0.1:9559"]
    second.terminate()
    assert second.wait(10) == 0
    assert not control.exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "name ports with --interface or --device"),
        ("-i lan-sw", "the `@` is missing"),
        ("-i 508@lan-sw", "ports are numbered from 1 to 500"),
        ("-i 1@lan-sw -i 1@wan-sw", "port 1 is named twice"),
        ("-i 1@lan-sw -i 2@lan-sw", "the same place as another"),
        ("-i 1@nothing", "there is no interface nothing"),
        ("-d 1@net_nothing", "cannot open DPDK device net_nothing"),
        ("-i 1@lan-sw --rate 2@1000", "there is no port 2"),
        ("-i 1@lan-sw --listen somewhere", "expected IP:PORT or unix:PATH"),
        ("-i 1@lan-sw --listen {taken}", "cannot listen on"),
    ],
)
def test_a_bad_command_line_names_the_cause(switch, words, cause):
    command = [*dpdk.switch_command({}), *words.format(taken=switch.settings.address).split()]
    with switch.inside():
        result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert result.returncode != 0
    assert cause in result.stderr
