"""Whatever the path does, nothing wrong is delivered and little is delivered twice."""

import math
import socket
import subprocess
import time
from contextlib import suppress

from maelstrom_lab.counts import growth
from maelstrom_lab.traffic import Datagrams

RAW = (socket.AF_PACKET, socket.SOCK_RAW)


def duplicates(datagrams):
    arrived = datagrams.arrived()
    assert set(arrived) <= set(datagrams.sent)
    return len(arrived) - len(set(arrived))


def test_a_cut_link_and_bursts_far_beyond_the_code(lab, steady, assert_udp_is_masked):
    with steady(lab, ahead=math.inf) as datagrams:
        for link in ({"loss": 1}, {"loss": 0.5, "burst": 200}, {"loss": 0, "burst": 1}):
            lab.set_link(**link)
            time.sleep(1.2)
    assert duplicates(datagrams) == 0
    assert len(datagrams.arrived()) < len(datagrams.sent)
    assert_udp_is_masked(lab, "a1", "b1")


def test_replayed_repairs_rebuild_nothing_again(lab, prime, lose_originals, eventually):
    prime(lab, "a1", "b1")
    with (
        lab.socket("router-b", *RAW) as tap,
        Datagrams(lab, "a1", "b1") as datagrams,
    ):
        tap.bind(("site0", 3))
        datagrams.send(20, 500, 100)
        with lose_originals(lab):
            datagrams.send(3, 10, 100)
            assert eventually(lambda: len(datagrams.arrived()) == 23)
        seen = []
        with suppress(BlockingIOError):
            while True:
                seen.append(tap.recv(2000, socket.MSG_DONTWAIT))
        repairs = [frame for frame in seen if frame[36:38] + frame[42:44] == b"\x18\x5b\x01\x01"]
        assert len(repairs) >= 3
        for pause in (0, 3.5):
            time.sleep(pause)
            for frame in repairs:
                tap.send(frame)
        time.sleep(0.3)
        assert sorted(datagrams.arrived()) == datagrams.sent


def test_a_path_split_in_two(lab, steady):
    lab.set_link(second_path=0.005)
    with steady(lab) as datagrams:
        time.sleep(2)
    assert datagrams.arrived() != datagrams.sent
    assert set(datagrams.arrived()) == set(datagrams.sent)
    # The reorder window has 1 ms to spare, which a busy machine's emulator may exceed.
    assert duplicates(datagrams) <= len(datagrams.sent) / 20


def test_a_fifth_of_the_originals_go_round_the_far_edge(
    start_lab, target, detour, prime, eventually
):
    with start_lab(target, target) as lab:
        detour(lab, "b")
        for host in "12":
            prime(lab, f"a{host}", f"b{host}")
        with Datagrams(lab, "a1", "b1") as through, Datagrams(lab, "a2", "b2") as round_it:

            def send(count):
                for _ in range(count):
                    through.send(4, 2000, 100)
                    round_it.send(1, 1, 100)
                    assert eventually(lambda: len(through.arrived()) >= len(through.sent) - 40)
                time.sleep(0.5)

            send(250)
            at_first = duplicates(round_it)
            send(150)
            assert duplicates(round_it) == at_first < 160
            assert set(round_it.arrived()) == set(round_it.sent)
            assert sorted(through.arrived()) == through.sent


def test_an_overloaded_helper_invents_nothing(lab, target, prime, eventually, assert_udp_is_masked):
    def counts():
        edge = lab.status()["edges"]["lab-b"]
        return {"ring": edge["dropped"]["ring"], **edge["peers"]["lab-a"]["received"]}

    def send(batches):
        # A backlog in a switch would make these look later than their repairs' ages say.
        for _ in range(batches):
            datagrams.send(5, 500, 100)
            assert eventually(lambda: len(datagrams.arrived()) >= len(datagrams.sent))

    prime(lab, "a1", "b1")
    time.sleep(1)
    before = counts()
    # The link is too slow to fill the helper's ring, so frames of no interest do it from nearby.
    node, port = ("router-b", "site0") if target == "linux" else ("edge-b", "switch0")
    with Datagrams(lab, "a1", "b1") as datagrams:
        with lab.paused("helper-b"), lab.socket(node, *RAW) as flood:
            flood.bind((port, 0))
            for _ in range(20_000):
                with suppress(OSError):
                    flood.send(bytes([2] * 12) + b"\x88\xb6" + bytes(1400))
            send(20)
        send(60)
        time.sleep(0.6)
        assert sorted(datagrams.arrived()) == datagrams.sent
    grown = growth(before, counts())
    assert grown["ring"] > 0 == grown["recovered"]
    assert_udp_is_masked(lab, "a1", "b1")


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
