"""Frames from site A to site B, and the shim of docs/helper.md."""

import random
import struct

from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

LAN, WAN = 0, 1
FRAME, DIVERTED, CARRIER, TICK, RELAYED = 1, 2, 3, 4, 6
EXPERIMENTAL = 253


def ether(vlan=None, **fields):
    header = Ether(**{"src": "02:00:00:00:0a:01", "dst": "02:00:00:00:0a:fe", **fields})
    return header / Dot1Q(vlan=vlan) if vlan else header


def ipv4(**fields):
    return IP(**{"src": "10.1.0.1", "dst": "10.2.0.1", "id": 0, **fields})


def ipv6(**fields):
    return IPv6(**{"src": "fd00:1::1", "dst": "fd00:2::1", **fields})


def framed(packet, vlan=None, **fields):
    """Short frames are padded as a NIC pads them, but not with zeros."""
    return bytes(ether(vlan, **fields) / packet).ljust(60, b"\xee")


class Traffic:
    """Seeded packets of any IP length, with every field that routers rewrite in use."""

    def __init__(self, seed=1):
        self.random = random.Random(seed)

    def frame(self, length, version=4, vlan=None, **fields):
        ttl, tos = self.random.randrange(1, 256), self.random.randrange(256)
        if version == 4:
            header = ipv4(proto=EXPERIMENTAL, ttl=ttl, tos=tos, **fields)
        else:
            flow = self.random.randrange(2**20)
            header = ipv6(nh=EXPERIMENTAL, hlim=ttl, tc=tos, fl=flow, **fields)
        return framed(header / self.random.randbytes(length - {4: 20, 6: 40}[version]), vlan)

    def mixed(self, count, longest=1500):
        pick = self.random.choice
        return [
            self.frame(
                pick([40, 52, 576, longest, self.random.randint(40, longest)]),
                version=pick([4, 6]),
                vlan=pick([None, None, 7]),
            )
            for _ in range(count)
        ]


def network_offset(frame):
    return 18 if frame[12:14] == b"\x81\x00" else 14


def shimmed(kind, side, body):
    return bytes(12) + struct.pack("!HBB", 0x88B5, kind, side) + body


def tick(channel, credit, bins, size):
    numbers = [*bins, 0, 0, 0][:4]
    return shimmed(TICK, 0, struct.pack("!HI4H", channel, credit, *numbers)).ljust(size, b"\0")
