"""Sets up a Tofino's ports, buffer pools and queues, and leaves alone what is already right."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from maelstrom.dataplane.p4 import chip
from maelstrom.dataplane.p4.bfrt.schema import Fixed, Row
from maelstrom.dataplane.p4.bfrt.session import ALL_PIPES, Session
from maelstrom.dataplane.p4.client import PortState
from maelstrom.model.errors import MaelstromError, Unreachable
from maelstrom.model.json import Json
from maelstrom.model.site import Switch
from maelstrom.model.targets import PORTS_A_PIPE, Target

_FAMILIES = {"tofino": "tf1", "tofino2": "tf2"}
# The driver takes two spellings of each, and answers in these.
_FECS = {"none": "BF_FEC_TYP_NONE", "fc": "BF_FEC_TYP_FC", "rs": "BF_FEC_TYP_REED_SOLOMON"}
_SIDES = {"ingress": "IG", "egress": "EG"}
_ENABLE = "$PORT_ENABLE"


def _settings(port: chip.Port) -> Json:
    line = port.line
    settings: Json = {
        "$SPEED": f"BF_SPEED_{line.speed}G",
        "$FEC": _FECS[line.fec],
        "$LOOPBACK_MODE": "BF_LPBK_MAC_NEAR" if port.loops else "BF_LPBK_NONE",
    }
    if line.lanes:
        settings["$N_LANES"] = line.lanes
    if line.autoneg is not None:
        settings["$AUTO_NEGOTIATION"] = f"PM_AN_FORCE_{'ENABLE' if line.autoneg else 'DISABLE'}"
    return settings


@contextlib.contextmanager
def _naming(port: chip.Port) -> Iterator[None]:
    try:
        yield
    except Unreachable:
        raise
    except MaelstromError as error:
        raise MaelstromError(
            f"ports.{port.role}: cannot set up device port {port.number} at {port.line.speed}G "
            f"with FEC {port.line.fec}: {error}"
        ) from None


class Chassis:
    def __init__(self, session: Session, fixed: Fixed, target: Target) -> None:
        self._session, self._fixed, self._target = session, fixed, target
        self._ports = fixed["$PORT"]
        self._recirculating: list[int] = []

    async def locate(self, switch: Switch) -> Switch:
        """With device ports only, and as many pipes as the chip has."""
        if self._fixed.family != _FAMILIES[self._target.name]:
            raise MaelstromError(
                f"the target is {self._target.name}, but the chip at {switch.address} is a "
                f"Tofino {self._fixed.family[2:]}"
            )
        facts = dict.fromkeys(("num_pipes", "recirc_port_list"))
        [row] = await self._session.read([Row(self._fixed["dev.device_configuration"], {}, facts)])
        pipes, self._recirculating = row.data["num_pipes"], row.data["recirc_port_list"]
        if pipes < switch.pipes:
            raise MaelstromError(f"switch.pipes is {switch.pipes}, but the chip has {pipes}")
        panel = {}
        for name in chip.names(switch):
            wanted = Row(self._fixed["$PORT_STR_INFO"], {"$PORT_NAME": name})
            try:
                panel[name] = (await self._session.read([wanted]))[0].data["$DEV_PORT"]
            except Unreachable:
                raise
            except MaelstromError:
                # Its code for a name that it does not know depends on the platform.
                break
        return chip.wired(replace(switch, pipes=pipes), panel)

    async def _ensure(self, rows: list[Row], pipe: int = ALL_PIPES) -> None:
        """For the tables whose rows always exist."""
        found = await self._session.read((Row(row.table, row.key) for row in rows), pipe)
        pairs = zip(rows, found, strict=True)
        wrong = (
            r for r, now in pairs if r.action != now.action or now.data != {**now.data, **r.data}
        )
        await self._session.write("MODIFY", wrong, pipe)

    async def set_buffers(self, wired: Switch) -> None:
        pools = [
            Row(
                self._fixed["tm.pool.cfg"],
                {"pool": f"{_SIDES[side]}_APP_POOL_{n}"},
                {"size_cells": cells},
            )
            for (side, n), cells in chip.pools(self._target).items()
        ]
        await self._ensure(pools)
        room = {"pool_max_cells": chip.cells(chip.MIRROR_BYTES, self._target)}
        await self._ensure([Row(self._fixed["tm.mirror.dpg"], {}, room)], wired.lan // PORTS_A_PIPE)

    async def set_ports(self, planned: list[chip.Port], held: Iterable[int] = ()) -> None:
        """Those in `held` stay disabled, if they are."""
        # To read every field would ask the serdes too, which may fail.
        fields = dict.fromkeys([_ENABLE, *(name for port in planned for name in _settings(port))])
        rows = await self._session.read([Row(self._ports, {}, fields)])
        present = {row.key["$DEV_PORT"]: row.data for row in rows}
        external = [port for port in planned if port.number not in self._recirculating]
        for port in planned:
            if port not in external and not port.loops:
                raise MaelstromError(
                    f"ports.{port.role}: device port {port.number} only recirculates"
                )
        # All are deleted first, since one that shrinks may make room for another.
        for port in external:
            now = present.get(port.number)
            if now and not _settings(port).items() <= now.items():
                with _naming(port):
                    await self._write_port("DELETE", port.number, {})
                del present[port.number]
        for port in planned:
            with _naming(port):
                if port in external and port.number not in present:
                    await self._write_port("INSERT", port.number, _settings(port) | {_ENABLE: True})
                elif port in external and not (
                    present[port.number][_ENABLE] or port.number in held
                ):
                    await self.enable(port.number, True)
                await self._set_queues(port)

    async def _write_port(self, change: str, number: int, data: Json) -> None:
        await self._session.write(change, [Row(self._ports, {"$DEV_PORT": number}, data)])

    async def _set_queues(self, port: chip.Port) -> None:
        """A queue is known by its pipe, its group of ports, and its place in that group."""
        asked = dict.fromkeys(("pg_id", "egress_qid_queues"))
        wanted = Row(self._fixed["tm.port.cfg"], {"dev_port": port.number}, asked)
        [carved] = await self._session.read([wanted])
        places = carved.data["egress_qid_queues"][: len(port.queues)]
        if len(set(places)) < len(port.queues):
            raise MaelstromError(
                f"it lacks {len(port.queues)} queues of its own: see tm.port.group"
            )
        rows = []
        for place, queue in zip(places, port.queues, strict=True):
            key = {"pg_id": carved.data["pg_id"], "pg_queue": place}
            buffer = {
                "pool_id": f"EG_APP_POOL_{queue.pool}",
                "pool_max_cells": chip.cells(queue.size, self._target),
                "dynamic_baf": "DISABLE",
            }
            priorities = dict.fromkeys(("min_priority", "max_priority"), str(queue.priority))
            rows.append(Row(self._fixed["tm.queue.buffer"], key, buffer, "shared_pool"))
            rows.append(Row(self._fixed["tm.queue.sched_cfg"], key, priorities))
        await self._ensure(rows, port.number // PORTS_A_PIPE)

    async def states(self, ports: Iterable[int]) -> dict[int, PortState]:
        asked = dict.fromkeys((_ENABLE, "$PORT_UP"))
        rows = await self._session.read(Row(self._ports, {"$DEV_PORT": n}, asked) for n in ports)
        return {r.key["$DEV_PORT"]: PortState(r.data[_ENABLE], r.data["$PORT_UP"]) for r in rows}

    async def enable(self, port: int, on: bool) -> None:
        await self._write_port("MODIFY", port, {_ENABLE: on})
