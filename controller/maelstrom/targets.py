"""What each target can do."""

from dataclasses import dataclass

from maelstrom.codes import MAX_SPAN, Code
from maelstrom.errors import MaelstromError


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
    # Whether its pipeline makes the segments of repairs with multicast groups.
    multicast: bool = False

    def check_code(self, code: Code | None) -> None:
        if code and max(code.interleaves) > self.max_interleave:
            raise MaelstromError(
                f"{code}: interleaves go up to {self.max_interleave} on the {self.name} target"
            )


TARGETS = {
    target.name: target
    for target in (
        Target("linux", has_switch=False, max_interleave=MAX_SPAN, max_length=9216),
        Target("bmv2", tick_bytes=1514, multicast=True),
        Target("dpdk"),
    )
}
