"""Sets the test's site up in a switch, and gets frames into it and out of it.

With only the helper's cable, that port is *folded*: its entry in `ports` makes it the side that a
frame is to come from, and names it as the way out to every side. The real LAN and WAN ports keep
their entries, so they forward as before, and none of the test's frames leaves by them.
"""

import asyncio
import random
import select
import time
from collections.abc import Mapping
from dataclasses import replace

from maelstrom.dataplane.p4 import contract, entries
from maelstrom.dataplane.p4.client import Client, Entry, Item
from maelstrom.dataplane.p4.driver import EPOCHS
from maelstrom.dataplane.p4.layout import Direct, Intent, Layout
from maelstrom.dataplane.p4.tables import Tables
from maelstrom.dataplane.p4.walk import Walk
from maelstrom.model.codes import DEFAULT_CODE, Code
from maelstrom.model.site import Site, Switch
from maelstrom.selftest import frames
from maelstrom.selftest.cable import Cable
from maelstrom.selftest.loan import by_key

SIDES = {"lan": contract.SIDE_LAN, "wan": contract.SIDE_WAN, "helper": contract.SIDE_HELPER}
# What the switch has in these could claim the test's frames, so it is taken out meanwhile.
_CLASSIFYING = ("steering", "exclusions", "shards", "source_v", "destination_v")
# The event loop gets its turn this often while a frame is awaited.
_TURN = 0.02


class Bench:
    def __init__(
        self,
        site: Site,
        client: Client,
        found: list[Item],
        cables: Mapping[str, Cable],
        patience: float,
    ) -> None:
        assert isinstance(site.attachment, Switch)
        self.real, self.switch, self.client = site, site.attachment, client
        self.is_folded = len(cables) == 1
        self.cables = {side: cables.get(side, cables["helper"]) for side in SIDES}
        self.layout: Layout = Walk(site.target) if site.target.walks else Direct(site.target)
        self._patience, self._tables = patience, Tables(client)
        self._kept = [item for item in found if not item.table.startswith(_CLASSIFYING)]
        # A channel that the site does not use keeps its counters and sequence numbers out of this.
        used = {e.match["channel"] for e in found if isinstance(e, Entry) and e.table == "channels"}
        used |= {shard.channel for peer in site.peers for shard in peer.each_shard}
        self.channel = max({*range(1, site.target.max_peers + 1)} - used, default=1)
        self.site = frames.site_like(site, self.channel, DEFAULT_CODE, False)
        self.epoch = random.randrange(EPOCHS)
        self.written: list[Item] = []
        self._side = "helper"

    def port(self, side: str) -> int:
        return int(getattr(self.switch, "helper" if self.is_folded else side))

    def _wiring(self, loopbacks: tuple[int, ...]) -> list[Item]:
        ports = {side: self.port(side) for side in SIDES}
        switch = replace(self.switch, lan=ports["lan"], wan=ports["wan"], loopbacks=loopbacks)
        # Of a folded port's three entries, the last is the helper's.
        return list(by_key(self.layout.wiring(switch)).values())

    async def protect(
        self, code: Code, delayed: bool = False, loopbacks: tuple[int, ...] | None = None
    ) -> None:
        """Start a new epoch with this code, over these loopback ports or else all."""
        if not self.written:
            await self._tables.read()
        # Back to the entry that the tables know of.
        await self._fold_to("helper")
        site = self.site = frames.site_like(self.real, self.channel, code, delayed)
        [peer] = site.peers
        self.epoch = self.epoch % EPOCHS + 1
        intent = Intent(peer, site.edge.wan_mtu, running=None, may_keep=False, fresh=self.epoch)
        cookie = "{:08x}{:016x}".format(*frames.COOKIE)
        self.written = [
            *self._wiring(loopbacks or self.switch.loopbacks),
            *entries.sites(site),
            *entries.steering(site, self.switch, with_helper=False, ordered=()),
            self.layout.route(site, peer, frames.ROUTER.hex(":"), cookie),
            *self.layout.channels(site, [intent], self._tables),
        ]
        await self._tables.write([*self._kept, *self.written])

    async def _fold_to(self, side: str) -> None:
        if self.is_folded and side != self._side:
            port = self.switch.helper
            params = {**self._tables.find("ports", port=port), "side": SIDES[side]}
            await self.client.write("MODIFY", [Entry("ports", {"port": port}, "attach", params)])
            self._side = side

    async def send(self, side: str, *sent: bytes) -> None:
        """What was sent from another side must have come through by now."""
        await self._fold_to(side)
        for frame in sent:
            self.cables[side].send(frame)

    async def gather(self, count: int, patience: float | None = None) -> list[tuple[Cable, bytes]]:
        """The test's frames as they come out, until there are so many or the patience ends."""
        cables, came = set(self.cables.values()), list[tuple[Cable, bytes]]()
        deadline = time.monotonic() + (patience or self._patience)
        while len(came) < count and time.monotonic() < deadline:
            await asyncio.sleep(0)
            select.select([cable.socket for cable in cables], [], [], _TURN)
            for cable in cables:
                for frame in cable.received():
                    if frames.is_ours(frame):
                        came.append((cable, frame))
                    elif carrier := frames.filled_carrier(frame):
                        await self.send("helper", carrier)
        return came

    async def counts(self) -> dict[str, tuple[int, int]]:
        """Packets and bytes: the channel's `members` and `repairs`, `passes`, and each drop."""
        names = self.client.counter_names
        drops = [name for name in names if name.endswith("dropped")]
        whole = [name for name in names if name == "passes" or name in drops]
        own = [(name, self.channel) for name in ("members", "repairs")]
        read = await self.client.counters([*own, *((name, None) for name in whole)])
        totals = dict.fromkeys(("members", "repairs", "passes", *contract.DROPPED), (0, 0))
        for (name, index), (packets, size) in read.items():
            if name not in drops or index < len(contract.DROPPED):
                key = contract.DROPPED[index] if name in drops else name
                totals[key] = (totals[key][0] + packets, totals[key][1] + size)
        return totals
