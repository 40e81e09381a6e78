"""Takes one port down while the other has no carrier, so that the neighbours see a cut link."""

import contextlib
import fcntl
import socket
import struct
from pathlib import Path

_GET_FLAGS, _SET_FLAGS = 0x8913, 0x8914
_UP, _RUNNING = 0x1, 0x40
_REQUEST = struct.Struct("16sH22x")
# A port that has just come up needs this long to negotiate.
GRACE = 5.0


def _flags(port: str, new: int | None = None) -> int:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as handle:
        request = _REQUEST.pack(port.encode(), new or 0)
        answer = fcntl.ioctl(handle, _GET_FLAGS if new is None else _SET_FLAGS, request)
    return int(_REQUEST.unpack(answer)[1])


class Carrier:
    """`note` names the port that is held down, so that the next controller brings it up."""

    def __init__(self, ports: tuple[str, str], note: Path) -> None:
        self._other = {ports[0]: ports[1], ports[1]: ports[0]}
        self._note = note
        noted = note.read_text() if note.exists() else None
        self._held = noted if noted in ports else None
        self._trusted_from: dict[str, float] = {}

    @property
    def problem(self) -> str | None:
        return self._held and f"{self._other[self._held]} has no carrier, so {self._held} is down"

    def follow(self, now: float) -> None:
        # A port may vanish, which whatever forwards between them reports.
        with contextlib.suppress(OSError):
            if self._held is None:
                self._watch(now)
            elif _flags(self._other[self._held]) & _RUNNING:
                self._trusted_from[self._held] = now + GRACE
                self.release()
            else:
                _flags(self._held, _flags(self._held) & ~_UP)

    def _watch(self, now: float) -> None:
        for port, other in self._other.items():
            if _flags(port) & _RUNNING:
                self._trusted_from[port] = now
            elif (
                now >= self._trusted_from.setdefault(port, now + GRACE) and _flags(other) & _RUNNING
            ):
                self._note.write_text(other)
                self._held = other
                _flags(other, _flags(other) & ~_UP)
                return

    def release(self) -> None:
        if self._held:
            _flags(self._held, _flags(self._held) | _UP)
            self._held = None
            self._note.unlink(missing_ok=True)
