"""Turns a site into table entries. Nothing here talks to a switch."""

import itertools
from collections.abc import Collection, Iterator
from ipaddress import ip_network

from maelstrom.dataplane.p4 import contract
from maelstrom.dataplane.p4.client import Entry, Match, Replication
from maelstrom.model.codes import MAX_LAYERS, Code
from maelstrom.model.site import (
    OWN,
    PROTOCOLS,
    PROTOCOLS_WITH_PORTS,
    Address,
    Exclusion,
    Peer,
    Prefix,
    Site,
    Switch,
)

ETHER_ARP = 0x0806
ETHER_TYPES = {4: 0x0800, 6: 0x86DD}
NEIGHBOUR_DISCOVERY = (135, 136)
# IP, UDP, the cookie and the repair header.
HEADER_BYTES = {4: 20 + 8 + 14 + 20, 6: 40 + 8 + 14 + 20}
RECIPE_ENTRY_BYTES = 12


def _mac(text: str) -> int:
    return int(text.replace(":", ""), 16)


def _address_fields(name: str, address: Address) -> dict[str, int]:
    if address.version == 4:
        return {name: int(address)}
    high, low = divmod(int(address), 2**64)
    return {f"{name}_high": high, f"{name}_low": low}


def _prefix_match(name: str, prefix: Prefix) -> Match:
    values = _address_fields(name, prefix.network_address)
    masks = _address_fields(name, prefix.netmask)
    # P4Runtime wants a field that matches anything left out.
    return {key: (values[key], mask) for key, mask in masks.items() if mask}


def clone_session(number: int, port: int) -> Replication:
    return Replication("clone_sessions", number, [(port, 0)])


def ports(switch: Switch, **more: int) -> Iterator[Entry]:
    numbers = {"lan": switch.lan, "wan": switch.wan, "helper": switch.helper}
    sides = (contract.SIDE_LAN, contract.SIDE_WAN, contract.SIDE_HELPER)
    for side, port in zip(sides, numbers.values(), strict=True):
        yield Entry("ports", {"port": port}, "attach", {"side": side, **numbers, **more})


def edge_of(peer: Peer) -> int:
    """An edge's address may lie in its site's prefixes, yet is no member unless it is listed."""
    return peer.channel if peer.is_member and peer.code else contract.SITE_EDGE + peer.channel


def sites(site: Site) -> Iterator[Entry]:
    numbers = {OWN: contract.SITE_LOCAL, None: contract.SITE_UNKNOWN}
    owners = {prefix: numbers.get(owner, owner or 0) for prefix, owner in site.owners.items()}
    owners |= {ip_network(peer.address): edge_of(peer) for peer in site.peers}
    owners[ip_network(site.edge.address)] = contract.SITE_SELF
    for prefix, owner in owners.items():
        for end, action in (("source", "from_site"), ("destination", "to_site")):
            match = _prefix_match("address", prefix)
            yield Entry(
                f"{end}_v{prefix.version}", match, action, {"site": owner}, prefix.prefixlen + 1
            )


def _group_match(group: Prefix) -> Match:
    """By its MAC, which several groups share. The helper hands back those that were not meant."""
    start, bits = (0x01005E000000, 2**23 - 1) if group.version == 4 else (0x333300000000, 2**32 - 1)
    mac = (start | int(group.network_address) & bits, 2**48 - 1 ^ int(group.hostmask) & bits)
    return {"side": contract.SIDE_LAN, "source": contract.SITE_LOCAL, "mac": mac}


def _diversions(site: Site, with_helper: bool) -> Iterator[tuple[Match, int]]:
    """With their priorities. The titrator's yield to the mirror for neighbour discovery."""
    for peer in site.coded_peers if site.split else ():
        ports = site.split.ports if site.split else ()
        ends = [{end: port} for port in ports for end in ("source_port", "destination_port")]
        for way, end in itertools.product((to_peer(peer), from_peer(peer)), ends or [{}]):
            yield {**way, "protocol": PROTOCOLS["tcp"], **end}, 21
    if not with_helper:
        return
    for ether_type in ETHER_TYPES.values() if site.titration else ():
        yield {"side": contract.SIDE_LAN, "ether_type": ether_type}, 5
    for peer in site.coded_peers:
        matches = [to_peer(peer)] * peer.aggregate
        yield from ((match, 20) for match in (*matches, *map(_group_match, peer.groups)))


def to_peer(peer: Peer) -> Match:
    return {"side": contract.SIDE_LAN, "source": contract.SITE_LOCAL, "destination": peer.channel}


def from_peer(peer: Peer) -> Match:
    return {"side": contract.SIDE_WAN, "source": peer.channel, "destination": contract.SITE_LOCAL}


def steering(
    site: Site, switch: Switch, with_helper: bool, ordered: Collection[str]
) -> Iterator[Entry]:
    mirrored: list[Match] = [{"ether_type": ETHER_ARP}]
    mirrored += (
        {"ether_type": ETHER_TYPES[6], "protocol": PROTOCOLS["icmpv6"], "source_port": kind << 8}
        for kind in NEIGHBOUR_DISCOVERY
    )
    # A rack has these for each shard.
    peers = () if site.rack else site.coded_peers
    mirrored += (from_peer(peer) for peer in peers if peer.name not in ordered)
    mirrored += (
        to_peer(peer)
        for peer in peers
        if site.helper_encodes(peer) and not site.titration and with_helper
    )
    for match in mirrored:
        yield Entry("steering", match, "mirror", {"clone_session": contract.MIRROR_SESSION}, 10)
    for peer in (peer for peer in peers if peer.name in ordered):
        yield Entry("steering", from_peer(peer), "divert", {"port": switch.helper}, 10)

    # Last, since a helper that gets repairs takes what it does not see mirrored for lost.
    own: list[Match] = [{"destination": contract.SITE_SELF}, {"mac": _mac(site.edge.mac)}]
    for match in own:
        yield Entry("steering", match, "deliver", {"port": switch.helper}, priority=100)


def _network_matches(rule: Exclusion) -> Iterator[Match]:
    if rule.prefix is None and rule.dscp is None:
        yield {}
        return
    for version in [rule.prefix.version] if rule.prefix else ETHER_TYPES:
        match: dict[str, int | tuple[int, int]] = {"ether_type": ETHER_TYPES[version]}
        if rule.dscp is not None:
            name, shift = ("tos", 2) if version == 4 else ("version_class", 6)
            match[name] = (rule.dscp << shift, 0x3F << shift)
        for end in ("source", "destination"):
            yield {**match, **(_prefix_match(end, rule.prefix) if rule.prefix else {})}


def _transport_matches(rule: Exclusion) -> Iterator[Match]:
    if rule.port is None:
        yield {} if rule.protocol is None else {"protocol": rule.protocol}
        return
    for protocol in PROTOCOLS_WITH_PORTS if rule.protocol is None else [rule.protocol]:
        for end in ("source_port", "destination_port"):
            yield {"protocol": protocol, end: rule.port}


def exclusions(site: Site) -> Iterator[Entry]:
    for rule in site.exclusions:
        for network, transport in itertools.product(
            _network_matches(rule), _transport_matches(rule)
        ):
            yield Entry("exclusions", {**network, **transport}, "exclude", priority=1)


def first_source_port(shard: int) -> int:
    return 49152 + 256 * shard


def flags(peer: Peer) -> int:
    return contract.FLAG_DELAYED * peer.delayed | (peer.shards.bit_length() - 1) << 4


def route(site: Site, peer: Peer, next_hop: str, cookie: str) -> Entry:
    edge, repairs = site.edge, site.repairs
    number, value = divmod(int(cookie, 16), 2**64)
    params = {
        "source_mac": _mac(edge.mac),
        "destination_mac": _mac(next_hop),
        "tag": edge.vlan or 0,
        **_address_fields("source", edge.address),
        **_address_fields("destination", peer.address),
        "shard": peer.shard << 8,
        "first_port": first_source_port(peer.shard),
        "port": repairs.port,
        "port_mask": repairs.source_ports - 1,
        "max_wait": round(repairs.max_wait * 1e6),
        "cookie_number": number,
        "cookie": value,
    }
    if edge.address.version == 4:
        params["tos"] = repairs.dscp << 2
    else:
        params["version_class"] = 0x6000 | repairs.dscp << 6
    return Entry("routes", {"channel": peer.channel}, f"via_ipv{edge.address.version}", params)


def geometry(site: Site, code: Code, mtu: int) -> tuple[int, int]:
    """The longest XOR that fits one segment, and the first segment's share of a longer one."""
    headers = HEADER_BYTES[site.edge.address.version]
    whole = mtu - headers - RECIPE_ENTRY_BYTES * code.r
    return whole, whole - whole % contract.ROW_BYTES


def max_length(site: Site, mtu: int) -> int:
    return min(mtu, site.target.max_length)


def credit_cap(peer: Peer) -> int:
    return max(8192, peer.budget // 8 // 4) if peer.budget else 0


def protect(site: Site, peer: Peer, mtu: int, epoch: int) -> Entry:
    code = peer.code
    assert code is not None
    whole, cut = geometry(site, code, mtu)
    params = {
        "epoch": epoch,
        "r": code.r,
        "layers": len(code.interleaves),
        "flags": flags(peer),
        "max_length": max_length(site, mtu),
        "whole": whole,
        "cut": cut,
        "credit_cap": credit_cap(peer),
    }
    for layer, interleave in itertools.zip_longest(range(MAX_LAYERS), code.interleaves):
        interleave = interleave or 0
        params[f"interleave{layer}"] = interleave
        params[f"stride{layer}"] = -max(1, code.r // interleave) % code.r if interleave else 0
        params[f"due{layer}"] = round(peer.flush_age * 1e6) * interleave
    return Entry("channels", {"channel": peer.channel}, "protect", params)


def hold(peer: Peer) -> Entry:
    return Entry("channels", {"channel": peer.channel}, "hold")


def fixed(
    site: Site,
    switch: Switch,
    bypass: bool = False,
    divert: bool = True,
    ordered: Collection[str] = (),
) -> Iterator[Entry]:
    """The entries that every P4 target has. In bypass, split connections still run out."""
    with_helper = divert and not bypass
    if site.coded_peers:
        yield from exclusions(site)
        yield from sites(site)
        yield from steering(site, switch, with_helper, ordered)
    for match, priority in _diversions(site, with_helper) if divert else ():
        yield Entry("steering", match, "divert", {"port": switch.helper}, priority)
