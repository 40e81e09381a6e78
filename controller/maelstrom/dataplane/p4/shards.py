"""The entries that give each shard a channel of its own, and in a rack a helper."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from maelstrom.dataplane.p4 import contract, entries
from maelstrom.dataplane.p4.client import Entry, Item, Match
from maelstrom.model.assignment import Assignment
from maelstrom.model.site import PROTOCOLS, Peer, Site, Switch


def _is(peer: Peer, shard: int) -> Match:
    return {"shard": (shard, peer.shards - 1)} if peer.shards > 1 else {}


def channels(site: Site) -> Iterator[Entry]:
    for peer in site.coded_peers:
        for shard, number in enumerate(peer.more_channels, 1):
            match = {"destination": peer.channel, **_is(peer, shard)}
            yield Entry("shards", match, "to_channel", {"number": number}, priority=1)


def with_speaker(switch: Switch, plan: Assignment | None) -> Switch:
    """The helper that speaks for the edge gets all that belongs to no shard."""
    port = plan.members[plan.speaker].port if plan and plan.speaker else None
    return switch if port is None else replace(switch, helper=port)


def helper_ports(plan: Assignment, lan: Entry) -> Iterator[Item]:
    """`lan` is that port's entry. What a helper that is not live sends only comes back to it."""
    ports = {name: member.port for name, member in plan.members.items() if member.port is not None}
    for name, port in ports.items():
        shut = {} if name in plan.live else {"lan": port, "wan": port}
        params = {**lan.params, "side": contract.SIDE_HELPER, "helper": port, **shut}
        yield replace(lan, match={"port": port}, params=params)
    for name, port in ports.items():
        yield entries.clone_session(contract.MIRROR_SESSION + plan.numbers[name], port)


def steering(
    site: Site, plan: Assignment, bypass: bool, ordered: Collection[str] = ()
) -> Iterator[Entry]:
    for peer in site.coded_peers:
        ways = [] if peer.name in ordered else [entries.from_peer(peer)]
        if site.helper_encodes(peer) and not bypass:
            ways.append(entries.to_peer(peer))
        for shard, owner in enumerate(plan.owners_of(peer)):
            session = {"clone_session": contract.MIRROR_SESSION + plan.numbers[owner]}
            port = {"port": plan.members[owner].port or 0}
            for way in ways:
                yield Entry("steering", {**way, **_is(peer, shard)}, "mirror", session, priority=9)
            if peer.name in ordered:
                match = {**entries.from_peer(peer), **_is(peer, shard)}
                yield Entry("steering", match, "divert", port, priority=9)
            repairs: Match = {
                "side": contract.SIDE_WAN,
                "source": entries.edge_of(peer),
                "destination": contract.SITE_SELF,
                "protocol": PROTOCOLS["udp"],
                "source_port": (entries.first_source_port(shard), 0xFF00),
            }
            yield Entry("steering", repairs, "deliver", port, 101)
