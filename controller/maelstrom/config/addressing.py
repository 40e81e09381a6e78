"""Refuses addresses that are well spelled, but that an edge cannot have."""

import json
import subprocess
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, ip_address, ip_network

from maelstrom.config.document import Section, Value
from maelstrom.model.prefixes import covers
from maelstrom.model.site import Address, Attachment, Machine, Prefix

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
    edge: Section,
    peers: Iterable[Section],
    prefixes: Sequence[tuple[Prefix, Value]],
    attached: Attachment,
) -> None:
    """`prefixes` has the site's and the peers', each with where it is written."""
    own, gateway = edge["address"], edge.found.get("gateway")
    for section, key in ((edge, "address"), *((p, "address") for p in peers), (edge, "gateway")):
        if not (address := section.given.get(key)) or isinstance(address, str):
            continue
        value = section[key]
        if address == _BROADCAST:
            value.doubt(f"{address} is the broadcast address: choose a host's", _KEPT)
        if not (around := [each for each in prefixes if address in each[0]]):
            continue
        prefix, where = max(around, key=lambda each: each[0].prefixlen)
        if role := reserved(address, prefix):
            value.doubt(
                f"{address} is the {role} address of {prefix}: choose a host's", _KEPT, where
            )
        # A hub's wide prefix also covers the links that lead to its branches.
        is_wide = prefix.prefixlen == 0 or any(
            covers(prefix, other) for other, at in prefixes if at.path != where.path
        )
        if value is not gateway and (where.path == "prefixes") != (value is own) and not is_wide:
            cause = (
                f"{address} lies in {prefix} ({where.path}), which is at the link's other end: "
                "each edge needs an address on its own side"
            )
            value.doubt(cause, _KEPT, where)
    address = edge.given["address"]
    if isinstance(attached, Machine):
        ours = [prefix for prefix, where in prefixes if where.path == "prefixes"]
        is_hidden = ip_network(address) not in ours and any(address in each for each in ours)
        if is_hidden and not attached.is_router:
            own.fail(
                f"a host's own traffic is protected only if {address} is listed by itself: add it "
                "to `prefixes`, here and in the peers' files"
            )
    elif interface := machines_own().get(address):
        own.doubt(
            f"{address} is this machine's own, on {interface}, and the edge would take its "
            "traffic and cut it off: give the edge an address that nothing else has, or use "
            "`attach: router` or `attach: host`",
            _KEPT,
        )
