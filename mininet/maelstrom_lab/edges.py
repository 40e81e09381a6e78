"""An edge in the lab: its site file and its parts. Each target's own ways are in one class."""

import os
import shutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ruamel.yaml import YAML

from maelstrom import bmv2
from maelstrom.dataplane.linux import nettools, tc
from maelstrom.dataplane.p4 import compiler, dpdk
from maelstrom.model.errors import MaelstromError
from maelstrom.system import paths
from maelstrom.system.lines import listens
from maelstrom_lab import addresses, layout, namespaces, racks, tunnel
from maelstrom_lab.layout import ROUTER, SITES, Site
from maelstrom_lab.parts import MAELSTROM, Part, Process, run_inside
from maelstrom_lab.settings import LabSettings

if TYPE_CHECKING:
    from maelstrom_lab.network import Network

INSTALL = (
    "run `apt install --no-install-recommends mininet ethtool iproute2 net-tools nftables procps`"
    if paths.INSTALLED
    else "run `make setup`"
)


class Edge(ABC):
    # What two such edges and the emulator carry on two cores, with room to spare.
    demo_rate: ClassVar[int]
    how_to_get: ClassVar[str]

    def __init__(self, site: Site, settings: LabSettings, network: "Network") -> None:
        self.site = site
        self.settings = settings
        self.network = network
        self.attachment = settings.attachment(site)
        self.node = site.own("edge")
        self.pid = network.pids()[self.node]
        # 0 for an edge that is no rack.
        self.helpers = dict(zip(SITES, settings.helpers, strict=False)).get(site, 0)

    @staticmethod
    @abstractmethod
    def missing_tools() -> list[str]: ...

    @staticmethod
    @abstractmethod
    def prepare() -> None:
        """Do what is slow or may fail, before any namespace exists."""

    @abstractmethod
    def site_keys(self) -> dict[str, Any]:
        """What the site file needs to say for this target."""

    @abstractmethod
    def build_switch(self) -> Part | None: ...

    def build(self) -> dict[str, Part]:
        """Write the site file, and return the parts, not yet started."""
        helper, controller = self.site.own("helper"), self.site.own("controller")
        helper_socket = paths.helper_socket(self.site.name)
        # A new lab knows nothing of the last one's changes or bypass.
        state = paths.passing_state_dir(self.site.name)
        shutil.rmtree(state, ignore_errors=True)
        state.mkdir(parents=True)
        switch = {self.site.own("switch"): part for part in [self.build_switch()] if part}
        if self.helpers:
            return switch | racks.build(self, self._site_file())
        YAML(typ="rt").dump(site_file := self._site_file(), self.site.file)
        privileges = ["--xdp"] * (site_file.get("helper", {}).get("io") == "xdp")
        return {
            **switch,
            helper: Process(
                helper,
                self.pid,
                [paths.binary("maelstrom-helper"), "run", "--socket", helper_socket, *privileges],
                lambda: listens(helper_socket),
            ),
            controller: Process(
                controller,
                self.pid,
                [*MAELSTROM, "run", self.site.file],
                lambda: listens(paths.controller_socket(self.site.name)),
            ),
        }

    def _site_file(self) -> dict[str, Any]:
        version = self.settings.edge_ip_version
        sites = SITES[: len(self.settings.targets)]

        helper = self.site_keys().get("helper", {}) | self.settings.site_keys.get("helper", {})
        wired = {
            "gateway": self.site.subnet.address(ROUTER, version),
            "wan_mtu": self.settings.wan_mtu,
        }

        return {
            "version": 1,
            "site": self.site.name,
            "target": self.settings.targets[sites.index(self.site)],
            **self.site_keys(),
            "edge": {
                "address": addresses.edge(self.site, self.settings),
                **(wired if self.attachment == "wire" else {}),
            },
            "prefixes": addresses.prefixes(self.site, self.settings),
            **({"titration": self.settings.titration} if self.settings.titrate else {}),
            **self.settings.site_keys,
            **({"helper": helper} if helper else {}),
            "peers": {
                peer.name: {
                    "address": addresses.edge(peer, self.settings),
                    "prefixes": addresses.prefixes(peer, self.settings),
                    "code": self.settings.code,
                    **({"shards": racks.SHARDS} if any(self.settings.helpers) else {}),
                    **self.settings.peer_keys,
                }
                for peer in layout.peers(self.site, sites)
            },
        }


class _KernelForwarding:
    """What stands for the switch on `linux`: the rules of `maelstrom wire`."""

    # A controller restores those rules within a second. A filter with this preference keeps the
    # link cut all the same, for as long as a killed switch would.
    _CUT = 1
    _PORTS = ("lan0", "wan0")

    def __init__(self, edge: Edge) -> None:
        self._edge = edge
        self._running = False

    def _run(self, *command: str | Path) -> None:
        run_inside(self._edge.pid, *command)

    def start(self) -> None:
        self._run(*MAELSTROM, "wire", "up", self._edge.site.file)
        with namespaces.entered(self._edge.pid):
            cut = (port for port in self._PORTS if self._CUT in tc.filters(port, "ingress"))
            nettools.batch("tc", (tc.delete(port, "ingress", self._CUT) for port in cut))
        self._running = True

    def wait_until_up(self) -> None:
        """The rules are in force when `start` returns."""

    def kill(self) -> None:
        if self._running:
            with namespaces.entered(self._edge.pid):
                for port in self._PORTS:
                    cut = tc.put(port, "ingress", self._CUT, tc.dropping([tc.ANY]))
                    nettools.batch("tc", [tc.prepare(port), cut])
            self._running = False
            self._run(*MAELSTROM, "wire", "down", self._edge.site.file)

    def is_running(self) -> bool:
        return self._running


class LinuxEdge(Edge):
    demo_rate = 100_000_000
    how_to_get = INSTALL

    @staticmethod
    def missing_tools() -> list[str]:
        return [] if shutil.which("nft") else ["nft"]

    @staticmethod
    def prepare() -> None:
        """It has no pipeline to compile."""

    def site_keys(self) -> dict[str, Any]:
        if self.attachment == "wire":
            return {"ports": {"lan": "lan0", "wan": "wan0"}}
        wan = "wan0" if self.attachment == "router" else "eth0"
        ports = {"wan": tunnel.INTERFACE if self.settings.nat else wan}
        return {"attach": self.attachment, "ports": ports}

    def build_switch(self) -> Part | None:
        """A router or a host forwards by itself."""
        return _KernelForwarding(self) if self.attachment == "wire" else None


class _SwitchEdge(Edge):
    """An edge with a P4 switch, and the helper on a port of its own."""

    def site_keys(self) -> dict[str, Any]:
        return {
            "switch": {"address": self.address},
            "helper": {"interface": "helper0", "io": self.settings.helper_io},
            "carrier": ["lan0", "wan0"],
        }

    @property
    def address(self) -> str:
        """A Unix socket, which `maelstrom bypass` can reach from outside the namespace."""
        return f"unix:{paths.switch_socket(self.site.name).absolute().with_name('p4.sock')}"

    def plug_ports(self) -> dict[int, str]:
        # The helper's link carries whole frames behind a shim, and carriers of up to 2000 bytes.
        mtu = max(2000, self.settings.edge_mtu + 32)
        ports = {1: "lan0", 2: "wan0"}
        for number in range(self.helpers or 1):
            self.network.join(self.node, f"helper{number}", self.node, f"switch{number}", mtu)
            if self.settings.helper_io == "xdp":
                self.network.spread(self.node, f"switch{number}", f"helper{number}")
            ports[racks.FIRST_PORT + number] = f"switch{number}"
        return ports


class Bmv2Edge(_SwitchEdge):
    demo_rate = 20_000_000
    how_to_get = "install p4c and BMv2 as targets/bmv2/README.md describes"

    @staticmethod
    def missing_tools() -> list[str]:
        return bmv2.missing_tools()

    @staticmethod
    def prepare() -> None:
        compiler.ensure("bmv2")

    def build_switch(self) -> Part:
        # Its threads hand each packet on several times. On one core, and never pre-empting each
        # other, they do so in batches, which takes much less CPU.
        cores = sorted(os.sched_getaffinity(0))
        core = cores[SITES.index(self.site) % len(cores)]
        command = ["taskset", "--cpu-list", str(core), "chrt", "--batch", "0"]
        command += bmv2.switch_command(self.plug_ports(), self.address)
        return Process(self.site.own("switch"), self.pid, command, self._tune)

    def _tune(self) -> bool:
        try:
            with namespaces.entered(self.pid):
                bmv2.tune_queues(patience=0)
        except MaelstromError:
            return False
        return True


class DpdkEdge(_SwitchEdge):
    demo_rate = 100_000_000
    how_to_get = "see targets/dpdk/README.md"

    @staticmethod
    def missing_tools() -> list[str]:
        return dpdk.missing_tools()

    @staticmethod
    def prepare() -> None:
        compiler.ensure("dpdk")

    def build_switch(self) -> Part:
        control = paths.switch_socket(self.site.name)
        command = dpdk.switch_command(self.plug_ports(), self.address, control)
        return Process(self.site.own("switch"), self.pid, command, lambda: listens(control))


# The first one that is installed is the default.
EDGES: dict[str, type[Edge]] = {"bmv2": Bmv2Edge, "dpdk": DpdkEdge, "linux": LinuxEdge}


def unavailable(target: str) -> str | None:
    """Why the target cannot run here, and what to do about it."""
    if missing := EDGES[target].missing_tools():
        return f"the {target} target needs {' and '.join(missing)}: {EDGES[target].how_to_get}"
    return None


def default_target() -> str:
    return next((target for target in EDGES if not unavailable(target)), "linux")


def alternatives(chosen: tuple[str, ...]) -> list[str]:
    """How to get each of the other targets."""
    return [
        unavailable(target) or f"--target {target} runs the {target} target"
        for target in EDGES
        if target not in chosen
    ]
