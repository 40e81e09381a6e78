"""The data plane of every P4 target."""

import asyncio
import contextlib
import logging
import random
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import replace

import finsy

from maelstrom.dataplane.interface import Link
from maelstrom.dataplane.p4 import compiler, contract, entries, shards, stratum
from maelstrom.dataplane.p4.layout import Direct, Intent, Layout
from maelstrom.dataplane.p4.session import Session
from maelstrom.dataplane.p4.tables import Tables, read
from maelstrom.dataplane.p4.walk import Walk
from maelstrom.model.errors import Deposed, MaelstromError, Unreachable
from maelstrom.model.json import Json
from maelstrom.model.site import Peer, Switch
from maelstrom.model.state import State
from maelstrom.model.targets import Target

EPOCHS = 0xFFFF
# Loading a pipeline is the slowest call.
PATIENCE = 60
# A slow switch may finish a load after finsy has given up. The next attempt finds it done.
SILENCE = (finsy.GRPCStatusCode.UNAVAILABLE, finsy.GRPCStatusCode.DEADLINE_EXCEEDED)


@contextlib.contextmanager
def _cause_of_failure() -> Iterator[None]:
    """When a connection or a load fails, finsy only logs why, and raises CancelledError."""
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
        self._settings, self._target = settings, target
        self._read_pipeline()
        self._session = contextlib.AsyncExitStack()
        self._layout: Layout = Walk(target) if target.walks else Direct(target)
        self._applied: tuple[State, Mapping[str, Link] | None] | None = None
        self._resets: Mapping[str, int] | None = None
        self._epochs: dict[int, int] = {}
        # By channel, whose bins it last held.
        self._tenants: dict[int, tuple[str, int]] = {}
        self._term: int | None = None
        # A muted channel has no route to read its next hop and cookie from.
        self._links: dict[int, Link] = {}
        # The count of `no_channel` as last read, and as it is reported.
        self._no_channel = (0, 0)

    def _read_pipeline(self) -> None:
        settings, target = self._settings, self._target
        pipeline = compiler.locate(target.name, settings.pipeline)
        program = stratum.device_config(pipeline, settings) if target.is_chip else pipeline.program
        self.switch = Session(settings, p4info=pipeline.p4info, p4blob=program)
        self._tables = Tables(self.switch, target)

    async def allow_new_pipeline(self) -> None:
        await self.close()
        self._read_pipeline()
        self.switch.may_replace = True

    @contextlib.asynccontextmanager
    async def _talking(self, connecting: bool = False) -> AsyncIterator[None]:
        address = self.switch.address
        try:
            async with asyncio.timeout(PATIENCE):
                with _cause_of_failure():
                    if not (connecting or self.switch.is_up):
                        raise TimeoutError
                    yield
        except (TimeoutError, finsy.P4ClientError) as error:
            # The next connection reads the tables again, whatever state this left them in.
            await self.close()
            if isinstance(error, TimeoutError) or error.code in SILENCE:
                tls = ", or one side refuses the other's certificate" if self._settings.tls else ""
                raise Unreachable(f"the switch does not answer at {address}{tls}") from None
            raise MaelstromError(f"the switch at {address} refused: {error}") from None

    def lead(self, term: int) -> None:
        self._term, self._resets, self._tenants = term, None, {}

    async def connect(self) -> None:
        if self.switch.is_up and self.switch.is_primary:
            return
        await self.close()
        if self._term:
            self.switch.bid(self._term)
        async with self._talking(connecting=True):
            await self._session.enter_async_context(self.switch)
            if not self.switch.is_primary:
                raise (Deposed if self._term else MaelstromError)(
                    f"another controller holds the switch at {self.switch.address}"
                )
            await self._tables.read()

    async def close(self) -> None:
        self._applied = None
        await self._session.aclose()

    async def apply(self, state: State, links: Mapping[str, Link] | None) -> None:
        if (state, links) == self._applied:
            return
        site, plan = state.in_force, state.assignment
        settings = shards.with_speaker(self._settings, plan)
        routes, intents, held = [], [], []
        each_shard = [shard for peer in site.coded_peers for shard in peer.each_shard]
        for peer in each_shard:
            link = self._links[peer.channel] = self._link(peer, links)
            if link.next_hop and link.cookie and not peer.muted:
                routes.append(self._layout.route(site, peer, link.next_hop, link.cookie))
            if link.next_hop and link.sending and not (state.bypass or site.helper_encodes(peer)):
                intents.append(self._intent(state, peer, link))
            else:
                held.append(entries.hold(peer))
        wiring = list(self._layout.wiring(settings))
        if plan:
            ports = (e for e in wiring if isinstance(e, entries.Entry) and e.table == "ports")
            wiring += shards.helper_ports(plan, next(ports))
        wanted = [
            *wiring,
            *entries.fixed(site, settings, state.bypass, not state.helper_down),
            *(shards.steering(site, plan, state.bypass) if plan else ()),
            *routes,
            *held,
            *self._layout.channels(site, intents, self._tables),
            *shards.channels(site),
        ]
        async with self._talking():
            await self._tables.write(wanted)
        self._applied = (state, links)
        self._resets = state.resets
        self._tenants = {peer.channel: (peer.name, peer.shard) for peer in each_shard}

    def _epoch(self, peer: Peer) -> int | None:
        return self._tables.find("channels", channel=peer.channel).get("epoch")

    def _link(self, peer: Peer, links: Mapping[str, Link] | None) -> Link:
        """What the helper knows, and for the rest what the switch was last told."""
        last = self._links.get(peer.channel, Link(False, None))
        if route := self._tables.find("routes", channel=peer.channel):
            next_hop = route["destination_mac"].to_bytes(6).hex(":")
            cookie = f"{route['cookie_number']:08x}{route['cookie']:016x}"
            last = replace(last, next_hop=next_hop, cookie=cookie)
        if links is None:
            longest = self._layout.longest(peer, self._tables)
            mtu = last.mtu or (None if longest == self._target.max_length else longest)
            return replace(last, sending=self._epoch(peer) is not None, mtu=mtu)
        new = links[peer.name]
        return replace(
            new, next_hop=new.next_hop or last.next_hop, cookie=new.cookie or last.cookie
        )

    def _intent(self, state: State, peer: Peer, link: Link) -> Intent:
        running = self._epoch(peer)
        last = running or self._epochs.get(peer.channel) or random.randrange(EPOCHS)
        self._epochs[peer.channel] = last % EPOCHS + 1
        known = state.resets if self._resets is None else self._resets
        reset = known.get(peer.name) != state.resets.get(peer.name)
        reset |= self._tenants.get(peer.channel) not in (None, (peer.name, peer.shard))
        mtu = min(link.mtu or state.site.edge.wan_mtu, state.site.edge.wan_mtu)
        return Intent(peer, mtu, running, may_keep=not reset, fresh=self._epochs[peer.channel])

    def _without_handed_over(self, state: State, count: int) -> int:
        """The switch counts what it hands to the helper as `no_channel`, so that stands still."""
        last, reported = self._no_channel if count >= self._no_channel[0] else (0, 0)
        if not any(map(state.in_force.helper_encodes, state.in_force.peers)):
            reported += count - last
        self._no_channel = (count, reported)
        return reported

    async def counters(self, state: State) -> Json:
        # Each part of a chip has a counter of its own for what it drops.
        drops = [c.alias for c in self.switch.p4info.counters if c.alias.endswith("dropped")]
        wanted = [finsy.P4CounterEntry(name) for name in ("unprotected", *drops)] + [
            finsy.P4CounterEntry(name, index=channel)
            for name in ("members", "held", "repairs", "flushes")
            for peer in state.site.peers
            for channel in (peer.channel, *peer.more_channels)
        ]
        async with self._talking():
            counts = {(e.counter_id, e.index): e for e in await read(self.switch, wanted)}

        def by_reason(counters: list[str], reasons: tuple[str, ...]) -> Json:
            return {
                reason: sum(counts[counter, n].packet_count for counter in counters)
                for n, reason in enumerate(reasons)
            }

        def total(counter: str, peer: Peer) -> tuple[int, int]:
            found = [counts[counter, channel] for channel in (peer.channel, *peer.more_channels)]
            return sum(e.packet_count for e in found), sum(e.byte_count for e in found)

        def frame_bytes(counter: str, peer: Peer) -> int:
            frames, counted = total(counter, peer)
            return counted - frames * self._layout.extra_bytes(counter)

        def peer_status(peer: Peer) -> Json:
            sent = {
                "epoch": self._epoch(peer),
                "packets": total("members", peer)[0],
                "bytes": frame_bytes("members", peer),
                "repair_segments": total("repairs", peer)[0],
                "repair_bytes": frame_bytes("repairs", peer),
                "flushes": total("flushes", peer)[0],
            }
            offered = total("members", peer)[0] + total("held", peer)[0]
            return {"encoding": sent["epoch"] is not None, "sent": sent, "offered": offered}

        unprotected = by_reason(["unprotected"], contract.UNPROTECTED)
        unprotected["no_channel"] = self._without_handed_over(state, unprotected["no_channel"])
        encapsulated = unprotected.pop("encapsulated")
        unprotected["not_ip"] += encapsulated
        return {
            "unprotected": unprotected,
            "encapsulated": encapsulated,
            "dropped": by_reason(drops, contract.DROPPED),
            "peers": {peer.name: peer_status(peer) for peer in state.site.peers},
        }
