"""A helper that reaches its switch through AF_XDP."""

import os
import re
import subprocess

import pytest

from maelstrom.client import Client

PAIRS = [("a1", "b1", 4), ("a2", "b1", 6)]


@pytest.mark.root
@pytest.mark.dpdk
def test_each_worker_recovers_its_shards_from_any_queue(start_lab, assert_udp_is_masked):
    def redirected():
        counts = subprocess.check_output(lab.command("edge-b", ["ethtool", "-S", "helper0"]))
        return [int(count) for count in re.findall(rb"rx_queue_\d_xdp_redirect: (\d+)", counts)]

    keys = {"site_keys": {"helper": {"workers": 2}}, "peer_keys": {"shards": 2}}
    cores = sorted(os.sched_getaffinity(0))[:2]
    with start_lab("linux", "dpdk", helper_io="xdp", **keys) as lab, Client(site="lab-b") as client:
        for pair, core in zip(PAIRS, cores * 2, strict=False):
            # The switch's core chooses the queue.
            for thread in os.listdir(f"/proc/{lab.part_pid('switch-b')}/task"):
                os.sched_setaffinity(int(thread), {core})
            assert_udp_is_masked(lab, *pair)
        assert [count > 200 for count in redirected()[:2]] == [True] * len(cores)
        assert [count > 200 for count in client.status().helper.workers] == [True, True]
