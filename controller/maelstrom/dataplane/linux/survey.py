"""What this machine's routes say of the way to a peer, and of the networks on either side."""

import json
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any

from maelstrom.dataplane.linux import nettools
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Address, Prefix

_FORWARDING = {4: "/proc/sys/net/ipv4/ip_forward", 6: "/proc/sys/net/ipv6/conf/all/forwarding"}


@dataclass(frozen=True)
class Survey:
    interface: str
    address: Address
    gateway: Address | None
    # The networks that it forwards for, those of that interface, and those behind the peer.
    behind: list[Prefix]
    beside: list[Prefix]
    beyond: list[Prefix]


def _routes(version: int) -> list[Any]:
    found = json.loads(nettools.run("ip", "-json", f"-{version}", "route", "show"))
    return [each for each in found if "dev" in each and "type" not in each]


def _forwards(version: int) -> bool:
    switch = Path(_FORWARDING[version])
    return switch.exists() and switch.read_text().strip() == "1"


def towards(peer: Address) -> Survey:
    try:
        [way] = json.loads(nettools.run("ip", "-json", "route", "get", str(peer)))
    except MaelstromError:
        raise MaelstromError(f"this machine has no route to {peer}") from None
    if way.get("type") == "local":
        raise MaelstromError(f"{peer} is this machine's own address: give the other site's")
    if "prefsrc" not in way:
        raise MaelstromError(f"{way['dev']}, which leads to {peer}, has no address")
    interface, address = way["dev"], ip_address(way["prefsrc"])
    gateway = ip_address(way["gateway"]) if "gateway" in way else None
    found = Survey(interface, address, gateway, [], [], [])

    is_tunnel = nettools.links()[interface]["link_type"] != "ether"
    routes = {version: _routes(version) for version in _FORWARDING}
    uplinks = {each["dev"] for all_ in routes.values() for each in all_ if each["dst"] == "default"}
    for version, listed in routes.items():
        for route in (each for each in listed if each["dst"] != "default"):
            prefix = ip_network(route["dst"])
            if prefix.is_link_local or prefix.is_loopback or "linkdown" in route["flags"]:
                continue
            if route["dev"] != interface:
                group = found.behind if _forwards(version) and route["dev"] not in uplinks else []
            elif route.get("protocol") == "kernel":
                group = found.beside
            else:
                group = found.beyond if is_tunnel or route.get("gateway") == str(peer) else []
            if prefix not in group:
                group.append(prefix)
    return found
