"""Decides the next assignment from who is there, and from the load. No I/O, and no clock."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import replace

from maelstrom.model.assignment import MAX_HELPERS, Assignment, Member
from maelstrom.model.errors import Conflict, NotFound
from maelstrom.model.site import Site
from maelstrom.service.rack import balance
from maelstrom.service.rack.balance import Shard

# Seconds for which load must stay uneven.
PATIENCE = 5.0
# A helper that has left keeps its port for this long, to send on what it held.
PARTING = 0.6


def _without(plan: Assignment, name: str) -> Assignment:
    return replace(
        plan,
        members={key: member for key, member in plan.members.items() if key != name},
        numbers={key: number for key, number in plan.numbers.items() if key != name},
        draining=tuple(key for key in plan.draining if key != name),
    )


def _must_know(plan: Assignment, name: str) -> None:
    if name not in plan.members:
        known = ", ".join(plan.members) or "none"
        raise NotFound(f"the rack has no helper {name!r}; it has {known}")


def drained(plan: Assignment, name: str, on: bool) -> Assignment:
    _must_know(plan, name)
    draining = {*plan.draining, name} if on else {*plan.draining} - {name}
    if on and name in plan.live and draining >= {*plan.live}:
        raise Conflict(f"{name} is the last helper at work: use `maelstrom bypass on` instead")
    return replace(plan, draining=tuple(sorted(draining)))


def removed(plan: Assignment, name: str) -> Assignment:
    _must_know(plan, name)
    if name in plan.live:
        raise Conflict(f"helper {name} still has a part in the rack: stop it first")
    return _without(plan, name)


class Scheduler:
    def __init__(self) -> None:
        self._uneven_since = math.inf
        self._working: set[str] | None = None
        self._leased_at: dict[str, float] = {}
        # Why some helpers are not let in.
        self.refusals: list[str] = []

    def _admit(self, plan: Assignment, site: Site, name: str, member: Member) -> Assignment:
        port = site.helper_port(member.port)
        if port is None:
            member = Member(member.address)
        else:
            member = replace(member, port=port)
            for other in (n for n, m in plan.members.items() if m.port == port and n != name):
                if other in plan.live:
                    raise Conflict(f"{other} has the switch's port {port}; give it another --port")
                plan = _without(plan, other)
        if name not in plan.members and len(plan.members) >= MAX_HELPERS:
            raise Conflict(f"a rack has at most {MAX_HELPERS}; see `maelstrom rack remove`")
        free = (n for n in itertools.count(1) if n not in plan.numbers.values())
        return replace(
            plan,
            members={**plan.members, name: member},
            numbers={**plan.numbers, name: plan.numbers.get(name) or next(free)},
        )

    def next(
        self,
        plan: Assignment,
        site: Site,
        leased: Mapping[str, Member],
        answering: Collection[str],
        rates: Mapping[Shard, float],
        now: float,
    ) -> Assignment:
        self.refusals = []
        admitted: dict[int | None, str] = {}
        for name in sorted(leased, key=lambda name: (name not in plan.live, name)):
            try:
                new = self._admit(plan, site, name, leased[name])
                port = new.members[name].port
                if port is not None and admitted.setdefault(port, name) != name:
                    raise Conflict(f"{admitted[port]} has the switch's port {port}")
                plan = new
            except Conflict as error:
                self.refusals.append(f"helper {name} cannot join: {error}")

        live = sorted(name for name in plan.members if name in leased and name in answering)
        working = {*live} - {*plan.draining} or {*live}
        self._leased_at = {n: now if n in live else self._leased_at.get(n, now) for n in plan.live}
        parting = {n for n, at in self._leased_at.items() if n in answering and now < at + PARTING}
        if not working:
            # The fault may well be on this controller's side.
            return plan
        if self._working is None:
            self._working = {*plan.live} - {*plan.draining}
        takers, self._working = working - self._working, working

        peers = site.coded_peers
        shards = [(peer.name, n) for peer in peers for n in range(peer.shards)]
        former = {(p.name, n): owner for p in peers for n, owner in enumerate(plan.owners_of(p))}
        owners = balance.share_out(shards, former, rates, working, takers)
        if owners != former or not balance.is_uneven(owners, rates, working):
            self._uneven_since = now
        elif now >= (since := min(self._uneven_since, now)) + PATIENCE:
            owners = balance.share_out(shards, owners, rates, working, working)
            self._uneven_since = now
        else:
            self._uneven_since = since
        return replace(
            plan,
            live=tuple(sorted({*live, *parting} & plan.members.keys())),
            speaker=plan.speaker if plan.speaker in working else min(working),
            owners={p.name: tuple(owners[p.name, n] for n in range(p.shards)) for p in peers},
        )
