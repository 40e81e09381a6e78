"""How long the messages of a thin TCP stream take, beside steady traffic."""

import socket
import struct
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from maelstrom.model.errors import MaelstromError
from maelstrom_lab.lab import Lab
from maelstrom_lab.traffic import Stream, connection

MESSAGES_A_SECOND = 200
# The share of the link that the demo and the benchmark keep in use beside the stream.
BESIDE = 0.1
_PERCENTILES = {"median": 0.5, "p99": 0.99, "p999": 0.999}
_MESSAGE = struct.Struct("d192x")


def _send(sender: socket.socket, count: int) -> None:
    start = time.monotonic()
    for number in range(count):
        time.sleep(max(0, start + number / MESSAGES_A_SECOND - time.monotonic()))
        sender.sendall(_MESSAGE.pack(time.monotonic()))


def _receive(receiver: socket.socket, count: int) -> list[float]:
    with receiver.makefile("rb") as stream:
        sent = (_MESSAGE.unpack(stream.read(_MESSAGE.size))[0] for _ in range(count))
        return [-at + time.monotonic() for at in sent]


def measure(
    lab: Lab, congestion_controls: Sequence[str], beside: float, warm_up: int, seconds: int
) -> list[dict[str, float]]:
    """One stream from a1 to b1 for each, all at once, beside so many bit/s of full-size UDP."""
    count = (warm_up + seconds) * MESSAGES_A_SECOND
    with ExitStack() as stack, ThreadPoolExecutor(2 * len(congestion_controls)) as pool:
        stack.enter_context(Stream(lab, "a2", "b2", beside / 8 / 1514, [1500]))
        results = []
        for name in congestion_controls:
            sender, receiver = connection(stack, lab, "a1", "b1", name)
            sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for end in (sender, receiver):
                end.settimeout(20)
            pool.submit(_send, sender, count)
            results.append(pool.submit(_receive, receiver, count))
        try:
            times = [sorted(each.result()[warm_up * MESSAGES_A_SECOND :]) for each in results]
        except OSError as error:
            raise MaelstromError(f"the thin stream stalled: {error}") from None
    return [
        {name: each[int(len(each) * share)] for name, share in _PERCENTILES.items()}
        | {"mean": sum(each) / len(each), "longest": each[-1]}
        for each in times
    ]
