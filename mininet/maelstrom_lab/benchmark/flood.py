"""As many packets of 64 bytes as a host can send, over a link that loses 1%."""

import json
import socket
import struct
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from maelstrom_lab import lifecycle
from maelstrom_lab.benchmark.paths import megabytes
from maelstrom_lab.benchmark.rows import Row
from maelstrom_lab.lab import Lab
from maelstrom_lab.layout import host_address
from maelstrom_lab.settings import LabSettings, LinkSettings
from maelstrom_lab.traffic import SO_RCVBUFFORCE

_LINK = LinkSettings(rate=0, delay=0.001, loss=0.01)
_PORT, _UDP_SEGMENT = 9, 103
_PAYLOAD = struct.Struct("!Q28x")
# The kernel cuts each write into so many packets.
_AT_ONCE = 64
# They wait in the receiver's socket until the flood is over.
_PACKETS, _BUFFER = 400_000, 1 << 29


@dataclass
class Outcome:
    # Those that the link brought to the far edge.
    arrived: int = 0
    distinct: int = 0
    copies: int = 0
    megabytes: tuple[float, ...] = ()


def _flood(lab: Lab, first: int, count: int) -> list[bytes]:
    with (
        lab.socket("a1", socket.AF_INET, socket.SOCK_DGRAM) as sender,
        lab.socket("b1", socket.AF_INET, socket.SOCK_DGRAM) as receiver,
    ):
        receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, _BUFFER)
        receiver.bind((host_address("b1"), _PORT))
        sender.setsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT, _PAYLOAD.size)
        payloads = b"".join(map(_PAYLOAD.pack, range(first, first + count)))
        for start in range(0, len(payloads), step := _AT_ONCE * _PAYLOAD.size):
            sender.sendto(payloads[start : start + step], receiver.getsockname())
        came = []
        receiver.settimeout(1.5)
        with suppress(TimeoutError):
            while True:
                came.append(receiver.recv(_PAYLOAD.size))
        return came


def measure(code: str, floods: int, packets: int = _PACKETS) -> Outcome:
    found = Outcome()
    with lifecycle.running(LabSettings(("linux", "linux"), code, _LINK)) as lab:
        chain = f"type filter hook postrouting priority 0; udp dport {_PORT} counter name flood"
        lab.run(
            "router-b", "nft", f"table ip bench {{ counter flood {{}}; chain c {{ {chain}; }}; }}"
        )
        # Each time, a little traffic has the far edge keep order before the flood.
        sizes = [_AT_ONCE * 8, packets] * floods
        for number, size in enumerate(sizes):
            came = _flood(lab, sum(sizes[:number]), size)
            found.distinct += len(set(came))
            found.copies += len(came)
            found.megabytes += (megabytes(lab),)
        with lab.entered("router-b"):
            listed = json.loads(subprocess.check_output(["nft", "--json", "list", "counters"]))
        found.arrived = listed["nftables"][-1]["counter"]["packets"]
    return found


def rows(floods: int) -> Iterator[Row]:
    ours, bare = measure("auto", floods), measure("off", 1)
    share, other = (100 * each.distinct / each.arrived for each in (ours, bare))
    yield Row("flood of 64 B: through the far edge", share, "%", "the code off", other, goal=1)
    twice = ours.copies - ours.distinct
    yield Row("flood of 64 B: came twice", twice, "packets", "came", ours.distinct, met=not twice)
    last, halfway = ours.megabytes[-1], ours.megabytes[floods - 1]
    work = "flood of 64 B: helper's memory"
    yield Row(work, last, "MB", "halfway", halfway, met=last <= 1.05 * halfway)
