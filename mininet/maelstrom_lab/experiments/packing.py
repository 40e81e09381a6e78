"""What aggregation does to the packets a second on the WAN."""

import time

from maelstrom.model.json import Json
from maelstrom_lab import emulator, lifecycle
from maelstrom_lab.counts import growth
from maelstrom_lab.experiments.trials import Trial
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Datagrams

FIGURES = ("wan_pps", "sent", "identical")
_PPS, _LENGTH = 5000, 100


def trials(target: str, code: str, seconds: int, runs: int) -> list[Trial]:
    common = {"target": target, "code": code, "seconds": seconds}
    cases = ({"aggregate": on, "seed": seed} for seed in range(runs) for on in (False, True))
    return [Trial(packing, common | case) for case in cases]


def packing(target: str, code: str, aggregate: bool, seconds: int, seed: int) -> Json:
    keys = {"aggregate": aggregate}
    settings = LabSettings((target, target), code, LinkSettings(seed=seed), peer_keys=keys)
    with lifecycle.running(settings) as lab, Datagrams(lab, "a1", "b1") as datagrams:
        before = emulator.counts()
        datagrams.send(_PPS * seconds, _PPS, _LENGTH)
        link = growth(before, emulator.counts())
        time.sleep(1)
        identical = len(set(datagrams.arrived()) & set(datagrams.sent))
    return {
        "wan_pps": link["a-b"]["offered"] / seconds,
        "sent": len(datagrams.sent),
        "identical": identical,
        "warnings": emulator.shortfalls(link),
    }
