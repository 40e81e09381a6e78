"""Adds the helpers' statuses up into one, whose counts do not fall when a helper goes."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from maelstrom.model.json import Json
from maelstrom.service.rack.balance import Shard

# These are not counts, though they hold numbers.
_AS_TOLD = ("epoch", "mtu", "report", "bounds", "share", "workers")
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


def _served(status: Json, peer: str) -> set[int]:
    return set(status["share"]["shards"].get(peer, ())) if status["share"] else set()


class Totals:
    def __init__(self) -> None:
        self._last: dict[str, Json] = {}
        self._heard: dict[str, float] = {}
        self.status: Json = {}
        # Originals a second.
        self.rates: dict[Shard, float] = {}
        # By peer, what the speaker has yet to be told for its loss reports.
        self.unreported: dict[str, Counter[str]] = {}

    def add(self, statuses: Mapping[str, Json], speaker: str, now: float) -> None:
        # The speaker's comes last, so that all that is not a count is as it says.
        for helper in sorted(statuses, key=lambda name: name == speaker):
            status, last = statuses[helper], self._last.get(helper, {"peers": {}})
            span = now - self._heard.get(helper, now)
            self._last[helper], self._heard[helper] = status, now
            if status["digest"] is None and helper != speaker:
                continue
            self.status = _added("", self.status, last, status)
            for name in status["peers"].keys() & last["peers"].keys():
                new, old = status["peers"][name], last["peers"][name]
                if span:
                    self._measure(name, last, status, span)
                if helper != speaker:
                    self.unreported.setdefault(name, Counter()).update(
                        {
                            key: _rise(old["counts"][key], count)
                            for key, count in new["counts"].items()
                        }
                    )
        for name, peer in self.status["peers"].items():
            paths = (each["peers"].get(name, {}).get("path", {}) for each in statuses.values())
            peer["path"]["detour"] = any(path.get("detour") for path in paths)

    def _measure(self, peer: str, last: Json, status: Json, span: float) -> None:
        """A shard keeps its rate while it moves, or its helper is silent: its next one needs it."""
        kept, served = math.exp(-span / _MEMORY), _served(last, peer) & _served(status, peer)
        old, new = (each["peers"][peer]["shard_packets"] for each in (last, status))
        for n, counts in enumerate(zip(old, new, strict=False)):
            if n in served:
                rate = _rise(*counts) / span
                self.rates[peer, n] = kept * self.rates.get((peer, n), 0) + (1 - kept) * rate
