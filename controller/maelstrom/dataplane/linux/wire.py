"""A bump in the wire on `linux`: the kernel joins two ports, whether or not we are running.

A bridge would keep LACP, LLDP and pause frames to itself, and a firewall's reload flushes nftables.
So a tc filter on each port's ingress sends every frame out of the other port. The helper's tap
comes before that filter. For an active role, an earlier one sends IP by way of a divert port.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from maelstrom.dataplane.linux import divert_ports, leases, nettools, tc
from maelstrom.model.errors import MaelstromError
from maelstrom.model.targets import divert_names

_PORT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}")
_MAC = re.compile(r"[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5}")
# The filters' preferences. They are late, so that the operator's own filters run first.
_ECHOES, _CLAIM, _DIVERT, _FORWARD, _SILENCE = range(62350, 62355)
_HOOKS: dict[tc.Hook, set[int]] = {
    "ingress": {_ECHOES, _CLAIM, _DIVERT, _FORWARD},
    "egress": {_SILENCE},
}
# This cookie on an action is the only record that `disconnect` must turn promiscuous mode off.
_MADE_PROMISCUOUS = f"cookie {b'made promiscuous'.hex()}"


def check(lan: str, wan: str) -> None:
    """Raise unless the ports can be connected. Nothing is changed."""
    _check_names(lan, wan)
    links = nettools.links()
    for port in (lan, wan):
        _check_port(port, links)


def connect(
    lan: str,
    wan: str,
    edge_address: IPv4Address | IPv6Address | None,
    edge_mac: str | None,
    diverted: Sequence[Sequence[str]] = ((), ()),
) -> None:
    """Forward every frame between the ports, except those for the edge's own addresses.

    `diverted` has, for each port, nftables' matches for the frames that go through the helper.
    Each step leaves every frame exactly one way, so a repeat loses none and doubles none.
    """
    check(lan, wan)
    if edge_mac is not None and not _MAC.fullmatch(edge_mac):
        raise MaelstromError(f"{edge_mac!r} is not a MAC address")
    links, former = nettools.links(), _former_rules(lan, wan)
    if edge_address is None and edge_mac is None:
        edge_address, edge_mac = _former_claim(former)
    claimed = [tc.mac(edge_mac)] if edge_mac else []
    claimed += tc.to_address(edge_address) if edge_address else []

    commands = []
    for port, other, matches in zip((lan, wan), (wan, lan), diverted, strict=True):
        if any(diverted):
            divert_ports.lay(port, other, matches, links)
        present = tc.filters(port, "ingress")
        forward = tc.redirecting([(tc.ANY, True)], other)
        if "PROMISC" not in links[port]["flags"] or _made_promiscuous(port, present, former):
            forward += f" {_MADE_PROMISCUOUS}"
        divert = tc.redirecting(divert_ports.TAKEN, divert_names(port)[0], "ingress")
        wanted = {
            _ECHOES: tc.dropping_echoes(),
            _CLAIM: tc.dropping(claimed) if claimed else None,
            _DIVERT: divert if matches else None,
            _FORWARD: forward,
        }
        silence = _silence(links[port]["address"], edge_address)
        commands += [tc.prepare(port), tc.put(port, "egress", _SILENCE, silence)]
        for preference, body in wanted.items():
            if body:
                commands.append(tc.put(port, "ingress", preference, body))
            elif preference in present:
                commands.append(tc.delete(port, "ingress", preference))
    nettools.batch("tc", commands)
    nettools.batch("ip", (f"link set dev {port} promisc on up" for port in (lan, wan)))
    nettools.batch("nft", _obsolete(lan, wan, keep_leases=any(diverted)))


def _silence(port_mac: str, edge_address: IPv4Address | IPv6Address | None) -> str:
    """The host hears nothing on a port, but IPv6 would still speak unasked."""
    from_port = tc.mac(port_mac, source=True)
    # The edge may have been given the port's MAC address.
    spared = [tc.ip(edge_address, source=True)] if edge_address else []
    return tc.dropping([from_port + ip for ip in tc.IP.values()], spared)


def is_connected(lan: str, wan: str, claiming: bool = False, diverting: bool = False) -> bool:
    """Whether the kernel forwards both ways. A port that was deleted and made anew does not.

    If `claiming` it must also keep the edge's own frames, and if `diverting` have the divert ports.
    """
    _check_names(lan, wan)
    links = nettools.links()
    for port, other in ((lan, wan), (wan, lan)):
        if port not in links or "PROMISC" not in links[port]["flags"]:
            return False
        present = tc.filters(port, "ingress")
        if f"to device {other})" not in present.get(_FORWARD, ""):
            return False
        if claiming and _CLAIM not in present:
            return False
    return not diverting or divert_ports.are_laid((lan, wan), links)


def disconnect(lan: str, wan: str) -> None:
    """Stop forwarding, which cuts the link, and give the ports back to the host."""
    _check_names(lan, wan)
    links, former = nettools.links(), _former_rules(lan, wan)
    for port in links.keys() & {lan, wan}:
        present = {hook: tc.filters(port, hook) for hook in _HOOKS}
        if _made_promiscuous(port, present["ingress"], former):
            nettools.run("ip", "link", "set", "dev", port, "promisc", "off")
        # The last filter first, or the edge's own frames would be forwarded for a moment.
        commands = [
            tc.delete(port, hook, preference)
            for hook, own in _HOOKS.items()
            for preference in sorted(own & present[hook].keys(), reverse=True)
        ]
        if commands and all(present[hook].keys() <= own for hook, own in _HOOKS.items()):
            commands = [f"qdisc delete dev {port} clsact"]
        nettools.batch("tc", commands)
    nettools.batch("nft", _obsolete(lan, wan, keep_leases=False))
    for port in (lan, wan):
        divert_ports.remove(port, links)


def strip(lan: str, wan: str) -> None:
    """Go on forwarding, but everything, and straight."""
    connect(lan, wan, None, None)
    links = nettools.links()
    for port in (lan, wan):
        divert_ports.remove(port, links)


def _made_promiscuous(port: str, filters: dict[int, str], former: list[Any]) -> bool:
    return _MADE_PROMISCUOUS in filters.get(_FORWARD, "") or any(
        "comment" in rule for rule in former if rule["table"] == leases.table(port)
    )


def _former_rules(lan: str, wan: str) -> list[Any]:
    """Version 0.1 forwarded with nftables, and its rules outlive an upgrade. tc runs first."""
    tables = {leases.table(lan), leases.table(wan)}
    return [r for r in nettools.netdev_rules() if r["table"] in tables and r["chain"] == "wire"]


def _former_claim(former: list[Any]) -> tuple[IPv4Address | IPv6Address | None, str | None]:
    drops = (rule["expr"][0]["match"] for rule in former if {"drop": None} in rule["expr"])
    found = {match["left"]["payload"]["protocol"]: match["right"] for match in drops}
    address = found.get("ip") or found.get("ip6")
    return ip_address(address) if address else None, found.get("ether")


def _obsolete(lan: str, wan: str, keep_leases: bool) -> Iterator[str]:
    for table in map(leases.table, (lan, wan)):
        chains = [f"chain netdev {table} {chain}" for chain in ("wire", "siding")]
        for thing in [
            f"table inet {table}",
            *(chains if keep_leases else [f"table netdev {table}"]),
        ]:
            # Adding first makes deleting succeed whether or not it was there.
            yield from (f"{verb} {thing}" for verb in ("add", "flush", "delete"))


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
    if cause := nettools.use_of(port, links):
        raise MaelstromError(
            f"{cause}, which would become unreachable: remove it, and manage this host through "
            "another interface, or use `attach: router` or `attach: host`"
        )
    if "qdisc ingress " in nettools.run("tc", "qdisc", "show", "dev", port):
        raise MaelstromError(
            f"{port} has an `ingress` qdisc, in the place of the `clsact` that forwarding needs: "
            f"run `tc qdisc delete dev {port} ingress`, and put its filters on a clsact"
        )
