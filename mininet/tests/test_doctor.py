"""Each misconfiguration is built for real, and must name itself."""

import socket
from contextlib import ExitStack

import httpx
import pytest

from maelstrom.client import ChannelSettings, Client, PeerSettings, local_status
from maelstrom.system import paths
from maelstrom_lab.traffic import Flow, Stream, connection

pytestmark = pytest.mark.root


@pytest.fixture
def lab(start_lab, prime):
    with start_lab("linux", "linux") as lab:
        prime(lab, "a1", "b1")
        yield lab


@pytest.fixture
def assert_names(lab, eventually):
    def check(site, *names):
        def all_found():
            answers.append({finding.check for finding in client.doctor()} - {"overload"})
            return answers[-1] >= set(names)

        # A finding comes and goes while its counts are near their threshold.
        answers = []
        with Client(site=f"lab-{site}") as client:
            eventually(all_found, 30)
        assert answers[-1] == set(names)

    return check


@pytest.fixture
def assert_degraded(lab, eventually):
    def check(cause):
        """Site a's status, doctor, events and metrics all say so."""
        with Client(site="lab-a") as client:
            assert eventually(lambda: client.channel("lab-b").causes == [cause], 30), (
                client.status()
            )
            status, events = client.status(), client.events()
        channel = status.peers["lab-b"]
        assert (channel.state, channel.protecting) == ("degraded", False)
        [found] = (finding for finding in status.findings if finding.degrades)
        assert found.check == cause and any(found.cure in each for each in status.problems)
        assert any(f"is degraded ({cause})" in event.message for event in events)
        assert f'maelstrom_finding{{check="{cause}",degrades="true"' in metrics(lab)

    return check


def metrics(lab):
    transport = httpx.HTTPTransport(uds=str(paths.controller_socket("lab-a")))
    with httpx.Client(transport=transport) as client:
        return client.get("http://localhost/metrics").text


def mangle(lab, rule, node="router-a", chain="filter hook forward"):
    lab.run(node, "nft", f"table ip test {{ chain c {{ type {chain} priority 0; {rule}; }}; }}")


def stream(lab, host=1, length=1000):
    return Stream(lab, f"a{host}", f"b{host}", 400, [length])


def test_a_sound_lossy_link_has_no_findings_and_a_fixed_code_passes_congestion_on(
    lab, assert_names, eventually
):
    def passed_on():
        received = lab.channel("b", "a")["received"]
        return received["congestion_lost"] + received["congestion_marked"]

    lab.set_link(loss=0.03)
    with stream(lab):
        assert eventually(lambda: lab.channel("b", "a")["received"]["recovered"] >= 40)
        for site in "ab":
            assert_names(site)
    lab.set_link(loss=0, queue=100_000)
    before = passed_on()
    with Flow(lab, "a1", "b1"):
        assert eventually(lambda: passed_on() > before and lab.channel("a", "b")["congested"], 30)
        for site in "ab":
            assert_names(site)


def test_packets_beyond_the_mtu(lab, assert_degraded):
    with Client(site="lab-a") as client, stream(lab, length=1400):
        client.patch_config({"edge": {"wan_mtu": 1300}})
        assert_degraded("offloads")


def test_nat_of_the_edge(lab, assert_names):
    mangle(lab, "ip saddr 10.1.0.253 ip saddr set 10.255.0.7")
    assert_names("b", "nat", "silent_peer")


def test_nat_of_the_hosts(lab, assert_names, assert_degraded):
    mangle(lab, "ip saddr 10.1.0.1 ip saddr set 10.255.0.7")
    with stream(lab):
        assert_names("b", "nat")
        assert_degraded("mismatch")


def test_mss_clamping_is_followed_and_is_no_loss(lab, assert_names, dropping, eventually):
    def connect():
        _, accepted = connection(stack, lab, "a1", "b1", "cubic")
        return accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)

    def withheld():
        return local_status("lab-b")["dropped"].get("mss_clamped", 0)

    mangle(lab, "tcp flags syn tcp option maxseg size set 1300")
    with ExitStack() as stack:
        assert connect() <= 1300 and eventually(withheld)
        assert max(connect() for _ in range(20)) <= 1300
        assert withheld() == 1 and lab.channel("b", "a")["received"]["recovered"] == 0
        # The second SYN to this port is lost, however often it is sent.
        listener = stack.enter_context(lab.socket("b1", socket.AF_INET, socket.SOCK_STREAM))
        listener.bind(("10.2.0.1", 80))
        listener.listen()
        for loses in ("tcp dport 1", "tcp dport 80 tcp flags syn"):
            with dropping(lab, loses):
                client = stack.enter_context(lab.socket("a1", socket.AF_INET, socket.SOCK_STREAM))
                client.settimeout(20)
                client.connect(("10.2.0.1", 80))
            accepted = stack.enter_context(listener.accept()[0])
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) <= 1300
        assert_names("b")


def test_a_middlebox_that_rewrites(lab, assert_names):
    mangle(lab, "ip saddr 10.1.0.1 udp sport set 7")
    with stream(lab):
        assert_names("b", "proxy")


def test_fragmentation(lab, assert_names):
    lab.run("router-a", "ip", "route", "add", "10.2.0.1", "via", "10.255.0.2", "mtu", "1000")
    lab.run("a1", "sysctl", "-qw", "net.ipv4.ip_no_pmtu_disc=1")
    with stream(lab, length=1200):
        assert_names("b", "fragmentation")


@pytest.mark.parametrize("site", "ab")
def test_traffic_that_goes_round_an_edge(lab, site, assert_names, detour):
    detour(lab, site)
    with stream(lab), stream(lab, host=2):
        assert_names("b", "detour")


def test_mismatched_prefixes(lab, assert_names, probe):
    with Client(site="lab-a") as client:
        halves = ["10.2.0.128/25", "10.2.0.0/25", "fd00:2::/64"]
        client.change_peer("lab-b", PeerSettings(prefixes=halves))
        # Until a heartbeat has come since.
        probe(lab, lambda: client.channel("lab-b").report.members)
        assert_names("a")
        client.change_peer("lab-b", PeerSettings(prefixes=halves[1:]))
    for site in "ab":
        assert_names(site, "prefixes")


def test_a_path_that_drops_much_udp_is_no_detour(lab, assert_names, assert_degraded):
    mangle(lab, "ip saddr 10.1.0.0/24 meta l4proto udp numgen random mod 10 < 3 drop")
    with Flow(lab, "a1", "b1", window=20_000):
        assert_degraded("repairs_lost")
        assert_names("b")


def test_reordering_is_no_proxy_and_no_loss(lab, assert_names):
    lab.set_link(second_path=0.03)
    with stream(lab):
        assert_names("b", "reordering")
        received = lab.channel("b", "a")["received"]
    assert received["lost"] < received["late_originals"] / 10


def test_a_filter_that_drops_much(lab, assert_names):
    mangle(lab, "ip daddr 10.2.0.2 drop")
    with stream(lab), Stream(lab, "a2", "b2", 30, [1000]):
        assert_names("b", "filter")


def test_too_small_an_mtu_and_a_silent_peer(lab, assert_names, assert_degraded):
    mangle(lab, "meta length > 1200 drop")
    lab.kill("helper-a")
    lab.start("helper-a")
    assert_degraded("wan_mtu")
    with Client(site="lab-b") as client:
        client.change_channel("lab-a", ChannelSettings(code="off"))
    lab.kill("helper-a")
    lab.start("helper-a")
    assert_names("a", "silent_peer")


def test_a_code_that_is_too_weak_and_a_loss_beyond_the_cap(lab, assert_degraded):
    with Client(site="lab-a") as client, stream(lab):
        client.change_channel("lab-b", ChannelSettings(code="xor:32:1"))
        mangle(lab, "ip saddr 10.1.0.0/24 numgen random mod 100 < 25 drop")
        assert_degraded("weak_code")
        client.change_channel("lab-b", ChannelSettings(code="auto"))
        assert_degraded("max_overhead")
