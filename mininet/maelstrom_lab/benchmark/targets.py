"""How fast one protected TCP flow crosses a plain wire, on each target in turn."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from maelstrom.model.codes import DEFAULT_CODE
from maelstrom.model.errors import MaelstromError
from maelstrom_lab import emulator, lifecycle
from maelstrom_lab.counts import growth
from maelstrom_lab.lab import Lab
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Flow

WARM_UP = 2
REFERENCE = "bmv2"
_FIGURES = ("goodput_bps", "overhead")
_WIRE = LinkSettings(rate=0, delay=0, loss=0)
# Enough to keep every part busy. With more, a switch's queues overflow, and it sheds its clones.
_WINDOW = 400_000


def compare(
    cases: Mapping[str, tuple[str, str]],
    seconds: int,
    rounds: int,
    progress: Callable[[str, float], None],
) -> dict[str, dict[str, Any]]:
    """Each case is a target and a code. They take turns, so that noise falls on all of them."""
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, (target, code) in cases.items():
            with lifecycle.running(LabSettings((target, target), code, _WIRE)) as lab:
                runs[name].append(measure(lab, seconds))
            progress(name, runs[name][-1]["goodput_bps"])
    return {
        name: {key: statistics.median(one[key] for one in found) for key in _FIGURES}
        | {"runs": found, "warnings": [text for one in found for text in one["warnings"]]}
        for name, found in runs.items()
    }


def run(
    targets: Sequence[str], seconds: int, rounds: int, progress: Callable[[str, float], None]
) -> dict[str, dict[str, Any]]:
    cases = {target: (target, str(DEFAULT_CODE)) for target in targets}
    medians = compare(cases, seconds, rounds, progress)
    reference = medians.get(REFERENCE, {}).get("goodput_bps")
    return {
        target: {
            **median,
            "times_bmv2": median["goodput_bps"] / reference if reference else None,
        }
        for target, median in medians.items()
    }


def measure(lab: Lab, seconds: int) -> dict[str, Any]:
    with Flow(lab, "a1", "b1", "cubic", window=_WINDOW) as flow:
        time.sleep(WARM_UP)
        before = lab.channel("a", "b")["sent"]
        link = emulator.counts()
        goodput = flow.goodput(seconds)
        sent = growth(before, lab.channel("a", "b")["sent"])
        warnings = emulator.shortfalls(growth(link, emulator.counts()))
    if not flow.intact:
        raise MaelstromError("b1 received bytes that a1 did not send")
    # The overhead shows whether the edge really made the repairs at that rate.
    overhead = sent["repair_bytes"] / max(1, sent["bytes"])
    return {"goodput_bps": goodput, "overhead": overhead, "warnings": warnings}
