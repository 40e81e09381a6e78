"""Whatever the path does, nothing wrong is delivered and nothing is delivered twice."""

import math
import socket
import subprocess
from contextlib import suppress

import pytest

from maelstrom_lab import emulator
from maelstrom_lab.counts import growth
from maelstrom_lab.traffic import Datagrams

RAW = (socket.AF_PACKET, socket.SOCK_RAW)
PASSIVE = {"peers": {"lab-a": {"in_order": False}}}


@pytest.mark.lengthy
def test_a_cut_link_and_bursts_far_beyond_the_code(
    lab, steady, carry, eventually, assert_udp_is_masked
):
    with steady(lab, ahead=math.inf, whole=False) as datagrams:
        lab.set_link(loss=1)
        assert eventually(lambda: lab.channel("a", "b")["state"] == "held")
        lost = emulator.counts()["a-b"]["lost"]
        lab.set_link(loss=0.5, burst=200)
        assert eventually(lambda: emulator.counts()["a-b"]["lost"] >= lost + 400)
        lab.set_link(loss=0, burst=1)
        lab.wait_until_protecting()
        carry(datagrams)
    assert_udp_is_masked(lab, "a1", "b1")
    arrived = datagrams.arrived()
    assert len(arrived) == len(set(arrived)) and set(arrived) < set(datagrams.sent)


def test_replayed_repairs_rebuild_nothing_again(
    lab, prime, dropping, eventually, assert_udp_is_masked
):
    prime(lab, "a1", "b1")
    with (
        lab.socket("router-b", *RAW) as tap,
        Datagrams(lab, "a1", "b1") as datagrams,
    ):
        tap.bind(("site0", 3))
        datagrams.send(20, 500, 100)
        assert eventually(lambda: len(datagrams.arrived()) == 20)
        with dropping(lab, "ip daddr 10.2.0.1"):
            datagrams.send(3, 10, 100)
            assert eventually(lambda: len(datagrams.arrived()) == 23)
        seen = []
        with suppress(BlockingIOError):
            while True:
                seen.append(tap.recv(2000, socket.MSG_DONTWAIT))
        # By the UDP port, and the version and type that follow the cookie.
        repairs = [frame for frame in seen if frame[36:38] + frame[56:58] == b"\x18\x5b\x01\x01"]
        assert len(repairs) >= 3
        for frame in repairs:
            tap.send(frame)
        # The helper gets to these losses after the replays.
        assert_udp_is_masked(lab, "a1", "b1")
        assert sorted(datagrams.arrived()) == datagrams.sent


def test_a_path_split_in_two(lab, steady, carry, changed):
    # An emulator that is stalled delays the second path by far more than it was asked to.
    patient = {"helper": {"reorder": "400ms", "jitter": "400ms"}}
    with changed("b", patient | PASSIVE):
        lab.set_link(second_path=0.005)
        with steady(lab) as datagrams:
            carry(datagrams, 400)
    assert datagrams.arrived() != datagrams.sent
    assert sorted(datagrams.arrived()) == datagrams.sent


@pytest.mark.lengthy
def test_a_fifth_of_the_originals_go_round_the_far_edge(
    start_lab, target, detour, prime, eventually
):
    with start_lab(target, target) as lab:
        detour(lab, "b")
        for host in "12":
            prime(lab, f"a{host}", f"b{host}")
        with Datagrams(lab, "a1", "b1") as through, Datagrams(lab, "a2", "b2") as round_it:
            for _ in range(100):
                through.send(4, 2000, 100)
                round_it.send(1, 1, 100)
                assert eventually(lambda: len(through.arrived()) >= len(through.sent) - 40)
            assert eventually(lambda: lab.status()["edges"]["lab-b"]["dropped"].get("filtered"))
            for datagrams in (through, round_it):
                assert eventually(lambda d=datagrams: sorted(d.arrived()) == d.sent)


def test_an_overloaded_helper_invents_nothing(
    lab, target, prime, changed, eventually, assert_udp_is_masked
):
    def counts():
        return lab.status()["edges"]["lab-b"]["dropped"]

    def send(batches):
        # A backlog in a switch would make these look later than their repairs' ages say.
        for _ in range(batches):
            datagrams.send(5, 500, 100)
            assert eventually(lambda: len(datagrams.arrived()) >= len(datagrams.sent))

    prime(lab, "a1", "b1")
    before = counts()
    # The link is too slow to fill the helper's ring, so frames of no interest do it from nearby.
    node, port = ("router-b", "site0") if target == "linux" else ("edge-b", "switch0")
    with changed("b", PASSIVE), Datagrams(lab, "a1", "b1") as datagrams:
        with lab.paused("helper-b"), lab.socket(node, *RAW) as flood:
            flood.bind((port, 0))
            for _ in range(20_000):
                with suppress(OSError):
                    flood.send(bytes([2] * 12) + b"\x88\xb6" + bytes(1400))
            send(20)
        send(60)
        assert growth(before, counts())["ring"]
        # The helper gets to these losses after the repairs of what it missed.
        assert_udp_is_masked(lab, "a1", "b1")
        assert sorted(datagrams.arrived()) == datagrams.sent


def test_loss_of_carrier_on_one_port_drops_the_other(lab, eventually, assert_udp_is_masked):
    def has_carrier():
        shown = subprocess.check_output(lab.command("router-a", ["ip", "link", "show", "site0"]))
        return b"LOWER_UP" in shown

    lab.run("lan-a", "ip", "link", "set", "edge", "down")
    try:
        assert eventually(lambda: not has_carrier())
        lab.kill("controller-a")
        lab.start("controller-a")
        assert "lan0 has no carrier, so wan0 is down" in lab.status()["edges"]["lab-a"]["problems"]
    finally:
        lab.run("lan-a", "ip", "link", "set", "edge", "up")
    assert eventually(has_carrier)
    lab.run("a1", "ping", "-c", "1", "-w", "20", "-i", "0.2", "10.2.0.1")
    lab.wait_until_protecting()
    assert_udp_is_masked(lab, "a1", "b1")
