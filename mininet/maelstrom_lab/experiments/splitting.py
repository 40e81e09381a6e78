"""What split mode does for hosts with small buffers."""

import time
from collections.abc import Sequence

from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom_lab import emulator, lifecycle
from maelstrom_lab.experiments.trials import Trial
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Flow

CASES = ("tuned hosts", "64 kB", "64 kB, split")
_SMALL = [f"net.ipv4.tcp_{way}mem=4096 65536 65536" for way in "rw"]
# CUBIC may leave slow start early, and takes about this long to fill a long link.
_WARM_UP = 20


def trials(delays: Sequence[int], target: str, code: str, seconds: int, runs: int) -> list[Trial]:
    common = {"target": target, "code": code, "seconds": seconds}
    return [
        Trial(splitting, common | {"delay_ms": delay, "case": case, "seed": seed})
        for seed in range(runs)
        for delay in delays
        for case in CASES
    ]


def splitting(target: str, code: str, case: str, delay_ms: int, seconds: int, seed: int) -> Json:
    link = LinkSettings(rate=50_000_000, delay=delay_ms / 1000, loss=0.001, seed=seed)
    keys = {"split": {"congestion": "cubic"}} if case == "64 kB, split" else {}
    with lifecycle.running(LabSettings((target, target), code, link, site_keys=keys)) as lab:
        for host in ("a1", "b1") if case != "tuned hosts" else ():
            lab.run(host, "sysctl", "-qw", *_SMALL)
        with Flow(lab, "a1", "b1") as flow:
            time.sleep(2 if case == "64 kB" else _WARM_UP)
            goodput = flow.goodput(seconds)
        warnings = emulator.shortfalls(emulator.counts())
    if not flow.intact:
        raise MaelstromError(f"{case}: b1 received bytes that a1 did not send")
    return {"goodput_bps": goodput, "warnings": warnings}
