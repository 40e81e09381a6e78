"""The receiving side: what the helper gets, and what becomes of its frames."""

import time

from scapy.layers.inet import UDP
from scapy.layers.inet6 import ICMPv6EchoRequest, ICMPv6ND_NA, ICMPv6ND_NS
from scapy.layers.l2 import ARP

from maelstrom.dataplane.p4.client import Entry
from rig.edge import EDGE_MAC, peer
from rig.frames import DIVERTED, FRAME, LAN, WAN, framed, ipv4, ipv6, shimmed


def test_originals_from_a_peer_are_forwarded_and_mirrored(edge, traffic):
    sent = [
        traffic.frame(60, src="10.2.0.1", dst="10.1.0.1"),
        traffic.frame(1500, 6, vlan=12, src="fd00:2::1", dst="fd00:1::2"),
        # A linux peer protects these.
        traffic.frame(9000, src="10.2.0.1", dst="10.1.0.1"),
    ]
    edge.send("wan", *sent)
    edge.expect(lan=sent, helper=[shimmed(FRAME, WAN, frame) for frame in sent])


def test_other_traffic_from_the_wan_is_only_forwarded(edge):
    sent = [
        framed(ipv4(src="192.0.2.1", dst="10.1.0.1") / UDP()),
        framed(ipv4(src="10.2.0.1", dst="10.9.0.1") / UDP()),
        framed(ipv4(src="10.2.0.253", dst="10.9.0.253") / UDP(dport=6235)),
        framed(ipv4(src="10.1.0.1", dst="10.2.0.1") / UDP()),
        framed(ipv6(src="2001:db8::1", dst="fd00:1::1") / ICMPv6EchoRequest()),
    ]
    edge.send("wan", *sent)
    edge.expect(lan=sent)


def test_frames_for_the_edge_go_to_the_helper_alone(edge):
    sent = [
        framed(ipv4(src="10.2.0.253", dst="10.1.0.253") / UDP(dport=6235) / bytes(1400)),
        framed(ipv4(src="10.2.0.253", dst="10.1.0.253") / UDP(dport=6235), vlan=8),
        framed(ARP(op=2, hwsrc="02:00:00:00:0a:fe", psrc="10.1.0.254"), dst=EDGE_MAC),
    ]
    for name, side in (("wan", WAN), ("lan", LAN)):
        edge.send(name, *sent)
        edge.expect(helper=[shimmed(FRAME, side, frame) for frame in sent])


def test_arp_and_neighbour_discovery_are_mirrored_from_both_sides(edge):
    sent = [
        framed(ARP(hwsrc="02:00:00:00:0a:01", psrc="10.1.0.1", pdst="10.1.0.253"), vlan=3),
        framed(ipv6(dst="ff02::1:ff00:fd") / ICMPv6ND_NS()),
        framed(ipv6(src="fe80::1", dst="fd00:1::1") / ICMPv6ND_NA()),
    ]
    edge.send("lan", *sent)
    edge.expect(wan=sent, helper=[shimmed(FRAME, LAN, frame) for frame in sent])
    edge.send("wan", *sent)
    edge.expect(lan=sent, helper=[shimmed(FRAME, WAN, frame) for frame in sent])


def test_the_helpers_frames_leave_without_clone_or_mirror(edge, traffic):
    edge.configure(peer(code="xor:2:1"))
    rebuilt = [traffic.frame(n, vlan=5, src="10.2.0.1", dst="10.1.0.1") for n in (46, 1500)]
    outward = traffic.mixed(4)
    edge.send("helper", *(shimmed(FRAME, LAN, frame) for frame in rebuilt))
    edge.send("helper", *(shimmed(FRAME, WAN, frame) for frame in outward))
    edge.expect(lan=rebuilt, wan=outward)


def test_stray_frames_on_the_helpers_port_are_dropped(edge, traffic):
    edge.send("helper", traffic.frame(100), shimmed(99, LAN, traffic.frame(100)))
    edge.expect()
    assert edge.counted("dropped") == {"helper_frame": 2}


def test_divert_falls_back_to_pass_when_the_lease_lapses(edge):
    client = edge.driver.client
    rule = Entry(
        "steering", {"destination_port": 7}, "divert", {"port": edge.switch.ports["helper"]}, 50
    )
    frame = framed(ipv4(dst="192.0.2.1") / UDP(dport=7))
    edge.run(client.write("INSERT", [rule]))
    try:
        edge.send("helper", shimmed(DIVERTED, LAN, frame))
        edge.expect(wan=[frame], settle=False)
        edge.send("lan", frame)
        edge.expect(helper=[shimmed(DIVERTED, LAN, frame)])

        time.sleep(1.2)
        edge.send("lan", frame)
        edge.expect(wan=[frame])
    finally:
        edge.run(client.write("DELETE", [rule]))
