"""An assignment, for the status and the events."""

from collections import Counter
from collections.abc import Iterator, Mapping

from maelstrom.model.assignment import Assignment
from maelstrom.model.json import Json
from maelstrom.model.site import Site
from maelstrom.service.rack.balance import Shard


def helpers(plan: Assignment, site: Site, rates: Mapping[Shard, float] | None) -> Json:
    described = {}
    for name, member in sorted(plan.members.items()):
        shards = plan.share(name, site.coded_peers)["shards"]
        load = (rates.get((peer, n), 0) for peer in shards for n in shards[peer] if rates)
        working = "drained" if name in plan.draining else "up"
        described[name] = {
            "state": working if name in plan.live else "down",
            "address": member.address,
            "port": member.port,
            "speaks": name == plan.speaker,
            "shards": shards,
            "packets_a_second": None if rates is None else sum(load),
        }
    return described


def changes(old: Assignment, new: Assignment) -> Iterator[str]:
    for before, after, came, went in (
        (old.live, new.live, "is up", "is down"),
        (old.draining, new.draining, "is drained", "is no longer drained"),
        (old.members, new.members, "has joined", "is removed"),
    ):
        yield from (f"helper {name} {came}" for name in after if name not in before)
        yield from (f"helper {name} {went}" for name in before if name not in after)
    moves = Counter(
        (giver, taker)
        for peer, owners in new.owners.items()
        for giver, taker in zip(old.owners.get(peer, ()), owners, strict=False)
        if giver != taker
    )
    for (giver, taker), count in sorted(moves.items()):
        yield f"{count} shard(s) moved from {giver} to {taker}"
