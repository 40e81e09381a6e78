"""Loss is masked, and nothing else changes."""

import socket

import pytest

from maelstrom_lab.counts import growth
from maelstrom_lab.layout import BACKBONE, ROUTER, A, host_address
from maelstrom_lab.traffic import Datagrams, Flow


# First, since a loss is counted only a while after the test that caused it.
def test_nothing_is_injected_on_a_clean_link(lab, prime, eventually):
    def counts():
        return {"a": lab.channel("a", "b")["received"], "b": lab.channel("b", "a")["received"]}

    for source, sink in (("a1", "b1"), ("b1", "a1"), ("a2", "b2")):
        prime(lab, source, sink)
    before = counts()
    lab.set_link(jitter=0.003)
    with Flow(lab, "a1", "b1", window=100_000) as flow, Datagrams(lab, "a2", "b2") as datagrams:
        datagrams.send(300, 300, 200)
        assert eventually(lambda: flow.received > 1_000_000)
        assert eventually(lambda: len(datagrams.arrived()) >= 300)
        assert sorted(datagrams.arrived()) == datagrams.sent
    assert flow.intact
    for grown in growth(before, counts()).values():
        assert grown["repair_segments"] > 100
        assert (grown["lost"], grown["recovered"]) == (0, 0)


@pytest.mark.parametrize(("source", "sink", "version"), [("a1", "b1", 4), ("b2", "a2", 6)])
def test_loss_is_masked(lab, source, sink, version, assert_tcp_is_masked, assert_udp_is_masked):
    assert_tcp_is_masked(lab, source, sink, version)
    assert_udp_is_masked(lab, source, sink, version, ip_length=1500)


@pytest.mark.parametrize("ip_length", [64, 1500])
def test_a_lone_packet_is_recovered_from_a_flush(lab, ip_length, dropping, eventually):
    before = lab.channel("a", "b")["sent"]["flushes"]
    with Datagrams(lab, "a1", "b1") as datagrams:
        datagrams.send(1, 1, ip_length)
        assert eventually(datagrams.arrived)
        with dropping(lab, "ip daddr 10.2.0.1") as dropped:
            datagrams.send(1, 1, ip_length)
            assert eventually(lambda: datagrams.arrived() == datagrams.sent)
    assert dropped.count == 1
    assert lab.channel("a", "b")["sent"]["flushes"] > before


@pytest.mark.parametrize("version", [4, 6])
def test_traceroute_sees_each_router_and_no_probe_is_revived(lab, version, prime):
    prime(lab, "a1", "b1", version)
    family, level, limit, errors = {
        4: (socket.AF_INET, socket.IPPROTO_IP, socket.IP_TTL, 11),
        6: (socket.AF_INET6, socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, 25),
    }[version]
    routers = [A.subnet.address(ROUTER, version), BACKBONE.address(2, version)]
    with (
        lab.socket("a1", family, socket.SOCK_DGRAM) as probe,
        lab.socket("b1", family, socket.SOCK_DGRAM) as sink,
    ):
        sink.bind((host_address("b1", version), 0))
        # IP_RECVERR, as tracepath uses it: the error comes with the address of its sender.
        probe.setsockopt(level, errors, 1)
        probe.settimeout(10)
        for hops, router in enumerate(routers, 1):
            probe.setsockopt(level, limit, hops)
            probe.sendto(bytes([hops]), sink.getsockname())
            # The error is queued first. Once it is pending too, it would fail the next send.
            with pytest.raises(OSError, match="No route to host"):
                probe.recv(64)
            _, [(_, _, error)], _, _ = probe.recvmsg(64, 512, socket.MSG_ERRQUEUE)
            assert socket.inet_pton(family, router) in error[16:]
        probe.setsockopt(level, limit, 3)
        probe.sendto(bytes([3]), sink.getsockname())
        sink.settimeout(10)
        assert sink.recv(64) == bytes([3])
        sink.settimeout(0.7)
        with pytest.raises(TimeoutError):
            pytest.fail(f"probe {sink.recv(64)[0]} was injected")
