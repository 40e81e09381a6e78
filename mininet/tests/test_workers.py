"""A helper on several cores."""

from contextlib import ExitStack

import pytest

from maelstrom.client import Client
from maelstrom_lab.traffic import Datagrams


@pytest.mark.parametrize("edge_version", [4, 6])
def test_each_shard_is_coded_and_recovered_by_one_worker(
    start_lab, target, edge_version, prime, eventually, assert_udp_is_masked
):
    pairs = [("a1", "b1", 4), ("a2", "b1", 6), ("a1", "b2", 6), ("a2", "b2", 4)]
    keys = {"peer_keys": {"shards": 8}, "edge_ip_version": edge_version}
    with start_lab(target, target, **keys) as lab, ExitStack() as stack:
        a, b = (stack.enter_context(Client(site=f"lab-{site}")) for site in "ab")
        a.patch_config({"helper": {"workers": 2}})
        # A busy BMv2 may mirror an original long after its repair.
        b.patch_config({"helper": {"workers": 4, "reorder": "400ms"}})
        lab.wait_until_protecting()
        for pair in pairs:
            prime(lab, *pair)
        lost = b.channel("lab-a").received.lost
        for pair in pairs:
            datagrams = stack.enter_context(Datagrams(lab, *pair))
            datagrams.send(100, 1000, 500)
            assert eventually(lambda d=datagrams: sorted(d.arrived()) == d.sent)
        assert b.channel("lab-a").received.lost == lost
        assert [count >= 100 for count in b.status().helper.workers] == [True] * 4
        # A switch encodes its shards itself.
        assert [count >= 200 for count in a.status().helper.workers] == [target == "linux"] * 2

        for pair in pairs[:2]:
            assert_udp_is_masked(lab, *pair)
        assert eventually(lambda: b.channel("lab-a").received.recovered == 22)
        assert eventually(lambda: a.channel("lab-b").report.recovered == 22)

        b.patch_config({"peers": {"lab-a": {"shards": 4}}})
        datagrams.send(50, 1000, 500)
        assert eventually(lambda: "shards" in {finding.check for finding in b.doctor()})
        assert eventually(lambda: sorted(datagrams.arrived()) == datagrams.sent)
