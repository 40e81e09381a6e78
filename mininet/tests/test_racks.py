"""A site with three helpers, two controllers and an etcd, under traffic and loss."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from maelstrom.client import ChannelSettings, Client, Conflict, NotFound, Unreachable
from maelstrom.system import lines, paths
from maelstrom_lab import racks
from maelstrom_lab.counts import growth
from maelstrom_lab.crowd import Crowd

pytestmark = pytest.mark.etcd
MAELSTROM = (sys.executable, "-m", "maelstrom")
# A dead helper's share of the traffic, at most a half, is diverted to it until its lease lapses.
DIVERTED_SECONDS = 1.5 / 2


@pytest.fixture(scope="module")
def shared_lab(start_lab, target):
    # BMv2 has no CPU to spare for ticks.
    keys = {"flush_age": "200ms" if target == "bmv2" else "10ms"}
    with start_lab(target, target, code="xor:4:1,5", helpers=(0, 3), peer_keys=keys) as lab:
        yield lab


def status(controller=None):
    with Client(site="lab-b", controller=controller) as client:
        return client.status()


def own_status(helper):
    return lines.ask(paths.helper_socket("lab-b", helper), {"op": "status"}, 5)["status"]


def repairs_taken(helper):
    return sum(peer["received"]["repair_segments"] for peer in own_status(helper)["peers"].values())


def owners(controller=None):
    helpers = status(controller).rack.helpers
    return {n: name for name, each in helpers.items() for n in each.shards.get("lab-a", ())}


def moved(before):
    return {(before[n], owner) for n, owner in owners().items() if owner != before[n]}


def leads(name):
    try:
        found = status(name)
    except Unreachable:
        return False
    return found.rack.leads and found.ready


def standby():
    rack = status().rack
    return next(name for name in rack.controllers if name != rack.leader)


@pytest.fixture
def crowd(lab):
    @contextmanager
    def flowing(deaths=0):
        """Nothing is garbled or delivered twice, and only a helper's death drops anything."""
        a_second = 200 if lab.settings.targets[0] == "bmv2" else 1000
        with Crowd(lab, a_second, 0.05, train=4) as traffic:
            yield traffic
        outcome = traffic.outcome()
        assert (outcome.garbled, outcome.duplicates) == (0, 0)
        assert outcome.dropped <= deaths * a_second * DIVERTED_SECONDS

    return flowing


@pytest.fixture
def assert_masked(eventually):
    def check(traffic):
        """The next 24 losses are all made good. No two of them share a first-layer bin."""
        first = len(traffic.lost)
        assert eventually(lambda: len(traffic.lost) >= first + 24, 60)
        lost = traffic.lost[first : first + 24]
        eventually(lambda: all(map(traffic.has_arrived, lost)), 10)
        assert [n for n, each in enumerate(lost) if not traffic.has_arrived(each)] == []
        assert len(owners()) == racks.SHARDS

    return check


def test_only_the_shards_of_a_dead_helper_move_and_it_gets_as_many_back(
    lab, crowd, assert_masked, eventually
):
    with crowd(deaths=1) as traffic:
        assert_masked(traffic)
        before, helpers = owners(), status().rack.helpers
        assert all(each.packets_a_second for each in helpers.values())
        dead = next(name for name, each in helpers.items() if each.speaks)
        counted = status().peers["lab-a"].received.recovered
        lab.kill(f"helper-{dead}")
        assert eventually(lambda: dead not in owners().values())
        assert {giver for giver, _ in moved(before)} == {dead}
        assert_masked(traffic)
        assert status().peers["lab-a"].received.recovered > counted
        assert any(f"helper {dead}" in problem for problem in status().problems)
        # Another speaks for the edge now, and reports what all of them see.
        lab.run("b1", "ping", "-c1", "-W5", "10.2.0.253")
        seen, told = lab.channel("b", "a")["received"], lab.channel("a", "b")["report"]

        def is_reported():
            members = growth(seen, lab.channel("b", "a")["received"])["members"]
            heard = growth(told, lab.channel("a", "b")["report"])["members"]
            return members > 2000 and heard > 0.8 * members

        assert eventually(is_reported, 60)

        before = owners()
        lab.restore()
        assert {taker for _, taker in moved(before)} == {dead}
        assert 4 <= list(owners().values()).count(dead) <= 6
        assert_masked(traffic)


@pytest.mark.lengthy
def test_a_helper_is_drained_resumed_stopped_and_removed(lab, crowd, assert_masked, eventually):
    with crowd() as traffic, Client(site="lab-b") as client:
        drained = subprocess.check_output([*MAELSTROM, "rack", "drain", "b2", "--site", "lab-b"])
        assert b"drained" in drained and "b2" not in owners().values()
        client.drain_helper("b3")
        with pytest.raises(Conflict, match="last helper"):
            client.drain_helper("b1")
        with pytest.raises(NotFound, match="b1, b2, b3"):
            client.drain_helper("b9")
        assert set(owners().values()) == {"b1"}
        assert_masked(traffic)
        for name in ("b2", "b3"):
            client.drain_helper(name, False)
        assert set(owners().values()) == {"b1", "b2", "b3"}

        with pytest.raises(Conflict, match="stop it first"):
            client.remove_helper("b3")
        os.kill(lab.part_pid("helper-b3"), signal.SIGTERM)
        assert eventually(lambda: not lab.part_pid("helper-b3"))
        assert eventually(lambda: status().rack.helpers["b3"].state == "down")
        assert "b3" not in client.remove_helper("b3").rack.helpers
        assert_masked(traffic)


def test_a_standby_takes_over_and_disturbs_nothing(lab, crowd, assert_masked, eventually):
    leader, heir = status().rack.leader, standby()
    with Client(site="lab-b", controller=heir) as client:
        with pytest.raises(Conflict, match=f"ask the leader, {leader}"):
            client.reset()
        assert eventually(lambda: owners(heir) == owners())
    with Client(site="lab-b") as client:
        version = client.patch_config({"repairs": {"dscp": 8}}).version
    with crowd() as traffic:
        before, epoch = owners(), status().peers["lab-a"].sent.epoch
        lab.kill(f"controller-{leader}")
        assert eventually(lambda: leads(heir))
        assert (status().version, owners()) == (version, before)
        assert status().peers["lab-a"].sent.epoch == epoch
        assert_masked(traffic)
    with Client(site="lab-b") as client:
        assert client.reload(discard=True).changes[0].old == "8"


@pytest.mark.lengthy
def test_without_etcd_the_assignment_holds_and_changes_are_refused(
    lab, crowd, assert_masked, eventually
):
    with crowd(deaths=1) as traffic, Client(site="lab-b") as client:
        before, version = owners(), status().version
        lab.kill("etcd-b")
        for change in (
            lambda: client.change_channel("lab-a", ChannelSettings(code="xor:2:1")),
            lambda: client.drain_helper("b1"),
        ):
            with pytest.raises(Conflict, match=r"nothing was changed.*etcd does not answer"):
                change()
        assert eventually(lambda: not status().rack.etcd)
        # Longer than a lease.
        time.sleep(3.5)
        lab.kill("helper-b2")
        lab.start("helper-b2")
        # It takes no repairs until the leader has given it its shards again.
        assert eventually(lambda: repairs_taken("b2"))
        assert_masked(traffic)
        assert (owners(), status().version, status().ready) == (before, version, True)
        assert status().peers["lab-a"].code == "xor:4:1,5"
        lab.restore()
        assert eventually(lambda: not status().problems)
        assert set(owners().values()) == {"b1", "b2", "b3"}


@pytest.mark.lengthy
def test_a_leader_that_is_cut_off_can_write_no_more(lab, crowd, assert_masked, eventually):
    leader, heir = status().rack.leader, standby()
    with crowd() as traffic, racks.cut_off(lab, leader):
        assert eventually(lambda: leads(heir))
        # It has no word from etcd. The switch and the helpers have told it.
        assert eventually(lambda: not status(leader).rack.leads)
        with Client(site="lab-b", controller=leader) as client:
            with pytest.raises(Conflict, match="stands by"):
                client.flush()
            assert not client.status().rack.etcd
        assert_masked(traffic)
    assert eventually(lambda: status(leader).rack.leader == heir)


@pytest.mark.lengthy
def test_a_helper_that_hung_invents_nothing(lab, eventually):
    with Crowd(lab, 200, 0.05, train=4) as traffic:
        assert eventually(lambda: own_status("b2")["peers"]["lab-a"]["ordering"])
        with lab.paused("helper-b2"):
            assert eventually(lambda: "b2" not in owners().values())
            lost = len(traffic.lost)
            assert eventually(lambda: len(traffic.lost) > lost + 10)
        assert eventually(lambda: "b2" in owners().values())
        taken = repairs_taken("b2")
        assert eventually(lambda: repairs_taken("b2") > taken + 50)
    outcome = traffic.outcome()
    assert outcome.duplicates == 0
    assert outcome.dropped <= 200 * DIVERTED_SECONDS


def test_bypass_is_the_whole_racks(lab, eventually):
    def helpers_in_bypass():
        return {own_status(name)["bypass"] for name in ("b1", "b2", "b3")}

    for setting, on in (("on", True), ("off", False)):
        subprocess.run([*MAELSTROM, "bypass", setting, "lab-b"], check=True)
        state = "peer in bypass" if on else "protecting"
        assert eventually(lambda state=state: lab.channel("a", "b")["state"] == state)
        assert eventually(lambda on=on: helpers_in_bypass() == {on} and status().bypass == on)


def test_status_and_metrics_show_the_rack(lab, promtool):
    shown = subprocess.check_output([*MAELSTROM, "status", "lab-b"], text=True)
    assert f"controller {status().rack.leader} leads" in shown and "up, speaks" in shown
    fetch = (
        "import sys, urllib.request as u; sys.stdout.buffer.write(u.urlopen(sys.argv[1]).read())"
    )
    for number in (1, 2):
        url = f"http://127.0.0.1:{9234 + number}/metrics"
        text = subprocess.check_output(lab.command("edge-b", [sys.executable, "-c", fetch, url]))
        subprocess.run([promtool, "check", "metrics"], input=text, check=True)
        is_leader = status().rack.leader == f"b{number}"
        assert f'rack_leader{{controller="b{number}",site="lab-b"}} {is_leader:d}'.encode() in text
        assert (b'rack_helper_up{helper="b3",site="lab-b"} 1' in text) == is_leader
        assert (b"maelstrom_ready" in text) == is_leader


def test_the_page_shows_the_rack(lab, chromium):
    leader, heir = status().rack.leader, standby()
    with lab.entered("edge-b"), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        expect.set_options(timeout=30_000)
        page.goto(f"http://127.0.0.1:{9234 + int(heir[1:])}")
        expect(page.get_by_role("status")).to_have_text(f"Controller {heir} stands by.")
        page.goto(f"http://127.0.0.1:{9234 + int(leader[1:])}")
        expect(page.locator("#rack dt:text-is('Leader') + dd")).to_have_text(leader)
        helper = page.locator("#rack dt:text-is('Helper b3') + dd")
        expect(helper).to_contain_text("up, ")
        lab.kill("helper-b3")
        expect(helper).to_contain_text("down, 0 shards")


@pytest.mark.dpdk
@pytest.mark.root
@pytest.mark.parametrize("code", ["xor:4:1,5", "rs:10:3"])
@pytest.mark.lengthy
def test_racks_of_different_sizes_and_targets_work_together(start_lab, assert_udp_is_masked, code):
    settings = {"code": code, "helpers": (2, 3), "site_keys": {"helper": {"workers": 2}}}
    with start_lab("linux", "dpdk", edge_ip_version=6, **settings) as lab:
        for source, sink, version in (("a1", "b2", 4), ("b2", "a2", 6)):
            assert_udp_is_masked(lab, source, sink, version)
