"""The data plane of every P4 target."""

import asyncio
import contextlib
import logging
import random
from collections.abc import AsyncIterator, Iterator, Mapping

import finsy

from maelstrom import compiler
from maelstrom.dataplane import Link
from maelstrom.errors import MaelstromError
from maelstrom.lines import Json, Unreachable
from maelstrom.site import Peer, Switch
from maelstrom.state import State
from maelstrom.switch import contract, entries, replication
from maelstrom.switch.entries import Entry
from maelstrom.switch.tables import Tables, read
from maelstrom.targets import Target

EPOCHS = 0xFFFF
# Loading a pipeline is the slowest call.
PATIENCE = 60


@contextlib.contextmanager
def _cause_of_failure() -> Iterator[None]:
    """When loading the pipeline fails, finsy only logs why, and raises CancelledError."""
    causes: list[BaseException] = []

    def note(record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1]:
            causes.append(record.exc_info[1])
        return False

    logging.getLogger("finsy").addFilter(note)
    try:
        yield
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise (causes[0] if causes else TimeoutError()) from None
    finally:
        logging.getLogger("finsy").removeFilter(note)


class Driver:
    def __init__(self, settings: Switch, target: Target) -> None:
        pipeline = compiler.locate(target.name, settings.pipeline)
        # finsy compares cookies, and leaves a matching pipeline running.
        options = finsy.SwitchOptions(
            p4info=pipeline.p4info, p4blob=pipeline.program, device_id=settings.device_id
        )
        self.switch = finsy.Switch(target.name, settings.address, options)
        self._session = contextlib.AsyncExitStack()
        self._tables = Tables(self.switch, target)
        self._applied: tuple[State, Mapping[str, Link] | None] | None = None
        self._resets: Mapping[str, int] | None = None
        self._epochs: dict[int, int] = {}

    @contextlib.asynccontextmanager
    async def _talking(self) -> AsyncIterator[None]:
        address = self.switch.address
        try:
            async with asyncio.timeout(PATIENCE):
                yield
        except (TimeoutError, finsy.P4ClientError) as error:
            # The next connection reads the tables again, whatever state this left them in.
            await self.close()
            if isinstance(error, TimeoutError) or error.code == finsy.GRPCStatusCode.UNAVAILABLE:
                raise Unreachable(f"the switch does not answer at {address}") from None
            raise MaelstromError(f"the switch at {address} refused: {error}") from None

    async def connect(self) -> None:
        if self.switch.is_up and self.switch.is_primary:
            return
        await self.close()
        async with self._talking():
            with _cause_of_failure():
                await self._session.enter_async_context(self.switch)
            if not self.switch.is_primary:
                raise MaelstromError(
                    f"another controller holds the switch at {self.switch.address}"
                )
            await self._tables.read()

    async def close(self) -> None:
        self._applied = None
        await self._session.aclose()

    async def apply(self, state: State, links: Mapping[str, Link] | None) -> None:
        if (state, links) == self._applied:
            return
        site, settings = state.site, state.site.attachment
        assert isinstance(settings, Switch)
        channels = sorted(self._channels(state, links), key=lambda e: e.table == "channels")
        copies = replication.entries(settings, site.target)
        async with self._talking():
            await self._tables.write([*copies, *entries.fixed(site, settings), *channels])
        self._applied = (state, links)
        self._resets = state.resets

    def _channels(self, state: State, links: Mapping[str, Link] | None) -> Iterator[Entry]:
        codes, routes = self._tables.actions("channels"), self._tables.actions("routes")
        for peer in state.site.coded_peers:
            running = codes[peer.channel].args if peer.channel in codes else {}
            route = routes.get(peer.channel)
            next_hop = route.args["destination_mac"].to_bytes(6).hex(":") if route else None
            alive = bool(running)
            if links is not None:
                alive, next_hop = links[peer.name].alive, links[peer.name].next_hop or next_hop
            if next_hop:
                yield entries.route(state.site, peer, next_hop)
            if next_hop and (alive or peer.one_way):
                yield self._protect(state, peer, running)
            else:
                yield entries.hold(peer)

    def _protect(self, state: State, peer: Peer, running: Mapping[str, int]) -> Entry:
        """Keep the running epoch, and with it the bins, unless something has changed."""
        epoch = running.get("epoch") or self._epochs.get(peer.channel) or random.randrange(EPOCHS)
        known = state.resets if self._resets is None else self._resets
        reset = known.get(peer.name) != state.resets.get(peer.name)
        if reset or entries.protect(state.site, peer, epoch).params != running:
            epoch = epoch % EPOCHS + 1
        self._epochs[peer.channel] = epoch
        return entries.protect(state.site, peer, epoch)

    async def counters(self, state: State) -> Json:
        names = ("unprotected", "dropped", "members", "repairs", "flushes")
        async with self._talking():
            counts = {
                (entry.counter_id, entry.index): entry
                for entry in await read(self.switch, [finsy.P4CounterEntry(n) for n in names])
            }
        codes = self._tables.actions("channels")

        def by_reason(counter: str, reasons: tuple[str, ...]) -> Json:
            return {reason: counts[counter, n].packet_count for n, reason in enumerate(reasons)}

        def peer_status(channel: int) -> Json:
            running = codes[channel].args if channel in codes else {}
            sent = {
                "epoch": running.get("epoch"),
                "packets": counts["members", channel].packet_count,
                "bytes": counts["members", channel].byte_count,
                "repair_segments": counts["repairs", channel].packet_count,
                "repair_bytes": counts["repairs", channel].byte_count,
                "flushes": counts["flushes", channel].packet_count,
            }
            return {"protecting": bool(running), "sent": sent}

        return {
            "unprotected": by_reason("unprotected", contract.UNPROTECTED),
            "dropped": by_reason("dropped", contract.DROPPED),
            "peers": {peer.name: peer_status(peer.channel) for peer in state.site.peers},
        }
