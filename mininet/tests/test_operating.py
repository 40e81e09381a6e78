"""What an operator does to edges that carry traffic."""

import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from maelstrom.client import ChannelSettings, Client, PeerSettings
from maelstrom.system import paths
from maelstrom_lab.counts import growth
from maelstrom_lab.traffic import Datagrams

# By the UDP port, and the version and type that follow the cookie.
REPAIRS = "iifname site0 udp dport 6235 @th,176,16 0x0101"


def maelstrom(*words):
    return subprocess.run([sys.executable, "-m", "maelstrom", *words], check=True, timeout=60)


@pytest.fixture
def api(lab):
    with Client(site="lab-a") as a, Client(site="lab-b") as b:
        yield a, b
        for part in lab.status()["parts"]:
            lab.start(part)
        for client in (a, b):
            client.bypass(False)
            client.reload(discard=True)


def test_changes_under_traffic_lose_and_repeat_nothing(lab, api, steady, assert_udp_is_masked):
    a, b = api
    if lab.settings.targets[1] == "bmv2":
        # A busy BMv2 may mirror an original long after its repair.
        b.patch_config({"helper": {"reorder": "400ms", "jitter": "400ms"}})
    with steady(lab) as datagrams:
        a.add_peer("far", PeerSettings(address="10.9.0.253", prefixes=["10.9.0.0/24"]))
        a.set_interleaves("lab-b", [1, 5, 7])
        a.reset()
        a.change_channel("lab-b", ChannelSettings(code="auto", budget="200k"))
        a.flush()
        for client, peer in ((a, "lab-b"), (b, "lab-a")):
            client.remove_channel(peer)
            client.add_channel(peer, ChannelSettings(code="xor:4:1,3"))
        a.remove_peer("far")
        lab.wait_until_protecting()
    assert sorted(datagrams.arrived()) == datagrams.sent
    assert_udp_is_masked(lab, "a1", "b1")


def test_a_flush_sends_what_the_budget_would_not(lab, api, dropping, eventually):
    a, _ = api
    a.change_channel("lab-b", ChannelSettings(code="xor:64:1", budget="0"))
    epoch = a.channel("lab-b").sent.epoch
    with Datagrams(lab, "a1", "b1") as datagrams:
        datagrams.send(1, 1, 200)
        assert eventually(datagrams.arrived)
        with dropping(lab, "ip daddr 10.2.0.1"):
            datagrams.send(1, 1, 200)
            assert not eventually(lambda: datagrams.arrived() == datagrams.sent, 0.3)
            assert a.flush().peers["lab-b"].sent.epoch == epoch
            assert eventually(lambda: datagrams.arrived() == datagrams.sent)


def test_observing_measures_and_injects_nothing(lab, api, dropping, eventually):
    def left_lost():
        received = b.channel("lab-a").received
        return received.unrecovered + received.congestion_lost

    _, b = api
    b.patch_config({"mode": "observe"})
    before = left_lost()
    with Datagrams(lab, "a1", "b1") as datagrams:
        datagrams.send(1, 1, 200)
        assert eventually(datagrams.arrived)
        with dropping(lab, "ip daddr 10.2.0.1"):
            datagrams.send(5, 10, 200)
            assert eventually(lambda: left_lost() == before + 5)
        assert datagrams.arrived() == datagrams.sent[:1]


@pytest.mark.parametrize(
    "dead", [[], ["controller"], ["helper"], ["helper", "controller"]], ids=str
)
def test_bypass_needs_no_daemon_and_outlasts_them(
    lab, api, dead, prime, dropping, eventually, assert_udp_is_masked
):
    def repairs_of_a_flow():
        prime(lab, "a1", "b1")
        with dropping(lab, REPAIRS) as repairs, Datagrams(lab, "a1", "b1") as datagrams:
            datagrams.send(100, 500, 1500)
            assert eventually(lambda: sorted(datagrams.arrived()) == datagrams.sent)
        return repairs.count

    assert repairs_of_a_flow()
    for part in dead:
        lab.kill(f"{part}-a")
    maelstrom("bypass", "on", "lab-a")
    assert repairs_of_a_flow() == 0
    if len(dead) == 2:
        # As after a reboot: only the saved state is left.
        lab.kill("switch-a")
        paths.helper_socket("lab-a").with_suffix(".sock.config").unlink()
        for part in ("switch-a", "helper-a", "controller-a"):
            lab.start(part)
        assert api[0].status().bypass
        assert repairs_of_a_flow() == 0
    for part in dead:
        lab.start(f"{part}-a")
    maelstrom("bypass", "off", "lab-a")
    lab.wait_until_protecting()
    assert_udp_is_masked(lab, "a1", "b1")


def test_bypass_gets_past_a_controller_that_hangs(lab, api, prime, assert_udp_is_masked):
    before = api[0].channel("lab-b").sent.packets
    with lab.paused("controller-a"):
        maelstrom("bypass", "on", "lab-a")
        prime(lab, "a1", "b1")
    maelstrom("bypass", "off", "lab-a")
    lab.wait_until_protecting()
    assert api[0].channel("lab-b").sent.packets == before
    assert_udp_is_masked(lab, "a1", "b1")


def test_a_shared_key(lab, api, probe, eventually, assert_udp_is_masked):
    a, b = api
    key = shutil.copy(__file__, paths.run_dir() / "key")
    a.change_peer("lab-b", PeerSettings(key_file=str(key)))
    assert eventually(lambda: "key" in [finding.check for finding in b.doctor()])
    b.change_peer("lab-a", PeerSettings(key_file=str(key)))
    # A report that has crossed since has come from edges that both have the key.
    probe(lab, lambda: getattr(a.channel("lab-b").report, "members", 0))
    before = b.status().dropped
    assert_udp_is_masked(lab, "a1", "b1", ip_length=1500)
    assert not growth(before, b.status().dropped)["bad_seal"]


def test_daemons_keep_only_network_privileges(lab, target):
    raw, admin, files = 1 << 13, 1 << 12, 0b110
    # CAP_BPF and CAP_IPC_LOCK, which the relay's thread does without.
    for_xdp = (1 << 39 | 1 << 14) * (target != "linux" and lab.settings.helper_io == "xdp")
    kept = {"helper-a": raw | admin, "controller-a": admin}
    for part, wanted in (kept | {"switch-a": raw | admin} if target == "dpdk" else kept).items():
        held = []
        for thread in Path(f"/proc/{lab.part_pid(part)}/task").iterdir():
            # A thread may end meanwhile.
            with suppress(FileNotFoundError, ProcessLookupError):
                held += re.findall(r"Cap(?:Prm|Eff|Bnd):\s+(\w+)", (thread / "status").read_text())
        # Files only where the checkout is a user's own.
        most = wanted | for_xdp * (part == "helper-a")
        assert {int(mask, 16) & ~files for mask in held} | {wanted} == {wanted, most}
