"""Paths that filter, are narrow or fail: the edges do what is right, or say why they cannot."""

import socket

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether
from scapy.layers.ppp import PPP, PPPoE

from maelstrom.model.targets import TARGETS
from maelstrom_lab.counts import growth
from maelstrom_lab.traffic import Datagrams, Stream


def udp(lab, host, port=0):
    opened = lab.socket(host, socket.AF_INET, socket.SOCK_DGRAM)
    opened.bind(("", port))
    opened.settimeout(10)
    return opened


def test_a_firewall_holds_and_what_it_lets_through_is_rebuilt(lab, prime, dropping, eventually):
    prime(lab, "a1", "b1")
    with udp(lab, "b1", 2323) as shut, udp(lab, "b1", 53) as server, udp(lab, "a1") as client:

        def ask(question):
            with udp(lab, "a1") as resolver:
                resolver.sendto(question, ("10.2.0.1", 53))
                server.sendto(*server.recvfrom(100))
                assert resolver.recv(100) == question

        ask(b"first")
        before = lab.channel("b", "a")["received"]["recovered"]
        with dropping(lab, "udp dport 2323"):
            for number in range(20):
                client.sendto(bytes([number]), ("10.2.0.1", 2323))
                ask(b"beside")
            assert eventually(lambda: lab.status()["edges"]["lab-b"]["dropped"].get("filtered"))
        assert lab.channel("b", "a")["received"]["recovered"] == before
        for match in ("udp dport 53", "udp sport 53"):
            with dropping(lab, match):
                ask(match.encode())
        shut.setblocking(False)
        with pytest.raises(BlockingIOError):
            shut.recv(100)


def test_a_syn_to_a_known_service_is_rebuilt(lab, prime, dropping):
    prime(lab, "a1", "b1")
    with lab.socket("b1", socket.AF_INET, socket.SOCK_STREAM) as server:
        server.bind(("10.2.0.1", 8080))
        server.listen()
        for match in ("tcp dport 1", "tcp flags == syn"):
            with (
                dropping(lab, match),
                lab.socket("a1", socket.AF_INET, socket.SOCK_STREAM) as client,
            ):
                client.settimeout(10)
                assert client.connect_ex(server.getsockname()) == 0


def test_an_outage_is_counted_in_full(lab, prime, dropping, eventually):
    def counts():
        """Of a flow that has stopped coming, what is rebuilt may have been filtered."""
        edge = lab.status()["edges"]["lab-b"]
        return edge["peers"]["lab-a"]["received"] | {"filtered": edge["dropped"].get("filtered", 0)}

    def counted(*fates):
        grown = growth(before, counts())
        return sum(grown[fate] for fate in (*fates, "filtered"))

    prime(lab, "a1", "b1")
    with Datagrams(lab, "a1", "b1") as datagrams:
        datagrams.send(100, 50, 200)
        assert eventually(lambda: len(datagrams.arrived()) == 100)
        before = counts()
        with dropping(lab, "ip saddr { 10.1.0.1, 10.1.0.253, 10.2.0.253 }"):
            # Some pass while the channel is held, and are not encoded.
            while lab.channel("a", "b")["state"] != "held":
                datagrams.send(20, 50, 200)
            datagrams.send(50, 100, 200)
        lost = len(datagrams.sent) - 100
        assert eventually(lambda: counted("lost") >= lost), (lost, counted("lost"))
        assert counted("lost") == counted("recovered", "unrecovered") == lost
        assert counted() < 50


def test_what_is_wrapped_beyond_a_targets_sight_is_named(lab, target, eventually):
    packet = IP(src="10.1.0.1", dst="10.2.0.1") / UDP(sport=7, dport=7) / bytes(50)
    ether = Ether(src="02:00:00:00:aa:01", dst="02:00:00:00:bb:01")
    inners = [Dot1AD() / Dot1Q() / Dot1Q() / Dot1Q()]
    inners += [PPPoE() / PPP(), Dot1AD() / Dot1Q()] if TARGETS[target].has_switch else []
    frames = [bytes(ether / inner / packet) for inner in inners]
    with lab.socket("a1", socket.AF_PACKET, socket.SOCK_RAW) as port:
        with lab.entered("a1"):
            port.bind(("eth0", 0))

        def is_named():
            for frame in frames * 10:
                port.send(frame)
            return "encapsulation" in lab.channel("a", "b")["causes"]

        assert eventually(is_named)
    assert lab.channel("a", "b")["state"] == "degraded"


def test_repairs_fit_a_narrow_path_and_have_a_checksum_or_say_why_not(
    start_lab, target, dropping, eventually, assert_udp_is_masked
):
    with start_lab(target, target, edge_ip_version=6) as lab:
        lab.run("router-a", "ip", "link", "set", "link0", "mtu", "1400")
        lab.kill("helper-a")
        lab.start("helper-a")
        assert eventually(lambda: lab.channel("a", "b")["path_mtu"] == 1400, 40)
        assert_udp_is_masked(lab, "a1", "b1", ip_length=1400)
        with dropping(lab, "meta nfproto ipv6 udp checksum 0"):
            if not TARGETS[target].has_switch:
                return assert_udp_is_masked(lab, "a1", "b1")
            with Stream(lab, "a1", "b1", 200, [200]):
                assert eventually(lambda: lab.channel("a", "b")["causes"] == ["repairs_lost"], 30)
            assert any("zero checksum" in p for p in lab.status()["edges"]["lab-a"]["problems"])
