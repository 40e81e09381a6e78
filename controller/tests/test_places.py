"""Where an edge is attached, whose an address is, and what a peer's name stands for."""

import asyncio
import random
import socket
from ipaddress import IPv4Address, ip_address, ip_network
from pathlib import Path
from types import SimpleNamespace

import pytest

from maelstrom.config import document, sitefile
from maelstrom.model.errors import MaelstromError
from maelstrom.model.prefixes import spans
from maelstrom.model.site import OWN
from maelstrom.model.state import State
from maelstrom.service import names

HOST = """\
version: 1
site: a
target: linux
attach: host
ports: {wan: eth0}
edge: {address: 10.1.0.1}
prefixes: [10.1.0.1]
peers:
  b: {address: 10.2.0.1, prefixes: [10.2.0.1]}
"""


def read(text):
    return sitefile.read(document.parse(Path("site.yaml"), text))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("attach: host", "attach: bridge", "choose from wire, router, host"),
        ("target: linux", "target: bmv2", "a host needs target: linux"),
        ("{wan: eth0}", "{lan: eth1, wan: eth0}", "has only `wan`"),
        ("{address: 10.1.0.1}", "{address: 10.1.0.1, vlan: 7}", "uses the machine's own"),
        ("[10.1.0.1]", "[10.1.0.0/24]", "only if 10.1.0.1 is listed by itself"),
        ("peers:", "carrier: [eth0, eth1]\npeers:", "take the machine's own interfaces down"),
        ("peers:", "split: on\npeers:", "need `attach: wire`"),
        ("address: 10.2.0.1,", "address: 10.2.0.l,", "does not appear to be an IPv4"),
        ("address: 10.2.0.1,", "address: 'far away',", "does not appear to be an IPv4"),
    ],
)
def test_a_mistake_is_named(old, new, cause):
    with pytest.raises(MaelstromError, match=cause):
        read(HOST.replace(old, new))


def test_a_hub_has_all_that_no_other_site_has_and_that_a_router_passes_on():
    more = "  c: {address: 192.0.2.3, prefixes: [10.3.0.0/24], code: off}\n"
    owners = read(HOST.replace("prefixes: [10.2.0.1]", "prefixes: [0.0.0.0/0]") + more).owners
    found = {
        "10.1.0.1": OWN,
        "8.8.8.8": 1,
        "10.3.0.9": None,
        "239.1.1.1": None,
        "169.254.1.1": None,
    }
    for text, owner in found.items():
        assert [o for a, z, o in spans(owners, 4) if a <= ip_address(text) <= z] == [owner]


def test_spans_agree_with_the_longest_prefix():
    dice = random.Random(1)
    for start in (0, 2**32 - 64) * 50:
        drawn = ((start + dice.randrange(64), dice.randint(26, 32)) for _ in range(8))
        owners = {ip_network(each, strict=False): n for n, each in enumerate(drawn)}
        found = [(n, o) for a, z, o in spans(owners, 4) for n in range(int(a), int(z) + 1)]
        around = {n: [p for p in owners if IPv4Address(n) in p] for n in range(start, start + 64)}
        longest = {n: max(ps, key=lambda p: p.prefixlen) for n, ps in around.items() if ps}
        assert found == [(n, owners[prefix]) for n, prefix in longest.items()]


def test_a_name_is_followed_and_its_last_address_kept(monkeypatch):
    state = State(read(HOST.replace("address: 10.2.0.1,", "address: Far.Example,")))
    store = SimpleNamespace(read=lambda: state, admit=None, write=None, catch_up=None)
    resolved, answers = names.Names(store), []

    def look_up(host, version):
        assert (host, version) == ("far.example", 4)
        if not answers:
            raise socket.gaierror(-2, "unknown")
        return list(map(ip_address, answers))

    async def at(now, offered, alive=()):
        answers[:] = offered
        await resolved.follow(alive, now)
        await asyncio.gather(
            *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
        )
        await resolved.follow(alive, now)
        [peer] = resolved.read().in_force.peers
        return peer.code and str(peer.address), bool(resolved.problems)

    async def story():
        assert await at(0, []) == (None, True)
        assert await at(3, ["10.2.0.1"]) == ("10.2.0.1", False)
        assert await at(30, ["10.2.0.2"], ["b"]) == ("10.2.0.1", False)
        assert await at(63, ["10.2.0.2", "10.2.0.1"], ["b"]) == ("10.2.0.1", False)
        assert await at(66, []) == ("10.2.0.1", True)
        assert await at(69, ["10.1.0.1"]) == ("10.2.0.1", True)
        assert await at(72, ["10.2.0.2"]) == ("10.2.0.2", False)

    monkeypatch.setattr(names, "look_up", look_up)
    asyncio.run(story())
