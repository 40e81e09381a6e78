"""What the kernel diverts through the helper on the `linux` target, as nftables' matches.

A switch has the same in its steering table, from `p4/entries.py`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from ipaddress import ip_network

from maelstrom.dataplane.linux.divert_ports import WRAPPED
from maelstrom.dataplane.linux.leases import WHILE_LEASED, while_ordered
from maelstrom.model.prefixes import spans
from maelstrom.model.site import OWN, Interfaces, Peer, Prefix, Site

_HEADERS = {4: "ip", 6: "ip6"}
# By IP version, the elements of a set.
_Addresses = Mapping[int, Sequence[str]]


class _Places:
    """Ranges, since nftables' sets take no prefixes that lie within each other."""

    def __init__(self, site: Site) -> None:
        owners = site.owners
        self._spans = {version: list(spans(owners, version)) for version in _HEADERS}
        self.own = self._of([OWN])

    def of(self, peers: Iterable[Peer]) -> _Addresses:
        return self._of([peer.channel for peer in peers])

    def _of(self, owners: list[int]) -> _Addresses:
        return {
            version: [f"{first}-{last}" for first, last, owner in found if owner in owners]
            for version, found in self._spans.items()
        }


def _only(prefix: Prefix) -> _Addresses:
    return {prefix.version: [str(prefix)]}


def _between(sources: _Addresses, destinations: _Addresses) -> Iterator[str]:
    for version, header in _HEADERS.items():
        ends = [", ".join(end.get(version, ())) for end in (sources, destinations)]
        if all(ends):
            yield f"{header} saddr {{ {ends[0]} }} {header} daddr {{ {ends[1]} }}"


def _split(site: Site, sources: _Addresses, destinations: _Addresses) -> Iterator[str]:
    if site.split:
        ports = ", ".join(map(str, site.split.ports))
        chosen = [f"tcp {end} {{ {ports} }}" for end in ("sport", "dport")]
        for between in _between(sources, destinations):
            yield from (f"{between} {each}" for each in (chosen if ports else ["meta l4proto tcp"]))


def matches(site: Site) -> list[list[str]]:
    """For the frames from the LAN, and for those from the WAN."""
    places, peers = _Places(site), site.coded_peers
    own, groups = places.own, [group for peer in peers for group in peer.groups]
    outward = [
        *_split(site, own, places.of(peers)),
        *_between(own, places.of(peer for peer in peers if peer.aggregate)),
        *(match for group in groups for match in _between(own, _only(group))),
    ]
    roles = (
        ["meta protocol { ip, ip6 }"] if site.titration else outward,
        _split(site, places.of(peers), own),
    )
    outward, inward = ([f"{match} {WHILE_LEASED}" for match in each] for each in roles)
    # nftables does not see into PPPoE, QinQ or MPLS. The helper passes on what is not the peer's.
    wrapped = [WRAPPED] * isinstance(site.attachment, Interfaces)
    for peer in site.ordered_peers:
        leased = while_ordered(peer.channel, peer.shards)
        inward += (f"{match} {leased}" for match in (*_between(places.of([peer]), own), *wrapped))
    return [outward, inward]


def messages(site: Site) -> list[str]:
    """The peers' repairs and heartbeats, which the helper has tapped by then."""
    own, port = site.edge.address, site.repairs.port
    peers: _Addresses = {own.version: [str(peer.address) for peer in site.coded_peers]}
    ends = (peers, _only(ip_network(own)))
    return [f"{between} udp sport >= 49151 udp dport {port}" for between in _between(*ends)]
