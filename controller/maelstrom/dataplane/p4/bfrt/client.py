"""Drives a Tofino over BF Runtime."""

import contextlib
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from maelstrom.dataplane.p4 import chip, contract, tofino
from maelstrom.dataplane.p4.bfrt import rows
from maelstrom.dataplane.p4.bfrt.chassis import Chassis
from maelstrom.dataplane.p4.bfrt.claim import Claimant
from maelstrom.dataplane.p4.bfrt.replication import Replicator
from maelstrom.dataplane.p4.bfrt.schema import Fixed, Program, Row
from maelstrom.dataplane.p4.bfrt.session import Session
from maelstrom.dataplane.p4.client import Change, Counts, Entry, Item, PortState, Replication
from maelstrom.dataplane.p4.compiler import Pipeline
from maelstrom.model.errors import MaelstromError
from maelstrom.model.site import Switch
from maelstrom.model.targets import PORTS_A_PIPE, Target

# What a switch without a pipeline calls its program.
_NO_PROGRAM = "$SHARED"
# The switch tells what it runs only by sending all of it. While attempts to take it fail, that
# answer serves for so many seconds.
REMEMBERED = 5.0


class BfRuntime:
    def __init__(self, settings: Switch, target: Target) -> None:
        self._settings, self._target = settings, target
        self._session = Session(settings)
        self._claimant = Claimant(settings.address)
        self._term: int | None = None
        self._has_seized = False
        # The programs that the switch runs, by name, and until when that is believed.
        self._running: dict[str, Any] = {}
        self._known_until = -math.inf
        self.counter_names: list[str] = []
        self.wired = settings

    def use(self, pipeline: Pipeline) -> None:
        self._image = tofino.Image.read(pipeline.program.parent)
        try:
            self._program = Program(self._image.schema)
        except (ValueError, KeyError, TypeError) as error:
            raise MaelstromError(
                f"{pipeline.program} is not what the compiler writes ({error!r}): run `make tofino`"
            ) from None
        self.counter_names = list(self._program.counters)
        self._known_until = -math.inf

    def canonical(self, item: Item) -> Item:
        if isinstance(item, Replication):
            return replace(item, replicas=sorted(item.replicas))
        return rows.decode(rows.encode(item, self._program), item.table)

    @contextlib.contextmanager
    def _by_its_tables(self) -> Iterator[None]:
        """The driver's own tables differ between releases of the SDE."""
        try:
            yield
        except ValueError as error:
            raise MaelstromError(f"the switch at {self._settings.address}: {error}") from None

    async def _open(self) -> None:
        await self.close()
        session = self._session = Session(self._settings)
        await session.open()
        if time.monotonic() >= self._known_until:
            reply = await session.pipelines()
            self._running = {config.p4_name: config for config in reply.config}
            with self._by_its_tables():
                self._fixed = Fixed(reply.non_p4_config.bfruntime_info)
            self._known_until = time.monotonic() + REMEMBERED
        session.program = min(self._running, key=tofino.NAME.__ne__, default=_NO_PROGRAM)
        with self._by_its_tables():
            self._chassis = Chassis(session, self._fixed, self._target)
            self._replicator = Replicator(session, self._fixed)
            self._claimant.attach(session, self._fixed["$pre.node"])

    async def connect(self, term: int | None) -> bool:
        if self._session.is_open and term == self._term:
            # If the switch has gone, the new attempt says so.
            with contextlib.suppress(MaelstromError):
                if await self._claimant.is_undisturbed():
                    return False
        self._term = term
        await self._open()
        # Nothing is written to a switch that runs something else.
        if tofino.NAME in self._running:
            await self._claimant.take(term)
        return True

    async def seize(self) -> bool:
        await self._open()
        if running := self._running.get(tofino.NAME):
            self._program, self._has_seized = Program(running.bfruntime_info), True
        return self._has_seized

    def _runs_ours(self) -> bool:
        if not (running := self._running.get(tofino.NAME)):
            return False
        found = {each.profile_name: each for each in running.profiles}
        ports = {"front": self.wired.lan, "coder": self.wired.loopbacks[0]}
        return running.bfruntime_info == self._image.schema and all(
            name in found
            and found[name].binary == binary
            and ports[name] // PORTS_A_PIPE in found[name].pipe_scope
            for name, (_, binary) in self._image.pipes.items()
        )

    async def load(self, replace: bool) -> bool:
        with self._by_its_tables():
            self.wired = await self._chassis.locate(self._settings)
            if not self._runs_ours():
                if self._session.program != _NO_PROGRAM and not replace:
                    return False
                self._known_until = -math.inf
                profiles = self._image.profiles(chip.scopes(self.wired))
                schema = self._image.schema
                await self._session.load(
                    {"p4_name": tofino.NAME, "bfruntime_info": schema, "profiles": profiles}
                )
                await self._claimant.take(self._term)
            await self._chassis.set_buffers(self.wired)
            held = (self.wired.lan, self.wired.wan) if self.wired.follows_carrier else ()
            await self._chassis.set_ports(chip.plan(self.wired), held)
            await self._set_up_helpers(await self._replicator.sessions())
        self._running, self._known_until = {}, -math.inf
        return True

    async def _set_up_helpers(self, sessions: list[Replication]) -> None:
        """The site file does not have the ports of a rack's helpers, but each has a session."""
        own = (each for each in sessions if each.number > contract.MIRROR_SESSION)
        numbers = {port for each in own for port, _ in each.replicas}
        if more := sorted(numbers - {port.number for port in chip.plan(self.wired)}):
            await self._chassis.set_ports([chip.helper_port(self.wired, port) for port in more])

    async def read(self, table: str | None = None) -> list[Item]:
        aliases = {t: name for name, t in self._program.tables.items() if table in (None, name)}
        found: list[Item] = []
        if not table:
            found += [*await self._replicator.sessions(), *await self._replicator.groups()]
        read = await self._session.read(map(Row, aliases))
        return found + [rows.decode(row, aliases[row.table]) for row in read]

    async def write(self, change: Change, items: Iterable[Item]) -> None:
        batch = list(items)
        entries = [rows.encode(item, self._program) for item in batch if isinstance(item, Entry)]
        copies = [item for item in batch if isinstance(item, Replication)]
        if not self._has_seized:
            await self._claimant.check()
        with self._by_its_tables():
            if sessions := [item for item in copies if item.table == "clone_sessions"]:
                await self._set_up_helpers([] if change == "DELETE" else sessions)
                await self._replicator.write_sessions(change, sessions)
            if groups := [item for item in copies if item.table == "multicast_groups"]:
                await self._replicator.write_groups(change, groups)
        if change == "DELETE":
            entries = [Row(row.table, row.key) for row in entries]
        try:
            await self._session.write(change, entries)
        finally:
            if self._has_seized:
                await self._claimant.disturb()

    async def counters(self, wanted: Iterable[tuple[str, int | None]]) -> Counts:
        asked = set(wanted)
        names = {self._program.counters[name]: name for name, _ in asked}
        await self._session.sync(names)
        counts = {}
        for row in await self._session.read(map(Row, names)):
            name, index = names[row.table], row.key["$COUNTER_INDEX"]
            if not asked.isdisjoint([(name, index), (name, None)]):
                counts[name, index] = (
                    row.data["$COUNTER_SPEC_PKTS"],
                    row.data["$COUNTER_SPEC_BYTES"],
                )
        return counts

    async def port_states(self, ports: Iterable[int]) -> dict[int, PortState]:
        return await self._chassis.states(ports)

    async def enable_port(self, port: int, on: bool) -> None:
        await self._claimant.check()
        await self._chassis.enable(port, on)

    async def close(self) -> None:
        self._has_seized = False
        await self._session.close()
