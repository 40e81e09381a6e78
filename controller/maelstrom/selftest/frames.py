"""The test's site and its frames. Their addresses are those set aside for benchmarks (RFC 2544)."""

import random
import struct
from dataclasses import replace
from ipaddress import ip_address, ip_network

from maelstrom.dataplane.p4.entries import ETHER_TYPES
from maelstrom.model.codes import Code
from maelstrom.model.site import Peer, Site

# Every MAC of the test starts so, which tells its frames from any others.
MARK = bytes.fromhex("026d7374")
HOST, ROUTER, EDGE = (MARK + bytes([0, last]) for last in (1, 254, 253))
NEAR = {4: ip_network("198.18.0.0/24"), 6: ip_network("2001:2:0:1::/64")}
FAR = {4: ip_network("198.19.0.0/24"), 6: ip_network("2001:2:0:2::/64")}
COOKIE = (0x53454C46, 0x0123456789ABCDEF)

# docs/helper.md describes the shim.
SHIM = b"\x88\xb5"
SHIM_BYTES = 16
FRAME, CARRIER, TICK, RELAYED = 1, 3, 4, 6
_EXPERIMENTAL = 253
# Either side of the sizes at which a pipeline takes another row, or a repair another segment.
_EDGES = (40, 41, 45, 255, 256, 257, 511, 513, 767, 769, 1024, 1025, 1279, 1281)


def site_like(site: Site, channel: int, code: Code, delayed: bool) -> Site:
    """It has the real one's switch, envelope and MTU, and one peer whose bins are always due."""
    version = site.edge.address.version
    far = ip_address(FAR[version][253])
    peer = Peer("selftest", channel, far, tuple(FAR.values()), code, delayed=delayed, flush_age=0)
    edge = replace(site.edge, address=ip_address(NEAR[version][253]), mac=EDGE.hex(":"))
    # A software switch on a busy machine may keep a repair queued beyond the usual limit.
    repairs = replace(site.repairs, max_wait=2)
    prefixes = tuple(NEAR.values())
    return Site(site.name, site.target, site.attachment, edge, prefixes, (peer,), repairs=repairs)


def framed(packet: bytes, vlan: int | None, to: bytes = ROUTER, source: bytes = HOST) -> bytes:
    """Padding that is not zero shows whether it gets into a repair."""
    tag = struct.pack("!HH", 0x8100, vlan) if vlan else b""
    ether_type = ETHER_TYPES[packet[0] >> 4].to_bytes(2)
    return (to + source + tag + ether_type + packet).ljust(60 + len(tag), b"\xee")


def packet(dice: random.Random, length: int, version: int = 4, inward: bool = False) -> bytes:
    source, destination = (FAR, NEAR) if inward else (NEAR, FAR)
    ends = source[version][1].packed + destination[version][1].packed
    hops, marks = dice.randrange(1, 256), dice.randrange(256)
    if version == 6:
        first = 6 << 28 | marks << 20 | dice.randrange(2**20)
        header = struct.pack("!IHBB", first, length - 40, _EXPERIMENTAL, hops) + ends
    else:
        start = struct.pack("!BBH4xBB", 0x45, marks, length, hops, _EXPERIMENTAL)
        header = start + (-int.from_bytes(start + ends) % 0xFFFF).to_bytes(2) + ends
    return header + dice.randbytes(length - len(header))


def mixed(dice: random.Random, count: int, longest: int) -> list[bytes]:
    """Packets of both families, and of every size that a pipeline treats differently."""
    lengths = [length for length in (*_EDGES, longest - 1, longest) if length <= longest]
    lengths += (dice.randint(40, longest) for _ in range(count - len(lengths)))
    dice.shuffle(lengths)
    return [packet(dice, length, dice.choice((4, 6))) for length in lengths]


def plain(dice: random.Random, length: int) -> bytes:
    """Not IP, so that a NIC keeps it in one queue with the shim's frames."""
    return ROUTER + HOST + SHIM + bytes(2) + dice.randbytes(length - SHIM_BYTES)


def shimmed(kind: int, side: int, body: bytes) -> bytes:
    return bytes(12) + SHIM + bytes([kind, side]) + body


def relayed(dice: random.Random, port: int, length: int) -> bytes:
    """The switch puts it into that port's low-priority queue, as it is."""
    return (
        port.to_bytes(6) + HOST + SHIM + bytes([RELAYED, 0]) + dice.randbytes(length - SHIM_BYTES)
    )


def tick(channel: int, bins: list[int], length: int) -> bytes:
    body = struct.pack("!HI4H", channel, 1 << 20, *[*bins, 0, 0, 0][:4])
    return shimmed(TICK, 0, body).ljust(length, b"\0")


def is_ours(frame: bytes) -> bool:
    return MARK in (frame[6:10], frame[SHIM_BYTES + 6 :][:4])


def filled_carrier(frame: bytes) -> bytes | None:
    """What the helper would answer, if this asks for a carrier."""
    if frame[12:15] != SHIM + bytes([CARRIER]):
        return None
    return frame.ljust(int.from_bytes(frame[SHIM_BYTES:][:2]), b"\0")
