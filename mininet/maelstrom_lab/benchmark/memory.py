"""The codes in memory, on one core. helper/tools/bench does the timing."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from functools import partial

from maelstrom.model.codes import DEFAULT_CODE
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Recovery
from maelstrom.system import paths
from maelstrom_lab.benchmark.rows import Row
from maelstrom_lab.traffic import IMIX

_UNIT = "Mpacket/s"
_PAIRS = 5
_BLOCK_CODES = ("rs:30:6", "rs:60:6", "rlnc:60:6", "rs:240:10")
_SLIDING = "slide:100ms:1.6%:8"
_NO_ISAL = "ISA-L is not installed: run `apt install libisal2`"


def _time(
    batches: int,
    code: str = str(DEFAULT_CODE),
    lengths: Sequence[int] = (1500,),
    channels: int = 1,
    window: int = Recovery.window,
) -> dict[str, float]:
    """Nanoseconds a packet."""
    case = {"code": code, "lengths": lengths, "channels": channels, "window_bytes": window}
    text = json.dumps(case | {"loss": 0.01, "batches": batches})
    program = paths.binary("maelstrom-bench")
    done = subprocess.run([program], input=text, capture_output=True, text=True)
    if done.returncode:
        raise MaelstromError(f"timing {code} failed: {done.stderr.strip()}")
    found: dict[str, float] = json.loads(done.stdout)
    if found["recovered"] < 0.9 or found.get("same_as_isal") == 0:
        raise MaelstromError(f"{code} does not work, so its speed says nothing: {found}")
    return found


def _row(work: str, time: float, beside: str, other: float, goal: float | None = None) -> Row:
    warnings = [] if other else [_NO_ISAL]
    other_rate = 1000 / other if other else None
    return Row(work, 1000 / time, _UNIT, beside, other_rate, goal=goal, warnings=warnings)


def codes(batches: int) -> Iterator[Row]:
    for name, lengths in (("1500 B", [1500]), ("64 B", [64]), ("IMIX", IMIX)):
        found, goal = _time(batches, lengths=lengths), 0.25 if lengths == [1500] else None
        if goal:
            isal = found.get("isal", 0) + found.get("isal_crc", 0)
            yield _row(f"encode, {name}", found["encode"], "ISA-L (8,3) and CRC", isal, 1)
        yield _row(f"encode, {name}", found["encode"], "memcpy", found["memcpy"], goal)
        yield _row(f"recover, {name}", found["receive"], "memcpy", found["memcpy"], goal)
    for code in _BLOCK_CODES:
        found = _time(batches, code)
        isal, crc = found.get("isal", 0), found.get("isal_crc", 0)
        yield _row(f"encode {code}", found["encode"], "ISA-L", isal, 0.9)
        yield _row(f"encode {code}", found["encode"], "ISA-L and CRC", isal + crc)
    found = _time(batches, _SLIDING)
    for work, key in (("encode", "encode"), ("recover", "receive")):
        yield _row(f"{work} {_SLIDING}", found[key], "memcpy", found["memcpy"])


def scaling(batches: int) -> Iterator[Row]:
    """Each case takes turns with the usual one, and the median pair counts: noise lasts seconds."""
    each = max(1, batches // _PAIRS)
    for name, case in (
        ("window", partial(_time, window=10 * Recovery.window)),
        ("interleave", partial(_time, code="xor:8:11,191,409")),
        ("channels", partial(_time, channels=10)),
    ):
        pairs = [(case(each), _time(each)) for _ in range(_PAIRS)]
        for work, key in (("encode", "encode"), ("recover", "receive")):
            times = [(found[key], usual[key]) for found, usual in pairs]
            time, other = sorted(times, key=lambda pair: pair[0] / pair[1])[_PAIRS // 2]
            yield _row(f"{work}, 10 x {name}", time, "the usual", other)
