"""Frames of every kind cross an edge unchanged. This lab has jumbo frames and IPv6 edges."""

import socket
import time
from contextlib import ExitStack

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import LLC, STP, Dot1AD, Dot1Q, Dot3, Ether

from maelstrom.client import local_status
from maelstrom.model.targets import TARGETS
from maelstrom_lab.frames import Port
from maelstrom_lab.traffic import Datagrams

SOURCE = "02:00:00:00:aa:01"
SINK = "02:00:00:00:bb:01"


@pytest.fixture(scope="module")
def shared_lab(start_lab, target):
    with start_lab(target, target, lan_mtu=9000, wan_mtu=9000, edge_ip_version=6) as lab:
        yield lab


@pytest.fixture
def port(lab):
    with ExitStack() as stack:
        yield lambda node, interface: stack.enter_context(Port(lab, node, interface))


def odd_frames(source, host):
    ether = Ether(src=source, dst=SINK)
    udp = IP(src=f"10.1.0.{host}", dst=f"10.2.0.{host}") / UDP(sport=7, dport=7)
    filler = bytes(range(110))
    frames = {
        "LACP": Ether(src=source, dst="01:80:c2:00:00:02", type=0x8809) / b"\1\1" / filler,
        "LLDP": Ether(src=source, dst="01:80:c2:00:00:0e", type=0x88CC) / filler,
        "STP": Dot3(src=source, dst="01:80:c2:00:00:00") / LLC() / STP(),
        "QinQ": ether / Dot1AD(vlan=100) / Dot1Q(vlan=200, prio=5) / udp / filler,
        "MPLS": Ether(src=source, dst=SINK, type=0x8847) / b"\x00\x06\x41\x40" / bytes(udp),
        "jumbo": ether / udp / (filler * 82)[:8972],
        "tagged jumbo": ether / Dot1Q(vlan=7) / udp / (filler * 82)[:8972],
        "padded": Ether(src=source, dst=SINK, type=0x0800) / bytes(udp) / filler[:18],
        "cut-off IP": Ether(src=source, dst=SINK, type=0x0800) / bytes(udp / filler)[:50],
    }
    return {bytes(frame): name for name, frame in frames.items()}


@pytest.mark.parametrize(
    ("near", "far", "case"),
    [
        pytest.param(("router-a", "link0"), ("router-b", "link0"), 71, id="emulator"),
        pytest.param(("router-b", "site0"), ("lan-b", "edge"), 72, id="wan-to-lan"),
        pytest.param(("lan-a", "edge"), ("router-a", "site0"), 73, id="lan-to-wan"),
    ],
)
def test_odd_frames_cross_unchanged(port, near, far, case, eventually):
    # Router a discards these frames, and edge b then rebuilds some: keep the cases apart.
    source = f"02:00:00:00:aa:{case}"

    def from_source(frame):
        return frame[6:12].hex(":") == source

    frames, entrance, way_out = odd_frames(source, case), port(*near), port(*far)
    for frame in frames:
        entrance.socket.send(frame)
    eventually(lambda: len(way_out.arrived(from_source)) >= len(frames), 5)
    names = [frames.get(frame, frame[:64].hex()) for frame in way_out.arrived(from_source)]
    assert sorted(names) == sorted(frames.values())


def test_tagged_packets_are_recovered_with_their_tag(port, eventually):
    """The routers have no VLANs, so the test carries the tagged originals, and loses some."""

    def tagged(number, ttl):
        packet = IP(src="10.1.0.88", dst="10.2.0.88", ttl=ttl) / UDP(sport=7, dport=7)
        return bytes(Ether(src=SOURCE, dst=SINK) / Dot1Q(vlan=42) / packet / (b"%4d" % number * 50))

    def to_sink(frame):
        return socket.inet_aton("10.2.0.88") in frame[:38]

    sent = [tagged(number, 64) for number in range(100)]
    routed = [tagged(number, 62) for number in range(100)]
    lan_a, wan_b, lan_b = port("lan-a", "edge"), port("router-b", "site0"), port("lan-b", "edge")
    for number in range(100):
        # The far copy goes first, so that no repair can overtake it.
        if number % 20 != 10:
            wan_b.socket.send(routed[number])
        lan_a.socket.send(sent[number])
        time.sleep(0.002)

    eventually(lambda: len(lan_b.arrived(to_sink)) >= len(routed), 5)
    assert sorted(lan_b.arrived(to_sink)) == sorted(routed)


def test_repairs_travel_over_ipv6(lab, assert_udp_is_masked):
    assert lab.channel("a", "b")["address"] == "fd00:2::fd"
    assert_udp_is_masked(lab, "a1", "b1")


def test_jumbo_packets_are_masked_or_counted(lab, target, assert_udp_is_masked, eventually):
    if TARGETS[target].max_length >= 9000:
        lab.set_link(rate=200_000_000)
        assert_udp_is_masked(lab, "a1", "b1", ip_length=9000)
        return
    before = local_status("lab-a")["unprotected"]["too_long"]
    with Datagrams(lab, "a1", "b1") as datagrams:
        datagrams.send(20, 100, 9000)
        assert eventually(lambda: datagrams.arrived() == datagrams.sent)
    assert local_status("lab-a")["unprotected"]["too_long"] - before == 20
