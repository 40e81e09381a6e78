"""The entries that differ between pipelines, and those of the ones that code in a single pass."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from maelstrom.dataplane.p4 import contract, entries
from maelstrom.dataplane.p4.client import Entry, Item, Replication
from maelstrom.dataplane.p4.tables import Tables
from maelstrom.model.codes import MAX_LAYERS
from maelstrom.model.site import Peer, Site, Switch
from maelstrom.model.targets import Target


@dataclass(frozen=True)
class Intent:
    """A channel that is to be sending."""

    peer: Peer
    # The path's.
    mtu: int
    # The epoch that the switch has now. It stays, and the bins with it, if nothing has changed.
    running: int | None
    may_keep: bool
    fresh: int


class Layout(Protocol):
    def wiring(self, switch: Switch) -> Iterator[Item]:
        """Ports, clone sessions and multicast groups."""

    def route(self, site: Site, peer: Peer, next_hop: str, cookie: str) -> Entry: ...

    def channels(self, site: Site, intents: Sequence[Intent], tables: Tables) -> Iterator[Entry]:
        """In the order in which they must be written."""

    def longest(self, peer: Peer, tables: Tables) -> int | None:
        """The longest member that the switch takes now, if the channel is sending."""

    def extra_bytes(self, counter: str) -> int:
        """What a counter counts with each frame that is not part of it."""


class Direct:
    def __init__(self, target: Target) -> None:
        self._target = target

    def wiring(self, switch: Switch) -> Iterator[Item]:
        port = contract.RECIRCULATION_PORT
        yield entries.clone_session(contract.RECIRCULATION_SESSION, port)
        yield entries.clone_session(contract.MIRROR_SESSION, switch.helper)
        # One packet may complete a bin in every layer, each with one segment or two. A group's
        # number has a bit for each of those segments, and the group makes a copy for each bit.
        for segments in itertools.product(range(3), repeat=MAX_LAYERS):
            copies = [2 * layer + n for layer, count in enumerate(segments) for n in range(count)]
            if copies and self._target.multicast:
                group = sum(1 << copy for copy in copies)
                yield Replication("multicast_groups", group, [(port, copy) for copy in copies])
        yield from entries.ports(switch)

    def route(self, site: Site, peer: Peer, next_hop: str, cookie: str) -> Entry:
        return entries.route(site, peer, next_hop, cookie)

    def channels(self, site: Site, intents: Sequence[Intent], tables: Tables) -> Iterator[Entry]:
        for intent in intents:
            same = entries.protect(site, intent.peer, intent.mtu, intent.running or 0)
            keep = intent.may_keep and tables.has([same])
            yield same if keep else entries.protect(site, intent.peer, intent.mtu, intent.fresh)

    def longest(self, peer: Peer, tables: Tables) -> int | None:
        return tables.find("channels", channel=peer.channel).get("max_length")

    def extra_bytes(self, counter: str) -> int:
        return 0
