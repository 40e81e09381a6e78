"""The repairs that a switch owes, from the helper's own encoder, and how a switch's differ."""

from collections.abc import Sequence
from dataclasses import dataclass

from maelstrom.dataplane.p4.entries import HEADER_BYTES, RECIPE_ENTRY_BYTES
from maelstrom.model.site import Site
from maelstrom.planning import simulator
from maelstrom.selftest import frames

# The repair header of docs/wire-format.md, and its distance from the UDP checksum.
_HEADER, _LAYER, _SEQUENCE, _COUNT, _AGE, _OFFSET = 20, 6, 8, 13, 16, 18
_CHECKSUM = -16


@dataclass(frozen=True)
class Segment:
    frame: bytes
    # Where its repair header starts.
    start: int

    def _field(self, at: int, length: int) -> int:
        return int.from_bytes(self.frame[self.start + at :][:length])

    @property
    def layer(self) -> int:
        return self._field(_LAYER, 1) & 0x0F

    @property
    def sequence(self) -> int:
        return self._field(_SEQUENCE, 4)

    @property
    def name(self) -> str:
        part = "second segment of the " if self._field(_OFFSET, 2) else ""
        return f"the {part}repair of layer {self.layer} after packet {self.sequence}"

    def without(self, at: int) -> "Segment":
        at += self.start
        return Segment(self.frame[:at] + bytes(2) + self.frame[at + 2 :], self.start)

    def difference(self, made: bytes) -> str | None:
        """The age is the one field that depends on a clock."""
        made, owed = Segment(made, self.start).without(_AGE).frame, self.frame
        if made == owed:
            return None
        if len(made) != len(owed):
            return f"{self.name} has {len(made)} bytes, and should have {len(owed)}"
        at = next(at for at, byte in enumerate(made) if byte != owed[at])
        recipe = 0 if self._field(_OFFSET, 2) else RECIPE_ENTRY_BYTES * self._field(_COUNT, 1)
        ends = {
            "envelope": self.start,
            "header": self.start + _HEADER,
            "XOR": len(owed) - recipe,
            "recipe": len(owed),
        }
        part = next(part for part, end in ends.items() if at < end)
        return (
            f"{self.name} is wrong in its {part}: byte {at} of the frame is "
            f"0x{made[at]:02x}, and should be 0x{owed[at]:02x}"
        )


@dataclass(frozen=True)
class Owed:
    # After each packet.
    fired: list[list[Segment]]
    # By the bins that are left.
    flushed: list[Segment]


def owed(site: Site, epoch: int, packets: Sequence[bytes]) -> Owed:
    [peer], edge = site.peers, site.edge
    channel = {
        "code": str(peer.code),
        "delayed": peer.delayed,
        "channel": peer.channel,
        "epoch": epoch,
        "wan_mtu": edge.wan_mtu,
        "source": str(edge.address),
        "destination": str(peer.address),
        **{key: getattr(site.repairs, key) for key in ("port", "dscp", "source_ports")},
        "cookie": frames.COOKIE,
        "packets": list(map(list, packets)),
    }
    start = (18 if edge.vlan else 14) + HEADER_BYTES[edge.address.version] - _HEADER

    def segments(made: list[list[int]]) -> list[Segment]:
        whole = (frames.framed(bytes(each), edge.vlan, source=frames.EDGE) for each in made)
        # A switch leaves the UDP checksum at zero, on IPv6 too.
        return [Segment(frame, start).without(_CHECKSUM) for frame in whole]

    found = simulator.run(channel, "repairs")
    return Owed(list(map(segments, found["fired"])), segments(found["flushed"]))


def first_wrong(due: Sequence[Segment], made: Sequence[bytes]) -> str | None:
    """Of the segments that came. Those that did not are the caller's to name."""
    left = {segment.name: segment for segment in due}
    for frame in made:
        name = Segment(frame, due[0].start).name if due else "a repair"
        if name not in left:
            return f"{name} came, but was not due"
        if difference := left.pop(name).difference(frame):
            return difference
    return None
