"""Gives each peer a channel number, and on a switch each of its further shards too."""

from collections.abc import Mapping
from dataclasses import replace

from maelstrom.model.site import Peer, Site


def _names(site: Site, peer: Peer) -> list[str]:
    further = range(1, peer.shards if site.target.has_switch else 1)
    return [f"{peer.name}/{shard}" for shard in further]


def numbers(site: Site) -> dict[str, int]:
    found = {peer.name: peer.channel for peer in site.peers}
    for peer in site.peers:
        found |= zip(_names(site, peer), peer.more_channels, strict=True)
    return found


def numbered(site: Site, known: Mapping[str, int]) -> Site:
    """Each keeps the number that `known` has for it, while others come and go."""
    names = [peer.name for peer in site.peers]
    names += (name for peer in site.peers for name in _names(site, peer))
    given = {name: known[name] for name in names if name in known}
    # Upwards from the last in use, so that a new one seldom inherits a switch's counts.
    last, limit = max(known.values(), default=0), site.target.max_peers
    free = (n % limit + 1 for n in range(last, last + limit))
    for name in names:
        if name not in given:
            given[name] = next(n for n in free if n not in given.values())

    def with_numbers(peer: Peer) -> Peer:
        more = tuple(given[name] for name in _names(site, peer))
        return replace(peer, channel=given[peer.name], more_channels=more)

    return replace(site, peers=tuple(map(with_numbers, site.peers)))
