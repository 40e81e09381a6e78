"""The `linux` target's forwarding: the kernel joins two ports, whether or not we are running.

A bridge would keep LACP, LLDP and pause frames to itself. Instead, an nftables rule on each
port's ingress sends every frame out of the other port. The helper's tap comes before that rule.

For an active role, an earlier rule diverts frames to the port's siding: a veth pair whose far end
the helper reads. That rule applies only while a lease holds, which the helper's frames renew.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import socket
import subprocess
import zlib
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from maelstrom.errors import MaelstromError

_PORT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}")
_MAC = re.compile(r"[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5}")
_PACKAGES = {"ip": "iproute2", "nft": "nftables"}
# Late, so that the operator's own ingress filters run first.
_PRIORITY = 500
# This comment on a rule is the only record of what `disconnect` must undo.
_MADE_PROMISCUOUS = "maelstrom turned promiscuous mode on"
_LEASE = "600ms"
_RENEW_LEASE, _END_LEASE = 0x88B5, 0x88B6


def siding(port: str) -> tuple[str, str]:
    """The kernel's end and the helper's."""
    name = f"mael-{zlib.crc32(port.encode()):08x}"
    return f"{name}k", f"{name}h"


def check(lan: str, wan: str) -> None:
    """Raise unless the ports can be connected. Nothing is changed."""
    _check_names(lan, wan)
    links = _links()
    for port in (lan, wan):
        _check_port(port, links)
    _run("nft", "--check", "--file", "-", stdin=_rules(lan, wan, [], set()))


def connect(
    lan: str,
    wan: str,
    edge_address: IPv4Address | IPv6Address | None,
    edge_mac: str | None,
    diverted: Sequence[Sequence[str]] = ((), ()),
) -> None:
    """Forward every frame between the ports, except those for the edge's own addresses.

    `diverted` has, for each port, nftables' matches for the frames that go through the helper.
    The rules are replaced in one transaction, so a repeat loses no frame.
    """
    check(lan, wan)
    kept = []
    if edge_mac is not None:
        if not _MAC.fullmatch(edge_mac):
            raise MaelstromError(f"{edge_mac!r} is not a MAC address")
        kept.append(f"ether daddr {edge_mac}")
    if edge_address is not None:
        # The kernel has set any VLAN tag aside by now, so this matches tagged frames too.
        kept.append(f"{'ip' if edge_address.version == 4 else 'ip6'} daddr {edge_address}")

    links = _links()
    made_promiscuous = {
        port
        for port in (lan, wan)
        if "PROMISC" not in links[port]["flags"] or _made_promiscuous(port)
    }
    for port in (lan, wan) if any(diverted) else ():
        _lay_siding(port, links)
    _run("nft", "--file", "-", stdin=_rules(lan, wan, kept, made_promiscuous, diverted))
    for port in (lan, wan):
        _run("ip", "link", "set", "dev", port, "promisc", "on", "up")


def has_sidings(lan: str, wan: str) -> bool:
    return {*siding(lan), *siding(wan)} <= {name for _, name in socket.if_nameindex()}


def is_connected(lan: str, wan: str, claiming: bool = False) -> bool:
    """Whether the kernel forwards both ways, and if `claiming` also keeps the edge's own frames.

    A port that was deleted and made anew does not.
    """
    _check_names(lan, wan)
    links = _links()
    return all(
        port in links
        and "PROMISC" in links[port]["flags"]
        and any(
            {"fwd": {"dev": other}} in rule["expr"] for rule in _installed_rules(port)[claiming:]
        )
        for port, other in ((lan, wan), (wan, lan))
    )


def disconnect(lan: str, wan: str) -> None:
    """Stop forwarding, which cuts the link, and give the ports back to the host."""
    _check_names(lan, wan)
    links = _links()
    for port in (lan, wan):
        if port in links and _made_promiscuous(port):
            _run("ip", "link", "set", "dev", port, "promisc", "off")
    # Adding first makes deleting succeed whether or not the table was there.
    script = "".join(
        f"{verb} table {family} {_table(port)}\n"
        for port in (lan, wan)
        for family in ("netdev", "inet")
        for verb in ("add", "delete")
    )
    _run("nft", "--file", "-", stdin=script)
    for near, _ in map(siding, (lan, wan)):
        if near in links:
            _run("ip", "link", "delete", "dev", near)


def _lay_siding(port: str, links: dict[str, Any]) -> None:
    near, far = siding(port)
    # With one segment at most, the kernel cuts up packets that offloads have merged.
    script = [f"link add name {near} gso_max_segs 1 type veth peer name {far}"] * (
        near not in links
    )
    for end in (near, far):
        script += [f"link set dev {end} mtu {links[port]['mtu'] + 8}"]
        script += [f"link set dev {end} addrgenmode none"] * (near not in links)
        script += [f"link set dev {end} up"]
    _run("ip", "-batch", "-", stdin="\n".join(script) + "\n")


def _siding_rules(port: str) -> list[str]:
    wire, (near, far) = f"netdev {_table(port)}", siding(port)
    hook = 'type filter hook ingress device "{}" priority 0; policy drop;'.format
    lease = "@lease { meta iiftype }"
    return [
        f"add set {wire} lease {{ type iface_type; flags dynamic; timeout {_LEASE}; size 16; }}",
        f"add chain {wire} lease {{ {hook(near)} }}",
        f"flush chain {wire} lease",
        f"add rule {wire} lease ether type {_RENEW_LEASE} update {lease}",
        f"add rule {wire} lease ether type {_END_LEASE} delete {lease}",
        # The helper's tap comes before this, and the host's own stack after.
        f"add chain {wire} siding {{ {hook(far)} }}",
    ]


def _table(port: str) -> str:
    return f"maelstrom-{port}"


def _rules(
    lan: str,
    wan: str,
    kept: list[str],
    made_promiscuous: set[str],
    diverted: Sequence[Sequence[str]] = ((), ()),
) -> str:
    lines = []
    for port, other, matches in zip((lan, wan), (wan, lan), diverted, strict=True):
        divert = f'meta iiftype @lease fwd to "{siding(port)[0]}"'
        wire, host = f"netdev {_table(port)}", f"inet {_table(port)}"
        ingress = f'type filter hook ingress device "{port}" priority {_PRIORITY};'
        comment = f' comment "{_MADE_PROMISCUOUS}"' if port in made_promiscuous else ""
        lines += [
            f"add table {wire}",
            f"add chain {wire} wire {{ {ingress} }}",
            f"flush chain {wire} wire",
            *(f"add rule {wire} wire {match} drop" for match in kept),
            *(_siding_rules(port) if any(diverted) else []),
            *(f"add rule {wire} wire {match} {divert}" for match in matches),
            f'add rule {wire} wire fwd to "{other}"{comment}',
            # The host hears nothing on the port, but IPv6 would still speak unasked.
            f"add table {host}",
            f"add chain {host} silence {{ type filter hook postrouting priority {_PRIORITY}; }}",
            f"flush chain {host} silence",
            f'add rule {host} silence oifname "{port}" drop',
        ]
    return "\n".join(lines) + "\n"


def _check_names(lan: str, wan: str) -> None:
    for port in (lan, wan):
        if not _PORT_NAME.fullmatch(port):
            raise MaelstromError(
                f"{port!r} is not an interface name: use up to 15 letters, digits, '_', '.' or '-'"
            )
    if lan == wan:
        raise MaelstromError(f"the LAN and WAN ports are both {lan}: an edge needs two")


def _check_port(port: str, links: dict[str, Any]) -> None:
    if port not in links:
        raise MaelstromError(f"there is no interface {port}; this host has {', '.join(links)}")
    link = links[port]
    if link["link_type"] != "ether":
        raise MaelstromError(f"{port} is not an Ethernet interface")
    if "master" in link:
        raise MaelstromError(
            f"{port} belongs to {link['master']}: free it with `ip link set {port} nomaster`"
        )
    for address in link["addr_info"]:
        if address["scope"] == "global":
            raise MaelstromError(
                f"{port} has the address {address['local']}, which would become unreachable: "
                "remove it, and manage this host through another interface"
            )


def _links() -> dict[str, Any]:
    return {link["ifname"]: link for link in json.loads(_run("ip", "-json", "address", "show"))}


def _installed_rules(port: str) -> list[Any]:
    listing = json.loads(_run("nft", "--json", "list", "ruleset", "netdev"))["nftables"]
    rules = (item["rule"] for item in listing if "rule" in item)
    return [rule for rule in rules if rule["table"] == _table(port)]


def _made_promiscuous(port: str) -> bool:
    return any(rule.get("comment") == _MADE_PROMISCUOUS for rule in _installed_rules(port))


def _run(tool: str, *arguments: str, stdin: str = "") -> str:
    # An ordinary user's PATH lacks the folders that hold these tools.
    path = shutil.which(tool, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if path is None:
        raise MaelstromError(f"the linux target needs `{tool}`: install {_PACKAGES[tool]}")
    result = subprocess.run(
        [path, *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        env={**os.environ, "LC_ALL": "C"},
        check=False,
    )
    if "Operation not permitted" in result.stderr:
        raise MaelstromError("no privilege to set up forwarding: run as root")
    if result.returncode != 0:
        raise MaelstromError(f"`{tool} {' '.join(arguments)}` failed: {result.stderr.strip()}")
    return result.stdout
