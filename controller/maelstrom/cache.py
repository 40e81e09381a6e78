"""A client for an edge's packet cache. It needs only the standard library."""

import ipaddress
import secrets
import socket
import struct
import time
from typing import Self

PORT = 6237
MAX_MATCH = 32
_QUERY = struct.Struct("!4sHHHH16s")
_REPLY = struct.Struct("!4sH?x")


class Cache:
    """Asks this site's edge for UDP packets that the host itself has dropped.

    A packet that is found comes to its own socket again, as if it had just crossed the WAN.
    `source` is the host's address that the flow goes to, if it has several.
    """

    def __init__(self, edge: str, port: int = PORT, source: str = "") -> None:
        family, kind, *_, address = socket.getaddrinfo(edge, port, type=socket.SOCK_DGRAM)[0]
        self._socket = socket.socket(family, kind)
        self._socket.bind((source, 0))
        self._socket.connect(address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def fetch(
        self,
        sender: tuple[str, int],
        port: int,
        match: bytes,
        offset: int = 0,
        timeout: float = 0.1,
    ) -> bool:
        """Have the edge repeat the newest packet from `sender` to our `port` whose payload has
        `match` at `offset`, and say whether it had one.

        Raises TimeoutError if the edge does not answer, as it will not above its query rate.
        """
        if len(match) > MAX_MATCH:
            raise ValueError(f"a match has at most {MAX_MATCH} bytes, not {len(match)}")
        address = ipaddress.ip_address(sender[0]).packed
        mapped = address if len(address) == 16 else bytes(10) + b"\xff\xff" + address
        number, deadline = secrets.randbits(16), time.monotonic() + timeout
        self._socket.send(_QUERY.pack(b"MLC1", number, sender[1], port, offset, mapped) + match)
        while (left := deadline - time.monotonic()) > 0:
            self._socket.settimeout(left)
            magic, answered, found = _REPLY.unpack_from(self._socket.recv(64).ljust(_REPLY.size))
            if (magic, answered) == (b"MLC2", number):
                return bool(found)
        raise TimeoutError("the edge did not answer")
