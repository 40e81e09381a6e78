"""Test traffic through the hosts' own kernel sockets."""

import random
import socket
import struct
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Self

from maelstrom.model.errors import MaelstromError
from maelstrom_lab.lab import Lab
from maelstrom_lab.layout import FAMILIES, host_address

IMIX = [40] * 7 + [576] * 4 + [1500]
_CHUNK = 1 << 16
# A prime, so that a misplaced segment never happens to hold the right bytes.
_PERIOD = 1_000_003
SO_RCVBUFFORCE = 33
# Of tcpi_total_retrans in struct tcp_info.
_RETRANSMITS_OFFSET = 100
# Given a server's address, it returns that of a proxy for it.
Proxy = Callable[[tuple[str, int]], tuple[str, int]]


def has_congestion_control(name: str) -> bool:
    with socket.socket() as probe:
        try:
            probe.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, name.encode())
        except FileNotFoundError:
            return False
    return True


def connection(
    stack: ExitStack,
    lab: Lab,
    source: str,
    sink: str,
    congestion: str,
    version: int = 4,
    proxy: Proxy | None = None,
) -> tuple[socket.socket, socket.socket]:
    """The two ends of a TCP connection, which `stack` closes."""
    family = FAMILIES[version]
    sender = stack.enter_context(lab.socket(source, family, socket.SOCK_STREAM))
    sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, congestion.encode())
    # Closing then resets, so that nothing unsent lingers into the next measurement.
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with lab.socket(sink, family, socket.SOCK_STREAM) as listener:
        listener.bind((host_address(sink, version), 0))
        listener.listen()
        try:
            for end in (listener, sender):
                end.settimeout(20)
            server = listener.getsockname()
            sender.connect(proxy(server) if proxy else server)
            receiver = stack.enter_context(listener.accept()[0])
        except OSError as error:
            raise MaelstromError(f"{source} cannot connect to {sink}: {error}") from None
    sender.settimeout(None)
    return sender, receiver


class Flow:
    """One TCP connection that sends as fast as it can for as long as its `with` block lasts.

    The receiver checks every byte. A `window` caps the bytes in flight, roughly.
    """

    def __init__(
        self,
        lab: Lab,
        source: str,
        sink: str,
        congestion: str = "cubic",
        version: int = 4,
        window: int | None = None,
        proxy: Proxy | None = None,
    ) -> None:
        self.received = 0
        self.intact = True
        block = random.Random(0).randbytes(_PERIOD)
        self._pattern = block + block[:_CHUNK]
        with ExitStack() as stack:
            self._sender, self._receiver = connection(
                stack, lab, source, sink, congestion, version, proxy
            )
            if window:
                self._sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, window // 2)
            self._sockets = stack.pop_all()
        self._threads = [
            threading.Thread(target=run, daemon=True) for run in (self._send, self._read)
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        for end in (self._sender, self._receiver):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self._sockets.close()

    def goodput(self, seconds: float) -> float:
        """Wait for so long, and return the bit/s that came meanwhile."""
        started, received = time.monotonic(), self.received
        time.sleep(seconds)
        return 8 * (self.received - received) / (time.monotonic() - started)

    @property
    def retransmits(self) -> int:
        info = self._sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _RETRANSMITS_OFFSET + 4)
        return int(struct.unpack_from("I", info, _RETRANSMITS_OFFSET)[0])

    def _send(self) -> None:
        pattern, offset = memoryview(self._pattern), 0
        with suppress(OSError):
            while True:
                offset = (offset + self._sender.send(pattern[offset : offset + _CHUNK])) % _PERIOD

    def _read(self) -> None:
        with suppress(OSError):
            while data := self._receiver.recv(_CHUNK):
                self.intact &= self._pattern.startswith(data, self.received % _PERIOD)
                self.received += len(data)


class Datagrams:
    """Numbered UDP packets from one host to another. Nothing retransmits them."""

    def __init__(self, lab: Lab, source: str, sink: str, version: int = 4) -> None:
        self.sent: list[bytes] = []
        self._arrived: list[bytes] = []
        self._headers = 28 if version == 4 else 48
        self._random = random.Random()
        self.sender = lab.socket(source, FAMILIES[version], socket.SOCK_DGRAM)
        self.receiver = lab.socket(sink, FAMILIES[version], socket.SOCK_DGRAM)
        self.receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self.receiver.bind((host_address(sink, version), 0))
        self.receiver.setblocking(False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.sender.close()
        self.receiver.close()

    def send(self, count: int, a_second: float, ip_length: int) -> None:
        start, sink = time.monotonic(), self.receiver.getsockname()
        for number in range(count):
            time.sleep(max(0, start + number / a_second - time.monotonic()))
            filler = self._random.randbytes(ip_length - self._headers - 4)
            self.sent.append(len(self.sent).to_bytes(4) + filler)
            self.sender.sendto(self.sent[-1], sink)

    def arrived(self) -> list[bytes]:
        """Every payload so far, in order of arrival."""
        with suppress(BlockingIOError):
            while True:
                self._arrived.append(self.receiver.recv(_CHUNK))
        return self._arrived


class Stream:
    """UDP at a steady rate, for as long as its `with` block lasts. Nobody reads it."""

    def __init__(
        self, lab: Lab, source: str, sink: str, a_second: float, ip_lengths: Sequence[int]
    ) -> None:
        self._sender = lab.socket(source, socket.AF_INET, socket.SOCK_DGRAM)
        self._receiver = lab.socket(sink, socket.AF_INET, socket.SOCK_DGRAM)
        self._receiver.bind((host_address(sink), 0))
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._send, args=(a_second, ip_lengths), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._sender.close()
        self._receiver.close()

    def _send(self, a_second: float, ip_lengths: Sequence[int]) -> None:
        dice, sink = random.Random(0), self._receiver.getsockname()
        start, sent = time.monotonic(), 0
        while not self._done.wait(max(0.001, 1 / a_second)):
            while sent < (time.monotonic() - start) * a_second:
                self._sender.sendto(sent.to_bytes(8).ljust(dice.choice(ip_lengths) - 28), sink)
                sent += 1
