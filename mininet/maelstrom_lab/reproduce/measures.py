"""One trial of each kind that the papers' figures rest on."""

import time

from maelstrom.model.codes import parse_code
from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom.model.targets import TARGETS
from maelstrom.planning import formulas, planner
from maelstrom_lab import emulator, latency, lifecycle
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Flow

BARE_CUBIC, BARE_BBR, NO_LOSS = "bare CUBIC", "bare BBR", "CUBIC without loss"
# The paper's 10 Mbit/s of UDP, under its MTU of 1200.
_PPS, _LENGTH = 1000, 1200


def _settings(target: str, case: str, link: LinkSettings) -> tuple[LabSettings, str]:
    """Any other case is the code under which CUBIC runs."""
    code = "off" if case in (BARE_CUBIC, BARE_BBR, NO_LOSS) else case
    link = link.lossless() if case == NO_LOSS else link
    return LabSettings((target, target), code, link), "bbr" if case == BARE_BBR else "cubic"


def throughput(
    target: str, case: str, loss: float, delay: float, warm_up: int, seconds: int, seed: int
) -> Json:
    settings, congestion = _settings(target, case, LinkSettings(loss=loss, delay=delay, seed=seed))
    with lifecycle.running(settings) as lab, Flow(lab, "a1", "b1", congestion) as flow:
        time.sleep(warm_up)
        goodput = flow.goodput(seconds)
        code, warnings = (
            lab.channel("a", "b")["code_in_use"],
            emulator.shortfalls(emulator.counts()),
        )
    if not flow.intact:
        raise MaelstromError(f"{case}: b1 received bytes that a1 did not send")
    return {"goodput_bps": goodput, "code_in_use": code, "warnings": warnings}


def delivery(target: str, case: str, loss: float, seconds: int, seed: int) -> Json:
    settings, congestion = _settings(target, case, LinkSettings(loss=loss, seed=seed))
    with lifecycle.running(settings) as lab:
        [times] = latency.measure(lab, [congestion], 10_000_000, 2, seconds)
        return times | {"warnings": emulator.shortfalls(emulator.counts())}


def recovery(case: str, loss: float, burst: int, packets: int, seed: int) -> Json:
    """The real encoder and decoder over the emulator's loss model, in simulated time."""
    code = parse_code(case.removeprefix("formula for "))
    assert code
    if case.startswith("formula"):
        return {"recovered": formulas.papers_recovery(code, loss)}
    question = planner.Question(TARGETS["linux"], loss, burst, _PPS, {_LENGTH: 1})
    found = planner.predict(question, code, False, seed, packets)
    share = 1 - found.unrecovered / found.lost if found.lost else None
    return {"recovered": share, "lateness": found.mean_lateness, "lost": found.lost}
