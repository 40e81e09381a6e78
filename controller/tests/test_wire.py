"""The linux target's forwarding, on veth pairs in a namespace that ends with each test."""

import ctypes
import os
import shutil
import socket
import struct
import subprocess
import threading
import time
from ipaddress import ip_address

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether

from maelstrom import wire
from maelstrom.errors import MaelstromError

pytestmark = [
    pytest.mark.root,
    pytest.mark.skipif(not shutil.which("nft"), reason="nftables is not installed"),
]

CLONE_NEWNET = 0x40000000
SOL_PACKET, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING = 263, 8, 23
EDGE_MAC = "02:6d:00:00:00:fd"
EDGE = ip_address("10.1.0.253")


def ether(dst="02:00:00:00:00:02", **fields):
    return Ether(src="02:00:00:00:00:01", dst=dst, **fields)


def datagram(dst="10.2.0.1"):
    header = IPv6(src="fd00::1", dst=dst) if ":" in dst else IP(src="10.9.0.1", dst=dst)
    return header / UDP(sport=9, dport=9)


FILL = bytes(range(50))
LAST = bytes(ether(type=0x88B6) / FILL)
FRAMES = {
    "IPv4": ether() / datagram() / FILL,
    "IPv4, padded": bytes(ether() / datagram()) + b"\xaa" * 18,
    "IPv4, damaged": ether(type=0x0800) / FILL,
    "IPv6": ether() / datagram("fd00::2") / FILL,
    "ARP": ether("ff:ff:ff:ff:ff:ff") / ARP(psrc="10.1.0.1", pdst="10.1.0.2"),
    "LACP": ether("01:80:c2:00:00:02", type=0x8809) / FILL,
    "LLDP": ether("01:80:c2:00:00:0e", type=0x88CC) / FILL,
    "STP": ether("01:80:c2:00:00:00", type=53) / b"\x42\x42\x03" / FILL,
    "pause": ether("01:80:c2:00:00:01", type=0x8808) / b"\x00\x01" / FILL,
    "VLAN": ether() / Dot1Q(vlan=7, prio=5) / datagram() / FILL,
    "VLAN 0": ether() / Dot1Q(vlan=0) / datagram() / FILL,
    "QinQ": ether() / Dot1AD(vlan=7) / Dot1Q(vlan=8) / datagram() / FILL,
    "QinQ, old style": ether() / Dot1Q(vlan=7) / Dot1Q(vlan=8) / datagram() / FILL,
    "MPLS": ether(type=0x8847) / b"\x00\x01\x01\x40" / bytes(datagram() / FILL),
    "jumbo": ether() / datagram() / bytes(9216 - 28),
    "jumbo, VLAN": ether() / Dot1Q(vlan=7) / datagram() / bytes(9216 - 28),
}


def run(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


class Cable:
    """The far end of one of the edge's ports."""

    def __init__(self, port, name):
        run(f"ip link add {port} mtu 9216 type veth peer name {name} mtu 9216")
        run(f"ip link set {name} addrgenmode none")
        run(f"ip link set {name} up")
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self.socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        self.socket.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        self.socket.bind((name, 3))
        self.socket.settimeout(5)

    def receive(self):
        frame, [(_, _, note)], _, _ = self.socket.recvmsg(10000, 100)
        status, _, _, _, _, tci, tpid = struct.unpack("IIIHHHH", note)
        return frame[:12] + struct.pack("!HH", tpid, tci) + frame[12:] if status & 0x10 else frame

    def exchange(self, frames, other):
        """What comes out of `other` when these frames go in here."""
        # The kernel starts an interface's queue a little after its carrier comes.
        deadline = time.monotonic() + 5
        while run("ip link show").count("state UP") < 4 and time.monotonic() < deadline:
            time.sleep(0.01)
        for frame in [*frames, LAST]:
            self.socket.send(bytes(frame))
        return list(iter(other.receive, LAST))


@pytest.fixture
def cables():
    libc = ctypes.CDLL(None)
    cpus = os.sched_getaffinity(0)
    with open("/proc/thread-self/ns/net") as home:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            # A veth keeps frames in order only if one CPU sends them.
            os.sched_setaffinity(0, {min(cpus)})
            site, far = Cable("lan0", "site"), Cable("wan0", "far")
            with site.socket, far.socket:
                yield site, far
        finally:
            os.sched_setaffinity(0, cpus)
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


def test_every_kind_of_frame_crosses_unchanged_both_ways(cables):
    wire.connect("lan0", "wan0", EDGE, EDGE_MAC)
    for one, other in (cables, cables[::-1]):
        for kind, frame in FRAMES.items():
            assert one.exchange([frame], other) == [bytes(frame)], kind


@pytest.mark.parametrize("address", ["10.1.0.253", "fd00:1::fd"])
def test_frames_for_the_edge_stop_there_unless_forwarding_is_plain(cables, address):
    frames = [
        ether() / datagram(address),
        ether() / Dot1Q(vlan=7) / datagram(address),
        ether(EDGE_MAC) / datagram(),
        ether(EDGE_MAC) / Dot1Q(vlan=7) / ARP(op="is-at", psrc="10.1.0.1"),
    ]
    for one, other in (cables, cables[::-1]):
        wire.connect("lan0", "wan0", ip_address(address), EDGE_MAC)
        assert one.exchange(frames, other) == []
        wire.connect("lan0", "wan0", None, None)
        assert one.exchange(frames, other) == [bytes(frame) for frame in frames]


def test_the_host_stays_silent(cables):
    site, far = cables
    wire.connect("lan0", "wan0", EDGE, EDGE_MAC)
    run("ip address add fe80::5/64 dev wan0 nodad")
    with (
        socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as own,
        pytest.raises(PermissionError),
    ):
        own.sendto(b"hello", ("ff02::1", 9, 0, socket.if_nametoindex("wan0")))
    ping = ether("33:33:00:00:00:01") / IPv6(src="fe80::9", dst="ff02::1") / ICMPv6EchoRequest()
    assert far.exchange([ping], site) == [bytes(ping)]
    assert site.exchange([], far) == []


def test_connecting_again_loses_and_repeats_no_frame(cables):
    site, far = cables
    wire.connect("lan0", "wan0", EDGE, EDGE_MAC)
    again = threading.Thread(
        target=lambda: [wire.connect("lan0", "wan0", EDGE + n, EDGE_MAC) for n in range(5)]
    )
    again.start()
    frames = [bytes(FRAMES["IPv4"])] * 20
    try:
        while again.is_alive():
            assert site.exchange(frames, far) == frames
    finally:
        again.join()


def test_disconnect_leaves_the_ports_as_they_were(cables):
    run("ip link set wan0 promisc on")
    assert not wire.is_connected("lan0", "wan0")
    for _ in range(2):
        wire.connect("lan0", "wan0", EDGE, EDGE_MAC)
        assert wire.is_connected("lan0", "wan0")
    for _ in range(2):
        wire.disconnect("lan0", "wan0")
        assert not wire.is_connected("lan0", "wan0")
    assert run("nft list ruleset") == ""
    assert "PROMISC" not in run("ip link show lan0")
    assert "PROMISC" in run("ip link show wan0")


def test_a_port_made_anew_needs_connecting_again(cables):
    site, _ = cables
    wire.connect("lan0", "wan0", EDGE, EDGE_MAC)
    run("ip link delete wan0")
    far = Cable("wan0", "far")
    with far.socket:
        assert not wire.is_connected("lan0", "wan0")
        wire.connect("lan0", "wan0", EDGE, EDGE_MAC)
        assert site.exchange([FRAMES["IPv4"]], far) == [bytes(FRAMES["IPv4"])]
        assert far.exchange([FRAMES["IPv4"]], site) == [bytes(FRAMES["IPv4"])]


@pytest.mark.parametrize(
    ("preparation", "wan", "cause"),
    [
        ([], "wan1", "there is no interface wan1"),
        ([], "lan0", "both lan0"),
        ([], "lo", "not an Ethernet interface"),
        ([], "wan 0", "not an interface name"),
        (["ip address add 10.9.0.1/24 dev wan0"], "wan0", "has the address 10.9.0.1"),
        (["ip link add br0 type bridge", "ip link set wan0 master br0"], "wan0", "belongs to br0"),
    ],
)
def test_unusable_ports_are_refused_by_name(cables, preparation, wan, cause):
    for command in preparation:
        run(command)
    with pytest.raises(MaelstromError, match=cause):
        wire.connect("lan0", wan, EDGE, EDGE_MAC)
    assert run("nft list ruleset") == ""
