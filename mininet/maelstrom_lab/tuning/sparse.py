"""Traffic that leaves the link idle between its packets: a call, queries and short fetches."""

import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from maelstrom_lab.lab import Lab
from maelstrom_lab.layout import host_address
from maelstrom_lab.traffic import Datagrams

CALL_PPS, QUERIES_A_SECOND = 50, 2
FETCH_BYTES = 100_000
_CALL_PAYLOAD, _QUERY, _ANSWER = 172, 40, 120
# What has not come by then is lost. Resolvers ask again after a second or more.
_PATIENCE = 1.0
_FETCH_PAUSE, _FETCH_PATIENCE = 2.0, 20.0
_SO_TIMESTAMPNS = 35
_STAMP, _TIMESPEC = struct.Struct("Id"), struct.Struct("ll")


def _paced(count: int, a_second: float) -> Iterator[int]:
    start = time.monotonic()
    for number in range(count):
        time.sleep(max(0, start + number / a_second - time.monotonic()))
        yield number


@contextmanager
def _serving(server: socket.socket, serve_one: Callable[[], None]) -> Iterator[None]:
    def serve() -> None:
        while not done.is_set():
            with suppress(OSError):
                serve_one()

    server.settimeout(0.1)
    done, thread = threading.Event(), threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def call(lab: Lab, seconds: int) -> list[float | None]:
    """How long each packet of 200 bytes took from a1 to b1, by the kernel's time of arrival."""
    took: list[float | None] = [None] * (seconds * CALL_PPS)
    with Datagrams(lab, "a1", "b1") as ends:
        ends.receiver.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        sink = ends.receiver.getsockname()
        for number in _paced(len(took), CALL_PPS):
            ends.sender.sendto(_STAMP.pack(number, time.time()).ljust(_CALL_PAYLOAD), sink)
        time.sleep(_PATIENCE)
        with suppress(BlockingIOError):
            while True:
                data, [(_, _, stamp)], _, _ = ends.receiver.recvmsg(_CALL_PAYLOAD, 64)
                (number, sent), (whole, nanos) = _STAMP.unpack_from(data), _TIMESPEC.unpack(stamp)
                took[number] = took[number] or whole + nanos / 1e9 - sent
    return took


def queries(lab: Lab, seconds: int) -> list[float | None]:
    """How long each answer took. Each query has a new port, and is not asked again."""

    def answer() -> None:
        server.sendto(bytes(_ANSWER), server.recvfrom(_QUERY)[1])

    def ask(_: int) -> float | None:
        with lab.socket("a1", socket.AF_INET, socket.SOCK_DGRAM) as client, suppress(TimeoutError):
            client.settimeout(_PATIENCE)
            start = time.monotonic()
            client.sendto(bytes(_QUERY), server.getsockname())
            client.recv(_ANSWER)
            return time.monotonic() - start
        return None

    with lab.socket("b1", socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind((host_address("b1"), 53))
        with _serving(server, answer), ThreadPoolExecutor(2 * QUERIES_A_SECOND) as pool:
            return list(pool.map(ask, _paced(seconds * QUERIES_A_SECOND, QUERIES_A_SECOND)))


def fetches(lab: Lab, seconds: int) -> list[float]:
    """How long b1 took from connecting to the last byte. A fetch that fails counts as 20 s."""

    def serve() -> None:
        with server.accept()[0] as client:
            client.settimeout(_FETCH_PATIENCE)
            client.recv(1)
            client.sendall(bytes(FETCH_BYTES))

    def fetch() -> float:
        with lab.socket("b1", socket.AF_INET, socket.SOCK_STREAM) as client, suppress(OSError):
            client.settimeout(_FETCH_PATIENCE)
            start = time.monotonic()
            client.connect(server.getsockname())
            client.sendall(b"?")
            with client.makefile("rb") as stream:
                if len(stream.read(FETCH_BYTES)) == FETCH_BYTES:
                    return time.monotonic() - start
        return _FETCH_PATIENCE

    with lab.socket("a1", socket.AF_INET, socket.SOCK_STREAM) as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")
        server.bind((host_address("a1"), 0))
        server.listen()
        with _serving(server, serve):
            end = time.monotonic() + seconds
            took = [fetch()]
            while time.monotonic() + _FETCH_PAUSE < end:
                time.sleep(_FETCH_PAUSE)
                took.append(fetch())
            return took
