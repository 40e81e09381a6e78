"""Shards: bins of their own on the sending side, and one helper each on the receiving side."""

import contextlib
from dataclasses import replace
from ipaddress import ip_address, ip_network

import pytest
from scapy.layers.inet import UDP

from maelstrom.dataplane.choice import data_plane
from maelstrom.dataplane.p4.client import Entry
from maelstrom.model.assignment import Assignment, Member
from maelstrom.model.errors import Deposed, MaelstromError
from maelstrom.model.site import Rack
from maelstrom.model.state import State
from rig.edge import peer
from rig.frames import FRAME, RELAYED, WAN, framed, ipv4, shimmed
from rig.wire_format import Encoder, shard_of


def pairs(traffic, count, near="1", far="2"):
    """Seeded pairs of addresses, in both IP versions, with every bit that counts in use."""
    draw = traffic.random.getrandbits
    for number in range(count):
        bases = ("10.{}.0.0", 16) if number % 2 else ("fd00:{}::", 64)
        ends = (ip_address(bases[0].format(site)) + draw(bases[1]) for site in (near, far))
        yield tuple(map(str, ends))


def wide(edge, **fields):
    def prefixes(site):
        return tuple(map(ip_network, (f"10.{site}.0.0/16", f"fd00:{site}::/64")))

    return edge.site(peer(prefixes=prefixes(2), **fields), prefixes=prefixes(1))


@pytest.mark.parametrize("shards", [4, 64])
def test_each_shard_has_bins_of_its_own(edge, traffic, shards):
    numbers = (1, *range(64, 65 - shards, -1))
    site = wide(edge, code="xor:2:1", shards=shards, more_channels=numbers[1:])
    edge.apply(replace(edge.state, site=site).with_reset([]))
    models = [
        Encoder(
            *(edge.models[1].envelope, 2, (1,), shard << 8 | number),
            edge.driver._tables.find("channels", channel=number)["epoch"],
            shards=shards,
        )
        for shard, number in enumerate(numbers)
    ]
    for source, destination in pairs(traffic, 40):
        version = ip_address(source).version
        sent = [traffic.frame(n, version, src=source, dst=destination) for n in (100, 200)]
        model = models[shard_of(source, destination, shards)]
        repairs = edge.frame_repairs([s for frame in sent for s in model.push(frame[14:])])
        edge.send("lan", *sent)
        edge.expect(wan=sent, repairs=repairs, settle=False)
    assert edge.counted("sent")["packets"] == 80


def test_a_shards_originals_and_repairs_go_to_its_helper(edge, traffic):
    """The other helper's port leads nowhere, so only ours are seen."""
    ours, theirs = edge.switch.settings.helper, edge.switch.settings.helper + 3
    site = replace(wide(edge, shards=4, more_channels=(2, 3, 4)), rack=Rack(("http://unused",)))
    members = {"x": Member("unix:x", ours), "y": Member("unix:y", theirs)}
    plan = Assignment(members, {"x": 1, "y": 2}, ("x", "y"), (), "y", {"p1": tuple("xyyx")})
    plain = edge.state
    try:
        edge.apply(State(site, assignment=plan))
        ends = list(pairs(traffic, 24, "2", "1"))
        sent = [traffic.frame(100, ip_address(s).version, src=s, dst=d) for s, d in ends]
        own = [f for f, pair in zip(sent, ends, strict=True) if shard_of(*pair, 4) in (0, 3)]
        edge.send("wan", *sent)
        edge.expect(lan=sent, helper=[shimmed(FRAME, WAN, frame) for frame in own])

        ports = (49152, 49152 + 256, 49152 + 3 * 256 + 200, 49151)
        between = ipv4(src="10.2.0.253", dst="10.1.0.253")
        messages = [framed(between / UDP(sport=port, dport=6235)) for port in ports]
        edge.send("wan", *messages)
        edge.expect(helper=[shimmed(FRAME, WAN, messages[n]) for n in (0, 2)])

        relayed = ours.to_bytes(6) + shimmed(RELAYED, WAN, messages[3])[6:]
        edge.send("helper", relayed, shimmed(FRAME, 0, sent[0]))
        edge.expect(lan=sent[:1], helper=[relayed])

        edge.apply(State(site, assignment=replace(plan, live=("y",), owners={})))
        edge.send("helper", shimmed(FRAME, 0, sent[0]))
        edge.expect(helper=sent[:1])
    finally:
        edge.apply(plain)


def test_a_deposed_leader_cannot_write(edge):
    def is_back():
        with contextlib.suppress(MaelstromError):
            edge.run(edge.driver.connect())
        return edge.driver.client.session.is_primary

    old, new = (data_plane(edge.switch.settings, edge.switch.target) for _ in range(2))
    term = (edge.driver.client.session.highest_id >> 64) + 1
    epoch = edge.counters()["peers"]["p1"]["sent"]["epoch"]
    edge.run(edge.driver.close())
    try:
        for driver, its_term in ((old, term), (new, term + 1)):
            driver.lead(its_term)
            edge.run(driver.connect())
        assert edge.run(new.counters(edge.state))["peers"]["p1"]["sent"]["epoch"] == epoch
        with pytest.raises(MaelstromError, match="PERMISSION_DENIED"):
            edge.run(old.client.write("MODIFY", [Entry("channels", {"channel": 1}, "hold")]))
        with pytest.raises(Deposed):
            edge.run(old.connect())
        # BMv2 forgets the highest election id once its client has gone.
        if not edge.switch.target.name.startswith("bmv2"):
            edge.run(new.close())
            with pytest.raises(Deposed):
                edge.run(old.connect())
    finally:
        for driver in (old, new):
            with contextlib.suppress(Deposed):
                edge.run(driver.close())
        # The switch may take a moment to see that they have gone.
        edge.wait(is_back)
        edge.run(edge.driver.connect())
