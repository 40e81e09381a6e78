"""Background traffic: channels that each fetch one short flow after another."""

import asyncio
import random
import socket
import threading
from contextlib import suppress
from typing import Self

from maelstrom_lab.lab import Lab
from maelstrom_lab.layout import host_address

# Sizes follow a Pareto law: half are under 21 kB, the mean is 56 kB, and 1% exceed 557 kB. So about
# 200 channels saturate the GEO link, as they do in the report.
_SHAPE, _SMALLEST, _LARGEST = 1.2, 12_000, 10_000_000
# Without a pause of up to this long, one round trip would clock all channels into a single train.
_PAUSE = 0.2
_CHUNK = 1 << 16


class Browsing:
    """For as long as its `with` block lasts. One seed asks for the same sizes every time."""

    def __init__(
        self, lab: Lab, server: str, client: str, channels: int, congestion: str, seed: int
    ) -> None:
        self.received = self.flows = 0
        self._lab, self._client = lab, client
        self._dice = [random.Random(f"{seed} {channel}") for channel in range(channels)]
        self._listener = lab.socket(server, socket.AF_INET, socket.SOCK_STREAM)
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, congestion.encode())
        self._listener.bind((host_address(server), 0))
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _work(self) -> None:
        with self._lab.entered(self._client):
            asyncio.run(self._run())

    async def _run(self) -> None:
        server = await asyncio.start_server(self._serve, sock=self._listener, backlog=4096)
        channels = [asyncio.create_task(self._fetch(dice)) for dice in self._dice]
        await asyncio.to_thread(self._done.wait)
        for channel in channels:
            channel.cancel()
        server.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.CancelledError):
            writer.write(bytes(int.from_bytes(await reader.readexactly(4))))
        writer.close()

    async def _fetch(self, dice: random.Random) -> None:
        await asyncio.sleep(2 * dice.random())
        while True:
            await asyncio.sleep(_PAUSE * dice.random())
            size = min(_LARGEST, round(_SMALLEST * dice.paretovariate(_SHAPE)))
            with suppress(OSError):
                reader, writer = await asyncio.open_connection(*self._listener.getsockname())
                try:
                    writer.write(size.to_bytes(4))
                    while data := await reader.read(_CHUNK):
                        self.received += len(data)
                    self.flows += 1
                finally:
                    writer.close()
