"""PPPoE, QinQ and MPLS between two `linux` edges, with routers that pass frames as they are."""

import socket
import time

import pytest
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether
from scapy.layers.ppp import PPP, PPPoE

from maelstrom_lab.frames import Port

pytestmark = pytest.mark.root
MACS = {"a": "02:00:00:00:aa:01", "b": "02:00:00:00:bb:01"}
LENGTH = 777


def pppoe(version):
    """Scapy would shorten PPP's protocol to one byte."""
    return PPPoE(sessionid=0x1234) / PPP(proto=b"\0\x21" if version == 4 else b"\0\x57")


# By name: what wraps the packets from a site, how nftables knows that, and the packets' IP version.
WRAPPINGS = {
    "PPPoE": (lambda _: pppoe(4), "ether type 0x8864", 4),
    "PPPoE in a VLAN": (lambda _: Dot1Q(vlan=7) / pppoe(6), "vlan id 7", 6),
    "QinQ": (lambda _: Dot1AD(vlan=100) / Dot1Q(vlan=200, prio=5), "ether type 0x88a8", 4),
    "MPLS": (
        lambda site: MPLS(label=ord(site), s=0) / MPLS(label=99, s=1),
        "ether type 0x8847",
        4,
    ),
}


@pytest.fixture(scope="module")
def shared_lab(start_lab):
    keys = {"peer_keys": {"shards": 2, "in_order": True, "hold": "2s"}}
    keys["site_keys"] = {"helper": {"workers": 2}}
    with start_lab("linux", "linux", code="slide:100ms:10%:8", **keys) as lab:
        yield lab


def bridge(lab, match, lose="meta length 0"):
    for site in "ab":
        chains = (
            f"chain {near} {{ type filter hook ingress device {near} priority 0; policy drop; "
            f"{lose if (site, near) == ('a', 'site0') else 'meta length 0'} drop; "
            f"{match} fwd to {far}; }};"
            for near, far in (("site0", "link0"), ("link0", "site0"))
        )
        lab.run(f"router-{site}", "nft", f"flush ruleset; table netdev t {{ {' '.join(chains)} }}")


@pytest.mark.parametrize("name", WRAPPINGS)
def test_they_are_protected_and_rebuilt_with_their_own_headers(
    shared_lab, eventually, assert_in_order, name
):
    lab, (wrap, match, version) = shared_lab, WRAPPINGS[name]

    def frame(site, number, size):
        ends = [f"10.{n}.0.88" if version == 4 else f"fd00:{n}::88" for n in (1, 2)]
        macs = list(MACS.values())
        (src, dst), (near, far) = (each[:: 1 if site == "a" else -1] for each in (ends, macs))
        packet = (IP if version == 4 else IPv6)(src=src, dst=dst) / UDP(sport=7, dport=7)
        payload = f"{name} {number}".encode().ljust(size)
        return bytes(Ether(src=near, dst=far) / wrap(site) / packet / payload)

    def probe():
        """Slowly, since many packets without any repairs would suspend the order for a while."""
        for site, port in ports.items():
            port.socket.send(frame(site, time.monotonic(), 100))
        time.sleep(0.3)
        return [lab.channel(*pair) for pair in ("ba", "ab")]

    def hear_each_other():
        return all(each["last_heard"] < time.monotonic() - began - 0.5 for each in probe())

    def kept_in_order():
        return probe()[0]["in_order"]["in_order"]

    with Port(lab, "lan-a", "edge") as at_a, Port(lab, "lan-b", "edge") as at_b:
        ports, sent = {"a": at_a, "b": at_b}, [frame("a", n, LENGTH) for n in range(100)]
        bridge(lab, match, f"meta length {LENGTH + 20}-{LENGTH + 65} numgen inc mod 20 == 10")
        began = time.monotonic()
        assert eventually(hear_each_other)
        before = kept_in_order()
        assert eventually(lambda: kept_in_order() > before)
        before = lab.channel("b", "a")["in_order"]["in_order"]
        for each in sent:
            at_a.socket.send(each)
            time.sleep(0.002)

        def arrived():
            return at_b.arrived(lambda each: len(each) > LENGTH or is_message(each))

        assert eventually(lambda: len(arrived()) >= len(sent))
        released = lab.channel("b", "a")["in_order"]["in_order"] - before
        assert_in_order(arrived(), sent, released)
    assert eventually(lambda: lab.channel("b", "a")["received"]["recovered"] >= 5)


def is_message(frame):
    return socket.inet_aton("10.1.0.253") + socket.inet_aton("10.2.0.253") in frame
