"""Takes one port down while the other has no carrier, so that the neighbours see a cut link."""

import contextlib
import fcntl
import math
import socket
import struct
from pathlib import Path

from maelstrom.dataplane.linux import nettools

_GET_FLAGS, _SET_FLAGS = 0x8913, 0x8914
_UP, _RUNNING = 0x1, 0x40
_REQUEST = struct.Struct("16sH22x")
# Seconds for a port that is found without carrier at the start, and may be training.
AT_START = 10.0
# Seconds for a port that we have brought up. ixgbe alone allows 9, and optics can take longer.
TRAINING = 30.0
# A longer allowance is forgotten once the link has been up for so many times its length.
_STEADY = 10


def _flags(port: str, new: int | None = None) -> int:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as handle:
        request = _REQUEST.pack(port.encode(), new or 0)
        answer = fcntl.ioctl(handle, _GET_FLAGS if new is None else _SET_FLAGS, request)
    return int(_REQUEST.unpack(answer)[1])


class Carrier:
    """`note` names the port that is held down, so that the next controller brings it up.

    A port that is still training looks like a cut cable. To take the other down for it makes that
    one train in turn, so the allowance doubles each time it runs out, until it is enough.
    """

    def __init__(self, ports: tuple[str, str], note: Path) -> None:
        self._other = {ports[0]: ports[1], ports[1]: ports[0]}
        self._note = note
        self._allowance = TRAINING
        # By when each port must have its carrier. Minus infinity for one that has had it.
        self._due: dict[str, float] = {}
        self._troubled_at = -math.inf
        self._spared: set[str] = set()

    @property
    def _held(self) -> str | None:
        """Read each time, since a rack's former leader may have written it."""
        with contextlib.suppress(OSError):
            if (noted := self._note.read_text()) in self._other:
                return noted
        return None

    @property
    def problem(self) -> str | None:
        held = self._held
        return held and f"{self._other[held]} has no carrier, so {held} is down"

    def follow(self, now: float) -> None:
        # A port may vanish, which whatever forwards between them reports.
        with contextlib.suppress(OSError):
            running = {port for port in self._other if _flags(port) & _RUNNING}
            self._due |= dict.fromkeys(running, -math.inf)
            if len(running) < 2:
                self._troubled_at = now
            elif now > self._troubled_at + _STEADY * self._allowance:
                self._allowance = TRAINING

            if (held := self._held) is None:
                self._watch(running, now)
            elif self._other[held] in running:
                self._due[held] = now + self._allowance
                self.release()
            else:
                _flags(held, _flags(held) & ~_UP)

    def _watch(self, running: set[str], now: float) -> None:
        for port, other in self._other.items():
            due = self._due.setdefault(port, now + AT_START)
            if running == {other} and now >= due and not self._is_in_use(other):
                self._note.write_text(other)
                _flags(other, _flags(other) & ~_UP)
                if math.isfinite(due):
                    self._allowance *= 2

    def _is_in_use(self, port: str) -> bool:
        """The machine may be reached through it."""
        if port not in self._spared and nettools.use_of(port, nettools.links()):
            self._spared.add(port)
        return port in self._spared

    def release(self) -> None:
        if held := self._held:
            _flags(held, _flags(held) | _UP)
            self._note.unlink(missing_ok=True)
