"""An interface of this machine that is cabled to one of the switch's ports."""

import errno
import fcntl
import socket
import struct
from collections.abc import Iterator

from maelstrom.model.errors import MaelstromError

# From linux/if_ether.h, if_packet.h and sockios.h. Python has no names for them.
_EVERY_PROTOCOL = 3
_SOL_PACKET, _ADD_MEMBERSHIP, _PROMISCUOUS, _AUXDATA, _VLAN_VALID = 263, 1, 1, 8, 0x10
_GET_FLAGS, _GET_MTU, _UP = 0x8913, 0x8921, 1
# The status, and after the lengths and offsets a VLAN tag and its EtherType.
_AUXILIARY = struct.Struct("I12xHH")


class Fault(MaelstromError):
    """Something is wrong with the switch or its cables, as opposed to the test being refused."""


class Cable:
    """Its socket hears everything, and the interface is as it was once that is closed."""

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            index = socket.if_nametoindex(name)
        except OSError:
            raise MaelstromError(f"this machine has no interface {name}") from None
        try:
            self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        except PermissionError:
            raise MaelstromError(f"no permission to send on {name}: run this with sudo") from None
        if not self._ask(_GET_FLAGS, "H") & _UP:
            self.close()
            raise MaelstromError(f"{name} is down: run `ip link set {name} up`")
        self.mtu = self._ask(_GET_MTU, "i")
        membership = struct.pack("iHH8x", index, _PROMISCUOUS, 0)
        self.socket.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, membership)
        self.socket.setsockopt(_SOL_PACKET, _AUXDATA, 1)
        self.socket.bind((name, _EVERY_PROTOCOL))

    def _ask(self, request: int, shape: str) -> int:
        answer = fcntl.ioctl(self.socket, request, struct.pack("16s24x", self.name.encode()))
        return int(struct.unpack_from(shape, answer, 16)[0])

    def send(self, frame: bytes) -> None:
        try:
            self.socket.send(frame)
        except OSError as error:
            # A veth says so when its other end drops a frame. A real cable would not.
            if error.errno != errno.ENOBUFS:
                cause = f"{self.name} cannot send {len(frame)} bytes: {error.strerror}"
                raise Fault(cause) from None

    def received(self) -> Iterator[bytes]:
        """The frames that are waiting, with the VLAN tags that the kernel took off."""
        room = socket.CMSG_SPACE(_AUXILIARY.size)
        while True:
            try:
                frame, notes, _, sender = self.socket.recvmsg(65536, room, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            except OSError as error:
                raise Fault(f"{self.name} cannot receive: {error.strerror}") from None
            status, tag, ether_type = _AUXILIARY.unpack(notes[0][2])
            if status & _VLAN_VALID:
                frame = frame[:12] + struct.pack("!HH", ether_type, tag) + frame[12:]
            if sender[2] != socket.PACKET_OUTGOING:
                yield frame

    def close(self) -> None:
        self.socket.close()
