"""The data plane of every P4 target."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

from maelstrom.dataplane.interface import Link
from maelstrom.dataplane.p4 import chip, compiler, contract, entries, shards
from maelstrom.dataplane.p4.carrier import Carrier
from maelstrom.dataplane.p4.client import Client, Entry
from maelstrom.dataplane.p4.layout import Direct, Intent, Layout
from maelstrom.dataplane.p4.tables import Tables
from maelstrom.dataplane.p4.walk import Walk
from maelstrom.model.assignment import Assignment
from maelstrom.model.errors import Conflict, MaelstromError
from maelstrom.model.json import Json
from maelstrom.model.site import Peer, Site, Switch
from maelstrom.model.state import State
from maelstrom.model.targets import Target

EPOCHS = 0xFFFF
# The helper's ticks in a sweep are this far apart, and each brings a quarter of a second of this.
_SWEEP_TICK = 0.0005
_SWEEP_BUDGET = 32 << 20
# The first may take this long to come.
_FIRST_TICK = 0.002
_TAKEOVER_PATIENCE = 5
_RELEASE_PATIENCE = 2


async def hold_all(settings: Switch, client: Client) -> None:
    """Holds every channel of a switch whose controller is dead or hung."""
    try:
        async with asyncio.timeout(_TAKEOVER_PATIENCE):
            if await client.seize() and (found := await client.read("channels")):
                held = (Entry(e.table, e.match, "hold") for e in found if isinstance(e, Entry))
                await client.write("MODIFY", held)
    except (TimeoutError, ValueError) as error:
        cause = str(error) or "no answer"
        raise MaelstromError(f"the switch at {settings.address}: {cause}") from None
    finally:
        await client.close()


class Driver:
    def __init__(self, settings: Switch, target: Target, client: Client) -> None:
        self._settings, self._target, self.client = settings, target, client
        client.use(compiler.locate(target.name, settings.pipeline))
        self._tables = Tables(client)
        self._may_replace = False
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
        self._carrier = Carrier(settings, client) if settings.follows_carrier else None

    async def allow_new_pipeline(self) -> None:
        await self.close()
        self.client.use(compiler.locate(self._target.name, self._settings.pipeline))
        self._may_replace = True

    @contextlib.asynccontextmanager
    async def _talking(self) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            # The next connection reads the tables again, whatever state this left them in.
            await self.close()
            raise

    def lead(self, term: int) -> None:
        self._term, self._resets, self._tenants = term, None, {}

    async def connect(self) -> None:
        async with self._talking():
            if await self.client.connect(self._term):
                if not await self.client.load(self._may_replace):
                    raise Conflict(
                        f"the switch at {self._settings.address} runs another pipeline, and "
                        "loading ours interrupts traffic: allow it with "
                        "`maelstrom reload --pipeline`"
                    )
                self._applied, self._may_replace = None, False
                await self._tables.read()
                # Empty tables tell of a restart or a load, after which the ports train.
                if self._carrier and not self._tables.find("ports", port=self.client.wired.lan):
                    self._carrier.start_over()

    async def follow_carrier(self, now: float) -> str | None:
        try:
            return await self._carrier.follow(now) if self._carrier else None
        except MaelstromError as error:
            return f"cannot pass a loss of carrier on: {error}; `carrier: off` does without"

    async def release_carrier(self) -> None:
        if self._carrier:
            with contextlib.suppress(MaelstromError, TimeoutError):
                async with asyncio.timeout(_RELEASE_PATIENCE):
                    await self._carrier.release()

    async def close(self) -> None:
        self._applied = None
        await self.client.close()

    async def apply(self, state: State, links: Mapping[str, Link] | None) -> None:
        if (state, links) == self._applied:
            return
        site, plan = state.in_force, state.assignment
        if plan and chip.names(self._settings):
            self._check_helpers(site, plan)
        settings = shards.with_speaker(self.client.wired, plan)
        routes, intents, held = [], [], []
        each_shard = [shard for peer in site.coded_peers for shard in peer.each_shard]
        for peer in each_shard:
            link = self._links[peer.channel] = self._link(peer, links)
            if link.next_hop and link.cookie and not peer.muted:
                routes.append(self._layout.route(site, peer, link.next_hop, link.cookie))
            is_held = state.bypass or peer.crowded_out or site.helper_encodes(peer)
            if link.next_hop and link.sending and not is_held:
                intents.append(self._intent(state, peer, link))
            else:
                held.append(entries.hold(peer))
        ordered = {
            peer.name
            for peer in site.ordered_peers
            if peer.in_order or self._links[peer.channel].ordering
        }
        if state.bypass or state.helper_down:
            ordered.clear()
        wiring = list(self._layout.wiring(settings))
        if plan:
            ports = (e for e in wiring if isinstance(e, Entry) and e.table == "ports")
            wiring += shards.helper_ports(plan, next(ports))
        wanted = [
            *wiring,
            *entries.fixed(site, settings, state.bypass, not state.helper_down, ordered),
            *(shards.steering(site, plan, state.bypass, ordered) if plan else ()),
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

    def _check_helpers(self, site: Site, plan: Assignment) -> None:
        """Where the site file names its ports, this must wait for the switch's numbers."""
        site = replace(site, attachment=self.client.wired)
        for name, member in plan.members.items():
            try:
                site.helper_port(member.port)
            except Conflict as error:
                raise Conflict(f"helper {name}: {error}") from None

    @contextlib.asynccontextmanager
    async def flushing(self, state: State, names: list[str]) -> AsyncIterator[None]:
        site = state.in_force
        eager = tuple(
            replace(peer, auto=False, flush_age=0, budget=_SWEEP_BUDGET * peer.shards)
            if peer.name in names and site.switch_encodes(peer)
            else peer
            for peer in site.peers
        )
        await self.apply(replace(state, site=replace(site, peers=eager)), None)
        yield
        swept = (p.shards * max(p.code.interleaves) for p in eager if p.code and p.name in names)
        await asyncio.sleep(2 * max(swept, default=0) * _SWEEP_TICK + _FIRST_TICK)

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
        drops = [name for name in self.client.counter_names if name.endswith("dropped")]
        wanted = [(name, None) for name in ("unprotected", *drops)] + [
            (name, channel)
            for name in ("members", "held", "repairs", "flushes")
            for peer in state.site.peers
            for channel in (peer.channel, *peer.more_channels)
        ]
        async with self._talking():
            counts = await self.client.counters(wanted)

        def by_reason(counters: list[str], reasons: tuple[str, ...]) -> Json:
            return {
                reason: sum(counts[counter, n][0] for counter in counters)
                for n, reason in enumerate(reasons)
            }

        def total(counter: str, peer: Peer) -> tuple[int, int]:
            found = [counts[counter, channel] for channel in (peer.channel, *peer.more_channels)]
            return sum(frames for frames, _ in found), sum(size for _, size in found)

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
            offered = {
                "packets": sum(total(each, peer)[0] for each in ("members", "held")),
                "bytes": sum(frame_bytes(each, peer) for each in ("members", "held")),
            }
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
