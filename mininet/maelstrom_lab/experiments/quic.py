"""One QUIC download, with aioquic. Both ends run in this thread, each on its own host's socket."""

import asyncio
import datetime
import socket
import ssl
from typing import Any

from aioquic.asyncio.protocol import QuicConnectionProtocol
from aioquic.asyncio.server import QuicServer
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.congestion.base import register_congestion_control
from aioquic.quic.congestion.cubic import CubicCongestionControl
from aioquic.quic.connection import QuicConnection
from aioquic.quic.packet_builder import QuicSentPacket
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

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
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        name = x509.Name.from_rfc4514_string("CN=lab")
        draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now)
        chosen.certificate, chosen.private_key = draft.sign(key, hashes.SHA256()), key
    return chosen


async def _download(sockets: list[socket.socket], size: int, seconds: float) -> tuple[int, int]:
    counts = {"received": 0, "lost": 0}

    class CountingCubic(CubicCongestionControl):
        def on_packets_lost(self, *, now: float, packets: Any) -> None:
            lost: list[QuicSentPacket] = list(packets)
            counts["lost"] += len(lost)
            super().on_packets_lost(now=now, packets=lost)

    class Sender(QuicConnectionProtocol):
        def quic_event_received(self, event: events.QuicEvent) -> None:
            if isinstance(event, events.HandshakeCompleted):
                stream = self._quic.get_next_available_stream_id(is_unidirectional=True)
                self._quic.send_stream_data(stream, bytes(size))

    class Receiver(QuicConnectionProtocol):
        def quic_event_received(self, event: events.QuicEvent) -> None:
            if isinstance(event, events.StreamDataReceived):
                counts["received"] += len(event.data)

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
    await asyncio.sleep(seconds)
    transport.close()
    server.close()
    return counts["received"], counts["lost"]


def download(lab: Lab, source: str, sink: str, seconds: float) -> tuple[int, int]:
    """The bytes that arrived, and the packets that the sender took for lost."""
    sockets = [lab.socket(host, socket.AF_INET, socket.SOCK_DGRAM) for host in (source, sink)]
    for each, host in zip(sockets, (source, sink), strict=True):
        each.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER)
        each.bind((host_address(host), 0))
    return asyncio.run(_download(sockets, round(seconds * lab.settings.link.rate / 8), seconds))
