"""What a rack does when its parts fail, what shards cost in lateness, and a helper in CPU."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from maelstrom.client import local_status
from maelstrom.model.json import Json
from maelstrom_lab import lifecycle, racks
from maelstrom_lab.counts import growth
from maelstrom_lab.crowd import Crowd
from maelstrom_lab.experiments.trials import Trial
from maelstrom_lab.lab import Lab
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Flow

_HELPERS = (0, 3)
_LINK = LinkSettings(delay=0.02, loss=0)
_LOSS = 0.02
# Packets a second, well within what each target carries beside a whole rack on two cores.
_RATES = {"bmv2": 300}
_RATE = 4000
_FULL_SIZE = 1500 * 8


def _rack() -> Json:
    rack: Json = local_status("lab-b")["rack"]
    return rack


def _speaker() -> str:
    return next(f"helper-{name}" for name, each in _rack()["helpers"].items() if each["speaks"])


@contextlib.contextmanager
def _killed(lab: Lab, part: str) -> Iterator[None]:
    lab.kill(part)
    yield


FAULTS: dict[str, Callable[[Lab], contextlib.AbstractContextManager[None]]] = {
    "none": lambda _: contextlib.nullcontext(),
    "a helper is killed": lambda lab: _killed(lab, _speaker()),
    "a helper hangs": lambda lab: lab.paused(_speaker()),
    "the leader is killed": lambda lab: _killed(lab, f"controller-{_rack()['leader']}"),
    "etcd is killed": lambda lab: _killed(lab, "etcd-b"),
    "the leader is cut off": lambda lab: racks.cut_off(lab, _rack()["leader"]),
}


def trials(
    target: str, code: str, shards: Sequence[int], seconds: int, runs: int
) -> dict[str, list[Trial]]:
    common = [{"target": target, "code": code, "seconds": seconds, "run": n} for n in range(runs)]
    return {
        "faults": [Trial(faults, each) for each in common],
        "lateness": [Trial(lateness, each | {"shards": n}) for each in common for n in shards],
        "cost": [Trial(cost, each) for each in common],
    }


def _unevenness() -> float:
    loads = [each["packets_a_second"] for each in _rack()["helpers"].values()]
    return float(max(abs(load * len(loads) / sum(loads) - 1) for load in loads))


def faults(target: str, code: str, seconds: int, run: int) -> Json:
    """One after the other, in one lab. Each is put right again under the same traffic."""
    settings, rows = LabSettings((target, target), code, _LINK, helpers=_HELPERS), []
    with lifecycle.running(settings) as lab:
        for name, fault in FAULTS.items():
            with Crowd(lab, _RATES.get(target, _RATE), _LOSS) as crowd:
                time.sleep(1)
                with fault(lab):
                    began = time.monotonic()
                    time.sleep(seconds)
                    ended = time.monotonic()
                lab.restore()
                time.sleep(seconds)
                unevenness = _unevenness()
                crowd.stop_losing()
                time.sleep(2)
            outcome = crowd.outcome()
            # A lone one is the code's own failure, with the repairs that had it: not an outage.
            during = [when for when in outcome.unrecovered if began <= when <= ended]
            outage = [b for a, b in zip(during, during[2:], strict=False) if b - a < 1]
            row = asdict(outcome) | {"unrecovered": len(outcome.unrecovered)}
            back_after = max(outage, default=began) - began
            rows.append(row | {"fault": name, "back_after": back_after, "uneven": unevenness})
    return {"rows": rows}


def lateness(target: str, code: str, shards: int, seconds: int, run: int) -> Json:
    keys = {"shards": shards}
    settings = LabSettings((target, target), code, _LINK, helpers=_HELPERS, peer_keys=keys)
    rate = _RATES.get(target, _RATE)
    with lifecycle.running(settings) as lab, Crowd(lab, rate, _LOSS / 2, train=1):
        time.sleep(2)
        before = lab.channel("b", "a")["received"]
        time.sleep(seconds)
        grown = growth(before, lab.channel("b", "a")["received"])
    return {
        "lateness": grown["latency_us"]["sum"] / 1e6 / max(1, grown["recovered"]),
        "recovered_share": grown["recovered"] / max(1, grown["lost"]),
    }


def _cpu_seconds(lab: Lab) -> float:
    """Of the three helpers, without their agents."""
    total = 0
    for number in (1, 2, 3):
        agent = lab.part_pid(f"helper-b{number}")
        for child in Path(f"/proc/{agent}/task/{agent}/children").read_text().split():
            for thread in Path(f"/proc/{child}/task").glob("*/schedstat"):
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    total += int(thread.read_text().split()[0])
    return total / 1e9


def cost(target: str, code: str, seconds: int, run: int) -> Json:
    """Under as much TCP as the machine carries, with 1% loss. The ACKs' cost is included."""
    link = LinkSettings(rate=0, delay=0.001, loss=0.01)
    settings = LabSettings((target, target), code, link, helpers=_HELPERS)
    with lifecycle.running(settings) as lab, contextlib.ExitStack() as stack:
        for source, sink in itertools.product(("a1", "a2"), ("b1", "b2")):
            stack.enter_context(Flow(lab, source, sink))
        time.sleep(2)
        before, spent = lab.channel("b", "a")["received"], _cpu_seconds(lab)
        time.sleep(seconds)
        packets = growth(before, lab.channel("b", "a")["received"])["packets"]
        each = (_cpu_seconds(lab) - spent) / packets
    cores = {f"cores_{rate}g": rate * 1e9 / _FULL_SIZE * each for rate in (100, 400)}
    return {"received_pps": packets / seconds, "cpu_a_packet": each, **cores}
