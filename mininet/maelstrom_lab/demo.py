"""The demo: one TCP flow over a lossy long link, without and with Maelstrom."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any

from maelstrom.model.codes import AUTO
from maelstrom.model.errors import MaelstromError
from maelstrom_lab import emulator, latency, lifecycle
from maelstrom_lab.counts import growth
from maelstrom_lab.edges import EDGES
from maelstrom_lab.lab import Lab
from maelstrom_lab.ping import Ping
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Flow, has_congestion_control

MEASURED = 10
# The thin stream's warm-up and measurement.
THIN = (4, 7)
# Longer than a round trip with both queues full.
_DRAIN = 0.5
# Without loss, CUBIC uses at least this much of the link.
_FULL = 0.8


@dataclass(frozen=True)
class Case:
    key: str
    label: str
    congestion_control: str
    protected: bool
    # Seconds that are left out.
    warm_up: int
    lossy: bool = True


# Slow start flatters a flow that is about to collapse. One that is not may leave slow start early,
# and CUBIC then takes 16 s to fill the link. The last case goes on with the flow of the one before.
CASES = (
    Case("bare_cubic", "bare CUBIC", "cubic", False, 4),
    Case("bare_bbr", "bare BBR", "bbr", False, 3),
    Case("protected_cubic", "protected CUBIC", "cubic", True, 16),
    Case("protected_cubic_no_loss", "protected CUBIC, no loss", "cubic", True, 3, lossy=False),
)

# Takes the case, the seconds done, and the last second's goodput in bit/s.
Progress = Callable[[Case, int, float], None]


def settings_for(targets: tuple[str, ...], code: str | None) -> LabSettings:
    rate = min(EDGES[target].demo_rate for target in targets)
    return LabSettings(targets, code or AUTO, link=LinkSettings(rate=rate))


def run(settings: LabSettings, progress: Progress) -> dict[str, Any]:
    runs: dict[str, dict[str, Any] | None] = dict.fromkeys(case.key for case in CASES)
    usable = [case for case in CASES if has_congestion_control(case.congestion_control)]
    warnings = [
        f"{case.label}: this kernel has no {case.congestion_control}"
        for case in CASES
        if case not in usable
    ]
    for protected in (False, True):
        with lifecycle.running(settings if protected else replace(settings, code="off")) as lab:
            cases = [case for case in usable if case.protected == protected]
            # This comes first, which also lets `auto` see the loss before the flow starts.
            thin = [case for case in cases if case.lossy]
            names = [case.congestion_control for case in thin]
            measured = latency.measure(lab, names, latency.BESIDE * settings.link.rate, *THIN)
            times = {case: {"delivery_seconds": t} for case, t in zip(thin, measured, strict=True)}
            for name, sharing in groupby(cases, lambda case: case.congestion_control):
                with Flow(lab, "a1", "b1", name) as flow:
                    for case in sharing:
                        loss = settings.link.loss if case.lossy else 0.0
                        lab.set_link(loss=loss)
                        result = _measure(lab, flow, case, progress)
                        runs[case.key] = {"loss": loss, **result, **times.get(case, {})}
                        warnings += [f"{case.label}: {x}" for x in _doubts(case, result, settings)]
                time.sleep(_DRAIN)

    def protected_over(key: str) -> float | None:
        ours, theirs = runs["protected_cubic"], runs[key]
        if ours and theirs and theirs["goodput_bps"]:
            return float(ours["goodput_bps"] / theirs["goodput_bps"])
        return None

    return {
        "targets": list(settings.targets),
        "code": settings.code,
        "link": asdict(settings.link),
        "measured_seconds": MEASURED,
        "runs": runs,
        "times_bare_cubic": protected_over("bare_cubic"),
        "share_of_no_loss": protected_over("protected_cubic_no_loss"),
        "warnings": warnings,
    }


def _doubts(case: Case, result: dict[str, Any], settings: LabSettings) -> list[str]:
    """Signs that the figure says more about this machine than about the link."""
    found = emulator.shortfalls(result["link"])
    used = 8 * result["link"]["a-b"]["delivered_bytes"] / MEASURED / settings.link.rate
    if not case.lossy and used < _FULL:
        found.append(f"the link was only {used:.0%} full, so the edges were probably short of CPU")
    return found


def _measure(lab: Lab, flow: Flow, case: Case, progress: Progress) -> dict[str, Any]:
    def goodput(seconds: range) -> float:
        marks = [(time.monotonic(), flow.received)]
        for second in seconds:
            time.sleep(1)
            marks.append((time.monotonic(), flow.received))
            progress(case, second + 1, _rate(*marks[-2:]))
        return _rate(marks[0], marks[-1])

    progress(case, 0, 0)
    goodput(range(case.warm_up))
    before = _counters(lab, flow)
    with Ping(lab, "a1", "b1") as ping:
        steady = goodput(range(case.warm_up, case.warm_up + MEASURED))
        grown = growth(before, _counters(lab, flow))
    if not flow.intact:
        raise MaelstromError(f"{case.label}: b1 received bytes that a1 did not send")
    result = {
        "congestion_control": case.congestion_control,
        "warm_up_seconds": case.warm_up,
        "goodput_bps": round(steady),
        "round_trip_seconds": ping.round_trip,
        "retransmits": grown["retransmits"],
        "link": grown["link"],
    }
    if case.protected:
        sent, received = grown["sent"], grown["received"]
        result["overhead"] = sent["repair_bytes"] / max(1, sent["bytes"])
        result["code"] = lab.channel("a", "b")["code_in_use"]
        result |= {key: received[key] for key in ("lost", "recovered", "unrecovered")}
    return result


def _rate(start: tuple[float, int], end: tuple[float, int]) -> float:
    return 8 * (end[1] - start[1]) / (end[0] - start[0])


def _counters(lab: Lab, flow: Flow) -> dict[str, Any]:
    return {
        "retransmits": flow.retransmits,
        "link": emulator.counts(),
        "sent": lab.channel("a", "b")["sent"],
        "received": lab.channel("b", "a")["received"],
    }
