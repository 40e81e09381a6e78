"""Split mode, between real kernels' sockets, with several workers."""

import resource
import socket
import struct
from contextlib import ExitStack

import pytest

from maelstrom.client import Client
from maelstrom_lab.layout import FAMILIES, host_address
from maelstrom_lab.traffic import connection


@pytest.fixture(scope="module")
def shared_lab(start_spread_lab, target):
    with start_spread_lab(target, target, site_keys={"split": "on"}) as lab:
        yield lab


@pytest.fixture
def split(lab, eventually):
    """A site's counts, once the last test's connections have gone."""
    with Client(site="lab-a") as a, Client(site="lab-b") as b:

        def counts(site="a"):
            return {"a": a, "b": b}[site].status().split

        assert eventually(lambda: counts("a")["open"] == counts("b")["open"] == 0)
        yield counts


def connected(stack, lab, version=4, ends=("a1", "b1")):
    pair = connection(stack, lab, *ends, "cubic", version)
    for end in pair:
        end.settimeout(20)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 0, 0))
    return pair


@pytest.mark.parametrize("version", [4, 6])
def test_a_lossy_transfer_is_relayed_intact(lab, split, version, assert_tcp_is_masked, eventually):
    def ended(site):
        return split(site)["closed"] + split(site)["reset"]

    before = {site: ended(site) for site in "ab"}
    assert_tcp_is_masked(lab, "a1", "b1", version)
    assert eventually(lambda: all(ended(site) == before[site] + 1 for site in "ab"))


@pytest.mark.parametrize(("version", "ends"), [(4, ("a1", "b1")), (6, ("b2", "a1"))])
def test_addresses_stay_and_a_half_close_passes(lab, split, version, ends, eventually):
    before = split()["closed"]
    with ExitStack() as stack:
        client, server = connected(stack, lab, version, ends)
        assert server.getpeername() == client.getsockname()
        client.sendall(b"request")
        client.shutdown(socket.SHUT_WR)
        assert server.makefile("rb").read() == b"request"
        server.sendall(b"answer")
        server.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read() == b"answer"
    assert eventually(lambda: split()["closed"] == before + 1)


def test_a_reset_and_a_refusal_pass(lab, split):
    before = split()["unreached"]
    with ExitStack() as stack:
        client, server = connected(stack, lab)
        client.sendall(b"x")
        assert server.recv(1) == b"x"
        server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        server.close()
        with pytest.raises(ConnectionResetError):
            client.recv(1)
    for version, family in FAMILIES.items():
        with lab.socket("a1", family, socket.SOCK_STREAM) as client:
            client.settimeout(20)
            with pytest.raises(ConnectionRefusedError):
                client.connect((host_address("b1", version), 9))
    assert split()["unreached"] == before + 2


def test_two_thousand_connections_at_once(lab, split, target):
    count = 200 if target == "bmv2" else 2000
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    with ExitStack() as stack:
        listener = stack.enter_context(lab.socket("b1", socket.AF_INET, socket.SOCK_STREAM))
        listener.bind(("10.2.0.1", 0))
        listener.listen(count)
        listener.settimeout(30)
        clients, servers = [], {}
        while len(clients) < count:
            with lab.entered("a1"):
                batch = [stack.enter_context(socket.socket()) for _ in range(50)]
            for client in batch:
                client.setblocking(False)
                client.connect_ex(listener.getsockname())
            for _ in batch:
                server, address = listener.accept()
                servers[address] = stack.enter_context(server)
            clients += batch
        assert split("a")["open"] == split("b")["open"] == count
        for number, client in enumerate(clients):
            client.settimeout(30)
            client.sendall(number.to_bytes(4))
        for number, client in enumerate(clients):
            server = servers[client.getsockname()]
            server.settimeout(30)
            assert server.recv(4) == number.to_bytes(4)


def test_bypass_drains_and_without_the_helper_connections_go_end_to_end(lab, split, eventually):
    def works(client, server):
        client.sendall(b"ping")
        return server.recv(4) == b"ping"

    with ExitStack() as stack, Client(site="lab-a") as edge:
        old = connected(stack, lab)
        edge.bypass(True)
        try:
            new = connected(stack, lab)
            assert eventually(lambda: lab.channel("b", "a")["state"] == "peer in bypass")
            assert works(*old) and works(*new) and split()["open"] == 1
            for end in old:
                end.close()
            assert eventually(lambda: split()["open"] == 0)
            assert works(*new)
        finally:
            edge.bypass(False)
        for site in "ab":
            lab.kill(f"helper-{site}")
        assert works(*connected(stack, lab))


def test_only_the_chosen_ports_are_split(lab, split):
    with Client(site="lab-a") as edge, ExitStack() as stack:
        edge.patch_config({"split": {"ports": [5001]}})
        stack.callback(edge.reload, discard=True)
        connected(stack, lab)
        assert split()["open"] == 0
        listener = stack.enter_context(lab.socket("b1", socket.AF_INET, socket.SOCK_STREAM))
        listener.bind(("10.2.0.1", 5001))
        listener.listen()
        with lab.entered("a1"):
            stack.enter_context(socket.create_connection(("10.2.0.1", 5001), 20))
        assert split()["open"] == 1
