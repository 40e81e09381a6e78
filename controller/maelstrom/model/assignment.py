"""Which helpers a rack has, and which of them serves each shard."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Self

from maelstrom.model.json import Json
from maelstrom.model.site import Peer

MAX_HELPERS = 60


@dataclass(frozen=True)
class Member:
    # Where its agent listens: `HOST:PORT`, or `unix:PATH`.
    address: str
    # The switch's port to it, and its own interface. None stands for the site file's.
    port: int | None = None
    interface: str | None = None


@dataclass(frozen=True)
class Assignment:
    # One that has gone stays here until it is removed, so that its port stays shut.
    members: Mapping[str, Member] = field(default_factory=dict)
    # From 1, for the switch's mirror sessions.
    numbers: Mapping[str, int] = field(default_factory=dict)
    live: tuple[str, ...] = ()
    draining: tuple[str, ...] = ()
    speaker: str | None = None
    # By peer, each shard's helper.
    owners: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def owners_of(self, peer: Peer) -> tuple[str, ...]:
        """None while it is not yet assigned with its present number of shards."""
        owners = self.owners.get(peer.name, ())
        return owners if len(owners) == peer.shards else ()

    def share(self, helper: str, peers: tuple[Peer, ...]) -> Json:
        """As docs/helper.md has it."""
        speaks = helper == self.speaker
        ports = (self.members[name].port for name in self.live if speaks and name != helper)
        shards = {
            peer.name: [n for n, owner in enumerate(self.owners_of(peer)) if owner == helper]
            for peer in peers
        }
        return {
            "speaks": speaks,
            "colleagues": [port for port in ports if port is not None],
            "shards": {name: own for name, own in shards.items() if own},
        }

    def encode(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def decode(cls, text: str) -> Self:
        saved = json.loads(text)
        return cls(
            {name: Member(**member) for name, member in saved["members"].items()},
            saved["numbers"],
            tuple(saved["live"]),
            tuple(saved["draining"]),
            saved["speaker"],
            {peer: tuple(owners) for peer, owners in saved["owners"].items()},
        )
