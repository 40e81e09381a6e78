"""Builds the layout in Mininet. Every node, bridges included, has a namespace of its own."""

import os
from collections.abc import Mapping
from socket import SOCK_DGRAM, socket

from mininet.net import Mininet

from maelstrom_lab.layout import (
    BACKBONE,
    EDGE,
    FAMILIES,
    IP_VERSIONS,
    ROUTER,
    SITES,
    TRANSIT_ROUTER,
    A,
    B,
    C,
    Site,
    Subnet,
)
from maelstrom_lab.namespaces import entered
from maelstrom_lab.parts import run_inside
from maelstrom_lab.settings import LabSettings

# Without offloads a veth pair is like a cable, which BMv2 needs.
_OFFLOADS_OFF = "rx off tx off sg off tso off gso off gro off"
# Linux's own limit on a send buffer, which suits 100 Mbit/s over a round trip of 100 ms.
_STOCK_BUFFER, _STOCK_ROUND_TRIP = 4 << 20, 1_250_000
_LARGEST_BUFFER = 64 << 20
_DISCARD_PORT = 9

# Each of these is per namespace.
_ADDRESSED = {"net.ipv6.conf.default.disable_ipv6": 0, "net.ipv6.conf.default.accept_dad": 0}
_HOST = {
    **_ADDRESSED,
    "net.ipv4.tcp_rmem": f"4096 131072 {_LARGEST_BUFFER}",
    # Else a connection would start from what the last one learned, perhaps on another link.
    "net.ipv4.tcp_no_metrics_save": 1,
}
_ROUTER = {
    **_ADDRESSED,
    "net.ipv4.ip_forward": 1,
    "net.ipv6.conf.all.forwarding": 1,
    "net.ipv4.icmp_ratelimit": 0,
    "net.ipv6.icmp.ratelimit": 0,
}
_SILENT = {"net.ipv6.conf.default.disable_ipv6": 1}
# Where br_netfilter is loaded, a bridge trims padding and drops what it takes for bad IP.
_BRIDGE = _SILENT | {f"net.bridge.bridge-nf-call-{kind}tables": 0 for kind in ("ip", "ip6", "arp")}


class Network:
    def __init__(self, settings: LabSettings) -> None:
        self._settings = settings
        # Mininet's own start-up would raise limits for the whole machine, for good.
        Mininet.inited = True
        self._net = Mininet(controller=None, build=False)

    def pids(self) -> dict[str, int]:
        """By node, the process that holds its namespace."""
        found = {node.name: node.pid for node in self._net.hosts}
        hosts = (site for site in SITES if self._settings.attachment(site) == "host")
        return found | {site.own("edge"): found[f"{site.letter}1"] for site in hosts}

    def build(self) -> None:
        sites = SITES[: len(self._settings.targets)]
        for site in sites:
            self._add_site(site)

        self._add_node("link", _SILENT)
        for site, near, other, far in ((A, 1, B, 2), (B, 2, A, 1)):
            router = site.own("router")
            self.join(router, "link0", "link", site.own("side"), self._settings.wan_mtu)
            self._address(router, "link0", BACKBONE, near)
            if self._settings.nat and other == A:
                continue
            self._route(router, other.subnet, BACKBONE, far)
            if self._settings.attachment(other) == "router":
                self._route(router, other.uplink, BACKBONE, far)
        if self._settings.nat:
            chain = "type nat hook postrouting priority srcnat; oifname link0 masquerade;"
            self._run("router-a", f"nft 'table inet nat {{ chain out {{ {chain} }}; }}'")

        if C in sites:
            self.join("router-c", "link0", "lan-b", "router-c", self._settings.edge_mtu)
            self._run("lan-b", "ip link set dev router-c master br0")
            self._address("router-c", "link0", B.subnet, TRANSIT_ROUTER)
            self._route("router-a", C.subnet, BACKBONE, 2)
            for subnet in (A.subnet, BACKBONE):
                self._route("router-c", subnet, B.subnet, ROUTER)
            for node in ("router-b", *B.hosts):
                self._route(node, C.subnet, B.subnet, TRANSIT_ROUTER)

    def introduce_routers(self) -> None:
        """Have the routers resolve each other across the link, in both IP versions.

        Else the first packet of one version would wait a round trip for that, be overtaken by its
        repair in the other, and arrive twice.
        """
        for router, far in (("router-a", 2), ("router-b", 1)):
            for version, family in FAMILIES.items():
                with entered(self._net[router].pid), socket(family, SOCK_DGRAM) as sender:
                    sender.sendto(b"", (BACKBONE.address(far, version), _DISCARD_PORT))

    def stop(self) -> None:
        for node in self._net.hosts:
            node.terminate()

    def join(self, node: str, port: str, other: str, other_port: str, mtu: int) -> None:
        self._net.addLink(node, other, intfName1=port, intfName2=other_port)
        targets = zip(SITES, self._settings.targets, strict=False)
        is_at_bmv2 = any(site.own("edge") in (node, other) and t == "bmv2" for site, t in targets)
        is_cable = is_at_bmv2 or not self._settings.offloads
        for name, interface in ((node, port), (other, other_port)):
            self._run(
                name,
                f"ip link set dev {interface} mtu {mtu} up",
                *[f"ethtool -K {interface} {_OFFLOADS_OFF}"] * is_cable,
            )

    def spread(self, node: str, port: str, other_port: str) -> None:
        """Give a link within a node up to four queues, each for what one core sends."""
        cores = [core for core in sorted(os.sched_getaffinity(0)) if core < 32][:4]
        queues = max(1, len(cores))
        self._run(
            node,
            *(f"ethtool -L {name} rx {queues} tx {queues}" for name in (port, other_port)),
            *(
                f"echo {1 << core:x} > /sys/class/net/{port}/queues/tx-{queue}/xps_cpus"
                for queue, core in enumerate(cores if queues > 1 else ())
            ),
        )

    def _add_site(self, site: Site) -> None:
        lan = site.own("lan")
        self._add_node(lan, _BRIDGE)
        self._add_node(site.own("router"), _ROUTER)
        self._add_edge(site)
        for host, number in site.hosts.items():
            self._add_node(host, _HOST | {"net.ipv4.tcp_wmem": f"4096 16384 {self._send_buffer()}"})
            self.join(host, "eth0", lan, host, self._settings.lan_mtu)
            self._address(host, "eth0", site.subnet, number)
            self._route(host, None, site.subnet, ROUTER)
        if self._settings.nat and self._settings.attachment(site) == "host":
            self._run(
                f"{site.letter}1", f"ip address add {site.subnet.interface(EDGE, 4)} dev eth0"
            )
        self._run(
            lan,
            "ip link add name br0 up type bridge mcast_snooping 0",
            *(f"ip link set dev {port} master br0" for port in ("edge", *site.hosts)),
        )

    def _add_edge(self, site: Site) -> None:
        """All from the LAN's port `edge` to the router's `site0`."""
        lan, edge, router = site.own("lan"), site.own("edge"), site.own("router")
        attachment, mtu = self._settings.attachment(site), self._settings.edge_mtu
        if attachment == "host":
            self.join(lan, "edge", router, "site0", mtu)
        else:
            self._add_node(edge, _SILENT if attachment == "wire" else _ROUTER)
            self.join(lan, "edge", edge, "lan0", mtu)
            self.join(edge, "wan0", router, "site0", mtu)
        if attachment != "router":
            return self._address(router, "site0", site.subnet, ROUTER)
        self._address(edge, "lan0", site.subnet, ROUTER)
        self._address(edge, "wan0", site.uplink, EDGE)
        self._address(router, "site0", site.uplink, ROUTER)
        self._route(edge, None, site.uplink, ROUTER)
        self._route(router, site.subnet, site.uplink, EDGE)

    def _send_buffer(self) -> int:
        link = self._settings.link
        round_trip = link.rate * link.delay / 4 if link.rate else _LARGEST_BUFFER
        return min(_LARGEST_BUFFER, round(_STOCK_BUFFER * max(1, round_trip / _STOCK_ROUND_TRIP)))

    def _add_node(self, name: str, sysctls: Mapping[str, object]) -> None:
        self._net.addHost(name, ip=None)
        pairs = " ".join(f"'{key}={value}'" for key, value in sysctls.items())
        self._run(name, "ip link set dev lo up", f"sysctl --quiet --ignore --write {pairs}")

    def _address(self, node: str, port: str, subnet: Subnet, last: int) -> None:
        self._run(
            node, *(f"ip address add {subnet.interface(last, v)} dev {port}" for v in IP_VERSIONS)
        )

    def _route(self, node: str, to: Subnet | None, via: Subnet, last: int) -> None:
        self._run(
            node,
            *(
                f"ip -{v} route add {to.prefix(v) if to else 'default'} via {via.address(last, v)}"
                for v in IP_VERSIONS
            ),
        )

    def _run(self, node: str, *commands: str) -> None:
        run_inside(self._net[node].pid, "sh", "-c", " && ".join(commands))
