"""Whose an address is, where prefixes lie within each other: the longest wins."""

from collections.abc import Iterator, Mapping
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import TypeVar

from maelstrom.model.scalars import Address, Prefix

Owner = TypeVar("Owner")

# These never cross a router, so a wide prefix does not cover them. The helper has the same list.
UNROUTED = tuple(
    map(ip_network, ("0.0.0.0/32", "169.254.0.0/16", "224.0.0.0/3", "fe80::/10", "ff00::/8"))
)


def covers(wide: Prefix, narrow: Prefix) -> bool:
    return wide.prefixlen <= narrow.prefixlen and narrow.network_address in wide


def spans(owners: Mapping[Prefix, Owner], version: int) -> Iterator[tuple[Address, Address, Owner]]:
    """The first and last address of each stretch that has one longest prefix, in order."""
    kind = IPv4Address if version == 4 else IPv6Address
    around: list[tuple[int, Owner]] = []
    start = 0

    def until(end: int) -> Iterator[tuple[Address, Address, Owner]]:
        nonlocal start
        while around:
            after, owner = around[-1]
            if start < (stop := min(after, end)):
                yield kind(start), kind(stop - 1), owner
                start = stop
            if after > end:
                break
            around.pop()
        start = end

    ours = (prefix for prefix in owners if prefix.version == version)
    for prefix in sorted(ours, key=lambda each: (int(each.network_address), each.prefixlen)):
        yield from until(int(prefix.network_address))
        around.append((int(prefix.broadcast_address) + 1, owners[prefix]))
    yield from until(2**128)
