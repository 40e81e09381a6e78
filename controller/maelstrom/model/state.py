"""The desired state: everything that the reconciler makes true."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, Self

from maelstrom.model.assignment import Assignment
from maelstrom.model.codes import TITRATED_CODE, Code
from maelstrom.model.errors import NotFound
from maelstrom.model.site import Peer, Site, codes_of


class Source(Protocol):
    """What a site was read from. It is saved in the site's place."""

    def numbered(self, site: Site) -> Self:
        """The same, to be read with this site's channel numbers from now on."""


@dataclass(frozen=True)
class Tuning:
    """What `auto` has chosen for a channel."""

    code: Code
    delayed: bool = False
    # The loss and burst length that the code is meant for. None until the peer's reports tell.
    loss: float | None = None
    burst: float = 1
    # These two follow the overhead from moment to moment, and are not saved.
    budget: int = 0
    muted: bool = False
    # No code within the cap repairs a third of the loss. It is found anew after a restart.
    beyond_cap: bool = False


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

    @cached_property
    def in_force(self) -> Site:
        """The site, with each `auto` replaced by what it stands for now."""

        def tuned(peer: Peer) -> Peer:
            if titration := self.site.titration:
                # Its repairs take only idle time, so they need no budget.
                if peer.auto:
                    peer = replace(peer, code=TITRATED_CODE, by_size=False)
                return replace(peer, budget=peer.budget and max(peer.budget, titration.rate))
            if not peer.auto:
                return peer
            if not (tuning := self.tunings.get(peer.name)):
                return replace(peer, budget=0)
            return replace(
                peer,
                code=tuning.code,
                delayed=tuning.delayed,
                budget=tuning.budget,
                muted=tuning.muted,
                yields=tuning.loss == 0,
            )

        return replace(self.site, peers=tuple(map(tuned, self.site.peers)))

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
                if p.auto and p.name in self.tunings and not site.titration
            },
            configuration=configuration and configuration.numbered(site),
        )
        # What was tuned for the old site may not fit beside the new one's codes.
        fits = site.target.fits(codes_of(new.in_force.peers))
        return new if fits else replace(new, tunings={})

    def with_reset(self, names: Iterable[str]) -> "State":
        counts = {name: self.resets.get(name, 0) + 1 for name in self.named(names)}
        return replace(self, resets={**self.resets, **counts}, version=self.version + 1)
