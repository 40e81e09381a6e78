"""Writes the fuzzer's first inputs under the given folder, from the wire format's test vectors."""

import gzip
import json
import sys
from pathlib import Path

from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap, wrpcapng

VECTORS = json.loads((Path(__file__).parents[2] / "docs/vectors.json").read_text())
LINK = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
COOKIE_BYTES = 14


def message_in(text: str) -> bytes:
    packet = bytes.fromhex(text)
    return packet[28 if packet[0] >> 4 == 4 else 48 :]


def enveloped(payload: bytes) -> bytes:
    """As in a protected capture. A UDP checksum would stop nearly every mutation."""
    ends = IP(src="192.0.2.235", dst="198.51.100.235", ttl=255)
    return bytes(ends / UDP(sport=49152, dport=6235, chksum=0) / payload)


repairs, captures = (Path(sys.argv[1], name) for name in ("repair", "pcap"))
for folder in (repairs, captures):
    folder.mkdir(parents=True, exist_ok=True)
cases = [case for kind in ("repairs", "blocks", "windows", "tallies") for case in VECTORS[kind]]
for number, case in enumerate(cases):
    live, captured = [], []
    for step in case["steps"]:
        # Without its first packet, so that there is something to rebuild.
        members = [bytes.fromhex(step["member"])] if "member" in step and step["at_ms"] else []
        messages = [message_in(text) for text in step["sent"]]
        live += members + [enveloped(message) for message in messages]
        captured += members + [enveloped(message[COOKIE_BYTES:]) for message in messages]
    ask = bytes.fromhex(f"0200{case['envelope']['cookie']}{VECTORS['messages']['ask']}")
    (repairs / str(number)).write_bytes(b"".join([*live, enveloped(ask)]))
    frames = [LINK / (IP if packet[0] >> 4 == 4 else IPv6)(packet) for packet in captured]
    for frame in frames:
        frame.time = number
    wrpcap(str(captures / f"{number}.pcap"), frames, nano=number % 2 == 1)
    wrpcapng(str(captures / f"{number}.pcapng"), frames)
(captures / "0.gz").write_bytes(gzip.compress((captures / "0.pcap").read_bytes(), mtime=0))
