"""Datagrams between 1,000 address pairs, of which a router drops some that are marked for it.

So each missing one can be put down to the link or to an edge.
"""

import itertools
import random
import socket
import struct
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

from maelstrom.model.errors import MaelstromError
from maelstrom_lab.lab import Lab
from maelstrom_lab.layout import A, B
from maelstrom_lab.traffic import SO_RCVBUFFORCE

_SOURCES = [A.subnet.address(last, 4) for last in range(100, 140)]
_SINKS = [B.subnet.address(last, 4) for last in range(100, 125)]
_PORT = 6300
# Whether it is to be dropped, and its number.
_HEAD = struct.Struct("!?I")


@dataclass(frozen=True)
class Outcome:
    sent: int
    # Of those that the link let through.
    dropped: int
    garbled: int
    duplicates: int
    lost: int
    # When those were sent that the link dropped, and that stayed lost.
    unrecovered: list[float]


class Crowd:
    """From site a to site b, for as long as its `with` block lasts.

    A pair sends a `train` of packets at a time. Only the last may be dropped, since a helper that
    has just been given the pair rebuilds nothing of it until a packet has come.
    """

    def __init__(
        self, lab: Lab, a_second: float, loss: float, ip_length: int = 300, train: int = 2
    ) -> None:
        self._lab, self._a_second, self._loss, self._train = lab, a_second, loss, train
        self.lost: list[bytes] = []
        self._filler = ip_length - 28 - _HEAD.size
        self._sent: list[tuple[float, bytes]] = []
        self._arrived: Counter[bytes] = Counter()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        lab, stack = self._lab, self._stack
        for host, addresses in (("a1", _SOURCES), ("b1", _SINKS)):
            adding = (f"ip address replace {address}/24 dev eth0" for address in addresses)
            lab.run(host, "sh", "-c", " && ".join(adding))
        rule = f"type filter hook forward priority 0; udp dport {_PORT} @th,64,8 1 drop;"
        lab.run("router-a", "nft", f"table ip crowd {{ chain lose {{ {rule} }}; }}")
        stack.callback(lab.run, "router-a", "nft", "delete table ip crowd")
        self._receiver = stack.enter_context(lab.socket("b1", socket.AF_INET, socket.SOCK_DGRAM))
        self._receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self._receiver.bind(("", _PORT))
        self._senders = []
        for address in _SOURCES:
            sender = stack.enter_context(lab.socket("a1", socket.AF_INET, socket.SOCK_DGRAM))
            sender.bind((address, 0))
            self._senders.append(sender)
        # A packet that waits at a router for ARP is overtaken by its repair.
        self._receiver.settimeout(20)
        for sink in _SINKS:
            self._senders[0].sendto(bytes(8), (sink, _PORT))
        try:
            for _ in _SINKS:
                self._receiver.recv(8)
        except TimeoutError:
            stack.close()
            raise MaelstromError("site a does not reach site b") from None
        self._receiver.setblocking(False)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        # Until a while has passed with nothing more.
        time.sleep(0.5)
        while self._collect():
            time.sleep(0.5)
        self._stack.close()

    def _collect(self) -> bool:
        came = False
        with suppress(BlockingIOError):
            while True:
                self._arrived[self._receiver.recv(2048)] += 1
                came = True
        return came

    def _send(self) -> None:
        dice, start = random.Random(0), time.monotonic()
        pairs = list(itertools.product(self._senders, _SINKS))
        while not self._done.wait(0.002):
            # After a stall it falls behind, rather than flooding a switch that is short of CPU.
            start = max(start, time.monotonic() - 0.02 - len(self._sent) / self._a_second)
            while len(self._sent) < ((now := time.monotonic()) - start) * self._a_second:
                if not (place := len(self._sent) % self._train):
                    sender, sink = dice.choice(pairs)
                is_lost = place == self._train - 1 and dice.random() < self._train * self._loss
                payload = _HEAD.pack(is_lost, len(self._sent)) + dice.randbytes(self._filler)
                self._sent.append((now, payload))
                self.lost += [payload] * is_lost
                sender.sendto(payload, (sink, _PORT))
            self._collect()

    def has_arrived(self, payload: bytes) -> bool:
        return payload in self._arrived

    def stop_losing(self) -> None:
        """What follows fills the bins that are still open."""
        self._loss = 0

    def outcome(self) -> Outcome:
        arrived = {
            payload: count for payload, count in self._arrived.items() if payload != bytes(8)
        }
        missing = [(when, payload) for when, payload in self._sent if payload not in arrived]
        return Outcome(
            sent=len(self._sent),
            dropped=sum(not payload[0] for _, payload in missing),
            garbled=len(arrived.keys() - {payload for _, payload in self._sent}),
            duplicates=sum(arrived.values()) - len(arrived),
            lost=len(self.lost),
            unrecovered=[when for when, payload in missing if payload[0]],
        )
