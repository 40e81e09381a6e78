"""The last minute's statuses, and how the counters have grown over them."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from maelstrom.model.json import Json

SECONDS = 60
RECENT = 10
# A span is stretched until it has this many packets.
_ENOUGH = 200
# By this many seconds a peer's report may trail what was sent.
_TRAILING = 2


def growth(before: Mapping[str, Any], after: Mapping[str, Any]) -> Json:
    """How much each count has grown, at any depth. One that fell was started afresh."""
    grown: Json = {}
    for key, value in after.items():
        old = before.get(key)
        if isinstance(value, Mapping):
            grown[key] = growth(old or {}, value)
        elif type(value) is int:
            grown[key] = value - old if type(old) is int and old <= value else value
    return grown


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@dataclass(frozen=True)
class Span:
    # A second apart, up to the present.
    statuses: list[Json]
    # Where it starts among them. Those in front only show what was under way then.
    start: int

    def grown(self, peer: str) -> Json:
        return growth(*(self.statuses[at]["peers"][peer] for at in (self.start, -1)))

    def rise(self, count: Callable[[Json], int]) -> int:
        return max(0, count(self.statuses[-1]) - count(self.statuses[self.start]))

    def reported(self, peer: str) -> Json:
        """How the counts in the peer's heartbeats have grown."""
        old, new = (self.statuses[at]["peers"][peer]["report"] for at in (self.start, -1))
        return {key: (new[key] - old[key]) % 2**32 for key in new}

    def least_sent(self, peer: str, key: str) -> int:
        """What those heartbeats can be expected to tell of, however much they trail."""
        counts = [status["peers"][peer]["sent"][key] for status in self.statuses]
        shifts = range(min(_TRAILING + 1, len(counts)))
        return int(min(counts[-1 - n] - counts[max(0, self.start - n)] for n in shifts))


def _contact(status: Json, peer: str | None) -> object:
    """Counts compare only while this stays the same."""
    if seen := status["peers"].get(peer):
        return seen["encoding"], seen["report"] and seen["report"]["epoch"]
    return None


class History:
    def __init__(self) -> None:
        self._statuses: deque[tuple[float, Json]] = deque(maxlen=SECONDS)

    def add(self, now: float, status: Json) -> None:
        # While a part is down its counts read 0, which would make their return look like growth.
        if not (status["helper"]["up"] and status["switch"]["up"]):
            self._statuses.clear()
        elif not self._statuses or now >= self._statuses[-1][0] + 1:
            self._statuses.append((now, status))

    def since(self, seconds: float, now: float, status: Json) -> tuple[float, Json]:
        """The time that is covered, and the growth in it."""
        within = (each for each in self._statuses if each[0] >= now - seconds)
        start, before = next(within, (now, status))
        return now - start, growth(before, status)

    def span(
        self, now: float, status: Json, packets: Callable[[Json], int], peer: str | None = None
    ) -> Span:
        """The last few seconds, and more if few packets came, within one contact with `peer`."""
        statuses, start, total = [status], None, packets(status)
        for time, each in reversed(self._statuses):
            if time < now - SECONDS or _contact(each, peer) != _contact(status, peer):
                break
            statuses.append(each)
            if start is None and time <= now - RECENT and packets(each) + _ENOUGH <= total:
                start = len(statuses)
        return Span(statuses[::-1], len(statuses) - (start or len(statuses)))

    def annotate(self, now: float, status: Json) -> None:
        """Give each peer its figures for the last few seconds."""
        seconds, grown = self.since(RECENT, now, status)
        for name, peer in status["peers"].items():
            sent, got = grown["peers"][name]["sent"], grown["peers"][name]["received"]
            counts, told = grown["peers"][name]["counts"], self._reported(now, status, name)
            peer["recent"] = {
                "seconds": seconds,
                "sent_bps": _share(8 * sent["bytes"], seconds),
                "overhead": _share(sent["repair_bytes"], sent["bytes"]),
                "received_bps": _share(8 * got["bytes"], seconds),
                "loss": _share(got["lost"], got["members"]),
                "loss_after_repair": _share(got["unrecovered"], got["members"]),
                "congestion_loss": _share(got["congestion_lost"], got["members"]),
                "mean_burst": _share(counts["lost"], counts["bursts"]),
                "mean_latency": _share(got["latency_us"]["sum"] / 1e6, got["recovered"]),
                "sent_loss": _share(min(told["lost"], told["members"]), told["members"]),
                "sent_loss_after_repair": _share(
                    min(max(0, told["lost"] - told["recovered"]), told["members"]), told["members"]
                ),
            }

    def _reported(self, now: float, status: Json, peer: str) -> Json:
        """How the peer's counts have grown of late, within one run of its helper."""
        if not status["peers"][peer]["report"]:
            return dict.fromkeys(("members", "lost", "recovered"), 0)
        within = (each for time, each in self._statuses if time >= now - RECENT)
        same = (each for each in within if _contact(each, peer) == _contact(status, peer))
        return Span([next(same, status), status], 0).reported(peer)
