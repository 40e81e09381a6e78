"""What each target can do."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from maelstrom.model import cells
from maelstrom.model.codes import MAX_SPAN, Code
from maelstrom.model.errors import MaelstromError

# The ports of one of a Tofino's pipes.
MAX_LOOPBACKS = 16
# The port numbers of one.
PORTS_A_PIPE = 128


def _in_the_switch(codes: Iterable[Code | None]) -> list[Code]:
    return [code for code in codes if code and code.is_xor]


@dataclass(frozen=True)
class Target:
    name: str
    has_switch: bool = True
    max_peers: int = 64
    max_port: int = 500
    max_interleave: int = 128
    # The longest IP packet that it protects, whatever the WAN's MTU.
    max_length: int = 1500
    tick_bytes: int = 64
    # Whether its pipeline uses multicast groups.
    multicast: bool = False
    # Whether it runs the pipeline of p4src/tna, which walks a packet over loopback ports.
    walks: bool = False
    # Whether it is a chip: its port numbers name pipes, and its counters include the frame check.
    is_chip: bool = False
    # Whether it takes every second step of a walk by resubmission, which costs no port anything.
    resubmits: bool = False

    def check_code(self, code: Code | None) -> None:
        if code and code.is_xor and max(code.interleaves) > self.max_interleave:
            raise MaelstromError(
                f"{code}: interleaves go up to {self.max_interleave} on the {self.name} target"
            )
        self.check_together([code])

    def fits(self, codes: Iterable[Code | None]) -> bool:
        chosen = _in_the_switch(codes)
        narrow = all(
            max(c.interleaves) <= min(self.max_interleave, MAX_SPAN // c.r) for c in chosen
        )
        return narrow and not (self.walks and cells.needed(chosen) > cells.CELLS)

    def check_together(self, codes: Iterable[Code | None]) -> None:
        if self.walks and (needed := cells.needed(_in_the_switch(codes))) > cells.CELLS:
            raise MaelstromError(
                f"the codes up to here need {needed} cells, and the {self.name} target has "
                f"{cells.CELLS}: use smaller interleaves, an r of at most 16, or fewer "
                "peers or shards"
            )


# A tick of this size leaves 32 bytes behind its headers, which the walk eats in one pass.
_WALK_TICK = 62

TARGETS = {
    target.name: target
    for target in (
        Target("linux", has_switch=False, max_interleave=MAX_SPAN, max_length=9216),
        Target("bmv2", tick_bytes=1514, multicast=True),
        Target("dpdk"),
        Target("tofino", tick_bytes=_WALK_TICK, multicast=True, walks=True, is_chip=True),
        Target(
            "tofino2",
            tick_bytes=_WALK_TICK,
            multicast=True,
            walks=True,
            is_chip=True,
            resubmits=True,
        ),
        Target("bmv2-stepped", tick_bytes=_WALK_TICK, multicast=True, walks=True),
    )
}


def divert_names(port: str) -> tuple[str, str, str]:
    """On `linux`, a divert port's near end, its far end for the helper, and its macvlan."""
    stem = f"mael-{zlib.crc32(port.encode()):08x}"
    return f"{stem}k", f"{stem}h", f"{stem}m"
