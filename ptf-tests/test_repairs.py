"""Repairs, byte for byte against the wire-format document."""

import itertools
import zlib
from ipaddress import ip_address

import pytest
from scapy.layers.inet import TCP, UDP, IPOption_NOP, IPOption_Router_Alert, fragment
from scapy.layers.inet6 import IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop

from maelstrom.model.site import Repairs
from rig.edge import edge_settings, header, header_offset, peer
from rig.frames import framed, ipv4, ipv6


@pytest.mark.parametrize(("version", "shortest"), [(4, 20), (6, 40)])
def test_every_packet_length(edge, traffic, version, shortest):
    edge.configure(peer(code="xor:3:1"))
    sent = [traffic.frame(n, version, vlan=9 * (n % 5 == 0)) for n in range(shortest, 1501)]
    repairs = edge.protect([*sent, *traffic.mixed(-len(sent) % 3)])
    assert sum(header(r).count for r in repairs if header(r).offset == 0) >= len(sent)


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("xor:8:1,19,41", 700),
        ("xor:2:1", 40),
        ("xor:4:1,2,3,4", 100),
        ("xor:5:7", 100),
        ("xor:48:1,5", 300),
        ("xor:64:1", 130),
        ("xor:3:1,41,127,128", 800),
    ],
)
@pytest.mark.parametrize("delayed", [False, True], ids=["prompt", "delayed"])
def test_codes_with_mixed_sizes(edge, traffic, code, count, delayed):
    edge.configure(peer(code=code, delayed=delayed))
    sent = traffic.mixed(count)
    repairs = edge.protect(sent)
    assert edge.counted("sent") == {
        "packets": count,
        "bytes": sum(map(len, sent)),
        "repair_segments": len(repairs),
        "repair_bytes": sum(map(len, repairs)),
    }


def test_staggered_start_spreads_a_layers_repairs(edge, traffic):
    edge.configure(peer(code="xor:8:41"))
    fired = sorted(
        header(r).sequence for r in edge.protect([traffic.frame(60) for _ in range(700)])
    )
    gaps = [later - earlier for earlier, later in itertools.pairwise(fired)]
    assert sorted(gaps)[len(gaps) // 2] == 8
    assert max(gaps) <= 16


@pytest.mark.parametrize("wan_mtu", [1500, 9000])
def test_a_short_packet_completes_bins_of_full_size_ones(edge, traffic, wan_mtu):
    edge.configure(peer(code="xor:48:1,1,1,1"), edge=edge_settings(wan_mtu=wan_mtu))
    assert not edge.protect([traffic.frame(1500) for _ in range(47)])
    assert len(edge.protect([traffic.frame(46)])) == (8 if wan_mtu == 1500 else 4)


def test_identical_packets_cancel_and_are_all_listed(edge, traffic):
    edge.configure(peer(code="xor:4:1"))
    [repair] = edge.protect([traffic.frame(96)] * 4)
    assert repair[header_offset(repair) + 20 :][:96] == bytes(96)
    assert header(repair).count == 4


@pytest.mark.parametrize("order", ["little", "big"])
def test_payloads_that_end_in_their_own_crc_get_identifiers_of_their_own(edge, traffic, order):
    edge.configure(peer(code="xor:32:1"))
    bodies = [traffic.random.randbytes(200) for _ in range(32)]
    headers = ipv4() / UDP(sport=1, dport=2, chksum=0)
    [repair] = edge.protect(
        [framed(headers / (b + zlib.crc32(b).to_bytes(4, order))) for b in bodies]
    )
    entries = [repair[-12 * n - 12 :][:12] for n in range(32)]
    assert len({int.from_bytes(e[4:8]) ^ int.from_bytes(e[8:]) for e in entries}) == 32


def test_options_fragments_and_extension_headers(edge):
    edge.configure(peer(code="xor:2:1"))
    packets = [
        ipv4(options=[IPOption_Router_Alert()]) / TCP() / b"alert",
        ipv4(options=[IPOption_NOP()] * 40) / UDP(dport=3784),
        *fragment(ipv4(id=7) / UDP(dport=9) / bytes(range(250)) / bytes(3000), 1480),
        ipv4(chksum=0xBAD, proto=50) / b"a wrong header checksum stays wrong",
        ipv6() / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt() / TCP(),
        ipv6() / IPv6ExtHdrFragment(offset=100, nh=17) / bytes(range(200)),
    ]
    assert len(edge.protect([framed(packet) for packet in packets])) >= 4


def test_a_long_link_layer_trailer_is_left_out(edge, traffic):
    edge.configure(peer(code="xor:2:1"))
    assert edge.protect([traffic.frame(100) + b"\x5a" * 700, traffic.frame(1400) + b"\xa5" * 9])


@pytest.mark.parametrize("wan_mtu", [1280, 1400, 1500, 1700])
@pytest.mark.parametrize("addresses", [("10.1.0.253", "10.2.0.253"), ("fd00:1::fd", "2001:db8::2")])
def test_envelope_and_segments(edge, traffic, addresses, wan_mtu):
    edge.configure(
        peer(code="xor:20:1,3", address=ip_address(addresses[1])),
        edge=edge_settings(addresses[0], vlan=100, wan_mtu=wan_mtu),
        repairs=Repairs(port=7000, dscp=8),
    )
    repairs = edge.protect(traffic.mixed(100, longest=min(wan_mtu, 1500)))
    assert max(map(len, repairs)) <= wan_mtu + 18


def test_the_longest_recipe_on_the_narrowest_link_takes_two_segments(edge, traffic):
    edge.configure(peer(code="xor:64:1"), edge=edge_settings(wan_mtu=1300))
    assert len(edge.protect([traffic.frame(1300) for _ in range(64)])) == 2


def test_repairs_spread_over_source_ports(edge, traffic):
    edge.configure(peer(code="xor:32:1"), repairs=Repairs(source_ports=2))
    repairs = edge.protect([traffic.frame(60)] * 800)
    assert {int.from_bytes(repair[34:36]) for repair in repairs} == {49152, 49153}


def test_channels_keep_their_own_bins_and_codes(edge, traffic):
    count = edge.switch.target.max_peers
    edge.configure(*(peer(n, f"xor:{2 + n % 3}:1,{1 + n % 7}") for n in range(1, count + 1)))
    repairs = []
    for _ in range(3):
        for n in range(1, count + 1):
            sent = [
                traffic.frame(300 + n, dst=f"10.{n + 1}.0.1"),
                traffic.frame(100, 6, dst=f"fd00:{n + 1:x}::1"),
            ]
            repairs += edge.protect(sent, channel=n, settle=False)
    edge.expect()
    assert len({header(repair).channel for repair in repairs}) == count == 64
