"""Every frame crosses unchanged, and what is not protected is counted."""

from ipaddress import ip_network

import pytest
from scapy.contrib.lacp import LACP, SlowProtocol
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import TCP, UDP
from scapy.layers.l2 import LLC, STP, Dot1AD, Dot1Q, Dot3

from maelstrom.dataplane.p4.tables import Tables
from maelstrom.model.site import Exclusion
from rig import frames
from rig.edge import edge_settings, peer
from rig.frames import ether, framed, ipv4, ipv6

NOT_IP = [
    framed(SlowProtocol() / LACP(), dst="01:80:c2:00:00:02"),
    framed(b"\x02\x07\x04abcdef\0\0", dst="01:80:c2:00:00:0e", type=0x88CC),
    bytes(Dot3(src="02:00:00:00:0a:01", dst="01:80:c2:00:00:00") / LLC() / STP()).ljust(60, b"\0"),
    framed(Dot1AD(vlan=5) / Dot1Q(vlan=6) / ipv4() / UDP()),
    framed(Dot1Q(vlan=5) / Dot1Q(vlan=6) / ipv4() / UDP()),
    framed(MPLS(label=100) / ipv4() / UDP()),
    framed(bytes(range(256)) * 35, type=0x9000),
    # The helper's own frames mean nothing on the other ports.
    frames.tick(1, 1000, [0], 1514),
    frames.tick(1, 1000, [0], 9000),
    frames.shimmed(frames.CARRIER, 0, bytes(range(200))),
    frames.shimmed(frames.FRAME, frames.LAN, framed(ipv4())),
]


def test_frames_that_are_not_ip_cross_both_ways(edge):
    edge.send("lan", *NOT_IP)
    edge.send("wan", *NOT_IP)
    edge.expect(wan=NOT_IP, lan=NOT_IP)
    assert edge.counted("unprotected") == {"not_ip": len(NOT_IP)}
    assert edge.counters()["encapsulated"] - edge.baseline["encapsulated"] == 3


def test_empty_tables_are_a_wire(edge, traffic):
    tables = Tables(edge.driver.client)
    edge.run(tables.read())
    edge.run(tables.write([]))
    try:
        sent = NOT_IP + traffic.mixed(20)
        edge.send("lan", *sent)
        edge.send("wan", *sent)
        edge.expect(wan=sent, lan=sent)
    finally:
        edge.run(edge.driver.close())
        edge.run(edge.driver.connect())


def test_code_off_neither_clones_nor_mirrors(edge, traffic):
    edge.configure(peer(code="off"))
    outward = traffic.mixed(20)
    inward = [framed(ipv4(src="10.2.0.1", dst="10.1.0.1") / UDP())]
    edge.send("lan", *outward)
    edge.send("wan", *inward)
    edge.expect(wan=outward, lan=inward)


@pytest.mark.parametrize(
    ("reason", "sent"),
    [
        (
            "malformed",
            [
                framed(ipv4(len=400) / UDP()),
                framed(ipv4(len=19) / UDP()),
                framed(ipv4(ihl=4) / UDP()),
                framed(ipv4(ihl=15, len=28) / UDP()),
                framed(ipv4(version=5) / UDP()),
                framed(ipv6(plen=900) / UDP()),
                framed(ipv6(plen=0xFFFF) / UDP()),
                framed(ipv6(version=4) / UDP()),
            ],
        ),
        (
            "no_channel",
            [
                framed(ipv4(dst="192.0.2.1") / UDP()),
                framed(ipv6(dst="2001:db8::1") / UDP()),
                framed(ipv4(dst="10.1.0.2") / UDP()),
                # In transit from another site.
                framed(ipv4(src="10.9.0.1") / UDP()),
                framed(ipv4(dst="10.2.0.253") / UDP()),
                framed(ipv6(src="::10.1.0.1", dst="::10.2.0.1") / UDP()),
            ],
        ),
        ("too_long", [framed(ipv4() / bytes(1481)), framed(ipv6() / bytes(8960), vlan=3)]),
        ("excluded", [framed(ipv4() / UDP(dport=3784)), framed(ipv6() / UDP(dport=4784))]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unprotected_packets_pass_and_are_counted(edge, reason, sent):
    edge.configure(peer(code="xor:2:1"))
    edge.send("lan", *sent)
    edge.expect(wan=sent)
    assert edge.counted("unprotected") == {reason: len(sent)}
    assert edge.counted("sent") == {}


def test_a_packet_longer_than_the_wan_mtu_is_not_protected(edge, traffic):
    edge.configure(peer(code="xor:2:1"), edge=edge_settings(wan_mtu=1400))
    edge.protect([traffic.frame(1400), traffic.frame(1400, 6)])
    sent = [traffic.frame(1401), traffic.frame(1401, 6)]
    edge.send("lan", *sent)
    edge.expect(wan=sent)
    assert edge.counted("unprotected") == {"too_long": 2}


def test_a_channel_that_the_loopbacks_cannot_carry_is_not_encoded(edge, traffic):
    sent = traffic.mixed(8)
    edge.configure(peer(crowded_out=True))
    edge.send("lan", *sent)
    edge.expect(wan=sent)
    assert edge.counted("unprotected") == {"held": 8}

    edge.configure()
    assert edge.protect(sent)


def test_a_silent_peer_gets_no_repairs_unless_one_way(edge, traffic):
    sent = traffic.mixed(8)
    edge.configure(alive=False)
    edge.send("lan", *sent)
    edge.expect(wan=sent)
    assert edge.counted("unprotected") == {"held": 8}
    offered = [each["peers"]["p1"]["offered"] for each in (edge.baseline, edge.counters())]
    grown = [offered[1][key] - offered[0][key] for key in ("packets", "bytes")]
    assert grown == [8, sum(map(len, sent))]

    edge.configure(peer(one_way=True), alive=False)
    assert edge.protect(sent)


def test_exclusions(edge):
    rules = (
        Exclusion(prefix=ip_network("10.2.0.64/26"), protocol=6),
        Exclusion(prefix=ip_network("fd00:1::100/120")),
        Exclusion(port=53),
        Exclusion(dscp=46),
        Exclusion(protocol=47),
    )
    edge.configure(peer(code="xor:2:1"), exclude=rules)
    excluded = [
        framed(ipv4(dst="10.2.0.70") / TCP()),
        framed(ipv6(src="fd00:1::1ff") / TCP()),
        framed(ipv4() / UDP(sport=53, dport=9), vlan=4),
        framed(ipv6() / TCP(dport=53)),
        framed(ipv4(tos=46 << 2 | 1) / TCP()),
        framed(ipv6(tc=46 << 2 | 2) / TCP()),
        framed(ipv4(proto=47) / b"gre"),
    ]
    edge.send("lan", *excluded)
    edge.expect(wan=excluded)
    assert edge.counted("unprotected") == {"excluded": len(excluded)}

    near_misses = [
        framed(ipv4(dst="10.2.0.70") / UDP(sport=1, dport=2)),
        framed(ipv6(src="fd00:1::200") / TCP()),
        framed(ipv4(proto=17, frag=10) / b"\x00\x35\x00\x35"),
        framed(ipv4(tos=45 << 2) / TCP()),
    ]
    assert len(edge.protect(near_misses)) == 2


def test_a_frame_that_ends_inside_its_headers_passes(edge):
    sent = [bytes(ether() / ipv6())[:40], bytes(ether() / ipv4())[:20], bytes(ether(type=0x88B5))]
    edge.send("lan", *sent)
    edge.expect(wan=sent)
