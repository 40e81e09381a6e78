"""The desired state: everything that the reconciler makes true."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, Self

from maelstrom.model.assignment import Assignment
from maelstrom.model.codes import TITRATED_CODE, Code
from maelstrom.model.errors import NotFound
from maelstrom.model.site import Address, Peer, Site, codes_of


class Source(Protocol):
    """What a site was read from. It is saved in the site's place."""

    def numbered(self, site: Site) -> Self:
        """The same, to be read with this site's channel numbers from now on."""


@dataclass(frozen=True)
class Tuning:
    """What `auto` has chosen for a channel that a switch encodes."""

    code: Code
    delayed: bool = False
    # These follow the traffic from moment to moment, and are not saved.
    budget: int | None = None
    muted: bool = False
    crowded_out: bool = False


@dataclass(frozen=True)
class State:
    site: Site
    # Rises with every change by an operator.
    version: int = 1
    # How often each peer's bins were reset. A new count starts a new epoch.
    resets: Mapping[str, int] = field(default_factory=dict)
    tunings: Mapping[str, Tuning] = field(default_factory=dict)
    bypass: bool = False
    # Nothing is to be diverted to it then.
    helper_down: bool = False
    configuration: Source | None = None
    # Only in a rack.
    assignment: Assignment | None = None
    # What the peers' DNS names stand for. It is not saved.
    addresses: Mapping[str, Address] = field(default_factory=dict, compare=False)

    @cached_property
    def in_force(self) -> Site:
        """The site, with what its names stand for, and `auto` on a switch or behind a titrator."""

        def found(peer: Peer) -> Peer:
            if peer.host and peer.host in self.addresses:
                return replace(peer, address=self.addresses[peer.host])
            return replace(peer, code=None) if peer.host else peer

        def tuned(peer: Peer) -> Peer:
            if titration := self.site.titration:
                # Its repairs take only idle time, so they need no budget.
                if peer.auto:
                    peer = replace(peer, code=TITRATED_CODE, by_size=False)
                return replace(peer, budget=peer.budget and max(peer.budget, titration.rate))
            if not (tuning := self.tunings.get(peer.name)) or not self.site.tunes_switch(peer):
                return peer
            budget = peer.budget if tuning.budget is None else min(peer.budget, tuning.budget)
            peer = replace(peer, code=tuning.code, delayed=tuning.delayed, budget=budget)
            return replace(peer, muted=tuning.muted, crowded_out=tuning.crowded_out)

        return replace(self.site, peers=tuple(found(tuned(peer)) for peer in self.site.peers))

    def peer(self, name: str) -> Peer:
        peers = {peer.name: peer for peer in self.site.peers}
        if name not in peers:
            raise NotFound(f"there is no peer {name!r}; the peers are {', '.join(peers) or 'none'}")
        return peers[name]

    def named(self, names: Iterable[str]) -> list[str]:
        """These peers, or all if none is named."""
        return [self.peer(name).name for name in names] or [peer.name for peer in self.site.peers]

    def with_site(self, site: Site, configuration: Source | None = None) -> "State":
        new = replace(
            self,
            site=site,
            version=self.version + 1,
            resets={p.name: self.resets[p.name] for p in site.peers if p.name in self.resets},
            tunings={
                p.name: self.tunings[p.name]
                for p in site.peers
                if p.name in self.tunings and site.tunes_switch(p)
            },
            configuration=configuration and configuration.numbered(site),
        )
        # What was tuned for the old site may not fit beside the new one's codes.
        fits = site.target.fits(codes_of(new.in_force.peers))
        return new if fits else replace(new, tunings={})

    def with_reset(self, names: Iterable[str]) -> "State":
        counts = {name: self.resets.get(name, 0) + 1 for name in self.named(names)}
        return replace(self, resets={**self.resets, **counts}, version=self.version + 1)
