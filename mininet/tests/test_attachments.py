"""Edges on routers and hosts, with the offloads on, and on a tunnel through NAT."""

import json
import subprocess

import pytest

from maelstrom.client import Client, PeerSettings
from maelstrom.system import paths
from maelstrom_lab.traffic import Datagrams, Flow

pytestmark = pytest.mark.root
WAN = {"router": "wan0", "host": "eth0"}


@pytest.fixture(scope="module", params=WAN)
def shared_lab(request, start_lab):
    attach = (request.param,) * 2
    with start_lab("linux", "linux", attach=attach, offloads=True, code="slide:100ms:8%:6") as lab:
        yield lab


def output(lab, node, *words):
    return subprocess.check_output(lab.command(node, words), text=True)


def test_killing_any_part_or_reloading_the_firewall_on_a_clean_link_loses_nothing(
    lab, steady, carry
):
    with steady(lab) as datagrams:
        for part in lab.status()["parts"]:
            lab.kill(part)
            carry(datagrams, 40)
            lab.start(part)
        lab.run("edge-b", "nft", "flush ruleset")
        carry(datagrams)
    assert datagrams.arrived() == datagrams.sent


def test_loss_is_masked_in_order(lab, assert_udp_is_masked, eventually):
    assert_udp_is_masked(lab, "a1", "b1")
    assert_udp_is_masked(lab, "b1", "a1", version=6, ip_length=1500)

    def channel():
        return lab.channel("b", "a")

    before = channel()
    lab.set_link(loss=0.02)
    with Flow(lab, "a1", "b1", window=100_000) as flow:
        assert eventually(lambda: flow.received > 2_000_000, 60)
    assert flow.intact
    assert channel()["received"]["recovered"] >= before["received"]["recovered"] + 10
    assert channel()["in_order"]["in_order"] >= before["in_order"]["in_order"] + 500


def test_a_rebuilt_packet_meets_the_firewall_as_its_original_would(lab, dropping, eventually):
    attach = lab.settings.attach[0]
    hook = "forward" if attach == "router" else "input"
    [gateway] = json.loads(output(lab, "router-b", "ip", "-json", "link", "show", "site0"))
    came = f"iifname {WAN[attach]} ether saddr {gateway['address']} fib saddr . iif oif exists"
    with Datagrams(lab, "a1", "b1") as datagrams:
        ours = f"udp dport {datagrams.receiver.getsockname()[1]}"
        rules = f"{ours} @th,64,32 {{ 30, 40 }} drop; {ours} {came} counter accept; {ours} drop;"
        chain = f"chain c {{ type filter hook {hook} priority 0; {rules} }}"
        lab.run("edge-b", "nft", f"table inet own {{ {chain}; }}")
        lab.run("edge-b", "sysctl", "-qw", "net.ipv4.conf.all.rp_filter=1")
        with dropping(lab, f"{ours} @th,64,32 {{ 20, 30 }}") as dropped:
            datagrams.send(80, 500, 500)
            allowed = [each for n, each in enumerate(datagrams.sent) if n not in (30, 40)]
            assert eventually(lambda: sorted(datagrams.arrived()) == allowed)
    assert dropped.count == 2
    assert "counter packets 78 " in output(lab, "edge-b", "nft", "list table inet own")
    lab.run("edge-b", "nft", "delete table inet own")


def test_several_workers(lab, changed, assert_udp_is_masked):
    def patch(peer):
        return {"helper": {"workers": 2}, "peers": {peer: {"shards": 4}}}

    with changed("a", patch("lab-b")), changed("b", patch("lab-a")):
        lab.wait_until_protecting()
        for version in (4, 6):
            assert_udp_is_masked(lab, "a1", "b1", version)


def test_through_nat_whose_address_changes(
    wireguard, start_lab, steady, carry, assert_udp_is_masked
):
    attach = ("router", "host")
    with start_lab("linux", "linux", attach=attach, nat=True, offloads=True, code="auto") as lab:
        assert_udp_is_masked(lab, "a1", "b1", in_wireguard=True)
        assert lab.channel("a", "b")["path_mtu"] == 1420
        with steady(lab, "b1", "a1", whole=False) as datagrams:
            lab.run("router-a", "sysctl", "-qw", "net.ipv4.conf.link0.promote_secondaries=1")
            lab.run("router-a", "ip", "address", "add", "10.255.0.7/24", "dev", "link0")
            lab.run("router-a", "ip", "address", "delete", "10.255.0.1/24", "dev", "link0")
            carry(datagrams, 200)
        assert "10.255.0.7:" in output(lab, "edge-b", "wg", "show", "wg0", "endpoints")
        assert_udp_is_masked(lab, "b1", "a1", version=6, in_wireguard=True)
        assert_udp_is_masked(lab, "a1", "b1", in_wireguard=True)


def test_a_host_and_a_wire_of_any_target_protect_each_other(
    start_lab, target, assert_udp_is_masked
):
    with start_lab("linux", target, attach=("host", "wire"), offloads=True) as lab:
        assert_udp_is_masked(lab, "a1", "b2")
        assert_udp_is_masked(lab, "b2", "a1")


def test_a_masquerading_router_and_a_peer_by_name(start_lab, assert_udp_is_masked, eventually):
    with start_lab("linux", "linux", attach=("router", "host")) as lab, Client(site="lab-a") as a:
        chain = "chain c { type nat hook postrouting priority srcnat; oifname wan0 masquerade; }"
        lab.run("edge-a", "nft", f"table ip nat {{ {chain}; }}")
        (hosts := paths.run_dir() / "hosts").touch()
        lab.run("edge-a", "mount", "--bind", str(hosts), "/etc/hosts")
        a.change_peer("lab-b", PeerSettings(address="far.test"))
        assert (a.channel("lab-b").state, a.channel("lab-b").address) == ("held", "far.test")
        assert eventually(lambda: "far.test" in "".join(a.status().problems))

        hosts.write_text("10.2.0.1 far.test\n")
        assert eventually(lambda: a.channel("lab-b").hears_us and a.channel("lab-b").encoding)
        assert a.channel("lab-b").address == "10.2.0.1"
        assert_udp_is_masked(lab, "a1", "b1")
