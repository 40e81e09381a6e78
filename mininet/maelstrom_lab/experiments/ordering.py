"""What in-order release does for senders that take a late packet for a lost one."""

import importlib.util
import time
from collections.abc import Sequence

from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom_lab import emulator, lifecycle
from maelstrom_lab.experiments.trials import Trial
from maelstrom_lab.lab import Lab
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Flow

FIGURES = ("goodput_bps", "resent", "mean_hold", "longest_hold")
CASES = ("uncoded", "repaired", "in order", "no loss")
# The TCP senders' settings. Since Linux 6.17 only a connection without SACK goes without RACK.
_RACK_OFF = ("tcp_recovery=0", "tcp_sack=0", "tcp_max_reordering=3")
SENDERS = ("QUIC", "TCP without RACK", "TCP")
# What Python's QUIC carries with CPU to spare.
RATE = 20_000_000
# It keeps slow start from overflowing the queue, which without SACK takes many seconds to mend.
_WINDOW = 600_000


def trials(senders: Sequence[str], target: str, code: str, seconds: int, runs: int) -> list[Trial]:
    if "QUIC" in senders and not importlib.util.find_spec("aioquic"):
        raise MaelstromError("the QUIC trials need aioquic: run `pip install aioquic`")
    common = {"target": target, "code": code, "seconds": seconds}
    return [
        Trial(ordering, common | {"sender": sender, "case": case, "seed": seed})
        for seed in range(runs)
        for sender in senders
        for case in CASES
    ]


def _transfer(lab: Lab, sender: str, seconds: int) -> tuple[int, int]:
    if sender == "QUIC":
        from maelstrom_lab.experiments import quic

        return quic.download(lab, "a1", "b1", seconds)
    if sender == "TCP without RACK":
        lab.run("a1", "sysctl", "-qw", *(f"net.ipv4.{each}" for each in _RACK_OFF))
    with Flow(lab, "a1", "b1", window=_WINDOW) as flow:
        time.sleep(seconds)
        return flow.received, flow.retransmits


def ordering(target: str, code: str, sender: str, case: str, seconds: int, seed: int) -> Json:
    link = LinkSettings(rate=RATE, loss=0, seed=seed)
    keys = {"in_order": case == "in order"}
    settings = LabSettings(
        (target,) * 2, "off" if case == "uncoded" else code, link, peer_keys=keys
    )
    with lifecycle.running(settings) as lab:
        lab.set_link(loss=0 if case == "no loss" else 0.01)
        received, resent = _transfer(lab, sender, seconds)
        held, warnings = lab.channel("b", "a")["in_order"], emulator.shortfalls(emulator.counts())
    result: Json = {"goodput_bps": 8 * received / seconds, "resent": resent, "warnings": warnings}
    if held:
        count = sum(held[key] for key in ("in_order", "at_deadline", "overflow"))
        result["mean_hold"] = held["delay_us"] / 1e6 / max(1, count)
        result["longest_hold"] = held["longest_delay_us"] / 1e6
    return result
