"""The linux target's forwarding, on veth pairs in a namespace that ends with each test."""

import ctypes
import os
import re
import select
import shutil
import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether

from maelstrom.dataplane.linux import nettools, tc, wire
from maelstrom.dataplane.linux.leases import WHILE_LEASED
from maelstrom.model.errors import MaelstromError
from maelstrom.model.targets import divert_names

pytestmark = [
    pytest.mark.root,
    pytest.mark.skipif(not shutil.which("nft"), reason="nftables is not installed"),
]

CLONE_NEWNET = 0x40000000
SOL_PACKET, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING = 263, 8, 23
EDGE_MAC = "02:6d:00:00:00:fd"
EDGE = ip_address("10.1.0.253")
PLAIN = ((), ())
DIVERTED = ([f"ip daddr 10.2.0.1 {WHILE_LEASED}"], [f"meta protocol {{ ip, ip6 }} {WHILE_LEASED}"])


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
    "IPv4, cut short": ether(type=0x0800) / FILL[:4],
    "IPv4, fragment": ether() / IP(src="10.9.0.1", dst="10.2.0.1", flags="MF") / FILL[:48],
    "IPv4, broadcast": ether("ff:ff:ff:ff:ff:ff") / datagram("255.255.255.255") / FILL,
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
    "PPPoE": ether(type=0x8864) / b"\x11\0\0\1\0\x50\0\x21" / bytes(datagram() / FILL),
    "PPPoE, LCP": ether(type=0x8864) / b"\x11\0\0\1\0\x34\xc0\x21" / FILL,
    "jumbo": ether() / datagram() / bytes(9216 - 28),
    "jumbo, VLAN": ether() / Dot1Q(vlan=7) / datagram() / bytes(9216 - 28),
}


def run(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


def speak(device):
    run(f"ip address add fe80::5/64 dev {device} nodad")
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as own:
        own.sendto(b"hello", ("ff02::1", 9, 0, socket.if_nametoindex(device)))


def forward_as_version_0_1(diverting=False):
    """The rules that it leaves in the kernel."""
    script = ""
    for port, other in (("lan0", "wan0"), ("wan0", "lan0")):
        near, far = divert_names(port)[:2]
        role = divert = ""
        if diverting:
            run(f"ip link add name {near} gso_max_segs 1 type veth peer name {far}")
            for end in (near, far):
                run(f"ip link set {end} addrgenmode none")
                run(f"ip link set {end} up")
            divert = f'meta protocol ip meta iiftype @lease fwd to "{near}"'
            role = f"""
                set lease {{ type iface_type; flags dynamic; timeout 600ms; size 16; }}
                chain lease {{
                    type filter hook ingress device "{near}" priority 0; policy drop;
                    ether type 0x88b5 update @lease {{ meta iiftype }}
                }}
                chain siding {{ type filter hook ingress device "{far}" priority 0; policy drop; }}
            """
        script += f"""
            table netdev maelstrom-{port} {{
                {role}
                chain wire {{
                    type filter hook ingress device "{port}" priority 500;
                    ether daddr {EDGE_MAC} drop
                    ip daddr {EDGE} drop
                    {divert}
                    fwd to "{other}" comment "maelstrom turned promiscuous mode on"
                }}
            }}
            table inet maelstrom-{port} {{
                chain silence {{
                    type filter hook postrouting priority 500; oifname "{port}" drop;
                }}
            }}
        """
    nettools.batch("nft", [script])
    for port in ("lan0", "wan0"):
        run(f"ip link set {port} promisc on up")


def assert_flows_during(change, cables):
    """Each frame crosses once, and none that is for the edge."""
    frames = [bytes(FRAMES[kind]) for kind in ("IPv4", "ARP", "IPv6", "VLAN")] * 5
    own = [bytes(ether() / datagram(str(EDGE))), bytes(ether(EDGE_MAC) / datagram())]
    with ThreadPoolExecutor(1) as pool:
        changing, done = pool.submit(change), False
        while not done:
            done = changing.done()
            for one, other in (cables, cables[::-1]):
                assert one.exchange(own + frames, other) == frames
        changing.result()


def assert_nothing_is_left():
    assert run("nft list ruleset") == ""
    assert "clsact" not in run("tc qdisc show")
    assert "mael-" not in run("ip link show")
    assert "PROMISC" not in run("ip link show lan0")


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
        self.is_up = False

    def receive(self):
        frame, [(_, _, note)], _, _ = self.socket.recvmsg(10000, 100)
        status, _, _, _, _, tci, tpid = struct.unpack("IIIHHHH", note)
        return frame[:12] + struct.pack("!HH", tpid, tci) + frame[12:] if status & 0x10 else frame

    def exchange(self, frames, other):
        """What comes out of `other` when these frames go in here."""
        # The kernel starts an interface's queue a little after its carrier comes.
        deadline = time.monotonic() + 5
        while not self.is_up and time.monotonic() < deadline:
            self.is_up = len(re.findall(r"(?m)^(?!mael-)\S+ +UP ", run("ip -brief link"))) == 4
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


@pytest.mark.parametrize("flushed", [False, True])
@pytest.mark.parametrize("diverted", [PLAIN, DIVERTED])
def test_every_kind_of_frame_crosses_unchanged_both_ways(cables, diverted, flushed):
    wire.connect("lan0", "wan0", EDGE, EDGE_MAC, diverted)
    if flushed:
        run("nft flush ruleset")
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
    run("nft flush ruleset")
    ping = ether("33:33:00:00:00:01") / IPv6(src="fe80::9", dst="ff02::1") / ICMPv6EchoRequest()
    assert far.exchange([ping], site) == [bytes(ping)]
    speak("wan0")
    assert site.exchange([], far) == far.exchange([], site) == []


def test_connecting_again_and_flushing_nftables_lose_and_repeat_no_frame(cables):
    def change():
        for diverted in (PLAIN, DIVERTED, DIVERTED, PLAIN, DIVERTED):
            wire.connect("lan0", "wan0", EDGE, EDGE_MAC, diverted)
            run("nft flush ruleset")

    wire.connect("lan0", "wan0", EDGE, EDGE_MAC)
    assert_flows_during(change, cables)


def test_a_role_gets_its_frames_only_under_a_lease_and_nothing_leaks(cables):
    site, far = cables
    chosen, other = bytes(FRAMES["IPv4"]), bytes(FRAMES["IPv6"])

    def crosses_after(lease):
        helper.send(bytes([2] * 12) + lease.to_bytes(2) + bytes(46))
        return site.exchange([chosen, other], far)

    def is_connected():
        return wire.is_connected("lan0", "wan0", claiming=True, diverting=True)

    wire.connect("lan0", "wan0", EDGE, EDGE_MAC, DIVERTED)
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as helper:
        helper.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        helper.bind((divert_names("lan0")[1], 3))
        helper.settimeout(5)
        for _ in range(2):
            assert is_connected()
            assert site.exchange([chosen, other], far) == [chosen, other]
            assert crosses_after(0x88B5) == [other]
            assert helper.recv(2000) == chosen
            assert crosses_after(0x88B6) == [chosen, other]

            run("nft flush ruleset")
            assert crosses_after(0x88B5) == [chosen, other]
            assert not is_connected()
            wire.connect("lan0", "wan0", EDGE, EDGE_MAC, DIVERTED)

        for device in divert_names("lan0"):
            speak(device)
        assert site.exchange([], far) == far.exchange([], site) == []
        assert not select.select([helper], [], [], 0)[0]


def test_without_nftables_multicast_crosses_and_the_host_hears_nothing(cables):
    site, far = cables
    # The cables' far ends are this host's too.
    nettools.batch("tc", [tc.prepare("site"), tc.put("site", "ingress", 1, tc.dropping([tc.ANY]))])
    run("ip link set lo up")
    run("ip address add 10.9.9.9/32 dev lo")
    wire.connect("lan0", "wan0", EDGE, EDGE_MAC, DIVERTED)
    run("nft flush ruleset")
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as host:
        host.bind(("::", 9))
        for mac, address in (
            ("01:00:5e:01:02:03", "239.1.2.3"),
            ("33:33:00:00:12:34", "ff3e::1234"),
            ("01:00:5e:00:00:01", "224.0.0.1"),
            ("33:33:00:00:00:01", "ff02::1"),
            ("01:00:5e:00:00:01", "10.9.9.9"),
            ("02:6d:61:65:6c:00", "10.9.9.9"),
        ):
            frame = bytes(ether(mac) / datagram(address) / FILL)
            assert far.exchange([], site) == []
            far.socket.send(frame)
            assert site.receive() == frame
            assert not select.select([host], [], [], 0)[0], (mac, address)


@pytest.mark.parametrize("device", range(3))
def test_a_deleted_divert_port_is_laid_again(cables, device):
    site, far = cables
    wire.connect("lan0", "wan0", EDGE, EDGE_MAC, DIVERTED)
    run(f"ip link delete {divert_names('lan0')[device]}")
    assert not wire.is_connected("lan0", "wan0", diverting=True)
    wire.connect("lan0", "wan0", EDGE, EDGE_MAC, DIVERTED)
    assert site.exchange([FRAMES["IPv4"]], far) == [bytes(FRAMES["IPv4"])]


@pytest.mark.parametrize("diverted", [PLAIN, DIVERTED])
@pytest.mark.parametrize("by_wire_up", [False, True])
def test_an_upgrade_from_nftables_loses_and_repeats_no_frame(cables, diverted, by_wire_up):
    def upgrade():
        if by_wire_up:
            wire.connect("lan0", "wan0", None, None)
        wire.connect("lan0", "wan0", EDGE, EDGE_MAC, diverted)
        assert not re.search("chain (wire|siding|silence)", run("nft list ruleset"))
        run("nft flush ruleset")

    forward_as_version_0_1(diverting=any(diverted))
    # The kernel stops a port's queue for an instant to attach its first qdisc, whoever asks.
    nettools.batch("tc", map(tc.prepare, ("lan0", "wan0")))
    assert not wire.is_connected("lan0", "wan0")
    assert_flows_during(upgrade, cables)
    wire.disconnect("lan0", "wan0")
    assert_nothing_is_left()


def test_disconnect_removes_nftables_forwarding_too(cables):
    forward_as_version_0_1(diverting=True)
    wire.disconnect("lan0", "wan0")
    assert_nothing_is_left()


@pytest.mark.parametrize("diverted", [PLAIN, DIVERTED])
def test_disconnect_leaves_the_ports_as_they_were(cables, diverted):
    run("ip link set wan0 promisc on")
    assert not wire.is_connected("lan0", "wan0")
    for _ in range(2):
        wire.connect("lan0", "wan0", EDGE, EDGE_MAC, diverted)
        assert wire.is_connected("lan0", "wan0")
    for _ in range(2):
        wire.disconnect("lan0", "wan0")
        assert not wire.is_connected("lan0", "wan0")
    assert_nothing_is_left()
    assert "PROMISC" in run("ip link show wan0")


def test_the_operators_own_filters_come_first_and_stay(cables):
    site, far = cables
    own = tc.put("lan0", "ingress", 49152, tc.dropping([tc.IP[6]]))
    nettools.batch("tc", [tc.prepare("lan0"), own])
    wire.connect("lan0", "wan0", EDGE, EDGE_MAC)
    assert site.exchange([FRAMES["IPv6"], FRAMES["IPv4"]], far) == [bytes(FRAMES["IPv4"])]
    wire.disconnect("lan0", "wan0")
    assert [*tc.filters("lan0", "ingress"), *tc.filters("lan0", "egress")] == [49152]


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
        (["tc qdisc add dev wan0 ingress"], "wan0", "has an `ingress` qdisc"),
    ],
)
def test_unusable_ports_are_refused_by_name(cables, preparation, wan, cause):
    for command in preparation:
        run(command)
    with pytest.raises(MaelstromError, match=cause):
        wire.connect("lan0", wan, EDGE, EDGE_MAC)
    assert_nothing_is_left()
