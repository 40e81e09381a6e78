"""Adds the helpers' statuses up into one, whose counts do not fall when a helper goes."""

import math
from collections import Counter
from collections.abc import Mapping

from maelstrom.helper.schema import READING, added, rise
from maelstrom.model.json import Json
from maelstrom.service.rack.balance import Shard

# Seconds over which a shard's rate is averaged.
_MEMORY = 2.0
_EVIDENCE = ("members", "lost", "bursts")


def _served(status: Json, peer: str) -> set[int]:
    return set(status["share"]["shards"].get(peer, ())) if status["share"] else set()


class Totals:
    def __init__(self) -> None:
        self._last: dict[str, Json] = {}
        self._heard: dict[str, float] = {}
        self._others: list[Json] = []
        self.status: Json = {}
        # Originals a second.
        self.rates: dict[Shard, float] = {}
        # By peer, what the speaker has yet to be told for its loss reports.
        self.unreported: dict[str, Counter[str]] = {}

    def add(self, statuses: Mapping[str, Json], speaker: str, now: float) -> None:
        is_first, self._others = True, [s for name, s in statuses.items() if name != speaker]
        # The speaker's comes last, so that all that is not a count is as it says.
        for helper in sorted(statuses, key=lambda name: name == speaker):
            status, last = statuses[helper], self._last.get(helper, {"peers": {}})
            span = now - self._heard.get(helper, now)
            self._last[helper], self._heard[helper] = status, now
            if status["digest"] is None and helper != speaker:
                continue
            self.status, is_first = added(self.status, last, status, is_first), False
            for name in status["peers"].keys() & last["peers"].keys():
                new, old = status["peers"][name], last["peers"][name]
                if span:
                    self._measure(name, last, status, span)
                if helper != speaker:
                    counts = new["counts"].keys() - {"link"}
                    news = {key: rise(old["counts"][key], new["counts"][key]) for key in counts}
                    self.unreported.setdefault(name, Counter()).update(news)

    def reading(self, peer: str) -> Json:
        """How the way from a peer is to all helpers but the speaker, merged as workers' are."""
        found = [s["peers"][peer]["counts"]["link"] for s in self._others if peer in s["peers"]]
        return {
            key: (sum if key in _EVIDENCE else max)([blank, *(each[key] for each in found)])
            for key, blank in READING.items()
        }

    def _measure(self, peer: str, last: Json, status: Json, span: float) -> None:
        """A shard keeps its rate while it moves, or its helper is silent: its next one needs it."""
        kept, served = math.exp(-span / _MEMORY), _served(last, peer) & _served(status, peer)
        old, new = (each["peers"][peer]["shard_packets"] for each in (last, status))
        for n, counts in enumerate(zip(old, new, strict=False)):
            if n in served:
                rate = rise(*counts) / span
                self.rates[peer, n] = kept * self.rates.get((peer, n), 0) + (1 - kept) * rate
