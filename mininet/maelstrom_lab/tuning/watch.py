"""What the edges and the link count over a stretch of a trial."""

import time
from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

from maelstrom.client import local_status
from maelstrom.model.json import Json
from maelstrom_lab import emulator, layout
from maelstrom_lab.counts import growth
from maelstrom_lab.lab import Lab


class Transfer(Protocol):
    @property
    def received(self) -> int: ...


def _overhead(sent: Json) -> float:
    return float(sent["repair_bytes"] / max(1, sent["bytes"]))


class Watch:
    """From when it is made. Data goes from a to b."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._before = self._counts()

    def _counts(self) -> Json:
        receiver = local_status(layout.B.name)
        back = receiver["peers"][layout.A.name]
        return {
            "sent": self._lab.channel("a", "b")["sent"],
            "sent_back": back["sent"],
            "received": back["received"],
            "in_order": back["in_order"] or {},
            "dropped": receiver["dropped"],
            "link": emulator.counts(),
            "ns": time.monotonic_ns(),
        }

    def figures(self) -> Json:
        after, channel = self._counts(), self._lab.channel("a", "b")
        # A counter may first appear on the way.
        for name in ("in_order", "dropped"):
            self._before[name] = dict.fromkeys(after[name], 0) | self._before[name]
        grown = growth(self._before, after)
        return grown | {
            "overhead": _overhead(grown["sent"]),
            "ack_overhead": _overhead(grown["sent_back"]),
            "code": channel["code_in_use"],
            "state": channel["state"],
            "warnings": emulator.shortfalls(grown["link"]),
        }


def each_second(lab: Lab, transfers: Sequence[Transfer], seconds: int) -> Json:
    """Waits for so long. Returns each transfer's goodput, and what every second looked like."""

    def mark() -> Json:
        at = {"at": time.monotonic(), "bytes": [each.received for each in transfers]}
        return at | lab.channel("a", "b")

    def goodput(old: Json, new: Json) -> list[int]:
        pairs = zip(old["bytes"], new["bytes"], strict=True)
        return [round(8 * (late - early) / (new["at"] - old["at"])) for early, late in pairs]

    marks = [mark()]
    for second in range(1, seconds + 1):
        time.sleep(max(0, marks[0]["at"] + second - time.monotonic()))
        marks.append(mark())
    steps = list(enumerate(pairwise(marks), 1))
    changes = [second for second, (old, new) in steps if old["code_in_use"] != new["code_in_use"]]
    return {
        "goodput_bps": goodput(marks[0], marks[-1]) if seconds else [],
        "changes": len(changes),
        "changes_after": changes,
        "each_second": [
            {
                "goodput_bps": goodput(old, new),
                "overhead": round(_overhead(growth(old["sent"], new["sent"])), 4),
                "code": new["code_in_use"],
                "state": new["state"],
            }
            for _, (old, new) in steps
        ],
    }
