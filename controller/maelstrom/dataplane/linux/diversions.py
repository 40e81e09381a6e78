"""What the kernel diverts through the helper on the `linux` target, as nftables' matches.

A switch has the same in its steering table, from `p4/entries.py`.
"""

from collections.abc import Iterable, Iterator, Sequence

from maelstrom.dataplane.linux.divert_ports import WHILE_LEASED, while_ordered
from maelstrom.model.site import Peer, Prefix, Site


def _between(sources: Sequence[Prefix], destinations: Sequence[Prefix]) -> Iterator[str]:
    for version, header in ((4, "ip"), (6, "ip6")):
        ends = [
            ", ".join(str(prefix) for prefix in prefixes if prefix.version == version)
            for prefixes in (sources, destinations)
        ]
        if all(ends):
            yield f"{header} saddr {{ {ends[0]} }} {header} daddr {{ {ends[1]} }}"


def _prefixes(peers: Iterable[Peer]) -> list[Prefix]:
    return [prefix for peer in peers for prefix in peer.prefixes]


def _split(site: Site, sources: Sequence[Prefix], destinations: Sequence[Prefix]) -> Iterator[str]:
    if site.split:
        ports = ", ".join(map(str, site.split.ports))
        chosen = [f"tcp {end} {{ {ports} }}" for end in ("sport", "dport")]
        for between in _between(sources, destinations):
            yield from (f"{between} {each}" for each in (chosen if ports else ["meta l4proto tcp"]))


def matches(site: Site) -> list[list[str]]:
    """For the frames from the LAN, and for those from the WAN."""
    own, peers = site.prefixes, site.coded_peers
    outward = [
        *_split(site, own, _prefixes(peers)),
        *_between(own, _prefixes(peer for peer in peers if peer.aggregate)),
        # One at a time, since a set takes no prefixes that overlap.
        *(match for peer in peers for group in peer.groups for match in _between(own, [group])),
    ]
    roles = (
        ["meta protocol { ip, ip6 }"] if site.titration else outward,
        _split(site, _prefixes(peers), own),
    )
    outward, inward = ([f"{match} {WHILE_LEASED}" for match in each] for each in roles)
    for peer in site.ordered_peers:
        leased = while_ordered(peer.channel, peer.shards)
        inward += (f"{match} {leased}" for match in _between(peer.prefixes, own))
    return [outward, inward]
