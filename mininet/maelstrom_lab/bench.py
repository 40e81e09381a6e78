"""The benchmark: how fast one protected TCP flow crosses a plain wire, on each target in turn."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from maelstrom.errors import MaelstromError
from maelstrom_lab import lifecycle
from maelstrom_lab.counts import growth
from maelstrom_lab.lab import Lab
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Flow

WARM_UP = 2
REFERENCE = "bmv2"
_WIRE = LinkSettings(rate=0, delay=0, loss=0)
# Enough to keep every part busy. With more, a switch's queues overflow, and it sheds its clones.
_WINDOW = 400_000


def run(
    targets: Sequence[str], seconds: int, rounds: int, progress: Callable[[str, float], None]
) -> dict[str, dict[str, Any]]:
    """Targets take turns, so that a change in the machine's load falls on all of them."""
    runs: dict[str, list[dict[str, float]]] = {target: [] for target in targets}
    for _ in range(rounds):
        for target, found in runs.items():
            with lifecycle.running(LabSettings((target, target), link=_WIRE)) as lab:
                found.append(_measure(lab, seconds))
            progress(target, found[-1]["goodput_bps"])

    medians = {
        target: {key: statistics.median(one[key] for one in found) for key in found[0]}
        for target, found in runs.items()
    }
    reference = medians.get(REFERENCE, {}).get("goodput_bps")
    return {
        target: {
            **median,
            "times_bmv2": median["goodput_bps"] / reference if reference else None,
            "runs": runs[target],
        }
        for target, median in medians.items()
    }


def _measure(lab: Lab, seconds: int) -> dict[str, float]:
    with Flow(lab, "a1", "b1", "cubic", window=_WINDOW) as flow:
        time.sleep(WARM_UP)
        before = lab.channel("a", "b")["sent"]
        started, received = time.monotonic(), flow.received
        time.sleep(seconds)
        goodput = 8 * (flow.received - received) / (time.monotonic() - started)
        sent = growth(before, lab.channel("a", "b")["sent"])
    if not flow.intact:
        raise MaelstromError("b1 received bytes that a1 did not send")
    # The overhead shows whether the edge really made the repairs at that rate.
    return {"goodput_bps": goodput, "overhead": sent["repair_bytes"] / max(1, sent["bytes"])}
