"""A switch under test, with the real driver as its controller and the test as its helper."""

import asyncio
import time
from dataclasses import replace
from ipaddress import ip_address, ip_network

from maelstrom.dataplane.choice import data_plane
from maelstrom.dataplane.interface import Link
from maelstrom.model.codes import parse_code
from maelstrom.model.site import Edge as EdgeSettings
from maelstrom.model.site import Peer, Repairs, Site
from maelstrom.model.state import State
from rig import frames
from rig.wire_format import COOKIE, FLUSHED, Encoder, Envelope, Header

EDGE_MAC = "02:6d:00:00:00:0a"
NEXT_HOP = "02:00:00:00:0a:fe"
COOKIE_HEADER = 14
PATIENCE = 10
# How long silence must last to count as "nothing came".
QUIET = 0.15


def peer(number=1, code="xor:8:1,19,41", **fields):
    """Peer 1 is site B: 10.2.0.0/24 and fd00:2::/64."""
    site = number + 1
    defaults = {
        "address": ip_address(f"10.{site}.0.253"),
        "prefixes": (ip_network(f"10.{site}.0.0/24"), ip_network(f"fd00:{site:x}::/64")),
    }
    return Peer(f"p{number}", number, code=parse_code(code), **{**defaults, **fields})


def edge_settings(address="10.1.0.253", **fields):
    return EdgeSettings(ip_address(address), EDGE_MAC, **fields)


def header_offset(frame):
    network = frames.network_offset(frame)
    return network + (28 if frame[network] >> 4 == 4 else 48) + COOKIE_HEADER


def header(frame):
    return Header(frame[header_offset(frame) :][:20])


def name(frame):
    fields = header(frame)
    return fields.channel, fields.epoch, fields.sequence, fields.layer, fields.offset


def is_repair(frame):
    return frame[6:12].hex(":") == EDGE_MAC


def ageless(frame):
    """The frame without the one field that depends on a clock, and without link-layer padding."""
    at = header_offset(frame)
    udp = at - COOKIE_HEADER - 8
    end = udp + int.from_bytes(frame[udp + 4 : udp + 6])
    return frame[: at + 16] + bytes(2) + frame[at + 18 : end]


class Edge:
    def __init__(self, switch):
        self.switch = switch
        self.runner = asyncio.Runner()
        self.driver = data_plane(switch.settings, switch.target)
        self.run = self.runner.run
        self.run(self.driver.connect())
        self.state = None
        self.models = {}
        self.forget()

    def close(self):
        self.run(self.driver.close())
        self.runner.close()

    def forget(self):
        self.switch.dataplane.flush()
        self.out = {"lan": [], "wan": [], "helper": []}
        self.repairs = []

    def site(self, *peers, **fields):
        defaults = {
            "edge": edge_settings(),
            "prefixes": (ip_network("10.1.0.0/24"), ip_network("fd00:1::/64")),
            "peers": peers or (peer(),),
            # A busy machine may keep a repair queued for longer than the usual limit.
            "repairs": Repairs(max_wait=2),
        }
        return Site("a", self.switch.target, self.switch.settings, **{**defaults, **fields})

    def configure(self, *peers, alive=True, **fields):
        """Apply a site, with every channel in a new epoch."""
        site = self.site(*peers, **fields)
        self.apply(
            (replace(self.state, site=site) if self.state else State(site)).with_reset([]), alive
        )

    def apply(self, state, alive=True, cookie=COOKIE, mtu=None):
        self.state = state
        self.run(
            self.driver.apply(
                state,
                {p.name: Link(alive or p.one_way, NEXT_HOP, cookie, mtu) for p in state.site.peers},
            )
        )
        self.baseline = self.counters()
        site = state.site
        for one in site.coded_peers:
            epoch = self.baseline["peers"][one.name]["sent"]["epoch"]
            if one.channel not in self.models or self.models[one.channel].epoch != epoch:
                envelope = Envelope(
                    *(str(site.edge.address), str(one.address), mtu or site.edge.wan_mtu),
                    *(site.repairs.dscp, site.repairs.port, site.repairs.source_ports),
                )
                self.models[one.channel] = Encoder(
                    envelope, one.code.r, one.code.interleaves, one.channel, epoch, one.delayed
                )
            self.models[one.channel].envelope.cookie = cookie

    def counters(self):
        return self.run(self.driver.counters(self.state))

    def counted(self, group, peer="p1"):
        """What has risen since the last configuration: "unprotected", "dropped" or "sent"."""
        now, then = (
            counts["peers"][peer]["sent"] if group == "sent" else counts[group]
            for counts in (self.counters(), self.baseline)
        )
        return {key: now[key] - then[key] for key in now if now[key] != then[key]}

    def send(self, side, *sent):
        for frame in sent:
            self.switch.dataplane.send(0, self.switch.ports[side], frame)

    def pump(self, timeout):
        """Take one frame from the switch, if one comes in time."""
        result = self.switch.dataplane.poll(timeout=timeout)
        if result.packet is None:
            return False
        frame = bytes(result.packet)
        side = next(side for side, port in self.switch.ports.items() if port == result.port)
        if side == "helper" and frame[14] == frames.CARRIER:
            self.send("helper", frame.ljust(int.from_bytes(frame[16:18]), b"\0"))
        elif side == "wan" and is_repair(frame):
            self.repairs.append(frame)
        else:
            self.out[side].append(frame)
        return True

    def wait(self, done):
        deadline = time.monotonic() + PATIENCE
        while not done() and time.monotonic() < deadline:
            self.pump(0.1)

    def settle(self):
        while self.pump(QUIET):
            pass

    def expect(self, lan=(), wan=(), helper=(), repairs=(), settle=True):
        """Exactly these frames come out: in order on each side, and repairs in any order."""
        wanted = {"lan": list(lan), "wan": list(wan), "helper": list(helper)}
        self.wait(
            lambda: (
                len(self.repairs) >= len(repairs)
                and all(len(self.out[side]) >= len(wanted[side]) for side in wanted)
            )
        )
        if settle:
            self.settle()
        out, seen = self.out, self.repairs
        self.out, self.repairs = {side: [] for side in out}, []
        assert out == wanted
        got, due = sorted(map(ageless, seen), key=name), sorted(repairs, key=name)
        assert list(map(name, got)) == list(map(name, due))
        for repair, model in zip(got, due, strict=True):
            assert repair == model, name(repair)
        return seen

    def frame_repairs(self, packets):
        site = self.state.site
        link = frames.ether(site.edge.vlan, src=EDGE_MAC, dst=NEXT_HOP)
        link.lastlayer().type = 0x0800 if site.edge.address.version == 4 else 0x86DD
        return [bytes(link) + packet for packet in packets]

    def predict(self, sent, channel=1):
        model = self.models[channel]
        return self.frame_repairs(
            [segment for f in sent for segment in model.push(f[frames.network_offset(f) :])]
        )

    def protect(self, sent, channel=1, settle=True):
        """Send frames from the LAN. They come out unchanged, with the model's repairs."""
        seen = []
        for start in range(0, len(sent), self.switch.burst):
            burst = sent[start : start + self.switch.burst]
            repairs = self.predict(burst, channel)
            self.send("lan", *burst)
            seen += self.expect(wan=burst, repairs=repairs, settle=False)
        self.expect(settle=settle)
        return seen

    def tick(self, bins=(0,), credit=1 << 20, channel=1):
        self.send("helper", frames.tick(channel, credit, bins, self.switch.target.tick_bytes))

    def flushed(self, *places, channel=1):
        """The model's repairs for flushing these (layer, bin) pairs."""
        model = self.models[channel]
        return self.frame_repairs([s for place in places for s in model.fire(*place, FLUSHED)])
