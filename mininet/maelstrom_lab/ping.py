"""The round trip of a ping, beside other traffic."""

import re
import signal
import subprocess
import tempfile
from collections.abc import Iterable
from typing import Self

from maelstrom_lab.lab import Lab
from maelstrom_lab.layout import host_address

_PERCENTILES = {"median": 0.5, "p95": 0.95, "p99": 0.99}


def percentiles(seconds: Iterable[float]) -> dict[str, float]:
    """Empty where there are no times."""
    if not (times := sorted(seconds)):
        return {}
    found = {name: times[int(len(times) * share)] for name, share in _PERCENTILES.items()}
    return found | {"mean": sum(times) / len(times), "longest": times[-1]}


class Ping:
    """Ten a second while its `with` block lasts. Then `round_trip` has their percentiles."""

    def __init__(self, lab: Lab, source: str, sink: str) -> None:
        self.round_trip: dict[str, float] = {}
        words = ("env", "LC_ALL=C", "ping", "-n", "-i", "0.1", host_address(sink))
        self._command = lab.command(source, words)

    def __enter__(self) -> Self:
        self._output = tempfile.TemporaryFile()
        self._process = subprocess.Popen(self._command, stdout=self._output)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.send_signal(signal.SIGINT)
        self._process.wait()
        with self._output as output:
            output.seek(0)
            # A duplicate's line goes on after the time.
            times = re.findall(rb"time=([\d.]+) ms$", output.read(), re.MULTILINE)
        self.round_trip = percentiles(float(each) / 1000 for each in times)
