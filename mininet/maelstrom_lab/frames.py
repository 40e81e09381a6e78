"""Raw frames on a node's interface."""

import select
import socket
import struct
from collections.abc import Callable
from typing import Self

from maelstrom_lab.lab import Lab
from maelstrom_lab.traffic import SO_RCVBUFFORCE

_ETH_P_ALL, _SOL_PACKET, _PACKET_AUXDATA = 3, 263, 8
_TP_STATUS_VLAN_VALID = 0x10


class Port:
    """Sends frames through `socket`, and collects those that arrive, with their tags."""

    def __init__(self, lab: Lab, node: str, interface: str) -> None:
        self.socket = lab.socket(node, socket.AF_PACKET, socket.SOCK_RAW)
        self.socket.setsockopt(_SOL_PACKET, _PACKET_AUXDATA, 1)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        with lab.entered(node):
            self.socket.bind((interface, _ETH_P_ALL))
        self._frames: list[bytes] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def arrived(self, wanted: Callable[[bytes], bool]) -> list[bytes]:
        while select.select([self.socket], [], [], 0)[0]:
            frame, [(_, _, extra)], _, address = self.socket.recvmsg(65536, 64)
            status, _, _, _, _, tag, kind = struct.unpack("3I4H", extra)
            if status & _TP_STATUS_VLAN_VALID:
                frame = frame[:12] + struct.pack("!HH", kind, tag) + frame[12:]
            if address[2] != socket.PACKET_OUTGOING and wanted(frame):
                self._frames.append(frame)
        return self._frames
