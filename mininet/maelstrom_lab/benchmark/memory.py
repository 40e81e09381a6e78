"""The codes alone, on one core."""

from collections.abc import Iterator, Sequence
from functools import partial

from maelstrom.model.codes import DEFAULT_CODE
from maelstrom.model.site import Recovery
from maelstrom_lab.benchmark import timing
from maelstrom_lab.benchmark.rows import Row
from maelstrom_lab.traffic import IMIX

_PAIRS = 5
_SLIDING = "slide:100ms:1.6%:8"
# Each beside the Reed-Solomon code that adds a packet to as many rows. The sliding window has 24
# over its 1,024 members.
_YARDSTICKS = {
    str(DEFAULT_CODE): (8, 3),
    "rs:30:6": (30, 6),
    "rs:60:6": (60, 6),
    "rlnc:60:6": (60, 6),
    "rs:240:10": (240, 10),
    _SLIDING: (120, 24),
}
# The same overhead as the sliding window, in a far weaker code.
_SAME_OVERHEAD = (240, 6)


def _time(
    batches: int,
    code: str = str(DEFAULT_CODE),
    lengths: Sequence[int] = (1500,),
    channels: int = 1,
    window: int = Recovery.window,
    isal: tuple[int, int] = (8, 3),
) -> dict[str, float]:
    case = {"code": code, "lengths": lengths, "channels": channels, "window_bytes": window}
    return timing.run("codes", code, case | {"isal": isal, "batches": batches})


def codes(batches: int) -> Iterator[Row]:
    def beside_isal(code: str, shape: tuple[int, int], goal: float | None) -> Row:
        found = _time(batches, code, isal=shape)
        other = found.get("isal", 0) + found.get("isal_crc", 0)
        beside = "ISA-L ({},{}) and CRC".format(*shape)
        return timing.row(f"encode {code}", found["encode"], beside, other, goal)

    yield from (beside_isal(code, shape, 1) for code, shape in _YARDSTICKS.items())
    yield beside_isal(_SLIDING, _SAME_OVERHEAD, None)
    for name, lengths in (("1500 B", [1500]), ("64 B", [64]), ("IMIX", IMIX)):
        found, goal = _time(batches, lengths=lengths), 0.25 if lengths == [1500] else None
        yield timing.row(f"encode, {name}", found["encode"], "memcpy", found["memcpy"], goal)
        yield timing.row(f"recover, {name}", found["receive"], "memcpy", found["memcpy"], goal)
    found = _time(batches, _SLIDING)
    yield timing.row(f"recover {_SLIDING}", found["receive"], "memcpy", found["memcpy"])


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
            yield timing.row(f"{work}, 10 x {name}", time, "the usual", other, 0.8)
