"""Runs helper/tools/bench, which times work in memory."""

import json
import subprocess

from maelstrom.model.errors import MaelstromError
from maelstrom.model.json import Json
from maelstrom.system import paths
from maelstrom_lab.benchmark.rows import Row

LOSS = 0.01
_NO_ISAL = "ISA-L is not installed: run `apt install libisal2`"


def run(kind: str, name: str, case: Json) -> dict[str, float]:
    """Nanoseconds a packet."""
    text, program = json.dumps({kind: case | {"loss": LOSS}}), paths.binary("maelstrom-bench")
    done = subprocess.run([program], input=text, capture_output=True, text=True)
    if done.returncode:
        raise MaelstromError(f"timing {name} failed: {done.stderr.strip()}")
    found: dict[str, float] = json.loads(done.stdout)
    if found["recovered"] < 0.9 or found.get("same_as_isal") == 0:
        raise MaelstromError(f"{name} does not work, so its speed says nothing: {found}")
    return found


def row(work: str, time: float, beside: str, other: float, goal: float | None = None) -> Row:
    """Only ISA-L's time may be 0."""
    rate, warnings = (1000 / other, []) if other else (None, [_NO_ISAL])
    return Row(work, 1000 / time, "Mpacket/s", beside, rate, goal=goal, warnings=warnings)
