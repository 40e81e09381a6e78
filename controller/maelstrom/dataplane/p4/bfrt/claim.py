"""Keeps two controllers from writing to one switch.

BF Runtime has no election, and its lock on a program would stay with a machine that has lost
power. So the controller in charge leaves a claim on the switch, which the others respect. It is a
multicast node that belongs to no group: its ports are the claim's bits, and change in one write.
A restart of the switch or a new pipeline wipes it, which tells its holder to read again.
"""

import math
import time
from dataclasses import dataclass, replace
from typing import Self

from maelstrom.dataplane.p4.bfrt.schema import Row, Table
from maelstrom.dataplane.p4.bfrt.session import Session
from maelstrom.model.errors import Deposed, MaelstromError, NotFound
from maelstrom.model.targets import PORTS_A_PIPE

NODE = 1
# Seconds within which a live holder answers a challenge.
ANSWER = 10.0
# Every chip has these.
_PORTS = [pipe * PORTS_A_PIPE + port for pipe in (0, 1) for port in range(64)]


@dataclass(frozen=True)
class Claim:
    # The client id of its holder, and for a rack's leader its term.
    holder: int
    term: int = 0
    # Another would like the switch, if the holder is dead.
    challenged: bool = False
    # Another has written to the tables.
    disturbed: bool = False

    @classmethod
    def of(cls, ports: list[int]) -> Self:
        bits = sum(1 << place for place, port in enumerate(_PORTS) if port in ports)
        return cls(bits >> 2 & 2**32 - 1, bits >> 64, bool(bits & 1), bool(bits & 2))

    @property
    def ports(self) -> list[int]:
        bits = self.term << 64 | self.holder << 2 | self.disturbed << 1 | self.challenged
        return [port for place, port in enumerate(_PORTS) if bits >> place & 1]


class Claimant:
    """One controller's part, over all its sessions."""

    def __init__(self, address: str) -> None:
        self._held = f"another controller holds the switch at {address}"
        self._own: Claim | None = None
        self._challenged: tuple[int, float] = (0, -math.inf)

    def attach(self, session: Session, nodes: Table) -> None:
        self._session, self._nodes = session, nodes

    async def _read(self) -> Claim | None:
        try:
            [row] = await self._session.read([Row(self._nodes, {"$MULTICAST_NODE_ID": NODE})])
        except NotFound:
            return None
        return Claim.of(row.data["$DEV_PORT"])

    async def _write(self, claim: Claim, change: str = "MODIFY") -> None:
        data = {"$MULTICAST_RID": 0, "$MULTICAST_LAG_ID": [], "$DEV_PORT": claim.ports}
        await self._session.write(change, [Row(self._nodes, {"$MULTICAST_NODE_ID": NODE}, data)])

    def _is_own(self, found: Claim | None) -> bool:
        return bool(found and self._own and found.holder == self._own.holder)

    async def _is_defended(self, found: Claim) -> bool:
        if not await self._session.has_client(found.holder):
            return False
        holder, since = self._challenged
        if holder == found.holder and time.monotonic() < since + ANSWER:
            return True
        if holder == found.holder and found.challenged:
            return False
        await self._write(replace(found, challenged=True))
        self._challenged = (found.holder, time.monotonic())
        return True

    async def take(self, term: int | None) -> None:
        found = await self._read()
        if found and not self._is_own(found):
            outranks = term and term >= found.term
            if not outranks and await self._is_defended(found):
                raise (Deposed if term else MaelstromError)(self._held)
        self._own = Claim(self._session.id, term or 0)
        await self._write(self._own, "MODIFY" if found else "INSERT")

    async def is_undisturbed(self) -> bool:
        """Whether the switch has been ours alone since it was taken. Answers a challenge."""
        found = await self._read()
        if not (found and self._is_own(found)) or found.disturbed:
            return False
        if found.challenged:
            await self._write(replace(found, challenged=False))
        return True

    async def check(self) -> None:
        """The switch would take anyone's write, so this comes before each."""
        if not (found := await self._read()):
            raise MaelstromError("the switch has restarted, or been given another pipeline")
        if not self._is_own(found):
            raise (Deposed if self._own and self._own.term else MaelstromError)(self._held)

    async def disturb(self) -> None:
        if found := await self._read():
            await self._write(replace(found, disturbed=True))
