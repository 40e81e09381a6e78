"""Rate control, where the receiving edge is the bottleneck and shares its core with other work."""

import os
import signal
import socket
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from maelstrom.client import Client
from maelstrom.model.json import Json
from maelstrom_lab import layout, lifecycle
from maelstrom_lab.counts import growth
from maelstrom_lab.experiments.trials import Trial
from maelstrom_lab.lab import Lab
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import Stream

FIGURES = ("capacity_bps", "goodput_bps", "loss")
SCHEMES = ("off", "rounds", "asynch", "proactive")
# What the other programs on the receiver's core do, over and over.
LOADS = {
    "none": "",
    "compute": "sum(range(9999))",
    "system calls": "file.seek(0); file.write(b'x' * 4096); file.seek(0); file.read()",
    "memory": "memory[: 1 << 27].count(1)",
}
_PROGRAM = """import tempfile
file, memory = tempfile.TemporaryFile(buffering=0), bytearray(1 << 27)
while True: {}"""
# So many such programs run for one second in every 2.5, which leaves the helper a quarter.
_PROGRAMS, _STALL, _PERIOD = 3, 1.0, 2.5
_OVER, _COST, _FRAME = 1.27, 150e-6, 1514
# The paper's round trip is 56 ms.
_LINK = LinkSettings(rate=200_000_000, delay=0.028, loss=0)


def trials(loads: Sequence[str], seconds: int, runs: int) -> list[Trial]:
    return [
        Trial(pacing, {"load": load, "scheme": scheme, "seconds": seconds, "seed": seed})
        for seed in range(runs)
        for load in loads
        for scheme in SCHEMES
    ]


def slow_down(lab: Lab, seconds: float) -> None:
    """Each frame that b's helper sends into its LAN costs it about so much more CPU time.

    A veth delivers on the sender's thread, so that thread runs the idle rules at the other end.
    """

    def spend(jumps: int) -> None:
        rules = "flush chain netdev slow in;" + "add rule netdev slow in jump idle;" * jumps
        lab.run("lan-b", "nft", rules)

    hook, idle = "type filter hook ingress device edge priority 0;", "meta mark 1;" * 500
    lab.run(
        "lan-b", "nft", f"table netdev slow {{ chain idle {{ {idle} }}; chain in {{ {hook} }}; }}"
    )
    with lab.entered("edge-b"), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as port:
        port.bind(("lan0", 0))
        spend(50)
        cost = min(timeit.repeat(lambda: port.send(bytes(60)), number=1, repeat=100))
    spend(round(50 * seconds / cost))


@contextmanager
def _rivals(lab: Lab, load: str) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Stopped programs, on the one core that the receiver's packet thread is bound to."""
    core, helper = max(os.sched_getaffinity(0)), lab.part_pid("helper-b")
    for task in Path(f"/proc/{helper}/task").iterdir():
        if (task / "comm").read_text().strip() == "packets":
            os.sched_setaffinity(int(task.name), {core})
    with ExitStack() as stack:
        rivals = []
        for _ in range(_PROGRAMS if LOADS[load] else 0):
            words = ("taskset", "-c", str(core), sys.executable, "-c", _PROGRAM.format(LOADS[load]))
            # In a node, so that it ends with the lab. A session of its own makes it weigh as much
            # as the helper where the kernel shares cores between sessions.
            rival = subprocess.Popen(lab.command("edge-b", words), start_new_session=True)
            stack.enter_context(rival)
            stack.callback(rival.kill)
            rivals.append(rival)
        time.sleep(0.5 * bool(rivals))
        _tell(rivals, signal.SIGSTOP)
        yield rivals


def _tell(rivals: Sequence[subprocess.Popen[bytes]], number: int) -> None:
    for rival in rivals:
        rival.send_signal(number)


def _delivered(lab: Lab) -> int:
    """The frames that b's edge has sent into its LAN."""
    lines = Path(f"/proc/{lab.pid('edge-b')}/net/dev").read_text().splitlines()
    return next(int(line.split()[10]) for line in lines if line.split()[0] == "lan0:")


def pacing(load: str, scheme: str, seconds: int, seed: int) -> Json:
    settings = LabSettings(("linux", "linux"), "rs:60:1", _LINK)
    with (
        lifecycle.running(settings) as lab,
        Client(site=layout.A.name) as sender,
        Client(site=layout.B.name) as receiver,
        _rivals(lab, load) as rivals,
    ):

        def counts() -> Json:
            titrator = sender.status().titrator
            sent = titrator.outcomes["original_sent"] if titrator else 0
            return {"sent": sent, "delivered": _delivered(lab), "ns": time.monotonic_ns()}

        slow_down(lab, _COST)
        # In-order release has the traffic pass through the helper.
        keys = {"in_order": True, "hold": "1ms", "rate_control": scheme}
        receiver.patch_config({"peers": {layout.A.name: keys}})
        with Stream(lab, "a1", "b1", 1.3 / _COST, [1500]):
            time.sleep(1)
            before = counts()
            time.sleep(1)
            flat_out = growth(before, counts())
        capacity = 1e9 * flat_out["delivered"] / flat_out["ns"]

        rate = f"{_OVER * capacity * _FRAME * 8:.0f}bit/s"
        peers = {layout.B.name: {"rate_control": scheme}}
        sender.patch_config({"titration": {"rate": rate}, "peers": peers})
        time.sleep(0.5)
        before = counts()
        with Stream(lab, "a1", "b1", 1.02 * _OVER * capacity, [1500]):
            for _ in range(max(1, round(seconds / _PERIOD))):
                time.sleep(_PERIOD - _STALL)
                _tell(rivals, signal.SIGCONT)
                time.sleep(_STALL)
                _tell(rivals, signal.SIGSTOP)
            during = growth(before, counts())
        time.sleep(1.2)
        in_all = growth(before, counts())
    return {
        "capacity_bps": capacity * _FRAME * 8,
        "goodput_bps": 8e9 * _FRAME * during["delivered"] / during["ns"],
        "loss": max(0, 1 - in_all["delivered"] / in_all["sent"]),
        "warnings": [],
    }
