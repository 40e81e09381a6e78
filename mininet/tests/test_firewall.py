"""A firewall's reload on a `linux` edge's machine, which flushes nftables."""

import pytest

from maelstrom_lab.traffic import Flow

pytestmark = pytest.mark.root


@pytest.fixture(scope="module")
def target():
    return "linux"


@pytest.fixture
def flush(lab, carry):
    def flush_under(datagrams):
        for edge in ("edge-a", "edge-b"):
            lab.run(edge, "nft", "flush ruleset")
        carry(datagrams)

    return flush_under


def test_it_loses_nothing_whichever_parts_are_dead(lab, steady, flush, assert_udp_is_masked):
    with steady(lab) as datagrams:
        lab.kill("controller-a")
        lab.kill("controller-b")
        flush(datagrams)
    assert sorted(datagrams.arrived()) == datagrams.sent
    assert_udp_is_masked(lab, "a1", "b1")
    lab.kill("helper-a")
    lab.kill("helper-b")
    with steady(lab) as datagrams:
        flush(datagrams)
    assert sorted(datagrams.arrived()) == datagrams.sent


def test_it_loses_nothing_while_roles_divert_and_they_resume(
    lab, steady, flush, changed, eventually, assert_udp_is_masked
):
    def diverts():
        before = client.status().titrator.outcomes["original_sent"]
        return eventually(lambda: client.status().titrator.outcomes["original_sent"] > before + 50)

    ordered = {"peers": {"lab-a": {"in_order": True}}}
    with changed("a", {"titration": {"rate": "15M"}}) as client, changed("b", ordered):
        with steady(lab) as datagrams:
            assert diverts()
            flush(datagrams)
            assert diverts()
            with lab.paused("controller-a"), lab.paused("controller-b"):
                flush(datagrams)
            assert diverts()
        assert sorted(datagrams.arrived()) == datagrams.sent
    lab.wait_until_protecting()
    assert_udp_is_masked(lab, "a1", "b1")


def test_a_split_connection_outlives_it(start_lab, eventually):
    with start_lab("linux", "linux", site_keys={"split": "on"}) as lab:
        with Flow(lab, "a1", "b1", window=100_000) as flow:
            assert eventually(lambda: flow.received > 200_000)
            assert lab.status()["edges"]["lab-a"]["split"]["open"] == 1
            lab.run("edge-a", "nft", "flush ruleset")
            before = flow.received
            assert eventually(lambda: flow.received > before + 3_000_000, 60)
        assert flow.intact
