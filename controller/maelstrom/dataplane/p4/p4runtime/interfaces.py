"""Stratum's ports, over gNMI. It serves that wherever it serves P4Runtime."""

from collections.abc import Iterable
from typing import Any

import finsy

from maelstrom.dataplane.p4.client import PortState
from maelstrom.dataplane.p4.p4runtime.session import Session
from maelstrom.model.errors import MaelstromError


def _path(name: str, leaf: str) -> finsy.GNMIPath:
    return finsy.GNMIPath(f"interfaces/interface[name=x]/{leaf}").set("interface", name=name)


class Interfaces:
    """It serves as long as its session."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._numbers: dict[str, int] = {}

    async def _get(self, names: Iterable[str], *leaves: str) -> dict[tuple[str, str], Any]:
        async with self._session.gnmi() as gnmi:
            found = await gnmi.get(*(_path(n, f"state/{leaf}") for n in names for leaf in leaves))
        return {(each.path["name"], each.path.last): each.value for each in found}

    async def numbers(self) -> dict[str, int]:
        """The device port of each name in the chassis config."""
        if not self._numbers:
            found = await self._get(["*"], "ifindex")
            self._numbers = {name: number for (name, _), number in found.items()}
        return self._numbers

    async def _name(self, port: int) -> str:
        for name, number in (await self.numbers()).items():
            if number == port:
                return name
        raise MaelstromError(f"the chassis config lacks device port {port}")

    async def states(self, ports: Iterable[int]) -> dict[int, PortState]:
        names = {port: await self._name(port) for port in ports}
        found = await self._get(names.values(), "admin-status", "oper-status")
        return {
            port: PortState(
                *(found.get((name, f"{of}-status")) == "UP" for of in ("admin", "oper"))
            )
            for port, name in names.items()
        }

    async def enable(self, port: int, on: bool) -> None:
        path = _path(await self._name(port), "config/enabled")
        async with self._session.gnmi() as gnmi:
            await gnmi.set(update=[(path, on)])
