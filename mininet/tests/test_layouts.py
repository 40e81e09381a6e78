"""Edges of different targets, a site in transit, and plain forwarding."""

import socket

import pytest

from maelstrom.client import Client, local_status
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


@pytest.mark.lengthy
def test_packets_in_transit_are_encoded_once_also_beside_a_hub(
    start_lab, target, prime, eventually, assert_udp_is_masked
):
    def counts():
        return {
            (site, peer, way): lab.channel(site, peer)[way]["packets"]
            for site, peer in ("ab", "ac", "ba", "ca")
            for way in ("sent", "received")
        }

    def repairs(site, peer):
        return lab.channel(site[0], peer[0])["received"]["repair_segments"]

    def assert_encoded_once(source, sink):
        prime(lab, source, sink)
        before, came = counts(), repairs(sink, source)
        with Datagrams(lab, source, sink) as datagrams:
            if source == "a1":
                datagrams.sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
                for local in ("224.0.0.251", "255.255.255.255"):
                    datagrams.sender.sendto(b"", (local, 9))
            datagrams.send(200, 400, 500)
            assert eventually(lambda: len(datagrams.arrived()) == 200)
        # Their repairs may cross b's edge too: 25 in the first layer alone.
        assert eventually(lambda: repairs(sink, source) >= came + 25)
        assert {key: count for key, count in growth(before, counts()).items() if count} == {
            (source[0], sink[0], "sent"): 200,
            (sink[0], source[0], "received"): 200,
        }

    with start_lab(target, target, target) as lab:
        assert_encoded_once("c1", "a1")
        everything = {"prefixes": ["0.0.0.0/0", "::/0"]}
        in_transit = {"address": "10.3.0.253", "prefixes": ["10.3.0.0/24"], "code": "off"}
        with Client(site="lab-a") as branch, Client(site="lab-b") as hub:
            branch.patch_config({"peers": {"lab-b": everything}})
            hub.patch_config(everything | {"peers": {"lab-c": in_transit}})
        lab.wait_until_protecting()
        for source, sink in (("a1", "c1"), ("c1", "a1"), ("a1", "b1")):
            assert_encoded_once(source, sink)
        assert_udp_is_masked(lab, "a1", "c1")
        assert lab.channel("b", "a")["received"]["recovered"] == 0
        assert_udp_is_masked(lab, "b1", "a1", version=6)
        assert "prefixes" not in {each["check"] for each in local_status("lab-a")["findings"]}


def test_with_the_code_off_only_originals_cross(start_lab, target, prime, dropping, eventually):
    with start_lab(target, target, code="off") as lab, Datagrams(lab, "a1", "b1") as datagrams:
        prime(lab, "a1", "b1")
        # Every tenth of all that comes from the site, so that one packet more would shift the rest.
        match = "iifname site0 ip protocol udp ip saddr 10.1.0.0/24 numgen inc mod 10 == 0"
        with dropping(lab, match) as dropped:
            datagrams.send(300, 500, 1500)
            assert eventually(lambda: datagrams.sent[-1] in datagrams.arrived())
        assert datagrams.arrived() == [each for n, each in enumerate(datagrams.sent) if n % 10]
        assert dropped.count == 30
        assert local_status("lab-a")["peers"]["lab-b"]["sent"]["packets"] == 0
