"""The last hour of each peer's figures, for the page's plots."""

from collections import deque
from datetime import UTC, datetime, timedelta

from maelstrom.model.json import Json
from maelstrom.service.history import RECENT

HOUR = 3600
_MARKED = ("code", "problem")


def _points(status: Json) -> dict[str, Json]:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    return {
        name: {"time": time, "code_in_use": peer["code_in_use"], **peer["recent"], **peer["delays"]}
        for name, peer in status["peers"].items()
    }


class Timeline:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, dict[str, Json]]] = deque()

    def add(self, now: float, status: Json) -> None:
        if not self._samples or now >= self._samples[-1][0] + RECENT:
            self._samples.append((now, _points(status)))
        while self._samples[0][0] < now - HOUR:
            self._samples.popleft()

    def describe(self, status: Json, events: list[Json]) -> Json:
        samples = [*(points for _, points in self._samples), _points(status)]
        since = datetime.now(UTC) - timedelta(seconds=HOUR)
        marks = (each for each in events if each["kind"] in _MARKED)
        return {
            "peers": {n: [each[n] for each in samples if n in each] for n in status["peers"]},
            "marks": [each for each in marks if datetime.fromisoformat(each["time"]) >= since],
        }
