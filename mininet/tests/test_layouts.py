"""Edges of different targets, a site in transit, and plain forwarding."""

import time

import pytest

from maelstrom.client import local_status
from maelstrom_lab import emulator
from maelstrom_lab.counts import growth
from maelstrom_lab.traffic import Datagrams


@pytest.mark.root
@pytest.mark.parametrize(
    "pair",
    [
        pytest.param(("bmv2", "linux"), marks=pytest.mark.bmv2),
        pytest.param(("bmv2", "dpdk"), marks=[pytest.mark.bmv2, pytest.mark.dpdk]),
        pytest.param(("dpdk", "linux"), marks=pytest.mark.dpdk),
    ],
    ids="-".join,
)
def test_different_targets_protect_each_other(
    pair, start_lab, assert_tcp_is_masked, assert_udp_is_masked
):
    with start_lab(*pair) as lab:
        for source, sink in (("a1", "b1"), ("b1", "a1")):
            assert_tcp_is_masked(lab, source, sink)
            assert_udp_is_masked(lab, source, sink, version=6, ip_length=1500)


def test_packets_in_transit_are_encoded_once(
    start_lab, target, prime, eventually, assert_udp_is_masked
):
    def counts():
        return {
            (site, peer, way): lab.channel(site, peer)[way]["packets"]
            for site, peer in ("ab", "ac", "ba", "ca")
            for way in ("sent", "received")
        }

    with start_lab(target, target, target) as lab:
        for source, sink in (("a1", "c1"), ("c1", "a1")):
            prime(lab, source, sink)
            before = counts()
            with Datagrams(lab, source, sink) as datagrams:
                datagrams.send(200, 400, 500)
                assert eventually(lambda: len(datagrams.arrived()) == 200)
            # Long enough for flushes, whose repairs also cross b's edge.
            time.sleep(0.6)
            grown = {key: count for key, count in growth(before, counts()).items() if count}
            assert grown == {
                (source[0], sink[0], "sent"): 200,
                (sink[0], source[0], "received"): 200,
            }
        assert_udp_is_masked(lab, "a1", "c1")
        assert lab.channel("b", "a")["received"]["recovered"] == 0


def test_with_the_code_off_only_originals_cross(start_lab, target, prime, eventually):
    with start_lab(target, target, code="off") as lab, Datagrams(lab, "a1", "b1") as datagrams:
        prime(lab, "a1", "b1")
        lab.set_link(loss=0.1)
        before = emulator.counts()["a-b"]
        datagrams.send(300, 500, 1500)

        def link():
            return growth(before, emulator.counts()["a-b"])

        assert eventually(lambda: link()["offered"] >= 300)
        assert eventually(lambda: len(datagrams.arrived()) >= 300 - link()["lost"])
        assert len(datagrams.arrived()) < 290
        # The routers add a few frames of their own.
        assert link()["offered"] < 320
        assert local_status("lab-a")["peers"]["lab-b"]["sent"]["packets"] == 0
