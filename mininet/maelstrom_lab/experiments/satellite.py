"""One long transfer among short flows on a satellite link: uncoded, coded and titrated."""

import re
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass

from maelstrom.client import local_status
from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom_lab import emulator, layout, lifecycle
from maelstrom_lab.counts import growth
from maelstrom_lab.experiments.browsing import Browsing
from maelstrom_lab.experiments.trials import Trial
from maelstrom_lab.settings import PRESETS, LabSettings
from maelstrom_lab.traffic import Flow

# The short flows have this many seconds to themselves.
_RAMP = 4
FIGURES = ("long_bps", "total_bps", "round_trip", "overhead", "dropped", "recovered", "resent")


@dataclass(frozen=True)
class Case:
    code: str
    titrate: bool = False
    congestion: str = "cubic"


CASES = {
    "uncoded": Case("off"),
    "coded 30": Case("rlnc:30:6"),
    "coded 60": Case("rlnc:60:6"),
    "titrated 30": Case("rlnc:30:6", True),
    "titrated 60": Case("rlnc:60:6", True),
    "titrated auto": Case("auto", True),
    "titrated xor": Case("xor:8:1,19,41", True),
    "bare BBR": Case("off", congestion="bbr"),
}


def trials(
    preset: str, target: str, cases: Sequence[str], loads: Sequence[int], seconds: int, runs: int
) -> list[Trial]:
    """Cases take turns, so that a change in the machine's load falls on all of them."""
    common = {"preset": preset, "target": target, "seconds": seconds}
    return [
        Trial(satellite, common | {"case": case, "channels": channels, "seed": seed})
        for seed in range(runs)
        for channels in loads
        for case in cases
    ]


def satellite(preset: str, target: str, case: str, channels: int, seconds: int, seed: int) -> Json:
    chosen = CASES[case]
    settings = LabSettings((target, target), chosen.code, PRESETS[preset], titrate=chosen.titrate)
    with (
        lifecycle.running(settings) as lab,
        Browsing(lab, "a2", "b2", channels, chosen.congestion, seed) as short,
    ):

        def counts() -> Json:
            edge = local_status(layout.A.name)
            return {
                "link": emulator.counts(),
                "titrator": (edge["titrator"] or {}).get("outcomes", {}),
                "sent": lab.channel("a", "b")["sent"],
                "received": lab.channel("b", "a")["received"],
                "short": short.received,
                "ns": time.monotonic_ns(),
            }

        time.sleep(_RAMP if channels else 0)
        ping = ("ping", "-qn", "-i", "0.2", "-w", str(seconds), layout.host_address("b1"))
        with Flow(lab, "a1", "b1", chosen.congestion) as flow:
            before = counts()
            pinged = subprocess.run(lab.command("a1", ping), capture_output=True, text=True)
            long, resent, grown = flow.received, flow.retransmits, growth(before, counts())
    if not flow.intact:
        raise MaelstromError("b1 received bytes that a1 did not send")
    mean = re.search(r"= [\d.]+/([\d.]+)/", pinged.stdout)
    return {
        "long_bps": 8e9 * long / grown["ns"],
        "total_bps": 8e9 * (long + grown["short"]) / grown["ns"],
        "round_trip": float(mean[1]) / 1000 if mean else None,
        "overhead": grown["sent"]["repair_bytes"] / max(1, grown["sent"]["bytes"]),
        "dropped": grown["link"]["a-b"]["queue_drops"]
        + grown["titrator"].get("original_dropped", 0),
        "recovered": grown["received"]["recovered"],
        "resent": resent,
        "titrator": grown["titrator"],
        "warnings": emulator.shortfalls(grown["link"]),
    }
