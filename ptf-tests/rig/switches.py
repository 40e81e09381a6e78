"""The switches that the suite runs against."""

import subprocess
import time
from pathlib import Path

import pytest
from ptf.dataplane import DataPlane

from maelstrom import bmv2
from maelstrom.config import sitefile
from maelstrom.dataplane.p4 import compiler, contract, dpdk
from maelstrom.model.site import Switch
from maelstrom.model.targets import TARGETS
from maelstrom_lab.namespaces import entered

SIDES = ("lan", "wan", "helper")
SO_RCVBUFFORCE = 33
OFFLOADS = "tso off gso off gro off tx off"


class Local:
    """A switch process in a network namespace of its own, with a veth pair for each port."""

    # How many packets a test sends before it waits for their repairs.
    burst = 16

    def __init__(self, folder, tls=None):
        compiler.ensure(self.target.name)
        socket = folder / "p4runtime.sock"
        self.settings = Switch(helper_interface="unused", address=f"unix:{socket}")
        if tls:
            self.settings = Switch(helper_interface="unused", tls=tls)
        self.ports = {side: getattr(self.settings, side) for side in SIDES}

        script = ["sysctl -qw net.ipv6.conf.default.disable_ipv6=1", "ip link set lo up"]
        for side in SIDES:
            script.append(f"ip link add {side} mtu 9300 type veth peer name {side}-sw mtu 9300")
            for end in (side, f"{side}-sw"):
                script += [f"ethtool -K {end} {OFFLOADS} >/dev/null", f"ip link set {end} up"]
        interfaces = {port: f"{side}-sw" for side, port in self.ports.items()}
        self.log = folder / "switch.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [
                    *("setpriv", "--pdeathsig", "KILL", "unshare", "--net"),
                    *("sh", "-ec", "; ".join([*script, 'exec "$@"']), "sh"),
                    *self.command(interfaces),
                ],
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 30
        while not (self.listens() if tls else socket.exists()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.02)
        with self.inside():
            self.prepare()
            # Last, since its thread would keep a failed run from ending.
            self.dataplane = open_dataplane({port: side for side, port in self.ports.items()})

    def prepare(self):
        pass

    def listens(self):
        """On P4Runtime's own port, 9559."""
        return any(
            ":2557 " in Path(f"/proc/{self.process.pid}/net/{n}").read_text()
            for n in ("tcp", "tcp6")
        )

    def inside(self):
        return entered(self.process.pid)

    def close(self):
        self.dataplane.kill()
        crashed = self.process.poll() is not None
        self.process.kill()
        self.process.wait()
        assert not crashed, self.log.read_text()


class Bmv2(Local):
    target = TARGETS["bmv2"]

    def prepare(self):
        bmv2.tune_queues()

    def command(self, interfaces):
        return bmv2.switch_command(interfaces, self.settings.address, self.settings.tls)

    def limit_repairs(self, packets_a_second):
        """Slow the WAN port down; 0 undoes it. BMv2 can limit only one queue at a time."""
        with self.inside():
            bmv2.set_queue_rate(self.settings.wan, 0, packets_a_second)

    def limit_recirculation(self, packets_a_second):
        with self.inside():
            bmv2.set_queue_rate(contract.RECIRCULATION_PORT, 0, packets_a_second)


class Stepped(Bmv2):
    """The Tofino pipeline on BMv2."""

    target = TARGETS["bmv2-stepped"]

    def limit_recirculation(self, packets_a_second):
        """Only one lane, so that walks on the others overtake."""
        with self.inside():
            bmv2.set_queue_rate(self.settings.loopbacks[0], 0, packets_a_second)
            bmv2.set_queue_rate(self.settings.loopbacks[0], 1, packets_a_second)


class Dpdk(Local):
    target = TARGETS["dpdk"]
    # This switch limits a whole port, in bits. The tests that limit it send frames of about:
    FRAME_BITS = 8 * 400

    def __init__(self, folder, tls=None):
        self.control = folder / "switch.sock"
        super().__init__(folder, tls)

    def command(self, interfaces):
        return dpdk.switch_command(
            interfaces, self.settings.address, self.control, self.settings.tls
        )

    def limit_repairs(self, packets_a_second):
        """Slow the WAN port down, for originals too; 0 undoes it."""
        dpdk.limit_port(self.control, self.settings.wan, packets_a_second * self.FRAME_BITS)

    def limit_recirculation(self, packets_a_second):
        rate = packets_a_second * self.FRAME_BITS
        dpdk.limit_port(self.control, contract.RECIRCULATION_PORT, rate)


def open_dataplane(interfaces):
    dataplane = DataPlane({"platform": "eth", "qlen": 100_000, "socket_recv_size": 16384})
    for port, name in interfaces.items():
        dataplane.port_add(name, 0, port)
        dataplane.ports[0, port].socket.setsockopt(1, SO_RCVBUFFORCE, 16 << 20)
    return dataplane


class Remote:
    """A switch that is already running, cabled to this machine. Its site file names it."""

    burst = 16

    def __init__(self, site_file, interfaces):
        site = sitefile.load(site_file)
        self.target, self.settings = site.target, site.attachment
        self.ports = {side: getattr(self.settings, side) for side in SIDES}
        self.dataplane = open_dataplane({self.ports[side]: interfaces[side] for side in SIDES})

    def limit_repairs(self, packets_a_second):
        pytest.skip("the suite cannot limit the rate of a remote switch's queues")

    limit_recirculation = limit_repairs

    def close(self):
        self.dataplane.kill()
