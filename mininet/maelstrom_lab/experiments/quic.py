"""One QUIC download, with aioquic. Both ends run in one thread, each on its own host's socket."""

import asyncio
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from aioquic.asyncio.protocol import QuicConnectionProtocol
from aioquic.asyncio.server import QuicServer
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.congestion.base import register_congestion_control
from aioquic.quic.congestion.cubic import CubicCongestionControl
from aioquic.quic.connection import QuicConnection
from aioquic.quic.packet_builder import QuicSentPacket

from maelstrom_lab.experiments.certificate import self_signed
from maelstrom_lab.lab import Lab
from maelstrom_lab.layout import host_address

_WINDOW = 16 << 20
_BUFFER = 8 << 20
_SO_RCVBUFFORCE = 33


def _configuration(is_client: bool) -> QuicConfiguration:
    chosen = QuicConfiguration(
        is_client=is_client,
        alpn_protocols=["lab"],
        congestion_control_algorithm="cubic",
        max_data=_WINDOW,
        max_stream_data=_WINDOW,
        max_datagram_size=1400,
        verify_mode=ssl.CERT_NONE,
    )
    if not is_client:
        chosen.certificate, chosen.private_key = self_signed()
    return chosen


class Download:
    """For as long as its `with` block lasts, but of at most `size` bytes."""

    def __init__(self, lab: Lab, source: str, sink: str, size: int) -> None:
        # In bytes, and in packets that the sender took for lost.
        self.received = self.lost = 0
        self._size, self._done = size, threading.Event()
        self._sockets = [
            lab.socket(host, socket.AF_INET, socket.SOCK_DGRAM) for host in (source, sink)
        ]
        for each, host in zip(self._sockets, (source, sink), strict=True):
            each.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER)
            each.bind((host_address(host), 0))

    def __enter__(self) -> Self:
        self._pool = ThreadPoolExecutor(1)
        work = _download(self._sockets, self._size, self, self._done)
        self._running = self._pool.submit(asyncio.run, work)
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._pool.shutdown()
        self._running.result()


async def _download(
    sockets: list[socket.socket], size: int, counts: Download, done: threading.Event
) -> None:
    class CountingCubic(CubicCongestionControl):
        def on_packets_lost(self, *, now: float, packets: Any) -> None:
            lost: list[QuicSentPacket] = list(packets)
            counts.lost += len(lost)
            super().on_packets_lost(now=now, packets=lost)

    class Sender(QuicConnectionProtocol):
        def quic_event_received(self, event: events.QuicEvent) -> None:
            if isinstance(event, events.HandshakeCompleted):
                stream = self._quic.get_next_available_stream_id(is_unidirectional=True)
                self._quic.send_stream_data(stream, bytes(size))

    class Receiver(QuicConnectionProtocol):
        def quic_event_received(self, event: events.QuicEvent) -> None:
            if isinstance(event, events.StreamDataReceived):
                counts.received += len(event.data)

    register_congestion_control("counting-cubic", CountingCubic)
    loop, serving = asyncio.get_running_loop(), _configuration(False)
    serving.congestion_control_algorithm = "counting-cubic"
    _, server = await loop.create_datagram_endpoint(
        lambda: QuicServer(configuration=serving, create_protocol=Sender), sock=sockets[0]
    )
    transport, client = await loop.create_datagram_endpoint(
        lambda: Receiver(QuicConnection(configuration=_configuration(True))), sock=sockets[1]
    )
    client.connect(sockets[0].getsockname())
    await asyncio.to_thread(done.wait)
    # aioquic's timers outlive its sockets.
    loop.set_exception_handler(lambda *_: None)
    transport.close()
    server.close()


def download(lab: Lab, source: str, sink: str, seconds: float) -> tuple[int, int]:
    """The bytes that arrived, and the packets that the sender took for lost."""
    with Download(lab, source, sink, round(seconds * lab.settings.link.rate / 8)) as running:
        time.sleep(seconds)
    return running.received, running.lost
