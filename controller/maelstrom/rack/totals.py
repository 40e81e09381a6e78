"""Adds the helpers' statuses up into one, whose counts do not fall when a helper goes."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from maelstrom.lines import Json
from maelstrom.rack.balance import Shard

# These are not counts, though they hold numbers.
_AS_TOLD = ("epoch", "reach", "report", "bounds", "share", "workers")
_REPORTED = ("members", "lost", "recovered", "bursts")
# Seconds over which a shard's rate is averaged.
_MEMORY = 2.0


def _rise(before: int | None, now: int) -> int:
    """A count that fell was started afresh."""
    return now - before if before is not None and before <= now else now


def _added(key: str, total: Any, before: Any, now: Any) -> Any:
    if key in _AS_TOLD:
        return now
    if isinstance(now, dict):
        total, before = total or {}, before or {}
        # A peer may have any name, and may be removed. A reason may be known to one helper only.
        named = key == "peers"
        added = {k: _added("" if named else k, total.get(k), before.get(k), now[k]) for k in now}
        return added if named else total | added
    if isinstance(now, list):
        rows = zip(now, _padded(total), _padded(before), strict=False)
        return [_added("", so_far, last, each) for each, so_far, last in rows]
    if type(now) is not int:
        return now
    return max(total or 0, now) if key == "longest_burst" else (total or 0) + _rise(before, now)


def _padded(items: list[Any] | None) -> "itertools.chain[Any]":
    return itertools.chain(items or (), itertools.repeat(None))


class Totals:
    def __init__(self) -> None:
        self._last: dict[str, Json] = {}
        self._time: float | None = None
        self.status: Json = {}
        # Originals a second.
        self.rates: dict[Shard, float] = {}
        # By peer, what the speaker has yet to be told for its loss reports.
        self.unreported: dict[str, Counter[str]] = {}

    def add(self, statuses: Mapping[str, Json], speaker: str, now: float) -> None:
        packets: Counter[Shard] = Counter()
        # The speaker's comes last, so that all that is not a count is as it says.
        for helper in sorted(statuses, key=lambda name: name == speaker):
            status, last = statuses[helper], self._last.get(helper, {"peers": {}})
            self._last[helper] = status
            if status["digest"] is None and helper != speaker:
                continue
            self.status = _added("", self.status, last, status)
            for name in status["peers"].keys() & last["peers"].keys():
                new, old = status["peers"][name], last["peers"][name]
                counts = zip(old["shard_packets"], new["shard_packets"], strict=False)
                packets.update({(name, n): _rise(*pair) for n, pair in enumerate(counts)})
                if helper != speaker:
                    self.unreported.setdefault(name, Counter()).update(
                        {
                            key: _rise(old["received"][key], new["received"][key])
                            for key in _REPORTED
                        }
                    )
        for name, peer in self.status["peers"].items():
            paths = (each["peers"].get(name, {}).get("path", {}) for each in statuses.values())
            peer["path"]["detour"] = any(path.get("detour") for path in paths)

        span, self._time = now - (self._time or now), now
        kept = math.exp(-span / _MEMORY)
        # Shards of a helper that did not answer keep their rates, for the sake of their next one.
        served = (each["share"]["shards"] for each in statuses.values() if each["share"])
        for shard in ((p, n) for share in served for p in share for n in share[p]) if span else ():
            self.rates[shard] = kept * self.rates.get(shard, 0) + (1 - kept) * packets[shard] / span
