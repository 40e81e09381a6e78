"""The checks. Each relies only on those before it, so the first that fails names the cause.

Each returns what it has proved, or raises a Fault.
"""

import random
from collections.abc import Awaitable, Callable, Sequence

from maelstrom.dataplane.p4 import contract, entries
from maelstrom.model.codes import Code
from maelstrom.selftest import frames, reference
from maelstrom.selftest.bench import SIDES, Bench
from maelstrom.selftest.cable import Fault
from maelstrom.selftest.loan import by_key

# Two packets fill its one bin.
_PAIR = Code(2, (1,))
# With delayed XORs, it takes the ways through a pipeline that a site's own codes may not.
_EVERY_LAYER = Code(4, (1, 2, 3, 5))
_PACKETS = 72
_BURST = 8
_SHORT = 100
# Seconds in which nothing more may come at the end.
_QUIET = 0.1
_NAMES = {"lan": "LAN", "wan": "WAN", "helper": "helper"}


class Checks:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._dice = bench, random.Random(1)
        self._longest = entries.max_length(bench.real, bench.real.edge.wan_mtu)
        # By counter, the frames that it should have counted.
        self._counted: dict[str, list[bytes]] = {"members": [], "repairs": []}
        self._at_first: dict[str, tuple[int, int]] = {}

    def in_order(self) -> dict[str, Callable[[], Awaitable[str]]]:
        return {
            "tables": self._tables,
            "helper port": self._helper_port,
            "queues": self._queues,
            "forwarding": self._forwarding,
            "mirror session": self._mirror_session,
            "loopbacks": self._loopbacks,
            "repairs": self._repairs,
            "counters": self._counters,
        }

    def _port(self, side: str) -> str:
        bench = self._bench
        return f"port {bench.port(side)} ({_NAMES['helper' if bench.is_folded else side]})"

    async def _expect(self, what: str, *due: tuple[str, bytes], advice: str) -> list[bytes]:
        """These frames come out on these sides. Returns them in the order in which they did."""
        came = await self._bench.gather(len(due))
        wanted = [(self._bench.cables[side], frame) for side, frame in due]
        lacking = [each for each in wanted if each not in came]
        strays = [each for each in came if each not in wanted]
        if lacking and strays:
            (cable, frame), (other, stray) = lacking[0], strays[0]
            if cable is not other:
                raise Fault(f"{what} came out on {other.name}, not {cable.name}: check the cables")
            how = (
                "changed" if len(stray) == len(frame) else f"as {len(stray)} of {len(frame)} bytes"
            )
            raise Fault(f"{what} came out {how}")
        if lacking:
            raise Fault(f"{what} did not come out on {lacking[0][0].name}: {advice}")
        if len(came) > len(due):
            raise Fault(f"{what} came out with {len(came) - len(due)} more than was sent")
        return [frame for _, frame in came]

    async def _tables(self) -> str:
        bench = self._bench
        await bench.protect(_PAIR)
        held = by_key(await bench.client.read())
        for item in map(bench.client.canonical, bench.written):
            if held.get(item.key) != item:
                found = held.get(item.key, "nothing")
                raise Fault(f"the switch accepted {item}, but reads back {found}")
        self._at_first = await bench.counts()
        return f"{len(by_key(bench.written))} entries read back as they were written"

    async def _helper_port(self) -> str:
        bench, cable = self._bench, self._bench.cables["helper"]
        mtu = max(2000, bench.real.edge.wan_mtu + 32)
        if cable.mtu < mtu:
            raise Fault(f"{cable.name} has an MTU of {cable.mtu}, and needs {mtu}")
        port = self._port("helper")
        for length, advice in (
            (_SHORT, f"check that it is cabled to {port}, which is up and has a queue 0"),
            (mtu + 14, f"a short one did, so give {port} an MTU of {mtu}"),
        ):
            frame = frames.relayed(self._dice, bench.switch.helper, length)
            await bench.send("helper", frame)
            await self._expect(f"a frame of {length} bytes", ("helper", frame), advice=advice)
        return f"{cable.name} reaches {port}, with an MTU of {mtu}"

    async def _queues(self) -> str:
        bench, length = self._bench, self._longest + 14
        advice = "check that the port is up, and that the queue exists and has buffers"
        if not bench.real.target.is_chip and bench.real.target.multicast:
            advice += "; BMv2 needs --priority-queues 2"
        sides = ("wan",) if bench.is_folded else ("lan", "wan")
        for side in sides:
            high = [frames.plain(self._dice, length) for _ in range(_BURST)]
            sent = [frames.shimmed(frames.FRAME, SIDES[side], frame) for frame in high]
            await bench.send("helper", *sent)
            what = f"a burst for the high-priority queue of {self._port(side)}"
            await self._expect(what, *((side, frame) for frame in high), advice=advice)

        # Whether or not a backlog forms, what is sent later at a low priority must come later.
        low = [frames.relayed(self._dice, bench.port("wan"), length) for _ in range(_BURST)]
        await bench.send("helper", *sent, *low)
        what = f"a burst for both queues of {self._port('wan')}"
        came = await self._expect(what, *(("wan", each) for each in high + low), advice=advice)
        if set(came[:_BURST]) != set(high):
            raise Fault(
                f"on {self._port('wan')} the low-priority queue overtook the high one, so repairs "
                "would hold originals up: give queue 1 strict priority, and no rate limit"
            )
        return (
            f"{' and '.join(map(self._port, sides))}: bursts pass, and low does not overtake high"
        )

    async def _forwarding(self) -> str:
        length = self._bench.real.edge.wan_mtu + 14
        for side, other in (("lan", "wan"), ("wan", "lan")):
            frame = frames.plain(self._dice, length)
            await self._bench.send(side, frame)
            what = f"a frame of {length} bytes from the {_NAMES[side]}"
            await self._expect(what, (other, frame), advice="check both ports, and their MTUs")
        return f"frames of {length} bytes cross unchanged, both ways"

    async def _mirror_session(self) -> str:
        bench, session = self._bench, f"mirror session {contract.MIRROR_SESSION}"
        for version, length in ((4, _SHORT), (6, self._longest)):
            packet = frames.packet(self._dice, length, version, inward=True)
            frame = frames.framed(packet, bench.real.edge.vlan)
            await bench.send("wan", frame)
            await self._expect(
                f"a peer's packet, or its copy from {session},",
                ("helper", frames.shimmed(frames.FRAME, contract.SIDE_WAN, frame)),
                ("lan", frame),
                advice=f"check that the session is enabled, and leads to {self._port('helper')}",
            )
        frame = frames.framed(packet, bench.real.edge.vlan, to=frames.EDGE)
        await bench.send("wan", frame)
        await self._expect(
            "a frame for the edge itself",
            ("helper", frames.shimmed(frames.FRAME, contract.SIDE_WAN, frame)),
            advice="the steering table does not deliver it",
        )
        return f"{session} copies whole frames, and the edge's own are delivered"

    async def _take(self, originals: list[bytes], due: Sequence[reference.Segment]) -> str | None:
        """Returns the name of a segment that did not come. Anything wrong is a Fault."""
        bench = self._bench
        came = await bench.gather(len(originals) + len(due))
        if elsewhere := [cable.name for cable, _ in came if cable is not bench.cables["wan"]]:
            raise Fault(f"a frame for the WAN came out on {elsewhere[0]}")
        made = [frame for _, frame in came if frame[6:12] == frames.EDGE]
        if wrong := reference.first_wrong(due, made):
            raise Fault(f"with {bench.site.peers[0].code}, {wrong}")
        if [frame for _, frame in came if frame not in made] != originals:
            raise Fault("a protected packet did not come out once and unchanged")
        self._counted["members"] += originals
        self._counted["repairs"] += made
        names = {reference.Segment(frame, due[0].start).name for frame in made}
        return next((segment.name for segment in due if segment.name not in names), None)

    async def _encode(self, packets: Sequence[bytes]) -> str | None:
        """Sends them one by one, since a NIC may reorder, and flushes. Returns as `_take` does."""
        bench = self._bench
        owed = reference.owed(bench.site, bench.epoch, packets)
        for number, (packet, due) in enumerate(zip(packets, owed.fired, strict=True)):
            frame = frames.framed(packet, 7 if number % 5 == 4 else None)
            await bench.send("lan", frame)
            if lacking := await self._take([frame], due):
                return lacking
        code = bench.site.peers[0].code
        assert code is not None
        for number in range(max(code.interleaves)):
            due = [s for s in owed.flushed if s.sequence % code.interleaves[s.layer] == number]
            if due:
                bins = [number % interleave for interleave in code.interleaves]
                tick = frames.tick(bench.channel, bins, bench.real.target.tick_bytes)
                await bench.send("helper", tick)
                if lacking := await self._take([], due):
                    return f"{lacking}, which a tick should have flushed,"
        return None

    async def _risen(self, before: dict[str, tuple[int, int]]) -> dict[str, tuple[int, int]]:
        now = await self._bench.counts()
        return {
            name: (packets - before[name][0], size - before[name][1])
            for name, (packets, size) in now.items()
            if packets != before[name][0]
        }

    async def _loopbacks(self) -> str:
        bench, walks = self._bench, self._bench.real.target.walks
        ports = bench.switch.loopbacks if walks else (contract.RECIRCULATION_PORT,)
        back = f"return port {bench.switch.return_port}"
        for port in ports:
            await bench.protect(_PAIR, loopbacks=(port,))
            before = await bench.counts()
            if not await self._encode([frames.packet(self._dice, self._longest) for _ in range(2)]):
                continue
            risen = await self._risen(before)
            if dropped := _drops(risen):
                raise Fault(f"no repair came by way of port {port}{dropped}")
            if "repairs" in risen:
                raise Fault(
                    f"the switch made a repair, but {self._port('wan')} did not send it all"
                )
            if not walks:
                raise Fault(
                    f"no clone came back from recirculation port {port}: check its queue, and "
                    f"clone session {contract.RECIRCULATION_SESSION}"
                )
            if "passes" in risen:
                raise Fault(
                    f"clones walked loopback port {port}, but no repair came back by {back}: "
                    "check that it is up and loops back"
                )
            raise Fault(
                f"no clone came back from loopback port {port}: check that it is up, in loopback, "
                "in the coder's pipe, and has buffers"
            )
        if not walks:
            return f"recirculation port {ports[0]} yields a right repair"
        return f"each port yields a right repair, by {back}: {', '.join(map(str, ports))}"

    async def _repairs(self) -> str:
        bench, site = self._bench, self._bench.real
        own = ((p.code, p.delayed) for p in site.peers if p.code and site.switch_encodes(p))
        codes = dict.fromkeys([*own, (_EVERY_LAYER, True)])
        earlier = len(self._counted["repairs"])
        for code, delayed in codes:
            await bench.protect(code, delayed)
            before = await bench.counts()
            if lacking := await self._encode(frames.mixed(self._dice, _PACKETS, self._longest)):
                dropped = _drops(await self._risen(before))
                raise Fault(f"with {code}, {lacking} did not come{dropped}")
        if late := await bench.gather(1, _QUIET):
            raise Fault(f"a frame of {len(late[0][1])} bytes came after all that were due")
        listed = " and ".join(str(code) for code, _ in codes)
        return f"{len(self._counted['repairs']) - earlier} segments of {listed} match byte for byte"

    async def _counters(self) -> str:
        risen = await self._risen(self._at_first)
        for name, counted in self._counted.items():
            packets, size = risen.get(name, (0, 0))
            size -= packets * self._bench.layout.extra_bytes(name)
            if (packets, size) != (len(counted), sum(map(len, counted))):
                raise Fault(
                    f"the switch counted {packets} {name} of {size} bytes, but there were "
                    f"{len(counted)} of {sum(map(len, counted))}: auto goes by these counts"
                )
        return "members and repairs are counted to the byte"


def _drops(risen: dict[str, tuple[int, int]]) -> str:
    # This machine's own chatter on the helper's interface is counted as `helper_frame`.
    reasons = [name for name in contract.DROPPED if name in risen and name != "helper_frame"]
    return f": the switch counted {' and '.join(reasons)}" if reasons else ""
