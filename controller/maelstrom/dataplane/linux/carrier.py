"""Takes one port down while the other has no carrier, so that the neighbours see a cut link."""

import contextlib
import fcntl
import socket
import struct
from pathlib import Path

from maelstrom.dataplane.carrier import Pair
from maelstrom.dataplane.linux import nettools

_GET_FLAGS, _SET_FLAGS = 0x8913, 0x8914
_UP, _RUNNING = 0x1, 0x40
_REQUEST = struct.Struct("16sH22x")


def _flags(port: str, new: int | None = None) -> int:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as handle:
        request = _REQUEST.pack(port.encode(), new or 0)
        answer = fcntl.ioctl(handle, _GET_FLAGS if new is None else _SET_FLAGS, request)
    return int(_REQUEST.unpack(answer)[1])


class Carrier:
    """`note` names the port that is held down, so that the next controller brings it up."""

    def __init__(self, ports: tuple[str, str], note: Path) -> None:
        self._pair = Pair(ports)
        self._note = note
        self._spared: set[str] = set()

    @property
    def _held(self) -> str | None:
        """Read each time, since a rack's former leader may have written it."""
        with contextlib.suppress(OSError):
            if (noted := self._note.read_text()) in self._pair.other:
                return noted
        return None

    @property
    def problem(self) -> str | None:
        return self._pair.problem(self._held)

    def follow(self, now: float) -> None:
        # A port may vanish, which whatever forwards between them reports.
        with contextlib.suppress(OSError):
            running = {port for port in self._pair.other if _flags(port) & _RUNNING}
            held = self._held
            if wanted := self._pair.to_hold(held, running, now, self._is_in_use):
                if not held:
                    self._note.write_text(wanted)
                _flags(wanted, _flags(wanted) & ~_UP)
            elif held:
                self.release()

    def _is_in_use(self, port: str) -> bool:
        """The machine may be reached through it."""
        if port not in self._spared and nettools.use_of(port, nettools.links()):
            self._spared.add(port)
        return port in self._spared

    def release(self) -> None:
        if held := self._held:
            _flags(held, _flags(held) | _UP)
            self._note.unlink(missing_ok=True)
