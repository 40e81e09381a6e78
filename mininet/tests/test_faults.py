"""An edge fails open, and protects again when its parts are back."""

import pytest

from maelstrom_lab.traffic import Datagrams, Flow


@pytest.mark.parametrize(
    "parts",
    [["helper-a"], ["helper-b"], ["helper-b", "controller-b"]],
    ids=["sending helper", "receiving helper", "whole peer"],
)
def test_traffic_flows_while_parts_are_dead(lab, parts, eventually, assert_udp_is_masked):
    with Flow(lab, "a1", "b1", window=100_000) as flow:
        for part in parts:
            lab.kill(part)
        assert [name for name, running in lab.status()["parts"].items() if not running] == parts
        mark = flow.received
        assert eventually(lambda: flow.received > mark + 500_000)
        for part in parts:
            lab.start(part)
        lab.wait_until_protecting()
    assert flow.intact
    assert_udp_is_masked(lab, "a1", "b1")


def test_protection_goes_on_without_controllers(lab, assert_udp_is_masked):
    lab.kill("controller-a")
    lab.kill("controller-b")
    assert_udp_is_masked(lab, "a1", "b1")


def test_a_controller_restart_disturbs_nothing(lab, steady):
    before = lab.channel("a", "b")["sent"]
    with steady(lab) as datagrams:
        for part in ("controller-a", "controller-b"):
            lab.kill(part)
            lab.start(part)
        lab.wait_until_protecting()
    assert sorted(datagrams.arrived()) == datagrams.sent
    after = lab.channel("a", "b")["sent"]
    assert after["epoch"] == before["epoch"]
    assert after["packets"] - before["packets"] >= len(datagrams.sent)


def test_a_killed_switch_cuts_the_link_and_comes_back(lab, assert_udp_is_masked):
    lab.kill("switch-a")
    with Datagrams(lab, "b1", "a1") as datagrams:
        datagrams.send(15, 10, 100)
        assert datagrams.arrived() == []
    lab.start("switch-a")
    lab.wait_until_protecting()
    assert_udp_is_masked(lab, "a1", "b1")
