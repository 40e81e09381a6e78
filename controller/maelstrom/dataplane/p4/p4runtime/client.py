"""Drives a switch over P4Runtime."""

import asyncio
import math
import time
from collections.abc import Iterable

import finsy
from finsy.proto import p4r

from maelstrom.dataplane.p4 import chip, tofino
from maelstrom.dataplane.p4.client import Change, Counts, Item, PortState
from maelstrom.dataplane.p4.compiler import Pipeline
from maelstrom.dataplane.p4.p4runtime import stratum
from maelstrom.dataplane.p4.p4runtime.entities import decode, encode
from maelstrom.dataplane.p4.p4runtime.interfaces import Interfaces
from maelstrom.dataplane.p4.p4runtime.session import Session
from maelstrom.model.errors import Deposed, MaelstromError
from maelstrom.model.site import Switch
from maelstrom.model.targets import Target

# Seconds for which another must have held the switch before it is first probed, and between probes.
FIRST_PROBE, NEXT_PROBE = 10.0, 60.0
# A live primary takes the switch back within this time.
_RETURN = 1.0
# Outside a rack. It leaves room below for others that start at the same time.
_ELECTION_ID = 10


class P4Runtime:
    def __init__(self, settings: Switch, target: Target) -> None:
        self._settings, self._target = settings, target
        self._schema = finsy.P4Schema()
        self.session = Session(settings)
        self._interfaces = Interfaces(self.session)
        self._image: tofino.Image | None = None
        self.counter_names: list[str] = []
        self.wired = settings
        self._probe_at, self._holder = math.inf, 0

    def use(self, pipeline: Pipeline) -> None:
        if self._target.is_chip:
            # Its program follows in `load`, once it is known which pipes the ports are in.
            self._image = tofino.Image.read(pipeline.program.parent)
            self._schema = finsy.P4Schema(stratum.p4info(pipeline.p4info))
        else:
            self._schema = finsy.P4Schema(pipeline.p4info, pipeline.program)
        self.counter_names = [counter.alias for counter in self._schema.counters]

    def canonical(self, item: Item) -> Item:
        return decode(encode(item, self._schema), self._schema)

    async def _open(self, election_id: int, term: int | None = None) -> bool:
        await self.close()
        self.session = Session(self._settings, term)
        self._interfaces = Interfaces(self.session)
        return await self.session.open(election_id, self._schema)

    async def connect(self, term: int | None) -> bool:
        if not self.session.is_primary:
            if time.monotonic() >= self._probe_at:
                await self._probe_primary()
            # The clock outbids a connection of ours that the switch still has.
            if not await self._open(term << 64 | time.time_ns() if term else _ELECTION_ID, term):
                self._holder = self.session.highest_id
                if not term and self._probe_at == math.inf:
                    self._probe_at = time.monotonic() + FIRST_PROBE
                held = f"another controller holds the switch at {self._settings.address}"
                raise (Deposed if term else MaelstromError)(held)
            self._probe_at = math.inf
        interrupted, self.session.interrupted = self.session.interrupted, False
        return interrupted

    async def _probe_primary(self) -> None:
        """Outbid it for a moment, so that the switch writes to it and finds out if it is dead.

        BMv2 and Stratum do not ping, and keep a primary whose machine has lost power for hours.
        """
        self._probe_at = time.monotonic() + NEXT_PROBE
        await self._open(self._holder + 1)
        await self.close()
        await asyncio.sleep(_RETURN)

    async def seize(self) -> bool:
        # A controller takes on the highest id that the switch has seen, so this must keep rising.
        while not await self._open(max(time.time_ns(), self.session.highest_id + 1)):
            pass
        running = await self._running(with_p4info=True)
        self._schema = finsy.P4Schema(running.p4info)
        return running.HasField("p4info")

    async def _running(self, with_p4info: bool = False) -> p4r.ForwardingPipelineConfig:
        get = p4r.GetForwardingPipelineConfigRequest
        request = get(response_type=get.P4INFO_AND_COOKIE if with_p4info else get.COOKIE_ONLY)
        reply = await self.session.request(request, lambda error: error.is_pipeline_missing)
        return reply.config if reply else p4r.ForwardingPipelineConfig()

    async def _place(self, image: tofino.Image) -> None:
        panel = await self._interfaces.numbers() if chip.names(self._settings) else {}
        try:
            wired = chip.wired(self._settings, panel)
        except MaelstromError as error:
            hint = "change the site file, or give Stratum what `maelstrom export chassis` prints"
            raise MaelstromError(f"{error}; {hint}") from None
        if wired != self.wired or not self._schema.is_authoritative:
            program = stratum.device_config(image, wired)
            self.wired, self._schema = wired, finsy.P4Schema(self._schema.p4info, program)

    async def load(self, replace: bool) -> bool:
        if self._image:
            await self._place(self._image)
        request, lacking = p4r.CapabilitiesRequest(), finsy.GRPCStatusCode.UNIMPLEMENTED
        if reply := await self.session.request(request, lambda error: error.code == lacking):
            version = finsy.P4RuntimeVersion.parse(reply.p4runtime_api_version)
            self._schema.set_p4runtime_version(version)
        running = await self._running()
        if running.cookie.cookie != self._schema.p4cookie:
            if running.HasField("cookie") and not replace:
                return False
            load, ours = p4r.SetForwardingPipelineConfigRequest, self._schema.get_pipeline_config()
            await self.session.request(load(action=load.VERIFY_AND_COMMIT, config=ours))
        return True

    async def read(self, table: str | None = None) -> list[Item]:
        names = [table] if table else [t.alias for t in self._schema.tables if not t.is_const]
        wanted = [finsy.P4TableEntry(name).encode(self._schema) for name in names]
        if not table:
            groups = [finsy.P4MulticastGroupEntry().encode(self._schema)] * self._target.multicast
            wanted = [finsy.P4CloneSessionEntry().encode(self._schema), *groups, *wanted]
        return [decode(entity, self._schema) for entity in await self.session.read(wanted)]

    async def write(self, change: Change, items: Iterable[Item]) -> None:
        kind = p4r.Update.Type.Value(change)
        updates = [p4r.Update(type=kind, entity=encode(item, self._schema)) for item in items]
        await self.session.request(p4r.WriteRequest(updates=updates))

    async def counters(self, wanted: Iterable[tuple[str, int | None]]) -> Counts:
        if self._target.is_chip:
            # Stratum fetches the whole counter from the chip for each entity, whatever its index.
            wanted = dict.fromkeys((name, None) for name, _ in wanted)
        asked = [finsy.P4CounterEntry(name, index=n).encode(self._schema) for name, n in wanted]
        read = await self.session.read(asked)
        found = (finsy.P4CounterEntry.decode(entity, self._schema) for entity in read)
        return {(e.counter_id, e.index or 0): (e.packet_count, e.byte_count) for e in found}

    async def port_states(self, ports: Iterable[int]) -> dict[int, PortState]:
        return await self._interfaces.states(ports)

    async def enable_port(self, port: int, on: bool) -> None:
        await self._interfaces.enable(port, on)

    async def close(self) -> None:
        await self.session.close()
