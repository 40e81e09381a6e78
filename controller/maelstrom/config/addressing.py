"""Refuses addresses that are well spelled, but that an edge cannot have."""

import json
import subprocess
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, ip_address

from maelstrom.config.document import Section, Value
from maelstrom.model.site import Address, Prefix

_BROADCAST = IPv4Address("255.255.255.255")
_KEPT = "it is still in use"


def machines_own() -> dict[Address, str]:
    """With their interfaces. A machine that only checks the file need not have iproute2."""
    try:
        listed = subprocess.run(["ip", "-json", "address"], capture_output=True, timeout=10).stdout
        links = json.loads(listed)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return {}
    return {
        ip_address(each["local"]): link["ifname"]
        for link in links
        for each in link.get("addr_info", ())
        if "local" in each
    }


def reserved(address: Address, prefix: Prefix) -> str | None:
    """What the address is to the prefix, if no host can have it. RFC 3021 exempts a /31."""
    if prefix.num_addresses > 2 and address == prefix.network_address:
        return "network"
    if prefix.num_addresses > 2 and prefix.version == 4 and address == prefix.broadcast_address:
        return "broadcast"
    return None


def check(
    edge: Section, peers: Iterable[Section], prefixes: Sequence[tuple[Prefix, Value]]
) -> None:
    """`prefixes` has the site's and the peers', each with where it is written."""
    own, gateway = edge["address"], edge.found.get("gateway")
    for section, key in ((edge, "address"), *((p, "address") for p in peers), (edge, "gateway")):
        if not (address := section.given.get(key)):
            continue
        value = section[key]
        if address == _BROADCAST:
            value.doubt(f"{address} is the broadcast address: choose a host's", _KEPT)
        for prefix, where in prefixes:
            if address not in prefix:
                continue
            if role := reserved(address, prefix):
                cause = f"{address} is the {role} address of {prefix}: choose a host's"
                value.doubt(cause, _KEPT, where)
            is_local = where.path == "prefixes"
            if value is not gateway and is_local != (value is own):
                cause = (
                    f"{address} lies in {prefix} ({where.path}), which is at the link's other end: "
                    "each edge needs an address on its own side"
                )
                value.doubt(cause, _KEPT, where)
    address = edge.given["address"]
    if interface := machines_own().get(address):
        own.doubt(
            f"{address} is this machine's own, on {interface}, and the edge would take its "
            "traffic and cut it off: give the edge an address that nothing else has",
            _KEPT,
        )
