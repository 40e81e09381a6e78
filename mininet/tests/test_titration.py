"""The titrator, block codes and in-order release, on every target, with several workers."""

import socket
from contextlib import contextmanager

import pytest

from maelstrom.client import ChannelSettings
from maelstrom_lab import emulator
from maelstrom_lab.counts import growth
from maelstrom_lab.traffic import Datagrams

# 50 datagrams of 1000 bytes a second, and room for about 22 of them.
SLOW = {"rate": "405.6kbit/s", "shock_absorber": "20kB", "residual": "2kB", "max_age": "2s"}


@pytest.fixture(scope="module")
def shared_lab(start_spread_lab, target):
    with start_spread_lab(target, target) as lab:
        yield lab


@pytest.fixture
def titrating(lab, changed, probe):
    @contextmanager
    def change(code="rs:60:30", **keys):
        with changed("a", {"titration": SLOW | keys, "peers": {"lab-b": {"code": code}}}) as client:
            probe(lab, lambda: client.status().titrator.outcomes["original_sent"])
            yield client

    return change


@pytest.mark.parametrize("code", ["rs:20:5:2", "rlnc:40:8"])
def test_block_codes_mask_loss(lab, changed, code, probe, assert_udp_is_masked):
    with changed("a", {"peers": {"lab-b": {"code": code}}}) as client:
        probe(lab, lambda: client.channel("lab-b").sent.packets)
        before = client.status()
        assert_udp_is_masked(lab, "a1", "b1")
        after = client.status()
    assert after.peers["lab-b"].protecting
    assert after.peers["lab-b"].sent.packets - before.peers["lab-b"].sent.packets == 261
    assert after.unprotected["no_channel"] - before.unprotected["no_channel"] < 20


@pytest.mark.parametrize("code", ["rs:60:30", "xor:2:1,9"])
def test_what_the_titrator_drops_is_rebuilt_and_no_more_is_sent(
    lab, titrating, code, prime, eventually
):
    prime(lab, "a1", "b1")
    with titrating(code) as client, Datagrams(lab, "a1", "b1") as datagrams:
        datagrams.send(10, 40, 1000)
        assert eventually(lambda: client.status().titrator.outcomes["repair_surplus"])
        assert client.status().titrator.outcomes["repair_sent"] == 0
        link = emulator.counts()
        datagrams.send(28, 2000, 1000)
        assert eventually(lambda: len(datagrams.arrived()) >= 38)
        outcomes = client.status().titrator.outcomes
        assert sorted(datagrams.arrived()) == datagrams.sent
    assert outcomes["original_dropped"] > 0
    assert outcomes["repair_sent"] <= 2 * outcomes["original_dropped"] + 2
    assert growth(link, emulator.counts())["a-b"]["queue_drops"] == 0


def test_the_rate_changes_live_and_chosen_dscps_overtake(lab, titrating, prime, eventually):
    prime(lab, "a1", "b1")
    with (
        titrating(rate="40kbit/s", express=["EF"]) as client,
        Datagrams(lab, "a1", "b1") as bulk,
        Datagrams(lab, "a1", "b1") as voice,
    ):
        voice.sender.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 46 << 2)
        bulk.send(20, 2000, 1000)
        voice.send(1, 1, 100)
        assert eventually(voice.arrived)
        assert len(bulk.arrived()) < 15
        client.patch_config({"titration": {"rate": "10M"}})
        assert client.status().titrator.rate_bps == 10_000_000
        assert eventually(lambda: bulk.arrived() == bulk.sent)
        assert client.status().titrator.outcomes["express_sent"] == 1


def test_turning_roles_on_and_off_and_bypass_lose_nothing(lab, titrating, changed, steady, carry):
    ordered = {"peers": {"lab-a": {"in_order": True}}}
    with steady(lab) as datagrams, titrating(rate="10M") as client, changed("b", ordered):
        for on in (False, True, False):
            client.bypass(on)
            carry(datagrams)
    assert sorted(datagrams.arrived()) == datagrams.sent


def test_ports_that_are_opened_anew_double_nothing(lab, changed, steady, carry, eventually):
    """The former ports and the new get the same packets for a while, at either end."""
    fewer = {"helper": {"workers": 2}}
    with steady(lab) as datagrams:
        with changed("a", fewer):
            carry(datagrams, 20)
        with (
            changed("a", {"peers": {"lab-b": {"aggregate": True}}}),
            changed("b", {"peers": {"lab-a": {"aggregate": True}}}) as far,
        ):
            assert eventually(lambda: far.channel("lab-a").parcels["unpacked"])
            far.patch_config(fewer)
    assert sorted(datagrams.arrived()) == datagrams.sent


def test_traffic_passes_again_when_the_helper_hangs_or_dies(lab, titrating, probe, eventually):
    def passes():
        with Datagrams(lab, "a1", "b1") as probes, Datagrams(lab, "a1", "b1") as datagrams:
            # What is diverted before the lease has lapsed is lost.
            assert eventually(lambda: probes.send(1, 1, 64) or probes.arrived())
            datagrams.send(40, 2000, 1000)
            return eventually(lambda: sorted(datagrams.arrived()) == datagrams.sent)

    with titrating() as client:
        with lab.paused("controller-a"), lab.paused("helper-a"):
            assert passes()
        lab.kill("helper-a")
        assert passes()
        lab.start("helper-a")
        assert eventually(lambda: client.status().titrator)
        probe(lab, lambda: client.status().titrator.outcomes["original_sent"])


@pytest.mark.parametrize("code", ["rs:20:8", "xor:4:1,5,7"])
def test_in_order_release_undoes_loss_and_reordering(
    lab, changed, code, probe, dropping, eventually, assert_in_order
):
    def grown():
        return growth(before, lab.channel("b", "a"))

    with (
        changed("a", {"peers": {"lab-b": {"code": code}}}),
        # An emulator that is stalled delays the second path by far more than it was asked to.
        changed("b", {"helper": {"reorder": "400ms", "jitter": "400ms"}}) as client,
        Datagrams(lab, "a1", "b1") as datagrams,
    ):
        client.change_channel("lab-a", ChannelSettings(in_order=True, hold="2s"))
        probe(lab, lambda: client.channel("lab-a").in_order.in_order)
        before = lab.channel("b", "a")
        lab.set_link(["a-b"], second_path=0.004)
        with dropping(lab, "ip daddr 10.2.0.1 numgen inc mod 40 == 20") as dropped:
            for _ in range(8):
                datagrams.send(50, 400, 300)
                # Paced, so that a switch that is short of CPU builds no backlog.
                assert eventually(
                    lambda: grown()["received"]["packets"] >= len(datagrams.sent) - 60
                )
            assert eventually(lambda: len(datagrams.arrived()) >= len(datagrams.sent))
        assert_in_order(datagrams.arrived(), datagrams.sent, grown()["in_order"]["in_order"])
    assert dropped.count == 10
