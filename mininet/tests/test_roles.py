"""The packet cache, aggregation, multicast and rate control, on every target, with workers."""

import socket
import struct
import subprocess
import sys
import time
from contextlib import ExitStack

import httpx
import pytest

from maelstrom.cache import Cache
from maelstrom.client import Client
from maelstrom.system import paths
from maelstrom_lab.counts import growth
from maelstrom_lab.experiments import pacing
from maelstrom_lab.layout import FAMILIES
from maelstrom_lab.traffic import Datagrams, Stream

GROUPS = {4: "239.1.2.3", 6: "ff3e::1234"}
# By the UDP port, and the version and type that follow the cookie.
PARCELS = "iifname site0 udp dport 6235 @th,176,16 0x0107"


@pytest.fixture(scope="module")
def shared_lab(start_spread_lab, target):
    with start_spread_lab(target, target) as lab:
        yield lab


def both(changed, **keys):
    stack = ExitStack()
    for site, peer in ("ab", "ba"):
        stack.enter_context(changed(site, {"peers": {f"lab-{peer}": keys}}))
    return stack


def metrics(site):
    transport = httpx.HTTPTransport(uds=str(paths.controller_socket(f"lab-{site}")))
    with httpx.Client(transport=transport) as client:
        return client.get("http://localhost/metrics").text


def test_the_caches_example_gets_what_it_dropped(lab, changed, prime):
    prime(lab, "a1", "b1")
    example = [sys.executable, str(paths.ROOT / "examples/cache_receiver.py")]
    receive = lab.command("b1", [*example, "receive", "10.2.0.253", "7000", "100"])
    with (
        changed("b", {"cache": {"max_age": "30s"}}) as client,
        subprocess.Popen(receive, stdout=subprocess.PIPE, text=True) as receiver,
    ):
        receiver.stdout.readline()
        lab.run("a1", *example, "send", "10.2.0.1", "7000", "100")
        assert "All 100 came" in receiver.stdout.read()
        assert client.status().cache["hit"] > 0
        assert 'maelstrom_cache_queries_total{outcome="hit"' in metrics("b")


def test_a_host_gets_only_its_own_packets_and_only_so_often(lab, changed, prime, eventually):
    prime(lab, "a1", "b1")
    with (
        changed("b", {"cache": {"query_rate": 20, "max_age": "30s"}}) as client,
        Datagrams(lab, "a1", "b1") as datagrams,
        ExitStack() as stack,
    ):
        datagrams.send(3, 100, 200)
        assert eventually(lambda: len(datagrams.arrived()) == 3)
        flow = ("10.1.0.1", datagrams.sender.getsockname()[1]), datagrams.receiver.getsockname()[1]
        caches = {}
        for host in ("b1", "b2"):
            with lab.entered(host):
                caches[host] = stack.enter_context(Cache("10.2.0.253"))
        wanted = datagrams.sent[1]
        assert not caches["b2"].fetch(*flow, wanted[4:12], 4, timeout=5)
        assert not caches["b1"].fetch(*flow, b"no such bytes", timeout=5)
        assert caches["b1"].fetch(*flow, wanted[4:12], 4, timeout=5)
        assert eventually(lambda: datagrams.arrived() == [*datagrams.sent, wanted])
        with pytest.raises(TimeoutError):
            for _ in range(100):
                caches["b2"].fetch(*flow, b"")
        assert client.status().cache["rate_limited"]


def test_small_packets_cross_in_parcels_as_they_would_have_alone(
    lab, changed, prime, dropping, eventually
):
    def arriving():
        with Datagrams(lab, "a1", "b1") as datagrams:
            datagrams.sender.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 0x29)
            for option in (socket.IP_RECVTOS, 12):  # The second is IP_RECVTTL.
                datagrams.receiver.setsockopt(socket.IPPROTO_IP, option, 1)
            datagrams.send(1, 1, 100)
            datagrams.receiver.settimeout(5)
            payload, marks, *_ = datagrams.receiver.recvmsg(200, 200)
            assert payload == datagrams.sent[0]
            return marks

    prime(lab, "a1", "b1", 6)
    prime(lab, "a1", "b1")
    alone = arriving()
    with (
        both(changed, aggregate=True, aggregate_delay="20ms"),
        Datagrams(lab, "a1", "b1", 6) as small,
    ):
        assert eventually(
            lambda: arriving() == alone and lab.channel("a", "b")["parcels"]["aggregated"]
        )
        before = lab.channel("a", "b")["parcels"]
        with dropping(lab, f"{PARCELS} numgen inc mod 25 == 10") as dropped:
            small.send(1000, 1000, 100)
        small.send(200, 1000, 100)
        assert eventually(lambda: sorted(small.arrived()) == small.sent)
        assert growth(before, lab.channel("a", "b")["parcels"])["aggregated"] == 1200
        # So there were 11 to 260 parcels.
        assert 1 <= dropped.count <= 10
        assert 'maelstrom_parcels_total{kind="unpacked"' in metrics("b")

        lab.kill("helper-b")
        assert eventually(lambda: not lab.channel("a", "b")["alive"])
        assert arriving() == alone
        lab.start("helper-b")


@pytest.mark.parametrize("version", [4, 6])
def test_a_group_crosses_once_and_does_not_come_back(lab, changed, version, dropping, eventually):
    family, group = FAMILIES[version], GROUPS[version]
    level, join, hops, loop = {
        4: (
            socket.IPPROTO_IP,
            socket.IP_ADD_MEMBERSHIP,
            socket.IP_MULTICAST_TTL,
            socket.IP_MULTICAST_LOOP,
        ),
        6: (
            socket.IPPROTO_IPV6,
            socket.IPV6_JOIN_GROUP,
            socket.IPV6_MULTICAST_HOPS,
            socket.IPV6_MULTICAST_LOOP,
        ),
    }[version]

    def heard(receiver):
        payloads = [receiver.recv(2000) for _ in sent]
        receiver.settimeout(0.3)
        with pytest.raises(TimeoutError):
            receiver.recv(2000)
        return sorted(payloads)

    with both(changed, groups=["239.1.0.0/16", "ff3e::/32"]), ExitStack() as stack:
        receivers = []
        for host in ("a2", "b1", "b2"):
            receivers.append(stack.enter_context(lab.socket(host, family, socket.SOCK_DGRAM)))
            receivers[-1].bind(("", 7001))
            receivers[-1].setsockopt(
                level, join, socket.inet_pton(family, group) + struct.pack("I", 0)
            )
            receivers[-1].setsockopt(socket.SOL_SOCKET, 33, 1 << 22)  # SO_RCVBUFFORCE
            receivers[-1].settimeout(20)
        sender = stack.enter_context(lab.socket("a1", family, socket.SOCK_DGRAM))
        sender.setsockopt(level, hops, 8)
        sender.setsockopt(level, loop, 0)

        def is_carried():
            sender.sendto(b"", (group, 7002))
            return lab.channel("b", "a")["parcels"]["multicast_received"] > received

        received = lab.channel("b", "a")["parcels"]["multicast_received"]
        assert eventually(is_carried)
        before = lab.channel("a", "b")["parcels"]
        # Every other one fills the MTU, and so needs two parcels.
        sent = [bytes([n]) * (100, 1472 if version == 4 else 1452)[n % 2] for n in range(120)]
        with dropping(lab, f"{PARCELS} numgen inc mod 1000 {{ 20, 45, 70, 95 }}") as dropped:
            for payload in sent:
                sender.sendto(payload, (group, 7001))
                time.sleep(0.003)
            assert [heard(receiver) for receiver in receivers] == [sent] * 3
        assert dropped.count == 4
        assert growth(before, lab.channel("a", "b")["parcels"])["multicast_sent"] == 120
        assert lab.channel("b", "a")["parcels"]["multicast_sent"] == 0


def test_reports_steer_the_titrator_and_a_dead_peer_frees_it(lab, changed, eventually):
    def rate():
        return sender.status().titrator.rate_bps

    with (
        both(changed, rate_control="proactive"),
        changed("a", {"titration": {"rate": "10M"}}) as sender,
        Stream(lab, "a1", "b1", 100, [500]),
    ):
        assert eventually(lambda: sender.channel("lab-b").rate_control["reports"] > 5)
        with lab.paused("helper-b"):
            assert eventually(lambda: rate() < 1_000_000)
            assert eventually(lambda: rate() == 10_000_000)


@pytest.mark.root
def test_a_receiver_that_overflows_has_the_rate_cut(start_spread_lab, eventually):
    keys = {"peer_keys": {"rate_control": "asynch", "in_order": True, "hold": "1ms"}}
    with (
        start_spread_lab("linux", "linux", code="rs:60:1", titrate=True, **keys) as lab,
        Client(site="lab-a") as sender,
        Stream(lab, "a1", "b1", 6000, [200]),
    ):
        pacing.slow_down(lab, 600e-6)
        assert eventually(lambda: sender.channel("lab-b").rate_control["cuts"])
        assert eventually(lambda: sender.status().titrator.rate_bps < 4_000_000)
