"""The last minute's statuses, and how the counters have grown over them."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from maelstrom.lines import Json

SECONDS = 60
RECENT = 10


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

    def annotate(self, now: float, status: Json) -> None:
        """Give each peer its figures for the last few seconds."""
        seconds, grown = self.since(RECENT, now, status)
        for name, peer in status["peers"].items():
            sent, got = grown["peers"][name]["sent"], grown["peers"][name]["received"]
            peer["recent"] = {
                "seconds": seconds,
                "sent_bps": _share(8 * sent["bytes"], seconds),
                "overhead": _share(sent["repair_bytes"], sent["bytes"]),
                "received_bps": _share(8 * got["bytes"], seconds),
                "loss": _share(got["lost"], got["members"]),
                "loss_after_repair": _share(got["unrecovered"], got["members"]),
                "mean_burst": _share(got["lost"], got["bursts"]),
                "mean_latency": _share(got["latency_us"]["sum"] / 1e6, got["recovered"]),
            }
