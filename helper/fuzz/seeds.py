"""Writes the fuzzer's first inputs under the given folder, from the wire format's test vectors."""

import gzip
import json
import sys
from pathlib import Path

from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap, wrpcapng

VECTORS = json.loads((Path(__file__).parents[2] / "docs/vectors.json").read_text())
LINK = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")

repairs, captures = (Path(sys.argv[1], name) for name in ("repair", "pcap"))
for folder in (repairs, captures):
    folder.mkdir(parents=True, exist_ok=True)
for number, case in enumerate(VECTORS["repairs"] + VECTORS["blocks"]):
    texts = [text for step in case["steps"] for text in (step.get("member"), *step["sent"]) if text]
    # Without its first packet, so that there is something to rebuild.
    packets = [bytes.fromhex(text) for text in texts[1:]]
    (repairs / str(number)).write_bytes(b"".join(packets))
    frames = [LINK / (IP if packet[0] >> 4 == 4 else IPv6)(packet) for packet in packets]
    for frame in frames:
        frame.time = number
    wrpcap(str(captures / f"{number}.pcap"), frames, nano=number % 2 == 1)
    wrpcapng(str(captures / f"{number}.pcapng"), frames)
(captures / "0.gz").write_bytes(gzip.compress((captures / "0.pcap").read_bytes(), mtime=0))
