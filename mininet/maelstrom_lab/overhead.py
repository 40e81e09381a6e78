"""What protection costs thin traffic, whose bins are flushed before they fill."""

import time
from collections.abc import Iterator
from typing import Any

from maelstrom.model.errors import MaelstromError
from maelstrom_lab.counts import growth
from maelstrom_lab.lab import Lab
from maelstrom_lab.traffic import Datagrams

RATES = (1, 50, 1000)
SECONDS = 10
_SMALL = 64
# At the default code and flush age, the last bin is due after 0.41 s.
_SETTLE = 1.5


def measure(lab: Lab) -> Iterator[dict[str, Any]]:
    """Send evenly spaced UDP from a1 to b1, and yield edge a's counts for each rate and size."""
    if lab.settings.code == "off":
        raise MaelstromError("the code is off, so there is no overhead: start the lab with a code")
    lab.wait_until_protecting()
    for ip_length in (_SMALL, min(lab.settings.lan_mtu, lab.settings.wan_mtu)):
        for rate in RATES:
            before = lab.channel("a", "b")["sent"]
            with Datagrams(lab, "a1", "b1") as datagrams:
                datagrams.send(rate * SECONDS, rate, ip_length)
                time.sleep(_SETTLE)
            sent = growth(before, lab.channel("a", "b")["sent"])
            if not sent["bytes"]:
                raise MaelstromError(f"edge a did not protect packets of {ip_length} bytes")
            yield {
                "packets_a_second": rate,
                "ip_length": ip_length,
                "packets": sent["packets"],
                "flushes": sent["flushes"],
                "repair_bps": round(8 * sent["repair_bytes"] / SECONDS),
                "overhead": sent["repair_bytes"] / sent["bytes"],
            }
